//! The TOML file that goes with Codex's hooks.
//!
//! Codex skips a user's hook in silence unless `config.toml` holds its hash, under a key that names the
//! hook's file and position. A managed hook needs no trust, but `requirements.toml` has to keep a project
//! from turning hooks off.

use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::install::document::{LocatedHandler, handlers};
use crate::install::{Entries, Scope};

/// Whether the file turns hooks on or off, if it does either.
pub(super) fn hooks_feature(config: &DocumentMut) -> Option<bool> {
    let features = config.get("features")?;
    features.get("hooks").or_else(|| features.get("codex_hooks"))?.as_bool()
}

/// Whether [`add`] has nothing to do.
pub(super) fn is_complete(
    config: &str,
    hooks: &Value,
    entries: &Entries,
    scope: Scope,
) -> Result<bool, String> {
    let config = parse(config)?;
    Ok(match scope {
        Scope::User => trusts(&config, hooks, entries),
        Scope::Managed => hooks_feature(&config).is_some(),
    })
}

fn parse(config: &str) -> Result<DocumentMut, String> {
    config.parse().map_err(|error| format!("it is not valid TOML: {error}"))
}

/// Whether Codex will run every handler of hexward's in `hooks`.
pub(super) fn trusts(config: &DocumentMut, hooks: &Value, entries: &Entries) -> bool {
    ours(hooks, entries).all(|located| {
        let field = |name| config.get("hooks")?.get("state")?.get(key(&located, entries))?.get(name);
        field("trusted_hash").and_then(Item::as_str) == Some(&hash(&located))
            && field("enabled").and_then(Item::as_bool) != Some(false)
    })
}

/// `config` with what hexward's handlers in `hooks` need. No other handler gains trust.
pub(super) fn add(config: &str, hooks: &Value, entries: &Entries, scope: Scope) -> Result<String, String> {
    let mut config = parse(config)?;
    if scope == Scope::Managed {
        table(config.as_table_mut(), "features")?.entry("hooks").or_insert(toml_edit::value(true));
        return Ok(config.to_string());
    }
    let states = table(table(config.as_table_mut(), "hooks")?, "state")?;
    for located in ours(hooks, entries) {
        let mut state = Table::new();
        state.insert("trusted_hash", toml_edit::value(hash(&located)));
        states.insert(&key(&located, entries), Item::Table(state));
    }
    Ok(config.to_string())
}

/// `config` without what [`add`] put in for the hooks `old`. The user's own handlers keep their trust at their
/// places in `new`. `before` is the file as the install found it.
pub(super) fn remove(
    config: &str,
    before: &str,
    old: &Value,
    new: &Value,
    entries: &Entries,
    scope: Scope,
) -> Result<String, String> {
    let mut document = parse(config)?;
    if scope == Scope::Managed {
        let was_added = ours(old, entries).next().is_some()
            && hooks_feature(&parse(before)?).is_none()
            && hooks_feature(&document) == Some(true);
        let features = document.get_mut("features").and_then(Item::as_table_like_mut);
        let removed = features.filter(|_| was_added).and_then(|features| features.remove("hooks"));
        return Ok(if removed.is_some() { document.to_string() } else { config.to_owned() });
    }
    let Some(hooks) = document.get_mut("hooks").and_then(Item::as_table_like_mut) else {
        return Ok(config.to_owned());
    };
    let Some(states) = hooks.get_mut("state").and_then(Item::as_table_like_mut) else {
        return Ok(config.to_owned());
    };
    let mut changed = false;
    for located in ours(old, entries) {
        changed |= states.remove(&key(&located, entries)).is_some();
    }
    let theirs =
        |hooks| handlers(hooks).into_iter().filter(|located| entries.program_of(located.handler).is_none());
    let mut moved = Vec::new();
    for (from, to) in theirs(old).zip(theirs(new)).map(|(from, to)| (key(&from, entries), key(&to, entries)))
    {
        if from != to {
            moved.extend(states.remove(&from).map(|state| (to, state)));
        }
    }
    for (key, state) in moved {
        changed = true;
        states.insert(&key, state);
    }
    Ok(if changed { document.to_string() } else { config.to_owned() })
}

fn ours<'a>(hooks: &'a Value, entries: &Entries) -> impl Iterator<Item = LocatedHandler<'a>> {
    handlers(hooks).into_iter().filter(|located| entries.program_of(located.handler).is_some())
}

fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike, String> {
    if !parent.contains_key(name) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(name, Item::Table(table));
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).ok_or(format!("`{name}` is not a table"))
}

fn key(located: &LocatedHandler<'_>, entries: &Entries) -> String {
    format!("{}:{}:{}:{}", entries.file.display(), snake_case(located.event), located.group, located.index)
}

/// The digest of the entry as compact JSON with sorted keys, with Codex's defaults filled in.
fn hash(located: &LocatedHandler<'_>) -> String {
    let mut handler = located.handler.as_object().cloned().unwrap_or_default();
    handler.entry("async").or_insert(false.into());
    let mut entry = json!({"event_name": snake_case(located.event), "hooks": [handler]});
    entry.sort_all_objects();
    format!("sha256:{}", hexward_env::sha256(entry.to_string().as_bytes()))
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
