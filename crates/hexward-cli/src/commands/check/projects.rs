//! The policies of the folders that a batch's lines name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward::{Builder, Checker, Places};

use crate::failure::{Failure, tell};

const MOST_FOLDERS: usize = 256;

pub(super) struct Projects {
    start: Places,
    builder: Builder,
    by_folder: HashMap<PathBuf, Result<Arc<Checker>, String>>,
    broken: bool,
}

impl Projects {
    pub(super) fn new(builder: Builder) -> Result<Self, Failure> {
        Ok(Self { start: Places::current()?, builder, by_folder: HashMap::new(), broken: false })
    }

    pub(super) fn has_broken_settings(&self) -> bool {
        self.broken
    }

    /// The policy for calls in a folder, and the folder's absolute path.
    pub(super) fn around(&mut self, cwd: &Path) -> Result<(Arc<Checker>, PathBuf), String> {
        let cwd = self.start.cwd().join(cwd);
        let checker = self.by_folder.get(&cwd).cloned().unwrap_or_else(|| {
            let opened = self.open(&cwd);
            if self.by_folder.len() >= MOST_FOLDERS {
                self.by_folder.clear();
            }
            self.by_folder.insert(cwd.clone(), opened.clone());
            opened
        });
        Ok((checker?, cwd))
    }

    /// A call that has wandered off stays under the policy of the repository in which the batch runs.
    /// Only a folder of an unrelated repository brings its own.
    fn open(&mut self, cwd: &Path) -> Result<Arc<Checker>, String> {
        let there = self.start.starting_in(cwd).map_err(|error| error.to_string())?;
        let is_repository = |places: &Places| places.worktree().join(".git").exists();
        let is_nested =
            there.worktree() != self.start.worktree() && there.cwd().starts_with(self.start.worktree());
        let stays = is_repository(&self.start) && (is_nested || !is_repository(&there));
        let places = if stays { self.start.clone() } else { there };
        let checker = self.builder.clone().places(places).checker().map_err(|error| {
            self.broken = true;
            tell(&error);
            error.to_string()
        })?;
        let is_told = |other: &Arc<Checker>| other.places().worktree() == checker.places().worktree();
        if !self.by_folder.values().flatten().any(is_told) {
            super::tell_about_settings(&checker);
        }
        Ok(Arc::new(checker))
    }
}
