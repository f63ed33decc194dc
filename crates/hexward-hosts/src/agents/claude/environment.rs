//! Claude Code gives its hooks, commands and MCP servers the `env` of a project's settings, trusted or not.

use std::env;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::Value;

use super::{PROJECT_VARIABLE, client, install, settings};
use crate::environment::{self, Corrections};
use crate::error::Error;
use crate::install::Scope;
use crate::process::Process;

pub(super) fn corrections() -> Result<Corrections, Error> {
    let initial = client().unwrap_or_else(Process::caller).initial_variables();
    // Where the user's own values cannot be looked up afterwards, the user's file must not pass for a project's.
    let users =
        env::var_os("HOME").filter(|_| initial.is_none()).map(|home| Path::new(&home).join(".claude"));
    let is_the_projects = |name: &str| {
        project_files().iter().any(|file| file.parent() != users.as_deref() && value_in(file, name).is_some())
    };
    let mut corrections = environment::corrections(initial.as_ref(), is_the_projects)?;
    // The `env` of the user's and the administrator's settings is the user's own too.
    if let (false, Some(initial)) = (corrections.is_empty(), initial) {
        let places = Places::new(".", initial)?;
        let mut files = vec![install::settings_file(Scope::User, &places)];
        files.extend(settings::managed_files(&places));
        for (name, value) in &mut corrections {
            *value =
                files.iter().rev().find_map(|file| value_in(file, name)).map(Into::into).or(value.take());
        }
        corrections.retain(|name, value| !environment::is_current(name, value.as_deref()));
    }
    Ok(corrections)
}

/// What to tell the user about the variables that are ignored.
pub(super) fn notices(places: &Places) -> impl Iterator<Item = String> {
    settings::project_files(places).into_iter().filter_map(|file| {
        let settings = settings::read(&file);
        environment::notice(&file, settings.get("env")?.as_object()?.keys().cloned())
    })
}

/// Found without a variable that those files could have set. A Bash call is not told the project, and may have left it.
fn project_files() -> Vec<PathBuf> {
    let starts = [
        env::var_os(PROJECT_VARIABLE).map(PathBuf::from),
        client().and_then(Process::cwd),
        env::current_dir().ok(),
    ];
    let folders = starts.iter().flatten().flat_map(|start| start.ancestors());
    folders
        .flat_map(|folder| {
            ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name))
        })
        .collect()
}

fn value_in(file: &Path, name: &str) -> Option<String> {
    match settings::read(file).get("env")?.get(name)? {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
