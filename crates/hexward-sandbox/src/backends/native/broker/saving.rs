//! Saving the old state for undo, before each change to the host's files.

use std::path::Path;

use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use hexward_undo::{Intent, UndoError};
use rustix::fs::Stat;

use super::resolve::Unlinked;
use super::{Broker, Outcome, Stop, refuse};

impl Broker {
    /// Stops unless all that the change would lose has been saved. In a layer, nothing of the host's is lost.
    pub(super) fn save(&self, intent: Intent) -> Outcome<()> {
        if self.held.covers(intent.path()) { Ok(()) } else { self.save_hosts(intent) }
    }

    /// The same for a change to the host's own file, whatever the command sees there.
    pub(super) fn save_hosts(&self, intent: Intent) -> Outcome<()> {
        let path = intent.path();
        if !self.write_policy.is_allowed(path) {
            return Ok(());
        }
        let access = if matches!(intent, Intent::Remove(_)) { Access::Remove } else { Access::Write };
        self.recorder
            .with(|recording| recording.before(intent))
            .map_err(|error| unsaved(path, access, &error))
    }

    /// Saves, and then makes a change that takes a name away.
    pub(super) fn save_and(&self, intent: Intent, make: impl FnOnce() -> rustix::io::Result<()>) -> Outcome {
        self.save(intent)?;
        let made = make();
        if made.is_err() && self.write_policy.is_allowed(intent.path()) {
            let _ = self.recorder.with(|recording| {
                recording.cancel();
                Ok(())
            });
        }
        Ok(made.map(|()| 0)?)
    }

    /// Before a file is written or linked by its descriptor. Returns how it is, once the store has let go of it.
    pub(super) fn save_unlinked(&self, Unlinked { handle, found, former_path }: &Unlinked) -> Outcome<Stat> {
        self.require_search(former_path)?;
        if found.st_nlink > 0 && self.write_policy.is_allowed(former_path) {
            let saved = self.recorder.with(|recording| recording.before_unnamed(found.st_dev, found.st_ino));
            saved.map_err(|error| unsaved(former_path, Access::Write, &error))?;
        }
        Ok(rustix::fs::fstat(handle)?)
    }

    /// A new `HEAD` has the files beside it vetted, and so written anew.
    pub(super) fn save_beside_head(&self, path: &Path) -> Outcome<()> {
        if !path.ends_with("HEAD") || path.iter().any(|name| name == ".git") {
            return Ok(());
        }
        let vetted = ["config", "config.worktree", "commondir"].map(|name| path.with_file_name(name));
        vetted.iter().filter(|file| file.is_file()).try_for_each(|file| self.save_hosts(Intent::Write(file)))
    }
}

fn unsaved(path: &Path, access: Access, error: &UndoError) -> Stop {
    let (grounds, remedy) = error.grounds_and_remedy();
    refuse(
        path,
        access,
        Obstacle::new("undo", format!("undo, which cannot save it first: {grounds}"), remedy),
    )
}
