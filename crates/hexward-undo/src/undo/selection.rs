//! Finding the calls that a person means.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::UndoError;
use crate::history::Filter;
use crate::record::{Record, Summary};
use crate::store::{Entry, Store};

/// Which calls are meant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The project's latest call that changed files, or changed the selected paths. That may be an undo.
    /// If it is an undo that was interrupted, the calls that it was taking back.
    #[default]
    Latest,
    /// The call whose id is or begins with this.
    Call(String),
    /// All calls of a session.
    Session(String),
}

/// What to show or take back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The calls.
    pub target: Target,
    /// If not empty, only these absolute paths and what is below them.
    pub paths: Vec<PathBuf>,
}

impl From<Target> for Selection {
    fn from(target: Target) -> Self {
        Self { target, paths: Vec::new() }
    }
}

impl Selection {
    /// The same for these absolute paths only.
    #[must_use]
    pub fn only(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..self }
    }
}

pub(super) fn is_within(path: &Path, paths: &[PathBuf]) -> bool {
    paths.is_empty() || paths.iter().any(|selected| path.starts_with(selected))
}

pub(super) struct Selected {
    /// Oldest first.
    pub(super) records: Vec<Record>,
    /// Earlier undos of those. What they have done, or half done, is where the next one starts.
    pub(super) undos: Vec<Record>,
    pub(super) paths: Vec<PathBuf>,
}

impl Selected {
    fn add_undo(&mut self, mut undo: Record) {
        if !undo.summary.was_interrupted {
            // The old versions that it wrote beside files are the person's now.
            let known = || self.records.iter().chain(&self.undos);
            undo.changes.retain(|change| known().any(|record| record.change_at(&change.path).is_some()));
        }
        self.undos.push(undo);
    }
}

impl Store {
    /// `entries` are all of the store's. With `resumes`, earlier undos of the same calls are looked for.
    pub(super) fn select(
        &self,
        entries: &[Entry],
        project: &Path,
        selection: &Selection,
        resumes: bool,
    ) -> Result<Selected, UndoError> {
        let mut paths = selection.paths.clone();
        let in_project = Filter { project: Some(project.into()), ..Filter::default() };
        let mut ids: BTreeSet<String> = match &selection.target {
            Target::Call(id) => {
                let ids = ids_of(&Filter { call: Some(id.clone()), ..Filter::default() }, entries);
                match ids.len() {
                    1 if !id.is_empty() => ids,
                    0 | 1 => return Err(UndoError::NotFound(format!("no call {id:?} is recorded"))),
                    _ => return Err(UndoError::NotFound(format!("several calls begin with {id:?}"))),
                }
            }
            Target::Session(name) => {
                Some(ids_of(&Filter { session: Some(name.clone()), ..Filter::default() }, entries))
                    .filter(|ids| !ids.is_empty())
                    .ok_or_else(|| {
                        UndoError::NotFound(format!("no call of the session {name:?} has changed files"))
                    })?
            }
            Target::Latest => {
                let Summary { call, was_interrupted, .. } = self.latest(in_project.apply(entries), &paths)?;
                if resumes && was_interrupted && !call.undoes.is_empty() {
                    paths = if paths.is_empty() { call.only } else { paths };
                    call.undoes.into_iter().collect()
                } else {
                    [call.id].into()
                }
            }
        };
        let chosen = entries.iter().rev().filter(|entry| ids.contains(entry.id()));
        let records: Vec<Record> = chosen.map(|entry| self.read(entry)).collect::<Result<_, _>>()?;
        let mut selected = Selected { records, undos: Vec::new(), paths };
        let since =
            entries.iter().rposition(|entry| ids.contains(entry.id())).filter(|_| resumes).unwrap_or(0);
        for entry in entries.iter().take(since).filter(|entry| entry.may_be_undo()).rev() {
            let folder = self.folder_of(entry);
            let undoes = Summary::read(&folder).map_err(UndoError::at(&folder))?.call.undoes;
            if !undoes.is_empty() && undoes.iter().all(|id| ids.contains(id)) && ids.insert(entry.id().into())
            {
                selected.add_undo(self.read(entry)?);
            }
        }
        Ok(selected)
    }

    fn latest<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
        paths: &[PathBuf],
    ) -> Result<Summary, UndoError> {
        let (incidental, others): (Vec<&Entry>, _) = entries.partition(|entry| entry.is_incidental());
        for entry in others.into_iter().chain(incidental) {
            let record = self.read(entry)?;
            let held = record.held.iter().map(|change| &change.path);
            if record.changes.iter().map(|change| &change.path).chain(held).any(|path| is_within(path, paths))
            {
                return Ok(record.summary);
            }
        }
        let what = if paths.is_empty() { "files" } else { "those paths" };
        Err(UndoError::NotFound(format!("no recorded call has changed {what} in this project")))
    }

    pub(super) fn read(&self, entry: &Entry) -> Result<Record, UndoError> {
        let folder = self.folder_of(entry);
        Record::read(&folder).map_err(UndoError::at(&folder))
    }
}

fn ids_of(filter: &Filter, entries: &[Entry]) -> BTreeSet<String> {
    filter.apply(entries).map(|entry| entry.id().to_owned()).collect()
}
