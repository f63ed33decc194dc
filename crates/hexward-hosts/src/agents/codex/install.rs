//! hexward's entries in Codex's `hooks.json`, and the TOML file that goes with it.

use std::path::PathBuf;

use hexward::Places;
use serde_json::json;

use super::{EVENTS, NAME, config};
use crate::error::Error;
use crate::install::{
    Changes, Edit, Entries, HostFile, Scope, Target, Wiring, file_has_sandbox, hook_command,
};
use crate::payload::HostEvent;
use crate::wrapper::rewrite;

const ABOUT_SANDBOXES: &str = "Codex's own sandbox stays on, and hands each command over to hexward's. Its read-only \
    mode and the paths that it denies in the project still hold. Its network switch and writable roots do not: hexward's \
    settings decide those.";

pub(super) fn folder(scope: Scope, places: &Places) -> PathBuf {
    match (scope, places.var("CODEX_HOME").map(PathBuf::from)) {
        // Codex resolves this variable, and names the file by the result when it records trust.
        (Scope::User, Some(moved)) => moved.canonicalize().unwrap_or(moved),
        (Scope::User, None) => places.home().join(".codex"),
        (Scope::Managed, _) => places.system_root().join("etc/codex"),
    }
}

pub(super) fn config_file(scope: Scope, places: &Places) -> PathBuf {
    folder(scope, places).join(if scope == Scope::User { "config.toml" } else { "requirements.toml" })
}

pub(super) fn hooks_file(scope: Scope, places: &Places) -> PathBuf {
    folder(scope, places).join("hooks.json")
}

/// Allows the wrapper's line, so that Codex's rules decide by the command alone.
fn rules(target: &Target<'_>, with_sandbox: bool) -> Result<Edit, Error> {
    let allow = |words: &[&str]| format!("prefix_rule(pattern={}, decision=\"allow\")\n", json!(words));
    let text = allow(&[target.program, rewrite::VERB, NAME])
        + &rewrite::BUILTINS.map(|name| allow(&[name])).concat();
    let file = folder(target.scope, target.places).join("rules/hexward.rules");
    Edit::of_own_file(&file, with_sandbox.then_some(text), target.places)
}

pub(super) fn entries(target: &Target<'_>, with_sandbox: bool) -> Entries {
    let command = hook_command(target.program, NAME, with_sandbox);
    let file = hooks_file(target.scope, target.places);
    Entries::new(NAME, file, target.program, EVENTS, |event, seconds| match event {
        HostEvent::BeforeTool => {
            json!({"type": "command", "command": command, "timeout": seconds, "onFailure": "block"})
        }
        _ => json!({"type": "command", "command": command, "timeout": seconds}),
    })
}

pub(super) fn install(target: &Target<'_>, with_sandbox: bool) -> Result<Changes, Error> {
    let (scope, entries_now) = (target.scope, entries(target, with_sandbox));
    let rules = rules(target, with_sandbox)?;
    let hooks = Edit::adding(entries(target, with_sandbox), true, target.places)?;
    let (old, new) = hooks.old_and_new()?;
    let file = HostFile::open(&config_file(scope, target.places), target.places)?;
    let mut config = None;
    if old != new || !file.in_context(config::is_complete(file.text(), &new, &entries_now, scope))? {
        let bare = file.bare(|text, before| config::remove(text, before, &old, &new, &entries_now, scope))?;
        let text =
            file.in_context(config::add(bare.as_deref().unwrap_or_default(), &new, &entries_now, scope))?;
        config = Some(Edit { file, bare, installed: Some(text) });
    }
    let mut changes = Changes::new(
        entries_now.file,
        [hooks.write()?, config.map_or(Ok(None), Edit::write)?, rules.write()?],
    );
    if scope == Scope::User && !changes.files.is_empty() {
        changes
            .notes
            .push("Codex now trusts hexward's hooks, and no other that it did not trust before.".into());
    }
    changes.notes.extend((with_sandbox && !changes.files.is_empty()).then(|| ABOUT_SANDBOXES.into()));
    Ok(changes)
}

pub(super) fn wiring(target: &Target<'_>) -> Option<Wiring> {
    let entries = entries(target, false);
    Some(Wiring { program: entries.program_in_file()?, has_sandbox: file_has_sandbox(&entries.file, NAME) })
}

pub(super) fn uninstall(target: &Target<'_>) -> Result<Changes, Error> {
    let (scope, entries) = (target.scope, entries(target, false));
    let hooks = Edit::removing(&entries, target.places)?;
    let (old, new) = hooks.old_and_new()?;
    let file = HostFile::open(&config_file(scope, target.places), target.places)?;
    let bare = file.bare(|text, before| config::remove(text, before, &old, &new, &entries, scope))?;
    // The hooks go last, since the folder may go with them.
    let (config, rules) = (Edit { file, bare, installed: None }.write()?, rules(target, false)?.write()?);
    Ok(Changes::new(entries.file, [hooks.write()?, config, rules]))
}
