//! The keys that no layer reads.

use super::key::{Key, Role};

pub(super) const KEYS: &[Key] = &[
    Key::new("$schema", Role::Ignored).described("Where editors find this schema."),
    Key::new("version", Role::Ignored)
        .described("The format of this file, which is 1 unless it says otherwise."),
    claudes("permissions.disableAutoMode"),
    claudes("sandbox.enabled"),
    claudes("sandbox.failIfUnavailable"),
    claudes("sandbox.autoAllowBashIfSandboxed"),
    claudes("sandbox.allowUnsandboxedCommands"),
    claudes("sandbox.ignoreViolations"),
    claudes("sandbox.enableWeakerNestedSandbox"),
    claudes("sandbox.enableWeakerNetworkIsolation"),
    claudes("sandbox.filesystem.disabled"),
    claudes("sandbox.network.allowLocalBinding"),
    claudes("sandbox.network.allowMachLookup"),
    claudes("sandbox.network.httpProxyPort"),
    claudes("sandbox.network.socksProxyPort"),
    claudes("sandbox.network.tlsTerminate"),
    claudes("sandbox.credentials.awsPairs"),
    claudes("sandbox.credentials.sigv4"),
];

/// A switch that hexward has no use for, or that would turn the sandbox off.
const fn claudes(path: &'static str) -> Key {
    Key::new(path, Role::Ignored).described("Claude Code's; it has no effect.")
}
