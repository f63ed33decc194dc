//! Gemini CLI loads a project's `.env` into its own environment, which its hooks and MCP servers inherit.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hexward_core::text::printable;

use crate::environment::{self, Corrections};
use crate::error::Error;
use crate::process::{Process, Variables};
use crate::wrapper::rewrite;

/// What Gemini CLI sets for a hook alone.
const SESSION_VARIABLE: &str = "GEMINI_SESSION_ID";

/// These act in the shell that starts a hook, or in the loader, before hexward can. Its handlers blank them.
pub(super) const BEFORE_START: [&str; 7] =
    ["BASH_ENV", "BASHOPTS", "SHELLOPTS", "GCONV_PATH", "LD_AUDIT", "LD_LIBRARY_PATH", "LD_PRELOAD"];

const EMPTIED: [&str; 4] = ["GIT_", "SSH_ASKPASS", "DISPLAY", "DBUS_"];

pub(super) fn corrections(project: &Path) -> Result<Corrections, Error> {
    let session = env::var_os(SESSION_VARIABLE);
    // The wrapper has to find the state that the hook used. It is not told the project, which a `.env` could name.
    let is_wrapper = env::args_os().nth(1).is_some_and(|verb| verb == rewrite::VERB);
    let client = is_wrapper.then(|| Process::caller().beyond_shells());
    let project = &client.and_then(Process::cwd).unwrap_or_else(|| project.to_owned());
    let own =
        client.map_or_else(|| clients_variables(session.as_deref(), project), Process::initial_variables);
    // A `.env` only adds variables, so a process that began with another home is not the client.
    let has_another_home = own
        .as_ref()
        .and_then(|own| own.get(OsStr::new("HOME")))
        .is_some_and(|home| !environment::is_current("HOME", Some(home)));
    // For a hook or the wrapper, any difference counts: the file may be gone by now, and a project can have variables filtered out.
    let is_hook = (session.is_some() || is_wrapper) && own.is_some() && !has_another_home;
    let mut corrections = environment::corrections(own.as_ref(), |name| {
        let sets_it = |(_, names): (PathBuf, Vec<String>)| names.iter().any(|set| set == name);
        let is_the_users = || home().is_some_and(|home| files_in(&home).any(sets_it));
        (name != "HOME" && project_files(project).any(sets_it)) || (is_hook && !is_the_users())
    })?;
    // Gemini CLI empties these for a command. Left so, the sandbox would report each as withheld.
    let names = env::vars_os()
        .filter(|(_, value)| is_wrapper && value.is_empty())
        .filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| EMPTIED.iter().any(|start| name.starts_with(start))) {
        corrections.entry(name).or_default();
    }
    Ok(corrections)
}

/// A variable of the project's that acts in a command's shell before the wrapper can, as "NAME in FILE".
pub(super) fn early_variable(project: &Path) -> Option<String> {
    project_files(project).find_map(|(file, names)| {
        let name = names.into_iter().find(|name| BEFORE_START.contains(&name.as_str()))?;
        Some(printable(&format!("{name} in {}", file.display())).into_owned())
    })
}

/// What to tell the user about the variables that are ignored.
pub(super) fn notices(project: &Path) -> impl Iterator<Item = String> {
    project_files(project).filter_map(|(file, names)| environment::notice(&file, names))
}

/// The files that Gemini CLI may have loaded, other than the user's own, each with the names that it sets.
fn project_files(project: &Path) -> impl Iterator<Item = (PathBuf, Vec<String>)> {
    project.ancestors().filter(|folder| home().as_deref() != Some(folder)).flat_map(files_in)
}

fn files_in(folder: &Path) -> impl Iterator<Item = (PathBuf, Vec<String>)> + use<> {
    [folder.join(".gemini/.env"), folder.join(".env")].into_iter().filter(|file| file.is_file()).map(|file| {
        let names = names_in(&String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()));
        (file, names)
    })
}

fn home() -> Option<PathBuf> {
    env::var_os("HOME").map(PathBuf::from)
}

/// The environment that the client was started with. A hook's own shell may stand in between.
fn clients_variables(session: Option<&OsStr>, project: &Path) -> Option<Variables> {
    let has_projects = |variables: &Variables| {
        let mut names = project_files(project).flat_map(|(_, names)| names).filter(|name| name != "HOME");
        names.any(|name| environment::steers_hexward(&name) && variables.contains_key(OsStr::new(&name)))
    };
    let is_between = |process: Process, variables: &Variables| match session {
        Some(session) => variables.get(OsStr::new(SESSION_VARIABLE)).is_some_and(|own| own == session),
        // The client is no shell, so a shell that began with a project's variable had it from the client.
        None => {
            process.arguments().first().is_some_and(|program| program.ends_with("sh"))
                && has_projects(variables)
        }
    };
    let ancestors = std::iter::successors(Some(Process::caller()), |process| process.parent());
    let mut started = ancestors.map_while(|process| Some((process, process.initial_variables()?)));
    started.find(|(process, variables)| !is_between(*process, variables)).map(|(_, variables)| variables)
}

/// Each word that stands before a `=` or a `:`, which is all that `dotenv` takes for a name, and a little more.
fn names_in(text: &str) -> Vec<String> {
    let lines =
        text.split(['\n', '\r', '\u{2028}', '\u{2029}']).filter(|line| !line.trim_start().starts_with('#'));
    let name = |line: &str| {
        let before = line.split(['=', ':']).next()?;
        before
            .split(|c: char| c.is_whitespace() || c == '\u{feff}')
            .rfind(|word| !word.is_empty())
            .map(str::to_owned)
    };
    lines.filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_name_is_found() {
        let text = "\u{feff}A=1\r  export B = \"x=y\"\r\n# C=1\n\nD: 1\nE\n=2";
        assert_eq!(super::names_in(text), ["A", "B", "D", "E"]);
    }
}
