//! One variable, exported by a line in a shell's start-up file.

use std::path::{Path, PathBuf};

use hexward::Places;

use super::{Edit, Scope};
use crate::error::Error;

/// A variable that a host reads only from the environment in which it was started.
pub(crate) struct Export {
    pub host: &'static str,
    pub name: &'static str,
}

impl Export {
    /// The start-up file of the user's shell, or that of every login on the machine.
    pub fn file(&self, scope: Scope, places: &Places) -> PathBuf {
        let shell = places.var("SHELL").and_then(|shell| Path::new(shell).file_name()?.to_str());
        self.file_of(shell.unwrap_or_default(), scope, places)
    }

    /// Exports the variable from [`file`](Self::file). Returns that if it changed.
    pub fn add(&self, value: &str, scope: Scope, places: &Places) -> Result<Option<PathBuf>, Error> {
        let line = format!("export {}={}{}\n", self.name, hexward_shell::quote(value), self.mark());
        let add = |text: &str| {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            Ok(if text.contains(&line) { text.to_owned() } else { format!("{text}{gap}{line}") })
        };
        self.removing(&self.file(scope, places), places)?.then_adding(add)?.write()
    }

    /// Takes the line out of every shell's file, since the user may have changed shells. Returns those that changed.
    pub fn remove(&self, scope: Scope, places: &Places) -> Result<Vec<Option<PathBuf>>, Error> {
        let mut files =
            ["bash", "zsh", "fish", "sh"].map(|shell| self.file_of(shell, scope, places)).to_vec();
        files.dedup();
        files.retain(|file| std::fs::read_to_string(file).is_ok_and(|text| text.contains(&self.mark())));
        files.iter().map(|file| self.removing(file, places)?.write()).collect()
    }

    fn removing(&self, file: &Path, places: &Places) -> Result<Edit, Error> {
        let is_others = |line: &&str| !line.trim_end().ends_with(&self.mark());
        Edit::of(file, places, |text, _| Ok(text.split_inclusive('\n').filter(is_others).collect()))
    }

    fn mark(&self) -> String {
        format!(" # added by hexward install {}", self.host)
    }

    fn file_of(&self, shell: &str, scope: Scope, places: &Places) -> PathBuf {
        let (host, home) = (self.host, places.home());
        match (scope, shell) {
            (Scope::Managed, _) => places.system_root().join(format!("etc/profile.d/hexward-{host}.sh")),
            (_, "bash") => home.join(".bashrc"),
            (_, "zsh") => places.var("ZDOTDIR").map_or(home, Path::new).join(".zshrc"),
            (_, "fish") => super::user_config_folder(places).join(format!("fish/conf.d/hexward-{host}.fish")),
            _ => home.join(".profile"),
        }
    }
}
