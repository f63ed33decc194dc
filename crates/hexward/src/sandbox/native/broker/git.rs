//! The warden's judgement, applied to new names and to moves.

use std::path::Path;

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitHooks, GitPointer};
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use rustix::fs::{AtFlags, FileType};

use super::{Broker, Outcome, Site, refuse};
use crate::sandbox::warden::tree::{Place, content_of, mode_of};

impl Broker {
    /// Stops unless a thing of this kind may be put at the site.
    pub(super) fn require_new(&self, site: &Site, kind: FileType) -> Outcome<()> {
        let path = &site.place.path;
        self.require(site, Access::Write)?;
        let obstacle = site.is_walled.then(|| self.warden.obstacle_to_new(&site.place, kind)).flatten();
        obstacle.map_or(Ok(()), |obstacle| Err(refuse(path, Access::Write, obstacle)))
    }

    /// Judges something that moves because a folder above it does.
    pub(super) fn require_carried(&self, old: &Path, new: &Path, kind: FileType) -> Outcome<()> {
        let arriving = self.warden.policy.judge(new, Access::Write).err();
        let arriving =
            arriving.or_else(|| self.warden.obstacle_to_symlink(new).filter(|_| kind == FileType::Symlink));
        let leaving = self.warden.policy.judge(old, Access::Remove).err();
        let git_kind = |obstacle: &Option<Obstacle>| {
            obstacle.as_ref()?.builtin.filter(|deny| matches!(deny, GitConfig | GitHooks | GitPointer))
        };
        // A nested repository is as well guarded in its new place as in its old one.
        if git_kind(&leaving).is_some()
            && git_kind(&leaving) == git_kind(&arriving)
            && !self.warden.repository.owns(old)
            && !(git_kind(&leaving) == Some(GitPointer)
                && !kind.is_dir()
                && self.is_pointer_led_astray(old, new))
        {
            return Ok(());
        }
        if let Some(obstacle) = leaving.and_then(|_| self.warden.obstacle_to_removing(old, kind, true)) {
            return Err(refuse(old, Access::Remove, obstacle));
        }
        arriving.map_or(Ok(()), |obstacle| Err(refuse(new, Access::Write, obstacle)))
    }

    /// Git changes its configuration by renaming a lock file over it. `None` if this is no such rename.
    pub(super) fn replace_git_file(&self, from: &Place, to: &Place) -> Option<Outcome> {
        let obstacle = self.warden.obstacle(&to.path, Access::Write)?;
        let is_plain = from.kind()?.is_file() && self.warden.obstacle(&from.path, Access::Remove).is_none();
        if !is_plain || !matches!(obstacle.builtin, Some(GitConfig | GitPointer)) {
            return None;
        }
        let old = content_of(to).unwrap_or_default();
        Some(match self.warden.install_vetted(to, content_of(from).as_deref(), &old, mode_of(from)) {
            Ok(()) => rustix::fs::unlinkat(&from.folder, from.name(), AtFlags::empty())
                .map(|()| 0)
                .map_err(Into::into),
            Err(detail) => Err(refuse(&to.path, Access::Write, obstacle.because(&detail))),
        })
    }

    /// A pointer that moves may come to lead through a name that a command can replace.
    fn is_pointer_led_astray(&self, old: &Path, new: &Path) -> bool {
        let content = self.warden.tree.at(old.into()).ok().and_then(|place| content_of(&place));
        content.and_then(|content| self.warden.guarded_target(new, &content)).is_none()
    }
}
