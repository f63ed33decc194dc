//! Deciding which calls are held, and leading them to their layers.

use std::path::Path;
use std::{fs, io};

use hexward_core::builtin::BuiltinDeny::GitConfig;
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, FileType, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::super::request::Named;
use super::super::{Broker, Outcome, Site, Stop, refuse};
use super::layers::Layer;
use crate::enforce::write_policy::{OTHER_WORKTREE, RESERVED};
use crate::tree::{Place, entries};

impl Broker {
    /// Whether a change goes to a layer, given what the walls say of it. Stops if it is refused.
    pub(in super::super) fn must_hold(
        &self,
        thread: Pid,
        site: &Site,
        verdict: Outcome<()>,
    ) -> Outcome<bool> {
        match verdict {
            Ok(()) => Ok(site.is_walled && self.held.covers(&site.place.path)),
            Err(Stop::Refuse(_)) if self.may_hold(thread, &site.place.path) => Ok(true),
            Err(stop) => Err(stop),
        }
    }

    /// Where a file or a link for the site is to be made or changed.
    pub(in super::super) fn writable_site(
        &mut self,
        thread: Pid,
        site: Site,
        kind: FileType,
    ) -> Outcome<Site> {
        let verdict = self.require_new(&site, kind);
        if self.must_hold(thread, &site, verdict)? { self.hold(&site.place.path) } else { Ok(site) }
    }

    pub(in super::super) fn may_hold(&self, thread: Pid, path: &Path) -> bool {
        let policy = &self.write_policy.policy;
        let is_shown = || {
            let is_hidden = |path: &Path| policy.barrier(path, Access::Read).is_some();
            let trees = policy.grant_over(path).map(|(top, grant)| grant.exposure.writable_trees(top));
            trees.unwrap_or_default().iter().any(|tree| tree != path && path.starts_with(tree))
                && !path.parent().is_some_and(is_hidden)
                && !(is_hidden(path) && path.is_dir())
        };
        let is_held = |obstacle: Obstacle| match obstacle.builtin {
            Some(deny) => deny.is_held(),
            // Git must not stop halfway at a hidden or denied file either.
            None => obstacle.rule != RESERVED && !path.iter().any(|name| name == ".git") && is_git(thread),
        };
        self.write_policy.obstacle(path, Access::Write).is_some_and(is_held) && is_shown()
    }

    /// The repository could not work without its configuration.
    pub(super) fn may_hold_removal(&self, thread: Pid, path: &Path, obstacle: &Obstacle) -> bool {
        let is_needed = obstacle.builtin == Some(GitConfig)
            && path.ends_with("config")
            && self.write_policy.repository.owns(path);
        !is_needed && obstacle.rule != OTHER_WORKTREE && self.may_hold(thread, path)
    }

    /// The path's place in its layer, which is made if there is none. Not for the top of an overlay.
    pub(in super::super) fn hold(&mut self, path: &Path) -> Outcome<Site> {
        self.require_namespace()?;
        let top = self.top_of_layer(path);
        self.enter_layer(path, &top, top != path).map_err(|cause| self.cannot_hold(path, &cause))?;
        Ok(Site { place: self.held.place(path)?, is_walled: false, may_meet_wall: false })
    }

    /// Makes a folder that is to have a layer of its own. False if it belongs in another's.
    pub(in super::super) fn hold_as_top(&mut self, folder: &Path) -> Outcome<bool> {
        self.require_namespace()?;
        let is_top = self.top_of_layer(folder) == folder;
        if is_top {
            self.enter_layer(folder, folder, true).map_err(|cause| self.cannot_hold(folder, &cause))?;
        }
        Ok(is_top)
    }

    fn enter_layer(&mut self, path: &Path, top: &Path, is_overlay: bool) -> io::Result<()> {
        self.touch(path)?;
        match (self.held.layers.get(top), is_overlay) {
            (Some(Layer::File(..)), true) => {
                return Err(io::Error::other("a folder would take the place of a file"));
            }
            (Some(Layer::File(..)), false) => self.held.changed_files.push(path.into()),
            (Some(Layer::Folder(_)), _) => {}
            (None, true) => self.add_overlay(top)?,
            (None, false) => self.add_file_layer(path)?,
        }
        self.held.touched.entry(path.into()).and_modify(|touched| touched.has_had_layer = true);
        path.ancestors().skip(1).try_for_each(|folder| self.revive(folder).map(drop))
    }

    /// Has a folder that was spared count as there again. False if it was not spared.
    fn revive(&mut self, folder: &Path) -> io::Result<bool> {
        if self.held.spared.contains(folder) {
            self.touch(folder)?;
        }
        Ok(self.held.spared.remove(folder))
    }

    /// Ends the command, which is then taken back. Its call is never answered.
    pub(in super::super) fn cannot_hold(&mut self, path: &Path, cause: &io::Error) -> Stop {
        if !std::mem::replace(&mut self.held.has_failed, true) {
            self.recorder.refuse_whole(format!("its change to {} cannot be held: {cause}", path.display()));
            self.control.signal_all(Signal::KILL);
        }
        Stop::Later
    }

