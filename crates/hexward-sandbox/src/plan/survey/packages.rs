//! Searching the folders of installed packages only when a command is about to change a file.
//!
//! They hold most of a project's folders, and nothing in them is hidden. But a repository there may link its hooks or
//! configuration elsewhere, which must then be guarded against changes. Most commands change nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hexward_core::sandbox::FsPolicy;
use hexward_env::Places;
use hexward_env::facts::HostFacts;

use super::walk::{self, Search};
use super::{Survey, SurveyContext, Surveyor};

/// The folders that a survey has left for later.
pub(crate) struct Unsearched {
    /// By the tree that they lie in.
    folders: BTreeMap<PathBuf, Vec<PathBuf>>,
    places: Places,
    memory: PathBuf,
    fingerprint: Vec<u8>,
}

impl Unsearched {
    pub(super) fn new(around: &SurveyContext) -> Self {
        Self {
            folders: BTreeMap::new(),
            places: around.places.clone(),
            memory: around.memory.clone(),
            fingerprint: around.fingerprint.clone(),
        }
    }

    pub(super) fn add(&mut self, tree: &Path, folder: PathBuf) {
        self.folders.entry(tree.into()).or_default().push(folder);
    }
}

impl Survey {
    /// Completes the survey, and teaches `policy` what it finds.
    pub(crate) fn search_packages(&mut self, policy: &mut FsPolicy) {
        let Some(Unsearched { folders, places, memory, fingerprint }) = self.unsearched.take() else {
            return;
        };
        let around = SurveyContext {
            facts: &HostFacts::at_a_glance(&places),
            memory,
            fingerprint,
            places: &places,
            hides_sockets: false,
            defers_packages: false,
        };
        let walls = policy.walls().clone();
        let mut surveyor = Surveyor { policy, around: &around, survey: self, multiply_linked: Vec::new() };
        for (tree, folders) in folders {
            let memory = around.memory_for("walk", &tree);
            let search = Search { walls: &walls, memory: &memory, fingerprint: &around.fingerprint };
            walk::walk_packages(&tree, &folders, &search, &mut |walk_entry| surveyor.meet(walk_entry));
        }
        surveyor.guard_nested_repositories();
    }
}
