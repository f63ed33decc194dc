//! What keeps Copilot from calling hexward.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use hexward::Places;
use serde_json::{Value, json};

use super::{NAME, install, shell};
use crate::doctor::{Fault, WITH_SANDBOX, WITHOUT_SANDBOX, is_program};
use crate::install::{Scope, hook_command, keys};
use crate::wrapper::probe::{self, Trial};

const BY_REWRITING: &str = "tool calls are decided, recorded and redacted, and commands run in the sandbox. \
    This terminal lacks COPILOT_BASH_PATH, so they are shown behind a line that starts hexward.";

const PROJECT_SETTINGS: [&str; 4] = [
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
];

pub(super) fn examine(places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let [user, managed] = [Scope::User, Scope::Managed].map(|scope| examine_install(scope, places, faults));
    let has_sandbox = managed.or(user)?;
    let own_files =
        ["settings.json", "config.json"].map(|name| install::folder(Scope::User, places).join(name));
    let mut files: Vec<PathBuf> = own_files.into();
    files.extend(PROJECT_SETTINGS.map(|name| places.worktree().join(name)));
    if places.cwd() != places.worktree() {
        files.extend(PROJECT_SETTINGS.map(|name| places.cwd().join(name)));
    }
    let managed_settings = install::settings_file(Scope::Managed, places);
    // The machine's hooks are immune to all of these.
    if managed.is_none() {
        for file in &files {
            let settings = keys::read(file);
            if settings.get("disableAllHooks") == Some(&Value::Bool(true)) {
                faults.push(Fault::switched_off(NAME, Scope::User, file, "`disableAllHooks`"));
            } else if settings.pointer("/disabledHooks/0").is_some() {
                let message = format!("`disabledHooks` in {} may switch hexward off.", file.display());
                faults.push(Fault(message, "Empty it.".into()));
            }
        }
        if keys::read(&managed_settings).get("allowManagedHooksOnly") == Some(&Value::Bool(true)) {
            faults.push(Fault::switched_off(NAME, Scope::User, &managed_settings, "`allowManagedHooksOnly`"));
        }
    } else if user.is_some() {
        let message = "hexward is installed for you and for the machine, so every call is decided twice.";
        faults.push(Fault(message.into(), format!("Run `hexward uninstall {NAME}`.")));
    }
    if !has_sandbox {
        return Some(WITHOUT_SANDBOX);
    }
    // In Claude Code's files the key means Claude Code's sandbox.
    files.retain(|file| file.parent().is_some_and(|folder| !folder.ends_with(".claude")));
    for file in files.iter().chain([&managed_settings]).filter(|file| install::has_own_sandbox(file)) {
        let message = format!(
            "`sandbox.enabled` in {} starts hexward inside another sandbox, where every command fails.",
            file.display()
        );
        faults.push(Fault(message, "Turn it off.".into()));
    }
    match places.var(shell::VARIABLE).map(Path::new).filter(|link| link.ends_with(shell::NAME)) {
        None => return Some(BY_REWRITING),
        Some(link) if !link.exists() => {
            let message = format!(
                "commands fail, because {} names {}, which is gone.",
                shell::VARIABLE,
                link.display()
            );
            faults.push(Fault(message, "Open a new terminal.".into()));
        }
        Some(_) => {}
    }
    Some(WITH_SANDBOX)
}

/// Whether the install of this scope, if there is one, has the sandbox.
fn examine_install(scope: Scope, places: &Places, faults: &mut Vec<Fault>) -> Option<bool> {
    let file = install::hooks_file(scope, places);
    let (found, hooks) = (file.metadata().ok()?, keys::read(&file));
    let handler = hooks.pointer("/hooks/preToolUse/0").unwrap_or(&Value::Null);
    let (program, has_sandbox) = (handler["exec"].as_str().unwrap_or_default(), handler.get("env").is_none());
    let link = install::link(scope, places);
    let file = file.display();
    let problem = if hooks != install::hooks(program, has_sandbox) {
        format!("hexward's hooks in {file} are incomplete or altered, so calls may go unchecked.")
    } else if !is_program(program, places) {
        format!("{file} calls {program}, which is not there.")
    } else if has_sandbox && !link.read_link().is_ok_and(|to| to == Path::new(program)) {
        format!("commands may fail, because {} does not lead to {program}.", link.display())
    } else if let Some(problem) =
        has_sandbox.then(|| probe::problem(places, |trial| play(trial, program))).flatten()
    {
        problem
    } else {
        if scope == Scope::Managed && (found.uid() != 0 || found.mode() & 0o022 != 0) {
            let message = format!("it ignores {file}, because others than root can change that file.");
            faults.push(Fault(message, "Give it to root, with mode 644.".into()));
        }
        return Some(has_sandbox);
    };
    faults.push(Fault::mended_by_install(NAME, scope, problem));
    Some(has_sandbox)
}

/// Does what a Copilot without `COPILOT_BASH_PATH` would.
fn play(trial: &Trial<'_>, program: &str) -> io::Result<Output> {
    let (hook, cwd) = (hook_command(program, NAME, false), trial.project.to_string_lossy());
    let call = json!({"sessionId": probe::SESSION, "cwd": cwd, "toolName": "bash", "toolArgs": {"command": probe::COMMAND}});
    let ran = trial.run_rewritten(&trial.shell(&hook, &call.to_string())?, "/modifiedArgs/command")?;
    let end = json!({"sessionId": probe::SESSION, "cwd": cwd, "reason": "complete"});
    trial.shell(&hook, &end.to_string()).map(|_| ran)
}
