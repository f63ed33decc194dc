//! The hooks of a checkout that the command itself makes or moves, which no survey has seen.
//!
//! A relative `core.hooksPath` of the user's holds in every new repository, and a repository's in its new worktrees.

use std::fs;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::EntryPoint;
use hexward_core::path::Access;
use hexward_core::permission::Refusal;
use hexward_core::sandbox::Obstacle;
use hexward_env::GitFolders;

use super::WritePolicy;

impl WritePolicy {
    /// What refuses a change in such a folder of hooks.
    pub(super) fn obstacle_in_new_checkout(&self, path: &Path, access: Access) -> Option<Obstacle> {
        (access.changes() && self.new_hooks_along(path).any(|hooks| path.starts_with(hooks))).then(obstacle)
    }

    /// What refuses a link on the way to one.
    pub(super) fn obstacle_to_symlink_in_new_checkout(&self, path: &Path) -> Option<Obstacle> {
        self.new_hooks_along(path).next().map(|_| obstacle())
    }

    /// What refuses a new checkout at `top`: the hooks that it would inherit are there already.
    pub(super) fn obstacle_to_new_checkout(&self, top: &Path, git_folder: &Path) -> Option<Obstacle> {
        let is_filled = |hooks: &PathBuf| {
            hooks.ancestors().take_while(|folder| *folder != top).any(Path::is_symlink)
                || fs::read_dir(hooks).map_or_else(|_| hooks.exists(), |mut names| names.next().is_some())
        };
        let inherited = self.policy.walls().inherited_hooks().iter();
        let filled = inherited
            .filter(|hooks| git_folder.starts_with(&hooks.inherited_in))
            .map(|hooks| top.join(&hooks.folder))
            .find(|hooks| !self.policy.walls().is_entry_point(hooks) && is_filled(hooks))?;
        Some(obstacle().because(&format!("git would run what is in {} as hooks", filled.display())))
    }

    /// The folders of hooks that the walls do not know, and that the path lies in or on the way to.
    fn new_hooks_along(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.policy.walls().inherited_hooks().iter().flat_map(move |hooks| {
            path.ancestors().skip(1).filter_map(move |top| {
                let below = path.strip_prefix(top).ok()?;
                let is_along = below.starts_with(&hooks.folder) || hooks.folder.starts_with(below);
                let folder = is_along.then(|| top.join(&hooks.folder))?;
                let is_new = !self.policy.walls().is_entry_point(&folder) && self.is_allowed(top);
                (is_new && GitFolders::of(top)?.own.starts_with(&hooks.inherited_in)).then_some(folder)
            })
        })
    }
}

fn obstacle() -> Obstacle {
    Refusal::Builtin(EntryPoint).into()
}
