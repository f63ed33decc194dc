//! Every key of a settings file, and what each means for trust. They are known on every system, so that one file serves all.

#![allow(missing_docs, reason = "a key's constant is its own description")]

pub mod audit;
pub mod bubblewrap;
pub mod classifier;
pub mod docker;
pub mod gvisor;
pub mod hooks;
pub mod microvm;
pub mod network;
pub mod permissions;
pub mod sandbox;
pub mod tools;
pub mod undo;
pub mod wasm;

/// What a key does to an agent's freedom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It only tightens, so it applies from any file, and from both versions of a changed one.
    Restriction,
    /// It loosens. It waits in an unpinned project file; of a changed file, only what both versions hold applies.
    Grant,
    /// It waits as a grant does, but taking it away loosens too: what only the pinned version holds still
    /// applies, in a section that [`is_superseded`](crate::Section::is_superseded).
    Guard,
    /// Its value may tighten or loosen. It is always passed on, and the layer applies a value that is not
    /// [`trusted`](crate::Section::is_trusted) only if it is the stricter.
    Ranked,
    /// A key of Claude Code's that hexward knows and does not honour.
    Ignored,
}

/// A key with everything below it.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// From the top of the file, joined by dots.
    pub path: &'static str,
    pub role: Role,
    pub(super) in_claude_files: bool,
    pub personal: bool,
}

impl Key {
    /// A key of hexward's own files.
    pub(crate) const fn new(path: &'static str, role: Role) -> Self {
        Self { path, role, in_claude_files: false, personal: false }
    }

    /// It is read from Claude Code's files as well.
    pub(crate) const fn also_claude(self) -> Self {
        Self { in_claude_files: true, ..self }
    }

    /// It is never taken from a project's file, pinned or not.
    pub(crate) const fn personal(self) -> Self {
        Self { personal: true, ..self }
    }
}

/// Claude Code's switches that hexward has no use for, or that would turn the sandbox off.
const IGNORED: &[Key] = &[
    Key::new("$schema", Role::Ignored),
    Key::new("version", Role::Ignored),
    Key::new("permissions.disableAutoMode", Role::Ignored),
    Key::new("sandbox.enabled", Role::Ignored),
    Key::new("sandbox.failIfUnavailable", Role::Ignored),
    Key::new("sandbox.autoAllowBashIfSandboxed", Role::Ignored),
    Key::new("sandbox.allowUnsandboxedCommands", Role::Ignored),
    Key::new("sandbox.ignoreViolations", Role::Ignored),
    Key::new("sandbox.enableWeakerNestedSandbox", Role::Ignored),
    Key::new("sandbox.enableWeakerNetworkIsolation", Role::Ignored),
    Key::new("sandbox.filesystem.disabled", Role::Ignored),
];

pub fn all() -> impl Iterator<Item = &'static Key> {
    let tables = [
        permissions::KEYS,
        tools::KEYS,
        classifier::KEYS,
        hooks::KEYS,
        network::KEYS,
        audit::KEYS,
        undo::KEYS,
        IGNORED,
        sandbox::KEYS,
        bubblewrap::KEYS,
        docker::KEYS,
        gvisor::KEYS,
        wasm::KEYS,
        microvm::KEYS,
    ];
    tables.into_iter().flatten()
}

pub fn find(path: &str) -> Option<&'static Key> {
    all().find(|key| key.path == path)
}

/// The names of the keys directly below `parent`, which is empty or ends with a dot.
pub fn names_below(parent: &str) -> impl Iterator<Item = &'static str> {
    all().filter_map(move |key| key.path.strip_prefix(parent)?.split('.').next())
}

/// The key below `parent` that `name` is a misspelling of.
pub(super) fn closest(parent: &str, name: &str) -> Option<&'static str> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let written = plain(name);
    let distance = |known: &str| match plain(known) {
        // "denied", "allowList", "denyRules"
        known if parent == "permissions." && written.starts_with(known.trim_end_matches('y')) => 1,
        known => strsim::damerau_levenshtein(&known, &written),
    };
    let (distance, known) = names_below(parent).map(|known| (distance(known), known)).min()?;
    (distance <= (known.len() / 4).clamp(1, 3)).then_some(known)
}
