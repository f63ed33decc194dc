//! Listing the recorded calls.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::UndoError;
use crate::record::{Call, Record, Summary};
use crate::store::{Entry, Store, key};

/// Which calls to list. Each part that is given narrows the list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The worktree.
    pub project: Option<PathBuf>,
    /// The session's name.
    pub session: Option<String>,
    /// The call's id, or its beginning.
    pub call: Option<String>,
}

impl Filter {
    pub(crate) fn apply<'a>(&self, entries: &'a [Entry]) -> impl Iterator<Item = &'a Entry> {
        let (project, session) = (self.project.as_ref().map(key), self.session.as_ref().map(key));
        entries.iter().filter(move |entry| {
            project.as_ref().is_none_or(|project| project == entry.project())
                && session.as_ref().is_none_or(|session| session == entry.session())
                && self.call.as_ref().is_none_or(|call| entry.id().starts_with(call))
        })
    }
}

impl Store {
    /// The calls that have changed files, newest first. Each is read when it is asked for.
    pub fn summaries(
        &self,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Result<Summary, UndoError>> + use<>, UndoError> {
        self.listed(filter, Summary::read)
    }

    /// The same with all their changes.
    pub fn records(
        &self,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Result<Record, UndoError>> + use<>, UndoError> {
        self.listed(filter, Record::read)
    }

    /// The calls that have changed files and still run. They are listed once they have ended.
    pub fn running(&self) -> Result<Vec<Call>, UndoError> {
        let store = self.existing().map_err(self.fault())?;
        store.map_or(Ok(Vec::new()), |store| store.recover()).map_err(self.fault())
    }

    fn listed<T>(
        &self,
        filter: &Filter,
        read: fn(&Path) -> io::Result<T>,
    ) -> Result<impl Iterator<Item = Result<T, UndoError>> + use<T>, UndoError> {
        self.running()?;
        let store = self.existing().map_err(self.fault())?.unwrap_or_else(|| self.clone());
        let entries = store.entries().map_err(self.fault())?;
        let folders: Vec<PathBuf> = filter.apply(&entries).map(|entry| store.folder_of(entry)).collect();
        Ok(folders.into_iter().filter_map(move |folder| {
            match read(&folder) {
                // It has been pruned since it was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                read => Some(read.map_err(UndoError::at(&folder))),
            }
        }))
    }
}
