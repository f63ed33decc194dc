//! What calls have changed, with the content on both sides.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::net::{Chains, Source};
use super::selection::{Selection, is_within};
use crate::disk;
use crate::error::UndoError;
use crate::history::Filter;
use crate::record::{ChangeKind, Record, Summary};
use crate::state::State;
use crate::store::Store;

pub(crate) const LARGEST_SHOWN: u64 = 4 << 20;
/// What a call left is looked for in so many later calls, if it has changed since.
const MOST_FOLLOWED: usize = 500;

/// What was at a path on one side of a change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// Nothing.
    Absent,
    /// A file with these bytes.
    Bytes(Vec<u8>),
    /// A file of this size, too large to show.
    Large(u64),
    /// A symbolic link to this.
    Link(PathBuf),
    /// A folder.
    Folder,
    /// A pipe, a socket or a device.
    Special,
    /// A file that has been changed since by something other than a recorded call.
    Unavailable,
}

/// One path that calls have changed. Its content may be secret.
#[derive(Debug)]
#[non_exhaustive]
pub struct Difference {
    /// Absolute.
    pub path: PathBuf,
    /// What happened.
    pub change: ChangeKind,
    /// Its mode before and after.
    pub modes: [Option<u32>; 2],
    /// Where the calls moved the old file, unchanged.
    pub moved_to: Option<PathBuf>,
    /// From where the calls moved the new file, unchanged.
    pub moved_from: Option<PathBuf>,
    sides: [(State, Option<Source>); 2],
}

impl Difference {
    /// Reads what was there before and after.
    pub fn contents(&self) -> [Content; 2] {
        self.sides.each_ref().map(|(state, source)| match state {
            State::Absent => Content::Absent,
            State::Folder { .. } => Content::Folder,
            State::Link(target) => Content::Link(target.clone()),
            State::Pipe { .. } | State::Special => Content::Special,
            State::File(file) if file.size > LARGEST_SHOWN => Content::Large(file.size),
            State::File(_) | State::Unknown => {
                source.as_ref().and_then(read).map_or(Content::Unavailable, Content::Bytes)
            }
        })
    }
}

fn read(source: &Source) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = disk::read(source.path()).ok().filter(|_| source.is_intact())?;
    file.take(LARGEST_SHOWN).read_to_end(&mut bytes).ok().map(|_| bytes)
}

impl Store {
    /// The selected calls, oldest first, and what they have changed together. A build's output is left out.
    pub fn differences(
        &self,
        project: &Path,
        selection: &Selection,
    ) -> Result<(Vec<Summary>, Vec<Difference>), UndoError> {
        self.running()?;
        let store = self.existing().map_err(self.fault())?.unwrap_or_else(|| self.clone());
        let entries = store.entries().map_err(self.fault())?;
        let selected = store.select(&entries, project, selection, false)?;
        let last = selected.records.last().map(Record::summary);
        let in_project = Filter { project: last.map(|last| last.call.project.clone()), ..Filter::default() };
        let mut later: Vec<_> = in_project
            .apply(&entries)
            .filter(|entry| last.is_some_and(|last| entry.ended > last.ended))
            .collect();
        later.reverse();
        let later: Vec<Record> =
            later.iter().take(MOST_FOLLOWED).filter_map(|entry| store.read(entry).ok()).collect();
        let all = Chains::of(selected.records.iter().chain(&later));
        let left_at = |path: &Path| {
            let has_changed = |record: &&Record| record.change_at(path).is_some();
            let left = all.source_after(selected.records.iter().rfind(has_changed)?, path);
            left.filter(Source::is_intact)
        };
        let mut differences = Vec::new();
        for (path, net) in Chains::of(&selected.records).nets() {
            let before = net.before_edit.unwrap_or(net.before);
            if net.is_built
                || !is_within(&path, &selected.paths)
                || (before.state.is_absent() && net.after.is_absent())
            {
                continue;
            }
            let holder = before.source.as_ref().and_then(Source::holder).map(Path::to_owned);
            let old = holder.as_deref().map_or(before.source, left_at);
            let new = net
                .after
                .file()
                .and_then(|left| left_at(&path).or(Some(Source::Live(path.clone(), left.clone()))));
            differences.push(Difference {
                change: ChangeKind::between(&before.state, &net.after),
                modes: [before.state.mode(), net.after.mode()],
                moved_to: holder.filter(|holder| *holder != path),
                moved_from: None,
                sides: [(before.state, old), (net.after, new)],
                path,
            });
        }
        let origins: HashMap<PathBuf, PathBuf> = differences
            .iter()
            .filter_map(|moved| Some((moved.moved_to.clone()?, moved.path.clone())))
            .collect();
        differences.iter_mut().for_each(|moved| moved.moved_from = origins.get(&moved.path).cloned());
        Ok((selected.records.into_iter().map(|record| record.summary).collect(), differences))
    }
}
