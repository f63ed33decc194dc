//! Searching the same folders again, after a command.

use std::path::{Path, PathBuf};

use hexward_core::permission::FileWalls;

use super::walk::{self, Search, WalkEntry};

/// What a survey has searched and seen.
#[derive(Clone, Default)]
pub(crate) struct SearchRecord {
    /// Each tree, and where its listings are remembered.
    pub(super) trees: Vec<(PathBuf, PathBuf)>,
    pub(super) fingerprint: Vec<u8>,
    pub(crate) notable: Vec<PathBuf>,
}

impl SearchRecord {
    pub(crate) fn tops(&self) -> impl Iterator<Item = &Path> {
        self.trees.iter().map(|(tree, _)| tree.as_path())
    }

    /// Walks the trees that `is_wanted` picks. Only folders that have changed are read.
    pub(crate) fn walk(
        &self,
        walls: &FileWalls,
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(WalkEntry) -> bool,
    ) {
        for (tree, memory) in self.trees.iter().filter(|(tree, _)| is_wanted(tree)) {
            walk::walk(tree, &Search { walls, memory, fingerprint: &self.fingerprint }, visit);
        }
    }
}
