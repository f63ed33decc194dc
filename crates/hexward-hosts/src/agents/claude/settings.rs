//! What Claude Code's own settings say about hooks, beyond what hexward takes from them as policy.

use std::fs;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::Value;

use super::install;
use crate::install::{Scope, Target, document};

/// The files of the project at hand, lowest rank first. They outrank the user's.
pub(super) fn project_files(places: &Places) -> Vec<PathBuf> {
    let local = |folder: &Path| folder.join(".claude/settings.local.json");
    let mut files =
        vec![places.cwd().join(".claude/settings.json"), local(places.cwd()), local(places.worktree())];
    files.dedup();
    files.retain(|file| *file != places.claude_dir().join("settings.json"));
    files
}

/// The administrator's files, lowest rank first: the machine's, its drop-ins, and the copy of the server's.
pub(super) fn managed_files(places: &Places) -> Vec<PathBuf> {
    let main = install::settings_file(Scope::Managed, places);
    let entries = fs::read_dir(main.with_extension("d")).into_iter().flatten().flatten();
    let mut drop_ins: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    drop_ins.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
    drop_ins.sort();
    std::iter::once(main).chain(drop_ins).chain([server_managed_file(places)]).collect()
}

pub(super) fn server_replaces_managed_files(places: &Places) -> bool {
    read(&server_managed_file(places)).as_object().is_some_and(|settings| {
        !settings.is_empty() && settings.get("managedSourcesBehavior").is_none_or(|how| how != "merge")
    })
}

fn server_managed_file(places: &Places) -> PathBuf {
    places.claude_dir().join("remote-settings.json")
}

pub(super) fn allows_managed_hooks_only(places: &Places) -> bool {
    managed_files(places)
        .iter()
        .any(|file| read(file).get("allowManagedHooksOnly") == Some(&Value::Bool(true)))
}

/// A file with a `PermissionRequest` hook that is not hexward's. Such a hook can answer a prompt about a
/// Bash call in the person's place, and nothing afterwards shows which of them did.
pub(super) fn file_that_may_answer_prompts(places: &Places, program: &str) -> Option<PathBuf> {
    let mut files = project_files(places);
    files.push(install::settings_file(Scope::User, places));
    files.extend(managed_files(places));
    files.extend(plugin_files(&files, places));
    files.into_iter().find(|file| may_answer_prompts(&read(file), places, program))
}

/// Whether these settings have such a hook.
pub(super) fn may_answer_prompts(settings: &Value, places: &Places, program: &str) -> bool {
    let ours = install::entries(&Target { scope: Scope::User, places, program });
    document::handlers(settings).iter().any(|located| {
        located.event == "PermissionRequest"
            && may_match_shell(located.matcher.and_then(Value::as_str).unwrap_or_default())
            && located.handler.get("async") != Some(&Value::Bool(true))
            && ours.program_of(located.handler).is_none()
    })
}

fn may_match_shell(matcher: &str) -> bool {
    let is_names =
        !matcher.is_empty() && matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c));
    !is_names || matcher.split(['|', ',']).any(|name| matches!(name.trim(), "Bash" | "Monitor"))
}

/// The files in which the plug-ins that `settings` enable declare their hooks.
fn plugin_files(settings: &[PathBuf], places: &Places) -> Vec<PathBuf> {
    let settings: Vec<Value> = settings.iter().map(|file| read(file)).collect();
    let is_enabled = |name: &str| {
        settings
            .iter()
            .any(|file| file.get("enabledPlugins").and_then(|all| all.get(name)) == Some(&Value::Bool(true)))
    };
    let installed = read(&places.claude_dir().join("plugins/installed_plugins.json"));
    let plugins = installed.get("plugins").and_then(Value::as_object).into_iter().flatten();
    let versions = plugins
        .filter(|(name, _)| is_enabled(name))
        .filter_map(|(_, versions)| versions.as_array())
        .flatten();
    let folders = versions.filter_map(|version| version.get("installPath")?.as_str()).map(Path::new);
    folders
        .flat_map(|folder| [folder.join("hooks/hooks.json"), folder.join(".claude-plugin/plugin.json")])
        .collect()
}

/// Null for a file that Claude Code would not use either.
pub(super) fn read(file: &Path) -> Value {
    let bytes = file.is_file().then(|| fs::read(file).ok()).flatten();
    bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
