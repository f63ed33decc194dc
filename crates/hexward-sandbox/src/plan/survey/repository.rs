//! The worktree's own repository, as far as the sandbox must know it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use hexward_core::builtin::git_config;
use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_env::files::read_if_present;
use hexward_env::{GitFolders, Places};

#[derive(Clone, Default)]
pub(crate) struct Repository {
    worktree: PathBuf,
    /// The worktree's own git folder, and the one that it shares with linked worktrees.
    folders: Option<(PathBuf, PathBuf)>,
    /// The top folders of other checkouts in the allowed folders.
    checkouts: BTreeSet<PathBuf>,
    /// The git folders of linked worktrees that exist, but not in the sandbox. Git would prune them.
    unseen: Vec<PathBuf>,
}

impl Repository {
    pub(crate) fn of(places: &Places) -> Self {
        // A `.git` file may have come with an archive, so it opens up only what names this worktree in return.
        let is_mutual = |(own, common): &(PathBuf, PathBuf)| {
            let leads_here =
                |back: PathBuf| fs::canonicalize(back).is_ok_and(|back| back.starts_with(places.worktree()));
            let is_named = |setting: &git_config::Setting| {
                setting.key == "core.worktree" && leads_here(own.join(&setting.value))
            };
            own.starts_with(places.worktree()) && common.starts_with(places.worktree())
                || (own.starts_with(common)
                    && GitFolders::pointed_at(&own.join("gitdir")).is_some_and(leads_here))
                || (own == common && settings_in(&own.join("config")).iter().any(is_named))
        };
        Self {
            worktree: places.worktree().into(),
            folders: places.git_dirs().filter(is_mutual),
            ..Self::default()
        }
    }

    /// Grants a git folder that lies outside the worktree.
    pub(crate) fn grant(&self, policy: &mut FsPolicy) {
        if let Some(common) = self.common() {
            policy.grant(common, Exposure::Write, Origin::AllowedFolder);
        }
    }

    pub(super) fn find_unseen_worktrees(&mut self, policy: &FsPolicy) {
        let Some(common) = self.common().map(Path::to_path_buf) else { return };
        for entry in fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten() {
            let pointer = GitFolders::pointed_at(&entry.path().join("gitdir"));
            let Some(top) = pointer.and_then(|pointer| fs::canonicalize(pointer.parent()?).ok()) else {
                continue;
            };
            if policy.grant_over(&top).is_none_or(|(_, grant)| !grant.exposure.is_hosts()) {
                self.unseen.push(entry.path());
            }
        }
    }

    pub(crate) fn common(&self) -> Option<&Path> {
        self.folders.as_ref().map(|(_, common)| common.as_path())
    }

    /// Whether the path is this repository's git folder, or its configuration, hooks or pointers.
    pub(crate) fn owns(&self, path: &Path) -> bool {
        let is_in = |folder: &PathBuf| {
            let first =
                path.strip_prefix(folder).map(|below| below.iter().next().and_then(|name| name.to_str()));
            matches!(first, Ok(None | Some("config" | "config.worktree" | "commondir" | "hooks")))
        };
        self.folders.as_ref().is_some_and(|(own, common)| {
            is_in(own) || is_in(common) || (path.ends_with(".git") && path.parent() == Some(&self.worktree))
        })
    }

    pub(crate) fn belongs_to_unseen_worktree(&self, path: &Path) -> bool {
        let is_lock = path.extension().is_some_and(|extension| extension == "lock");
        !is_lock && self.unseen.iter().any(|folder| path.starts_with(folder))
    }

    /// Notes a folder that has a `.git` of its own.
    pub(crate) fn add_checkout(&mut self, top: &Path) {
        if top != self.worktree {
            self.checkouts.insert(top.into());
        }
    }

    pub(crate) fn is_checkout(&self, top: &Path) -> bool {
        self.checkouts.contains(top)
    }

    /// For a file of a nested checkout, the worktree's file of the same name.
    pub(crate) fn counterpart_in_worktree(&self, path: &Path) -> Option<PathBuf> {
        let top = path.ancestors().skip(1).find(|top| self.checkouts.contains(*top))?;
        let below = path.strip_prefix(top).ok().filter(|below| !below.iter().any(|name| name == ".git"))?;
        Some(self.worktree.join(below))
    }
}

pub(crate) fn settings_in(file: &Path) -> Vec<git_config::Setting> {
    read_if_present(file).ok().flatten().and_then(|content| git_config::parse(&content)).unwrap_or_default()
}