    /// The answer to a call that would put a file where a folder is.
    pub(in super::super) fn folder_in_the_way(&mut self, path: &Path, error: Errno) -> Stop {
        match self.held.spared.contains(path) && self.looks_empty(path) {
            true => self.cannot_hold(path, &io::Error::other("a file would take the place of a folder")),
            false => error.into(),
        }
    }

    /// The answer to a call that makes a folder which exists.
    pub(in super::super) fn make_folder_again(&mut self, path: &Path) -> Outcome {
        if self.held.spared.contains(path) && self.looks_empty(path) {
            return self.revive(path).map(|_| 0).map_err(|cause| self.cannot_hold(path, &cause));
        }
        self.prepare_to_enter(path)?;
        Err(Errno::EXIST.into())
    }

    pub(in super::super) fn enter(&mut self, thread: Pid, folder: &Named) -> Outcome {
        let place = self.write_policy.tree.find(thread, folder, true).map_err(|_| Stop::Pass)?;
        if place.kind() == Some(FileType::Directory) {
            self.prepare_to_enter(&place.path)?;
        }
        Err(Stop::Pass)
    }

    /// A process that is in a folder already would not see an overlay that comes later.
    pub(super) fn prepare_to_enter(&mut self, folder: &Path) -> Outcome<()> {
        let is_held = |obstacle: Obstacle| obstacle.builtin.is_some_and(|deny| deny.is_held());
        if self.held.covers(folder)
            || !self.write_policy.is_allowed(folder)
            || !self.write_policy.obstacle(folder, Access::Write).is_some_and(is_held)
        {
            return Ok(());
        }
        let top = self.top_of_layer(folder);
        if self.is_wholly_protected(&top) && top.is_dir() {
            self.require_namespace()?;
            // Most only read there. One that writes meets the failure then.
            let _ = self.add_overlay(&top);
        }
        Ok(())
    }

    /// Removes a name that the walls guard, or at which something is held.
    pub(in super::super) fn remove_guarded(
        &mut self,
        thread: Pid,
        place: &Place,
        obstacle: Option<Obstacle>,
        flags: AtFlags,
    ) -> Outcome {
        let (path, is_folder) = (place.path.as_path(), place.kind() == Some(FileType::Directory));
        // Programs try these just in case. They would fail anywhere, and are no refusal.
        match (is_folder, flags.contains(AtFlags::REMOVEDIR)) {
            (true, false) => return Err(Errno::ISDIR.into()),
            (false, true) => return Err(Errno::NOTDIR.into()),
            (true, true) if !self.looks_empty(path) => return Err(Errno::NOTEMPTY.into()),
            _ => {}
        }
        if let Some(obstacle) =
            obstacle.clone().filter(|obstacle| !self.may_hold_removal(thread, path, obstacle))
        {
            return Err(refuse(path, Access::Remove, obstacle));
        } else if is_folder && self.top_of_layer(path) == path {
            return self.spare(path).map(|()| 0).map_err(|cause| self.cannot_hold(path, &cause));
        }
        let Site { place: held, .. } = self.hold(path)?;
        if obstacle.is_none() && self.held.layers.contains_key(path) {
            // The host's may go too, as the configuration of a nested repository may.
            self.save_hosts(Intent::Remove(path))?;
            let hosts = Place::on_host(path.into())?;
            if hosts.kind() == Some(FileType::RegularFile) {
                rustix::fs::unlinkat(&hosts.folder, hosts.name(), flags)?;
                self.note_new_base(path).map_err(|cause| self.cannot_hold(path, &cause))?;
            }
        }
        Ok(rustix::fs::unlinkat(&held.folder, held.name(), flags).map(|()| 0)?)
    }

    /// Removes a folder as far as the host's files in it allow.
    fn spare(&mut self, folder: &Path) -> io::Result<()> {
        self.touch(folder)?;
        if self.held.layers.contains_key(folder) && self.held.lease()?.give_up(folder)? {
            self.held.layers.remove(folder);
        } else {
            self.held.spared.insert(folder.into());
            self.let_through(folder);
        }
        Ok(())
    }

    /// Whether a folder holds nothing but what the command was told it had removed.
    pub(super) fn looks_empty(&self, folder: &Path) -> bool {
        let listed = self.write_policy.tree.open(folder, OFlags::DIRECTORY).and_then(entries);
        listed.is_ok_and(|listed| listed.iter().all(|(name, _)| self.looks_absent(&folder.join(name))))
    }

    pub(super) fn looks_absent(&self, path: &Path) -> bool {
        match self.held.layers.get(path) {
            Some(Layer::File(..)) => self.held.place(path).is_ok_and(|place| place.found.is_none()),
            _ => self.held.spared.contains(path) && self.looks_empty(path),
        }
    }
}

/// Any program can take that name. All it gains is a private version of a file.
fn is_git(thread: Pid) -> bool {
    fs::read(format!("/proc/{}/comm", thread.as_raw_pid())).is_ok_and(|name| name == b"git\n")
}
