//! hexward's plugin in OpenCode's folder, the link that serves as its shell, and the settings that name them.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Error;
use crate::install::keys::{self, Key};
use crate::install::{Changes, Edit, Scope, Target, Wiring, set_link, user_config_folder};

/// The name under which hexward is the shell. The model is told it, and writes for bash.
pub(super) const SHELL_NAME: &str = "hexward-bash";

const PLUGIN: &str = "plugins/hexward.js";
const SHELL: Key<'_> = (&[], "shell");
const PLUGINS: Key<'_> = (&[], "plugin");

/// What stands before the JSON in the plugin's first line.
const OPENING: &str = "const installed = ";

/// OpenCode would add the key by itself, and the file could then not be told from one that the user has changed.
const NEW_SETTINGS: &str = "{\n  \"$schema\": \"https://opencode.ai/config.json\"\n}\n";

const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "Library/Application Support/opencode" } else { "etc/opencode" };

/// What an install tells the plugin.
#[derive(Serialize, Deserialize)]
pub(super) struct Plugin {
    pub program: String,
    /// `None` without the sandbox.
    pub shell: Option<PathBuf>,
}

impl Plugin {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text.strip_prefix(OPENING)?.split_once(";\n")?.0).ok()
    }

    pub fn text(&self) -> String {
        let values =
            json!({"program": self.program, "shell": self.shell.as_deref().map(Path::to_string_lossy)});
        format!("{OPENING}{values};\n{}", include_str!("plugin.js"))
    }
}

pub(super) fn folder(scope: Scope, places: &Places) -> PathBuf {
    match scope {
        Scope::User => user_config_folder(places).join("opencode"),
        Scope::Managed => places.system_root().join(MANAGED_FOLDER),
    }
}

pub(super) fn plugin_file(scope: Scope, places: &Places) -> PathBuf {
    folder(scope, places).join(PLUGIN)
}

/// The two names of the settings in a folder, lowest rank first.
pub(super) fn settings_files(folder: &Path) -> [PathBuf; 2] {
    ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name))
}

pub(super) fn is_own_plugin(entry: &Value) -> bool {
    entry.as_str().is_some_and(|file| Path::new(file).ends_with(PLUGIN))
}

pub(super) fn install(
    &Target { scope, places, program }: &Target<'_>,
    with_sandbox: bool,
) -> Result<Changes, Error> {
    // As the client will see it, once a substitute root has become the real one.
    let seen = folder(scope, &places.with_system_root("/"));
    let plugin = Plugin { program: program.to_owned(), shell: with_sandbox.then(|| seen.join(SHELL_NAME)) };
    let shell = plugin.shell.as_ref().map(|shell| Value::from(shell.to_string_lossy()));
    // OpenCode finds the user's plugins by itself.
    let listed = (scope == Scope::Managed).then(|| Value::from(seen.join(PLUGIN).to_string_lossy()));

    let [plain, commented] = settings_files(&folder(scope, places));
    let mut settings = removing(if commented.exists() { &commented } else { &plain }, places)?;
    let replaced = settings.file.in_context(keys::get(settings.file.text(), SHELL))?;
    let replaced = replaced.filter(|old| with_sandbox && !is_own_shell(old));
    if shell.is_some() || listed.is_some() {
        let bare = settings.bare.clone().unwrap_or_default();
        settings = settings.then_adding(|text| add(text, &bare, shell.as_ref(), listed.as_ref()))?;
    }
    let file = plugin_file(scope, places);
    let plugin = Edit::of_own_file(&file, Some(plugin.text()), places)?;

    // The shell is set here too, for the sake of `--pure`, which skips plugins.
    let (settings, plugin) = (settings.write()?, plugin.write()?);
    let link = set_link(folder(scope, places).join(SHELL_NAME), with_sandbox.then_some(program))?;
    let mut changes = Changes::new(file, [plugin, settings, link]);
    changes.notes.extend(replaced.map(|old| {
        format!("OpenCode's `shell` was {old}. Commands now run in bash, in the sandbox; an uninstall sets it back.")
    }));
    Ok(changes)
}

pub(super) fn wiring(target: &Target<'_>) -> Option<Wiring> {
    let plugin = Plugin::parse(&std::fs::read_to_string(plugin_file(target.scope, target.places)).ok()?)?;
    Some(Wiring { program: plugin.program, has_sandbox: plugin.shell.is_some() })
}

pub(super) fn uninstall(&Target { scope, places, .. }: &Target<'_>) -> Result<Changes, Error> {
    let (folder, file) = (folder(scope, places), plugin_file(scope, places));
    let [plain, commented] = settings_files(&folder).map(|file| removing(&file, places));
    let (plain, commented, plugin) = (plain?, commented?, Edit::of_own_file(&file, None, places)?);
    // The settings go last, since the folder may go with them.
    let (plugin, link) = (plugin.write()?, set_link(folder.join(SHELL_NAME), None)?);
    Ok(Changes::new(file, [plugin, commented.write()?, plain.write()?, link]))
}

fn add(text: &str, bare: &str, shell: Option<&Value>, plugin: Option<&Value>) -> Result<String, String> {
    let text = if text.is_empty() { NEW_SETTINGS } else { text };
    let text = keys::set(text, SHELL, shell.or(keys::get(bare, SHELL)?.as_ref()))?;
    let mut plugins = plugins(&text)?;
    match plugin.filter(|plugin| !plugins.contains(plugin)) {
        Some(plugin) => plugins.push(plugin.clone()),
        None => return Ok(text),
    }
    keys::set(&text, PLUGINS, Some(&plugins.into()))
}

fn removing(file: &Path, places: &Places) -> Result<Edit, Error> {
    Edit::of(file, places, |text, before| {
        let mut text = text.to_owned();
        if keys::get(&text, SHELL)?.as_ref().is_some_and(is_own_shell) {
            text = keys::set(&text, SHELL, keys::get(before, SHELL)?.as_ref())?;
        }
        let (own, others): (Vec<_>, Vec<_>) = plugins(&text)?.into_iter().partition(is_own_plugin);
        if own.is_empty() {
            return Ok(text);
        }
        let stays = !others.is_empty() || keys::get(before, PLUGINS)?.is_some();
        keys::set(&text, PLUGINS, stays.then(|| others.into()).as_ref())
    })
}

fn plugins(text: &str) -> Result<Vec<Value>, String> {
    match keys::get(text, PLUGINS)? {
        None => Ok(Vec::new()),
        Some(Value::Array(plugins)) => Ok(plugins),
        Some(_) => Err("`plugin` is not a list".into()),
    }
}

fn is_own_shell(value: &Value) -> bool {
    value.as_str().is_some_and(|shell| Path::new(shell).ends_with(SHELL_NAME))
}
