//! New folders of packages that a call fills.
//!
//! All that is in such a folder is the call's own. So its thousands of names are not noted one by one as they are
//! made, but read from the disk when the call has ended.

use std::io;
use std::path::Path;

use hexward_core::path::is_below;
use hexward_core::secret_files::holds_only_packages;

use super::journal::{Line, Notes, Seen};
use super::rebuildable::has_evidence;
use super::{Intent, Recording};
use crate::disk;
use crate::state::State;

impl Recording {
    /// Whether the change loses nothing, and only adds or moves names in such a folder.
    pub(super) fn is_part_of_install(&mut self, intent: Intent) -> io::Result<bool> {
        if let Intent::Create(path) = intent
            && let Some(folder) = path.parent().filter(|folder| self.begins_install(folder))
        {
            self.write(Line::Install(folder.into()))?;
        }
        let notes = &self.part.notes;
        let is_unnoted = |path| notes.is_installed(path) && !notes.seen.contains_key(path);
        Ok(match intent {
            Intent::Create(path) => is_unnoted(path),
            Intent::Link(from, to) => is_unnoted(from) && is_unnoted(to),
            Intent::Move(from, to) => is_unnoted(from) && is_unnoted(to) && disk::state(to)?.is_absent(),
            _ => false,
        })
    }

    fn begins_install(&self, folder: &Path) -> bool {
        let is_built = |outer: &Path| self.part.outputs.contains(outer) && has_evidence(outer);
        !self.part.notes.installs.iter().any(|known| is_below(folder, known))
            && folder.file_name().and_then(|name| name.to_str()).is_some_and(holds_only_packages)
            && self.call.undoes.is_empty()
            && self.part.notes.is_new(folder)
            && folder.ancestors().any(is_built)
            && disk::children(folder).is_ok_and(|children| children.is_empty())
    }
}

impl Notes {
    /// Whether the path lies in such a folder, so that nothing was there before the call.
    pub(super) fn is_installed(&self, path: &Path) -> bool {
        self.installs.iter().any(|folder| is_below(path, folder))
    }

    /// Notes all that is in those folders now.
    pub(super) fn add_installed(&mut self) -> io::Result<()> {
        for folder in &self.installs {
            let time = self.seen.get(folder).map_or(0, |seen| seen.time);
            let new =
                || Seen { time, before: State::Absent, number: None, is_rebuildable: false, after: None };
            if disk::state(folder)?.is_folder() {
                for path in disk::descendants(folder)? {
                    self.seen.entry(path).or_insert_with(new);
                }
            }
        }
        Ok(())
    }
}
