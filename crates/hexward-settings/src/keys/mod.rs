//! Every key of a settings file: what it holds, and what it means for trust. All are known on every system, so that
//! one file serves all.
//!
//! To add a key, add it to the `keys!` of its module. [`Settings::sections`](crate::Settings::sections) then reads
//! it with its type, and [`schema`] describes it.

pub mod audit;
pub mod bubblewrap;
pub mod classifier;
pub mod credentials;
pub mod docker;
pub mod gvisor;
pub mod hooks;
mod ignored;
mod key;
pub mod kubernetes;
pub mod microvm;
pub mod network;
pub(crate) mod permissions;
pub mod sandbox;
mod schema;
pub(crate) mod tools;
pub mod undo;
pub mod wasm;

pub use key::Key;
pub(crate) use key::Role;
pub use schema::schema;

const TABLES: &[&[Key]] = &[
    permissions::KEYS,
    tools::KEYS,
    classifier::KEYS,
    hooks::KEYS,
    network::KEYS,
    credentials::KEYS,
    audit::KEYS,
    undo::KEYS,
    sandbox::KEYS,
    bubblewrap::KEYS,
    docker::KEYS,
    gvisor::KEYS,
    wasm::KEYS,
    microvm::KEYS,
    kubernetes::KEYS,
    ignored::KEYS,
];

fn all() -> impl Iterator<Item = &'static Key> {
    TABLES.iter().copied().flatten()
}

pub(crate) fn find(path: &str) -> Option<&'static Key> {
    all().find(|key| key.path == path)
}

/// The names of the keys directly below `parent`, which is empty or ends with a dot.
pub(crate) fn names_below(parent: &str) -> impl Iterator<Item = &'static str> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_declared_twice_or_lies_below_another() {
        for key in all() {
            assert_eq!(all().filter(|other| *other == key).count(), 1, "{key}");
            assert_eq!(names_below(&format!("{key}.")).next(), None, "{key}");
        }
    }
}
