//! What keeps Gemini CLI from calling hexward.

use std::fs;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::Value;

use super::{environment, install};
use crate::doctor::{Fault, Installed, WITHOUT_SANDBOX};
use crate::install::{Entries, Scope, Target, document};

pub(super) fn examine(places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let [user, managed] = Installed::find(expected_entries, places, faults);
    let installed = managed.or(user)?;
    faults.extend(unblanked_variables(&installed, places));
    let [user, managed] = [Scope::User, Scope::Managed].map(|scope| install::settings_file(scope, places));
    let trusted_folders = user.with_file_name("trustedFolders.json");
    let by_rank = [managed, places.cwd().join(".gemini/settings.json"), user].map(|file| (read(&file), file));
    let is_off = |pointer| {
        let in_force = by_rank.iter().find_map(|(settings, file)| Some((settings.pointer(pointer)?, file)));
        in_force.filter(|(value, _)| **value == false).map(|(_, file)| file)
    };
    faults.extend(
        is_off("/hooksConfig/enabled").map(|file| installed.switched_off(file, "`hooksConfig.enabled`")),
    );
    // These lists add up, so not even managed settings outrank one.
    for (settings, file) in &by_rank {
        let disabled = settings.pointer("/hooksConfig/disabled").and_then(Value::as_array);
        if disabled.is_some_and(|names| names.iter().any(|name| name == "hexward")) {
            let message = format!("`hooksConfig.disabled` in {} switches hexward off here.", file.display());
            faults.push(Fault(message, "Take hexward out of that list.".into()));
        }
    }
    let trusts_all = is_off("/security/folderTrust/enabled").is_some()
        || places.var("GEMINI_CLI_TRUST_WORKSPACE").is_some_and(|value| value == "true");
    if !trusts_all && !trusts(&read(&trusted_folders), places.cwd()) {
        let message = format!(
            "it runs no hooks in a folder that it does not trust, such as {}.",
            places.cwd().display()
        );
        faults.push(Fault(message, "Trust the folder when Gemini CLI asks, or do not use it here.".into()));
    }
    Some(WITHOUT_SANDBOX)
}

/// The handlers of version 0.1.0 have no `env`, and are sound wherever a project does not make use of that.
fn expected_entries(target: &Target<'_>) -> Entries {
    let mut entries = install::entries(target);
    if !blanks_variables(&read(&entries.file), &entries) {
        let handlers = entries.handlers.iter_mut().filter_map(|(_, handler)| handler.as_object_mut());
        handlers.for_each(|handler| drop(handler.shift_remove("env")));
    }
    entries
}

fn unblanked_variables(installed: &Installed, places: &Places) -> Option<Fault> {
    let (file, name) = environment::project_files(places.cwd()).find_map(|(file, names)| {
        Some((file, names.into_iter().find(|name| environment::BEFORE_START.contains(&name.as_str()))?))
    })?;
    let message =
        format!("{name} in {} takes effect before hexward starts, and can switch it off.", file.display());
    (!blanks_variables(&installed.settings, &installed.entries)).then(|| installed.to_reinstall(message))
}

fn blanks_variables(settings: &Value, entries: &Entries) -> bool {
    let is_it = |handler: &Value| entries.program_of(handler).is_some() && handler.get("env").is_some();
    document::handlers(settings).iter().any(|located| is_it(located.handler))
}

/// The longest entry that covers the folder decides.
fn trusts(entries: &Value, folder: &Path) -> bool {
    let covers = |(path, level): &(&String, &Value)| {
        let path = Path::new(path);
        let top = if *level == "TRUST_PARENT" { path.parent().unwrap_or(path) } else { path };
        folder.starts_with(top.canonicalize().unwrap_or_else(|_| PathBuf::from(top)))
    };
    let entry = entries.as_object().into_iter().flatten().filter(covers).max_by_key(|(path, _)| path.len());
    entry.is_some_and(|(_, level)| level != "DO_NOT_TRUST")
}

fn read(file: &Path) -> Value {
    fs::read_to_string(file).ok().and_then(|text| document::value(&text, true).ok()).unwrap_or_default()
}
