//! Keeps a call from being blamed for a change that another has recorded.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::disk;
use crate::record::Record;
use crate::state::{FileState, State, Time};
use crate::store::Store;

/// What other recordings have taken down since some moment: for each path, its first and its last state.
#[derive(Default)]
pub(super) struct Recorded(HashMap<PathBuf, (State, State)>);

impl Recorded {
    pub(super) fn since(store: &Store, time: Time) -> io::Result<Self> {
        let mut ends: HashMap<PathBuf, (State, State)> = HashMap::new();
        let entries = store.entries()?;
        let later = entries.iter().rev().filter(|entry| entry.ended >= time);
        for record in later.filter_map(|entry| Record::read(&store.folder_of(entry)).ok()) {
            for change in record.changes {
                ends.entry(change.path).or_insert((change.before, State::Unknown)).1 = change.after;
            }
        }
        Ok(Self(ends))
    }

    /// Whether they have this state of the path as its first.
    pub(super) fn has_first(&self, path: &Path, before: &State) -> bool {
        self.0.get(path).is_some_and(|(first, _)| is_same(first, before))
    }

    /// Whether they lead from this state to the present one.
    pub(super) fn has_whole_change(&self, path: &Path, before: &State) -> bool {
        self.0.get(path).is_some_and(|(first, last)| {
            is_same(first, before) && disk::state(path).is_ok_and(|found| is_same(last, &found))
        })
    }
}

fn is_same(one: &State, other: &State) -> bool {
    one.mode() == other.mode() && one.is_like(other, FileState::is_untouched)
}
