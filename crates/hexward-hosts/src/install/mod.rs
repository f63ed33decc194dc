//! Puts hexward into a host's settings, and takes it out.
//!
//! Every file is read and its new text made before the first is written, so a file that does not parse
//! leaves all as they were.

mod copy;
pub(crate) mod document;
mod entries;
mod file;
pub(crate) mod keys;
pub(crate) mod program;
mod startup;

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::Value;

pub(crate) use self::entries::{
    Entries, Setting, file_has_sandbox, hook_command, hook_has_sandbox, timeout_seconds,
};
pub(crate) use self::file::{HostFile, set_link};
pub(crate) use self::program::{leads_to_own_program, own_program};
pub(crate) use self::startup::Export;
use crate::error::Error;

/// Whose settings are meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The user's own.
    User,
    /// The administrator's, which outrank a project's.
    Managed,
}

impl Scope {
    pub(crate) const ALL: [Self; 2] = [Self::User, Self::Managed];
}

/// What an install or an uninstall did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Changes {
    /// The file that holds hexward's hooks while it is installed.
    pub settings_file: PathBuf,
    /// The files that changed.
    pub files: Vec<PathBuf>,
    /// What else the user should know.
    pub notes: Vec<String>,
}

/// Where hexward is installed, and as which program.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub scope: Scope,
    pub places: &'a Places,
    pub program: &'a str,
}

/// What a host's settings say of an install.
pub(crate) struct Wiring {
    pub program: String,
    pub has_sandbox: bool,
}

/// Where the user's programs keep their settings.
pub(crate) fn user_config_folder(places: &Places) -> PathBuf {
    let moved = places.var("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    moved.unwrap_or_else(|| places.home().join(".config"))
}

/// A change of one file that is ready to be written.
pub(crate) struct Edit {
    pub file: HostFile,
    /// Its text without hexward's entries. `None` if there would be no file.
    pub bare: Option<String>,
    /// Its text with them. `None` to uninstall.
    pub installed: Option<String>,
}

impl Edit {
    /// Adds the entries, or brings them up to date. Without `with_setting`, hexward's setting is taken out.
    pub fn adding(mut entries: Entries, with_setting: bool, places: &Places) -> Result<Self, Error> {
        let Self { file, bare, .. } = Self::removing(&entries, places)?;
        let old = file.in_context(document::value(file.text(), entries.allows_comments))?;
        let setting_is_current = match (document::setting(&old, &entries), &entries.setting) {
            (Some(found), Some(wanted)) if entries.owns_setting(found) => {
                with_setting && *found == wanted.value
            }
            (None, Some(_)) => !with_setting,
            _ => true,
        };
        entries.setting.take_if(|_| !with_setting);
        let text = if setting_is_current && document::has_handlers(&old, &entries) {
            file.text().to_owned()
        } else {
            file.in_context(document::add(bare.as_deref().unwrap_or_default(), &entries))?
        };
        Ok(Self { file, bare, installed: Some(text) })
    }

    /// Takes out what [`adding`](Self::adding) put in.
    pub fn removing(entries: &Entries, places: &Places) -> Result<Self, Error> {
        Self::of(&entries.file, places, |text, before| document::remove(text, before, entries))
    }

    /// Takes hexward out of any file. `remove` is given its text, and the text from before the install.
    pub fn of(
        path: &Path,
        places: &Places,
        remove: impl FnOnce(&str, &str) -> Result<String, String>,
    ) -> Result<Self, Error> {
        let file = HostFile::open(path, places)?;
        Ok(Self { bare: file.bare(remove)?, file, installed: None })
    }

    /// Puts hexward back in, unless `add` finds nothing to change in the file as it is.
    pub fn then_adding(self, add: impl Fn(&str) -> Result<String, String>) -> Result<Self, Error> {
        let mut text = self.file.in_context(add(self.file.text()))?;
        if text != self.file.text() {
            text = self.file.in_context(add(self.bare.as_deref().unwrap_or_default()))?;
        }
        Ok(Self { installed: Some(text), ..self })
    }

    /// A file that is hexward's alone. `None` removes it.
    pub fn of_own_file(path: &Path, text: Option<String>, places: &Places) -> Result<Self, Error> {
        Ok(Self { file: HostFile::open(path, places)?, bare: None, installed: text })
    }

    /// A file of strict JSON as it is, and as it will be.
    pub fn old_and_new(&self) -> Result<(Value, Value), Error> {
        let value = |text| self.file.in_context(document::value(text, false));
        let new = self.installed.as_deref().or(self.bare.as_deref()).unwrap_or_default();
        Ok((value(self.file.text())?, value(new)?))
    }

    /// Returns the file if it changed.
    pub fn write(self) -> Result<Option<PathBuf>, Error> {
        let changed = match &self.installed {
            Some(text) => self.file.install(self.bare, text)?,
            None => self.file.uninstall(self.bare)?,
        };
        Ok(changed.then(|| self.file.path().to_owned()))
    }
}

impl Changes {
    pub(crate) fn new(settings_file: PathBuf, files: impl IntoIterator<Item = Option<PathBuf>>) -> Self {
        Self { settings_file, files: files.into_iter().flatten().collect(), notes: Vec::new() }
    }
}
