//! The write policy's judgement, applied to new names and to git's own files.

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitPointer};
use hexward_core::builtin::git_config;
use hexward_core::path::Access;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, FileType, Mode};
use rustix::process::Pid;

use super::{Broker, Outcome, Site, refuse};
use crate::tree::{self, Place, content_of, mode_of};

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
    pub(super) fn replace_git_file(&mut self, thread: Pid, from: &Place, to: &Place) -> Option<Outcome> {
        let obstacle = self.write_policy.obstacle(&to.path, Access::Write)?;
        let is_plain = from.kind()?.is_file()
            && self.write_policy.obstacle(&from.path, Access::Remove).is_none()
            && !self.held.covers(&from.path);
        if !is_plain || !matches!(obstacle.builtin, Some(GitConfig | GitPointer)) {
            return None;
        }
        let mut replace = || {
            self.save(Intent::Write(&from.path))?;
            self.put_git_file(thread, to, content_of(from).as_deref(), mode_of(from))?;
            Ok(rustix::fs::unlinkat(&from.folder, from.name(), AtFlags::empty()).map(|()| 0)?)
        };
        Some(replace())
    }

    /// Gives the host a configuration or a pointer that is harmless. Another configuration is held.
    pub(super) fn put_git_file(
        &mut self,
        thread: Pid,
        to: &Place,
        content: Option<&[u8]>,
        mode: Mode,
    ) -> Outcome<()> {
        let (path, seen) = (to.path.as_path(), content_of(to).unwrap_or_default());
        if !self.held.covers(path) {
            self.save(Intent::Write(path))?;
            let Err(detail) = self.write_policy.install_vetted(to, content, &seen, mode) else {
                return Ok(());
            };
            if content.is_none() || !self.may_hold(thread, path) {
                let obstacle =
                    self.write_policy.obstacle(path, Access::Write).ok_or(rustix::io::Errno::ACCESS)?;
                return Err(refuse(path, Access::Write, obstacle.because(&detail)));
            } else if let Some(part) =
                content.filter(|_| to.found.is_none()).and_then(git_config::harmless_part)
            {
                // So that the copy of a repository works outside too. Failing that, all of it is held.
                let _ = self.write_policy.install_vetted(to, Some(part.as_bytes()), b"", mode);
            }
        }
        let mut content = content.ok_or(rustix::io::Errno::FBIG)?;
        let Site { place, .. } = self.hold(path)?;
        let hosts = self.carry_over_harmless(path, &seen, content)?;
        // The host's text with the held keys put in, so that a review shows those alone.
        let aligned = hosts.and_then(|hosts| git_config::carry_over(&hosts, content, &hosts));
        if let Some(aligned) = aligned.as_ref().filter(|aligned| git_config::say_the_same(aligned, content)) {
            content = aligned;
        }
        Ok(tree::replace(&place, &mut content, mode)?)
    }

    /// A new remote or upstream reaches the host also while another key is held. Returns the host's content,
    /// if that has changed or no key is held any more.
    fn carry_over_harmless(
        &mut self,
        config: &std::path::Path,
        seen: &[u8],
        new: &[u8],
    ) -> Outcome<Option<Vec<u8>>> {
        let hosts = Place::on_host(config.into())?;
        let Some(old) = content_of(&hosts) else { return Ok(None) };
        let is_harmless = self.write_policy.vet_config(config, new, seen).is_ok();
        let Some(carried) =
            git_config::carry_over(seen, new, &old).filter(|carried| is_harmless && *carried != old)
        else {
            return Ok(git_config::say_the_same(&old, new).then_some(old));
        };
        self.save_hosts(Intent::Write(config))?;
        if self.write_policy.install_vetted(&hosts, Some(&carried), &old, mode_of(&hosts)).is_err() {
            return Ok(None);
        }
        self.note_new_base(config).map_err(|cause| self.cannot_hold(config, &cause))?;
        Ok(Some(carried))
    }
}
