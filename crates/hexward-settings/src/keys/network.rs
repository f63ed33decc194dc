//! The keys under `sandbox.network` and `sandbox.credentials`.

use super::{Key, Role};

pub(super) const KEYS: &[Key] = &[
    Key::new("sandbox.network.allowedDomains", Role::Grant).also_claude(),
    Key::new("sandbox.network.deniedDomains", Role::Restriction).also_claude(),
    Key::new("sandbox.network.strictAllowlist", Role::Restriction).also_claude(),
    Key::new("sandbox.network.allowManagedDomainsOnly", Role::Restriction).also_claude(),
    Key::new("sandbox.network.exposePorts", Role::Grant),
    Key::new("sandbox.network.hosts", Role::Grant),
    Key::new("sandbox.network.upstreamProxy", Role::Guard).personal(),
    Key::new("sandbox.network.allowLocalBinding", Role::Ignored),
    Key::new("sandbox.network.allowMachLookup", Role::Ignored),
    Key::new("sandbox.network.httpProxyPort", Role::Ignored),
    Key::new("sandbox.network.socksProxyPort", Role::Ignored),
    Key::new("sandbox.network.tlsTerminate", Role::Ignored),
    // An entry always withholds; only a trusted one also lends.
    Key::new("sandbox.credentials.envVars", Role::Ranked).also_claude(),
    Key::new("sandbox.credentials.files", Role::Ranked).also_claude(),
    Key::new("sandbox.credentials.allowPlaintextInject", Role::Grant).also_claude(),
    Key::new("sandbox.credentials.awsPairs", Role::Ignored),
    Key::new("sandbox.credentials.sigv4", Role::Ignored),
];
