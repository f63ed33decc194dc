//! What keeps OpenCode from calling hexward.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::{fs, io};

use hexward::Places;
use serde_json::{Value, json};

use super::install::{self, Plugin, SHELL_NAME};
use super::{NAME, SESSION_VARIABLE};
use crate::doctor::{Fault, WITH_SANDBOX, WITHOUT_SANDBOX, is_program};
use crate::install::{Scope, hook_command, keys};
use crate::wrapper::probe::{self, Trial};

pub(super) fn examine(places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let [user, managed] = [Scope::User, Scope::Managed].map(|scope| examine_install(scope, places, faults));
    let summary = managed.or(user)?;
    if places.var("OPENCODE_PURE").is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")) {
        let message = "OPENCODE_PURE is set, so it skips plugins, and only shell commands are guarded.";
        faults.push(Fault(message.into(), "Unset it.".into()));
    }
    for file in project_code(places) {
        let message = format!(
            "it runs code from {} outside the sandbox, and that can get round hexward.",
            file.display()
        );
        faults.push(Fault(message, "If you do not trust it, set OPENCODE_DISABLE_PROJECT_CONFIG=1.".into()));
    }
    Some(summary)
}

fn examine_install(scope: Scope, places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let (folder, file) = (install::folder(scope, places), install::plugin_file(scope, places));
    let settings = install::settings_files(&folder).map(|file| keys::read(&file));
    let is_shell =
        settings.iter().any(|file| file["shell"].as_str().is_some_and(|it| it.ends_with(SHELL_NAME)));
    let mut fault = |message| faults.push(Fault::mended_by_install(NAME, scope, message));
    let text = fs::read_to_string(&file).ok().or_else(|| is_shell.then(String::new))?;
    let Some(plugin) = Plugin::parse(&text).filter(|plugin| plugin.text() == text) else {
        fault(format!("{} is missing, outdated or altered, so calls may go unchecked.", file.display()));
        return Some(WITHOUT_SANDBOX);
    };
    if !is_program(&plugin.program, places) {
        fault(format!("{} calls {}, which is not there.", file.display(), plugin.program));
    }
    let lists_it =
        |file: &Value| file["plugin"].as_array().is_some_and(|all| all.iter().any(install::is_own_plugin));
    if scope == Scope::Managed && !settings.iter().any(lists_it) {
        fault(format!("the settings in {} do not list hexward's plugin.", folder.display()));
    }
    if plugin.shell.is_none() {
        return Some(WITHOUT_SANDBOX);
    }
    let link = folder.join(SHELL_NAME);
    if !link.read_link().is_ok_and(|to| to == Path::new(&plugin.program)) {
        fault(format!(
            "commands are refused, because {} does not lead to {}.",
            link.display(),
            plugin.program
        ));
    } else if !is_shell {
        fault(format!(
            "the settings in {} name another `shell`, so commands have no sandbox under `--pure`.",
            folder.display()
        ));
    } else {
        probe::problem(places, |trial| play(trial, &plugin.program, &link)).into_iter().for_each(fault);
    }
    Some(WITH_SANDBOX)
}

/// Does what OpenCode and the plugin would.
fn play(trial: &Trial<'_>, program: &str, shell: &Path) -> io::Result<Output> {
    let shell = shell.to_string_lossy();
    let raise = |event: &str| {
        let payload = json!({
            "hook_event_name": event, "session_id": probe::SESSION, "cwd": trial.project.to_string_lossy(), "shell": shell,
            "permission_mode": "bypassPermissions", "tool_name": "bash", "tool_input": {"command": probe::COMMAND},
        });
        trial.shell(&hook_command(program, NAME, false), &payload.to_string())
    };
    let said = raise("tool.execute.before")?;
    if !serde_json::from_slice::<Value>(&said.stdout).is_ok_and(|answer| answer.get("refusal").is_none()) {
        return Err(probe::failure(&said));
    }
    let command = hexward_shell::join([&*shell, "-c", probe::COMMAND]);
    let ran = trial.shell(&format!("{SESSION_VARIABLE}={} {command}", probe::SESSION), "")?;
    raise("dispose").map(|_| ran)
}

/// The project's plugins and tools. OpenCode loads them with no question of trust.
fn project_code(places: &Places) -> Vec<PathBuf> {
    if places.var("OPENCODE_DISABLE_PROJECT_CONFIG").is_some() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for folder in places.cwd().ancestors().take_while(|folder| folder.starts_with(places.worktree())) {
        let own = folder.join(".opencode");
        let code = ["plugin", "plugins", "tool", "tools"].map(|name| own.join(name));
        found.extend(
            code.into_iter().filter(|code| code.read_dir().is_ok_and(|mut all| all.next().is_some())),
        );
        let settings = [install::settings_files(folder), install::settings_files(&own)].into_iter().flatten();
        found.extend(settings.filter(|file| keys::read(file).pointer("/plugin/0").is_some()));
    }
    found
}
