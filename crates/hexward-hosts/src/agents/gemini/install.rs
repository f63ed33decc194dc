//! hexward's entries in Gemini CLI's settings and policies.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Value, json};

use super::environment::BEFORE_START;
use super::{EVENTS, NAME};
use crate::error::Error;
use crate::install::{
    Changes, Edit, Entries, Scope, Setting, Target, Wiring, document, file_has_sandbox, hook_command,
};
use crate::payload::HostEvent;
use crate::wrapper::rewrite;

/// Gemini CLI has no `onFailure`, and blocks on status 2 only if there is text to show.
const OR_BLOCK: &str = " || { echo 'hexward failed; run hexward doctor' >&2; exit 2; }";

const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "Library/Application Support/GeminiCli" } else { "etc/gemini-cli" };

pub(super) fn settings_file(scope: Scope, places: &Places) -> PathBuf {
    let folder = match scope {
        Scope::User => places.var("GEMINI_CLI_HOME").map_or(places.home(), Path::new).join(".gemini"),
        Scope::Managed => places.system_root().join(MANAGED_FOLDER),
    };
    folder.join("settings.json")
}

/// The settings files that count in this project, with the one that outranks the others first.
pub(super) fn settings_by_rank(places: &Places) -> [(Value, PathBuf); 3] {
    let [user, managed] = [Scope::User, Scope::Managed].map(|scope| settings_file(scope, places));
    [managed, places.cwd().join(".gemini/settings.json"), user].map(|file| (read(&file), file))
}

pub(super) fn read(file: &Path) -> Value {
    let text = hexward_env::files::read_text(file);
    text.and_then(|text| document::value(&text, true).ok()).unwrap_or_default()
}

pub(super) fn policies_folder(scope: Scope, places: &Places) -> PathBuf {
    settings_file(scope, places).with_file_name("policies")
}

/// Allows the wrapper's line, so that Gemini CLI's rules decide by the command alone. Not for the machine, where any
/// policy would make it ignore those of `--admin-policy`.
fn policy(target: &Target<'_>, with_sandbox: bool) -> Result<Edit, Error> {
    let prefixes =
        Value::from_iter([&*rewrite::prefix(target.program, NAME)].into_iter().chain(rewrite::BUILTINS));
    let text = format!(
        "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = {prefixes}\ndecision = \"allow\"\npriority = 0\n\
         modes = [\"default\", \"autoEdit\"]\n"
    );
    let file = policies_folder(target.scope, target.places).join("hexward.toml");
    Edit::of_own_file(&file, (with_sandbox && target.scope == Scope::User).then_some(text), target.places)
}

pub(super) fn install(target: &Target<'_>, with_sandbox: bool) -> Result<Changes, Error> {
    let settings = Edit::adding(entries(target, with_sandbox), true, target.places)?;
    let policy = policy(target, with_sandbox)?;
    Ok(Changes::new(settings_file(target.scope, target.places), [settings.write()?, policy.write()?]))
}

pub(super) fn wiring(target: &Target<'_>) -> Option<Wiring> {
    let entries = entries(target, false);
    Some(Wiring { program: entries.program_in_file()?, has_sandbox: file_has_sandbox(&entries.file, NAME) })
}

pub(super) fn uninstall(target: &Target<'_>) -> Result<Changes, Error> {
    let entries = entries(target, false);
    let settings = Edit::removing(&entries, target.places)?;
    // The settings go last, since the folder may go with them.
    let policy = policy(target, false)?.write()?;
    Ok(Changes::new(entries.file, [settings.write()?, policy]))
}

pub(super) fn entries(target: &Target<'_>, with_sandbox: bool) -> Entries {
    let blanked: Value = BEFORE_START.into_iter().map(|name| (name, "")).collect();
    let handler = |event, seconds: u64| {
        let mut command = hook_command(target.program, NAME, with_sandbox);
        if matches!(event, HostEvent::BeforeTool | HostEvent::AfterTool) {
            command += OR_BLOCK;
        }
        json!({"type": "command", "name": "hexward", "command": command, "timeout": seconds * 1000, "env": blanked})
    };
    let enabled =
        Setting { section: "hooksConfig", key: "enabled", value: true.into(), is_outdated: |_| false };
    Entries {
        allows_comments: true,
        setting: (target.scope == Scope::Managed).then_some(enabled),
        ..Entries::new(NAME, settings_file(target.scope, target.places), target.program, EVENTS, handler)
    }
}
