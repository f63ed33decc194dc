//! hexward's file of hooks for Copilot, the link that serves as its bash, and the variable that names the link.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Value, json};

use super::payload::EVENTS;
use super::{NAME, shell};
use crate::error::Error;
use crate::install::keys::{self, Key};
use crate::install::{Changes, Edit, Export, Scope, Target, Wiring, set_link, timeout_seconds};

const EXPORT: Export = Export { host: NAME, name: shell::VARIABLE };

/// hexward can reach neither its state nor its log from inside that sandbox.
const OWN_SANDBOX: Key<'_> = (&["sandbox"], "enabled");

pub(super) fn folder(scope: Scope, places: &Places) -> PathBuf {
    match scope {
        Scope::User => {
            places.var("COPILOT_HOME").map_or_else(|| places.home().join(".copilot"), PathBuf::from)
        }
        Scope::Managed => places.system_root().join("etc/github-copilot"),
    }
}

pub(super) fn hooks_file(scope: Scope, places: &Places) -> PathBuf {
    folder(scope, places).join(if scope == Scope::User { "hooks" } else { "policy.d" }).join("hexward.json")
}

pub(super) fn link(scope: Scope, places: &Places) -> PathBuf {
    hooks_file(scope, places).with_file_name(shell::NAME)
}

pub(super) fn hooks(program: &str, with_sandbox: bool) -> Value {
    // With `exec` there is no shell in between.
    let handlers = |&(name, event): &(&'static str, _)| {
        let mut handler = vec![
            ("type", json!("command")),
            ("exec", json!(program)),
            ("args", json!(["hook", NAME])),
            ("timeoutSec", json!(timeout_seconds(event))),
        ];
        handler.extend((!with_sandbox).then(|| ("env", json!({shell::OFF_VARIABLE: "1"}))));
        (name, json!([Value::from_iter(handler)]))
    };
    json!({"version": 1, "hooks": Value::from_iter(EVENTS.iter().map(handlers))})
}

pub(super) fn install(
    &Target { scope, places, program }: &Target<'_>,
    with_sandbox: bool,
) -> Result<Changes, Error> {
    let file = hooks_file(scope, places);
    let hooks = Edit::of_own_file(&file, Some(format!("{:#}\n", hooks(program, with_sandbox))), places)?;
    let settings_file = settings_file(scope, places);
    let had_own_sandbox = has_own_sandbox(&settings_file);
    let mut settings = restoring_own_sandbox(&settings_file, places)?;
    let was_on =
        settings.file.in_context(keys::get(settings.bare.as_deref().unwrap_or_default(), OWN_SANDBOX))?;
    if with_sandbox && was_on == Some(true.into()) {
        settings = settings.then_adding(|text| keys::set(text, OWN_SANDBOX, Some(&false.into())))?;
    }

    // Copilot's sandbox goes only once hexward's is in place.
    let (hooks, link) = (hooks.write()?, set_link(link(scope, places), with_sandbox.then_some(program))?);
    let mut changes = Changes::new(file, [hooks, link, settings.write()?]);
    if !with_sandbox {
        remove_export(scope, places, &mut changes)?;
        return Ok(changes);
    }
    if had_own_sandbox {
        changes.notes.push(format!(
            "Turned `sandbox.enabled` off in {}, because hexward's sandbox cannot run inside Copilot's. An uninstall \
             turns it on again.",
            settings_file.display()
        ));
    }
    add_export(scope, places, &mut changes);
    Ok(changes)
}

pub(super) fn wiring(target: &Target<'_>) -> Option<Wiring> {
    let hooks = keys::read(&hooks_file(target.scope, target.places));
    let handler = hooks.pointer("/hooks/preToolUse/0")?;
    Some(Wiring { program: handler.get("exec")?.as_str()?.into(), has_sandbox: handler.get("env").is_none() })
}

pub(super) fn uninstall(&Target { scope, places, .. }: &Target<'_>) -> Result<Changes, Error> {
    let file = hooks_file(scope, places);
    let hooks = Edit::of_own_file(&file, None, places)?;
    let settings = restoring_own_sandbox(&settings_file(scope, places), places)?.write()?;
    // The hooks go last, since the folder may go with them.
    let link = set_link(link(scope, places), None)?;
    let mut changes = Changes::new(file, [hooks.write()?, link, settings]);
    remove_export(scope, places, &mut changes)?;
    Ok(changes)
}

pub(super) fn settings_file(scope: Scope, places: &Places) -> PathBuf {
    folder(scope, places).join(if scope == Scope::User { "settings.json" } else { "managed-settings.json" })
}

pub(super) fn has_own_sandbox(file: &Path) -> bool {
    keys::read(file).pointer("/sandbox/enabled") == Some(&Value::Bool(true))
}

fn restoring_own_sandbox(file: &Path, places: &Places) -> Result<Edit, Error> {
    Edit::of(file, places, |text, before| match keys::get(before, OWN_SANDBOX)? {
        Some(old) if keys::get(text, OWN_SANDBOX)? == Some(false.into()) => {
            keys::set(text, OWN_SANDBOX, Some(&old))
        }
        _ => Ok(text.to_owned()),
    })
}

/// Commands are sandboxed without the variable too, so a file that cannot be changed is no reason to fail.
fn add_export(scope: Scope, places: &Places, changes: &mut Changes) {
    // As the client will see it, once a substitute root has become the real one.
    let link = link(scope, &places.with_system_root("/"));
    let (name, link) = (EXPORT.name, link.to_string_lossy());
    let until =
        "Until then, Copilot shows each command behind a line that starts hexward, and asks about it.";
    match EXPORT.add(&link, scope, places) {
        Ok(None) => {}
        Ok(Some(file)) => {
            changes.notes.push(format!(
                "{} now sets {name}, so start Copilot in a new terminal. {until}",
                file.display()
            ));
            changes.files.push(file);
        }
        Err(_) => changes.notes.push(format!(
            "{} cannot be changed. Have your shell set {name} to {link}. {until}",
            EXPORT.file(scope, places).display()
        )),
    }
}

fn remove_export(scope: Scope, places: &Places, changes: &mut Changes) -> Result<(), Error> {
    let files: Vec<PathBuf> = EXPORT.remove(scope, places)?.into_iter().flatten().collect();
    if !files.is_empty() {
        changes
            .notes
            .push(format!("Start Copilot in a new terminal, since open ones still have {}.", EXPORT.name));
    }
    changes.files.extend(files);
    Ok(())
}
