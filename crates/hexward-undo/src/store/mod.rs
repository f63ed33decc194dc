//! The folder in which calls are kept.
//!
//! ```text
//! undo/format        the format's version
//! undo/open/NAME/    a call that is running, or was killed: its journal, and the saved files
//! undo/calls/NAME/   a finished call: its record, and the saved files
//! undo/copies/NAME/  the private copy of a folder, for calls that announce nothing
//! undo/held/         the held changes
//! undo/planted/      folders whose sign of being rebuildable does not count
//! undo/lock          held while calls are taken back or removed
//! ```

mod baselines;
mod entry;
mod upkeep;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hexward_env::Places;
use hexward_env::files::{make_private_folder, read_if_present, replace};

pub(crate) use self::baselines::BaselineFolder;
pub(crate) use self::entry::{Entry, key};
pub use self::upkeep::Usage;
use crate::config::Config;
use crate::error::UndoError;
use crate::held::Held;

const FORMAT: &str = "1\n";

/// One user's recorded calls, of all projects. Making this value touches no file.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) folder: PathBuf,
    pub(crate) config: Config,
}

impl Store {
    /// The store in the state folder, which no command can reach.
    pub fn of(places: &Places, config: Config) -> Self {
        Self::at(places.state_dir().join("undo"), config)
    }

    /// The store in this folder.
    pub fn at(folder: impl Into<PathBuf>, config: Config) -> Self {
        Self { folder: folder.into(), config }
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The held changes, which lie in its folder.
    pub fn held(&self) -> Held {
        Held::at(self.folder.join("held"), self.config)
    }

    /// Its limits.
    pub fn config(&self) -> Config {
        self.config
    }

    /// The same with no link in its path, if it exists and has the format that this program knows.
    pub(crate) fn existing(&self) -> io::Result<Option<Self>> {
        match read_if_present(&self.folder.join("format"))? {
            None => Ok(None),
            Some(format) if format == FORMAT.as_bytes() => {
                Ok(Some(Self::at(self.folder.canonicalize()?, self.config)))
            }
            Some(_) => Err(io::Error::other("the store has a format that only a later hexward knows")),
        }
    }

    pub(crate) fn created(&self) -> io::Result<Self> {
        if let Some(store) = self.existing()? {
            return Ok(store);
        }
        make_private_folder(&self.open_calls())?;
        make_private_folder(&self.finished_calls())?;
        replace(&self.folder.join("format"), FORMAT.as_bytes())?;
        Ok(Self::at(self.folder.canonicalize()?, self.config))
    }

    pub(crate) fn open_calls(&self) -> PathBuf {
        self.folder.join("open")
    }

    /// The folder of the calls that have finished.
    pub fn finished_calls(&self) -> PathBuf {
        self.folder.join("calls")
    }

    /// The finished calls, newest first.
    pub(crate) fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries: Vec<Entry> =
            names_in(&self.finished_calls())?.into_iter().filter_map(Entry::parse).collect();
        entries.sort_unstable_by(|one, other| other.name.cmp(&one.name));
        Ok(entries)
    }

    pub(crate) fn folder_of(&self, entry: &Entry) -> PathBuf {
        self.finished_calls().join(&entry.name)
    }

    pub(crate) fn lock_file(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(self.folder.join("lock"))
    }

    pub(crate) fn fault(&self) -> impl FnOnce(io::Error) -> UndoError {
        UndoError::at(&self.folder)
    }
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}
