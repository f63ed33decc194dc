//! Noting how the call leaves each path, while it still runs.
//!
//! Without that, an edit that somebody makes during a long call, or after a killed one, would pass for the call's own.

use std::io;
use std::path::{Path, PathBuf};

use super::Recording;
use super::journal::Line;
use crate::disk::content::LARGEST_DIGESTED;
use crate::disk::{self, content};
use crate::state::State;

/// A call reads no more than this to take digests. Further files are compared by size and time.
pub(super) const MOST_DIGESTED: u64 = 256 << 20;

impl Recording {
    /// Whether [`settle`](Self::settle) has something to do.
    pub fn is_unsettled(&self) -> bool {
        !self.part.unsettled.is_empty()
    }

    /// Notes the state of what the call has changed and closed. To be called between changes, at least once a second.
    pub fn settle(&mut self) {
        for path in std::mem::take(&mut self.part.unsettled) {
            if path.ancestors().any(|folder| self.part.outputs.contains(folder)) {
                continue;
            }
            // What cannot be noted now is looked at when the call ends.
            let Ok(mut state) = disk::state(&path) else { continue };
            if let State::File(found) = &mut state {
                let Ok(file) = disk::read(&path) else { continue };
                match disk::has_writer(&file) {
                    Some(false) if found.names == 1 && !self.exposed.contains(&path) => {}
                    Some(true) => {
                        self.part.unsettled.insert(path);
                        continue;
                    }
                    _ => continue,
                }
                // It may have been written and closed since it was looked at.
                let Ok(State::File(closed)) = disk::state(&path) else { continue };
                *found = closed;
                if found.size <= LARGEST_DIGESTED && self.part.digested_bytes < MOST_DIGESTED {
                    self.part.digested_bytes += found.size;
                    found.digest = content::digest_of(&file);
                }
            }
            let _ = self.write(Line::After(path, state));
        }
        let _ = self.part.journal.as_ref().map(|journal| journal.touch());
    }

    /// Begins a new part if somebody else has changed one of the paths, so that their version is saved too.
    pub(super) fn part_if_edited<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        for path in paths {
            if let Some(left) = self.part.notes.seen.get(path).and_then(|seen| seen.after.as_ref())
                && is_edited(path, &disk::state(path)?, left)
            {
                return self.roll_over(&self.call.clone());
            }
        }
        Ok(())
    }

    /// The files that the call can go on writing unannounced. A large one that has changed is saved already.
    pub(super) fn still_written(&self) -> Vec<PathBuf> {
        let is_open = |path: &PathBuf| {
            let Ok(State::File(found)) = disk::state(path) else { return false };
            let original = self.part.originals.get(&found.identity);
            let is_unchanged = original.is_some_and(|original| original.state.is_untouched(&found));
            let was_written = original.is_none_or(|original| original.saved.is_some());
            let has_writer = || disk::read(path).ok().and_then(|file| disk::has_writer(&file));
            was_written
                && (is_unchanged || found.size <= LARGEST_DIGESTED)
                && has_writer().unwrap_or(is_unchanged)
        };
        let unknown = self.part.notes.seen.iter().filter(|(_, seen)| seen.after.is_none());
        unknown.map(|(path, _)| path).filter(|path| is_open(path)).chain(&self.exposed).cloned().collect()
    }
}

/// Whether somebody else has changed what the call left. The call itself sets times and binds sockets unannounced.
pub(super) fn is_edited(path: &Path, found: &State, left: &State) -> bool {
    *found != State::Special
        && !found.is_like(left, |found, left| match left.digest {
            // A state that was read from the journal has no change time.
            Some(_) => {
                (found.is_untouched(left) && found.changed == left.changed)
                    || content::holds(path, found, left)
            }
            None => (found.identity, found.size) == (left.identity, left.size),
        })
}
