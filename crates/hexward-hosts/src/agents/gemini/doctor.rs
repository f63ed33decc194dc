//! What keeps Gemini CLI from calling hexward.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::Value;

use super::install::read;
use super::{EVENTS, NAME, environment, install};
use crate::doctor::{Fault, Installed, WITH_SANDBOX, WITHOUT_SANDBOX};
use crate::install::{Entries, Scope, Target, document, file_has_sandbox};
use crate::wrapper::probe::{self, Dialect};

const DIALECT: Dialect = Dialect {
    events: EVENTS,
    shell_tool: "run_shell_command",
    command_pointer: "/hookSpecificOutput/tool_input/command",
};

pub(super) fn examine(places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let [user, managed] = Installed::find(expected_entries, places, faults);
    let installed = managed.or(user)?;
    let has_sandbox = file_has_sandbox(&installed.entries.file, NAME);
    faults.extend(early_variable(&installed, has_sandbox, places));
    let trusted_folders = install::settings_file(Scope::User, places).with_file_name("trustedFolders.json");
    let by_rank = install::settings_by_rank(places);
    let setting =
        |pointer| by_rank.iter().find_map(|(settings, file)| Some((settings.pointer(pointer)?, file)));
    let is_off = |pointer| setting(pointer).filter(|(value, _)| **value == false).map(|(_, file)| file);
    if let Some((_, file)) =
        setting("/tools/sandbox").filter(|(value, _)| cfg!(target_os = "linux") && is_on(value))
    {
        let message = format!(
            "`tools.sandbox` in {} moves it into a container, where hexward is not, so its calls are blocked.",
            file.display()
        );
        faults.push(Fault(message, "Turn it off. `security.toolSandboxing` works with hexward.".into()));
    }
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
    if has_sandbox && faults.is_empty() {
        faults.extend(probe::fault(&installed, &DIALECT, places));
    }
    Some(if has_sandbox { WITH_SANDBOX } else { WITHOUT_SANDBOX })
}

/// A switch, an engine's name, or an object with `enabled`.
fn is_on(setting: &Value) -> bool {
    let switch = setting.get("enabled").unwrap_or(setting);
    *switch == true || switch.as_str().is_some_and(|name| !["", "false", "0"].contains(&name))
}

/// The handlers of version 0.1.0 have no `env`, and are sound wherever a project does not make use of that.
fn expected_entries(target: &Target<'_>) -> Entries {
    let has_sandbox = file_has_sandbox(&install::settings_file(target.scope, target.places), NAME);
    let mut entries = install::entries(target, has_sandbox);
    if !blanks_variables(&read(&entries.file), &entries) {
        let handlers = entries.handlers.iter_mut().filter_map(|(_, handler)| handler.as_object_mut());
        handlers.for_each(|handler| drop(handler.shift_remove("env")));
    }
    entries
}

fn early_variable(installed: &Installed, has_sandbox: bool, places: &Places) -> Option<Fault> {
    let found = environment::early_variable(places.cwd())?;
    if !blanks_variables(&installed.settings, &installed.entries) {
        return Some(
            installed
                .to_reinstall(format!("{found} takes effect before hexward starts, and can switch it off.")),
        );
    }
    let message = format!("{found} would run code before the sandbox begins, so commands are refused.");
    has_sandbox
        .then(|| Fault(message, "Take it out. If it is meant, set it before you start Gemini CLI.".into()))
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
