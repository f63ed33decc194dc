//! Judging a rename, with everything that a folder carries along.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitHooks, GitPointer};
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use rustix::fs::{FileType, OFlags, ResolveFlags};

use super::{WritePolicy, is_in_git_folder};
use crate::tree::{Place, content_of, entries, open_plain};

/// The first thing that may not leave or may not arrive, and why.
type Refusal = (PathBuf, Access, Obstacle);

impl WritePolicy {
    pub(crate) fn obstacle_to_move(
        &self,
        from: &Place,
        kind: FileType,
        to: &Place,
    ) -> rustix::io::Result<Option<Refusal>> {
        if let Some(obstacle) = self.obstacle_to_removing(&from.path, kind, true) {
            return Ok(Some((from.path.clone(), Access::Remove, obstacle)));
        }
        if let Some(obstacle) =
            self.obstacle(&to.path, Access::Write).or_else(|| self.obstacle_to_new(to, kind))
        {
            return Ok(Some((to.path.clone(), Access::Write, obstacle)));
        }
        let mut pending: Vec<PathBuf> = kind.is_dir().then(PathBuf::new).into_iter().collect();
        while let Some(folder) = pending.pop() {
            let path = Path::new(from.name()).join(&folder);
            let listing = open_plain(from.folder.as_fd(), &path, OFlags::DIRECTORY, ResolveFlags::BENEATH)?;
            for (name, kind) in entries(listing)? {
                let below = folder.join(name);
                let refusal = self.obstacle_to_carrying(&from.path.join(&below), &to.path.join(&below), kind);
                if refusal.is_some() {
                    return Ok(refusal);
                }
                pending.extend(kind.is_dir().then_some(below));
            }
        }
        Ok(None)
    }

    /// Judges something that moves because a folder above it does.
    fn obstacle_to_carrying(&self, old: &Path, new: &Path, kind: FileType) -> Option<Refusal> {
        let walled = self.policy.judge(new, Access::Write).err();
        let arriving =
            walled.or_else(|| self.obstacle_in_new_checkout(new, Access::Write)).or_else(|| match kind {
                FileType::Directory => None,
                // Among git's own files a `HEAD` is not vetted, and outside them it makes a repository.
                _ if new.ends_with("HEAD") && is_in_git_folder(old) && !is_in_git_folder(new) => {
                    self.obstacle_to_repository(old.parent()?)
                }
                FileType::Symlink => self.obstacle_to_symlink(new),
                _ => None,
            });
        let leaving = self.policy.judge(old, Access::Remove).err();
        let git_kind = |obstacle: &Option<Obstacle>| {
            obstacle.as_ref()?.builtin.filter(|deny| matches!(deny, GitConfig | GitHooks | GitPointer))
        };
        // A nested repository is as well guarded in its new place as in its old one.
        if git_kind(&leaving).is_some()
            && git_kind(&leaving) == git_kind(&arriving)
            && !self.repository.owns(old)
            && !(git_kind(&leaving) == Some(GitPointer)
                && !kind.is_dir()
                && self.is_pointer_led_astray(old, new))
        {
            return None;
        }
        let staying = leaving.and_then(|_| self.obstacle_to_removing(old, kind, true));
        let staying = staying.map(|obstacle| (old.into(), Access::Remove, obstacle));
        staying.or_else(|| Some((new.into(), Access::Write, arriving?)))
    }

    /// A pointer that moves may come to lead through a name that a command can replace.
    fn is_pointer_led_astray(&self, old: &Path, new: &Path) -> bool {
        let content = self.tree.at(old.into()).ok().and_then(|place| content_of(&place));
        content.and_then(|content| self.guarded_target(new, &content)).is_none()
    }
}
