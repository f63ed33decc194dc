//! Gemini CLI loads a project's `.env` into its own environment, which its hooks and MCP servers inherit.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::environment::{self, Corrections};
use crate::error::Error;
use crate::process::{Process, Variables};

/// What Gemini CLI sets for a hook alone.
const SESSION_VARIABLE: &str = "GEMINI_SESSION_ID";

/// These act in the shell that starts a hook, or in the loader, before hexward can. Its handlers blank them.
pub(super) const BEFORE_START: [&str; 7] =
    ["BASH_ENV", "BASHOPTS", "SHELLOPTS", "GCONV_PATH", "LD_AUDIT", "LD_LIBRARY_PATH", "LD_PRELOAD"];

pub(super) fn corrections(project: &Path) -> Result<Corrections, Error> {
    let session = env::var_os(SESSION_VARIABLE);
    let own = clients_variables(session.as_deref(), project);
    // A `.env` only adds variables, so a process that began with another home is not the client.
    let has_another_home = own
        .as_ref()
        .and_then(|own| own.get(OsStr::new("HOME")))
        .is_some_and(|home| !environment::is_current("HOME", Some(home)));
    // For a hook, any difference counts: the file may be gone by now, and a project can have variables filtered out.
    let is_hook = session.is_some() && own.is_some() && !has_another_home;
    environment::corrections(own.as_ref(), |name| {
        let sets_it = |(_, names): (PathBuf, Vec<String>)| names.iter().any(|set| set == name);
        let is_the_users = || home().is_some_and(|home| files_in(&home).any(sets_it));
        (name != "HOME" && project_files(project).any(sets_it)) || (is_hook && !is_the_users())
    })
}

/// What to tell the user about the variables that are ignored.
pub(super) fn notices(project: &Path) -> impl Iterator<Item = String> {
    project_files(project).filter_map(|(file, names)| environment::notice(&file, names))
}

/// The files that Gemini CLI may have loaded, other than the user's own, each with the names that it sets.
pub(super) fn project_files(project: &Path) -> impl Iterator<Item = (PathBuf, Vec<String>)> {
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
