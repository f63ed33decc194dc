//! The write policy's judgement, applied to new names and to moves.

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitPointer};
use hexward_core::path::Access;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, FileType};

use super::{Broker, Outcome, Site, refuse};
use crate::tree::{Place, content_of, mode_of};

impl Broker {
    /// Stops unless a thing of this kind may be put at the site.
    pub(super) fn require_new(&self, site: &Site, kind: FileType) -> Outcome<()> {
        let path = &site.place.path;
        self.require(site, Access::Write)?;
        self.save_beside_head(path)?;
        let obstacle = site.is_walled.then(|| self.write_policy.obstacle_to_new(&site.place, kind)).flatten();
        obstacle.map_or(Ok(()), |obstacle| Err(refuse(path, Access::Write, obstacle)))
    }

    /// Git changes its configuration by renaming a lock file over it. `None` if this is no such rename.
    pub(super) fn replace_git_file(&self, from: &Place, to: &Place) -> Option<Outcome> {
        let obstacle = self.write_policy.obstacle(&to.path, Access::Write)?;
        let is_plain =
            from.kind()?.is_file() && self.write_policy.obstacle(&from.path, Access::Remove).is_none();
        if !is_plain || !matches!(obstacle.builtin, Some(GitConfig | GitPointer)) {
            return None;
        }
        if let Err(stop) =
            self.save(Intent::Write(&from.path)).and_then(|()| self.save(Intent::Write(&to.path)))
        {
            return Some(Err(stop));
        }
        let old = content_of(to).unwrap_or_default();
        Some(match self.write_policy.install_vetted(to, content_of(from).as_deref(), &old, mode_of(from)) {
            Ok(()) => rustix::fs::unlinkat(&from.folder, from.name(), AtFlags::empty())
                .map(|()| 0)
                .map_err(Into::into),
            Err(detail) => Err(refuse(&to.path, Access::Write, obstacle.because(&detail))),
        })
    }
}
