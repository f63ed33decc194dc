//! The mounts over hidden files while a container's command runs.
//!
//! An engine cannot add a mount to a running container. So a command to which a hidden file comes to lie open is ended.

use std::collections::{BTreeMap, HashMap};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use hexward_core::path::Access;
use hexward_core::sandbox::{FsPolicy, Grant, Obstacle, Origin};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::Signal;

use super::identity::identity;
use super::stage::stand_in_for;
use crate::enforce::hiding::{Exposed, Guard};
use crate::execution::Control;
use crate::plan::mounts::{Backing, Content, Mount};
use crate::plan::secrets::Secrets;
use crate::report::Reporter;

/// Tells which stand-ins are opened.
pub(super) struct Reads {
    events: Option<OwnedFd>,
    unread: Mutex<HashMap<i32, (PathBuf, Obstacle)>>,
    reporter: Arc<Reporter>,
}

impl Reads {
    /// `folder` is the instance's.
    pub(super) fn watch(folder: &Path, mounts: &[Mount], policy: &FsPolicy, reporter: Arc<Reporter>) -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let watch = |mount: &Mount| {
            let file = stand_in_for(folder, mount.path);
            let number =
                inotify::add_watch(events.as_ref()?, file, WatchFlags::OPEN | WatchFlags::ACCESS).ok()?;
            Some((number, (mount.path.into(), policy.barrier(mount.path, Access::Read)?)))
        };
        let stand_ins = mounts.iter().filter(|mount| matches!(mount.content, Content::StandIn(_)));
        Self { unread: Mutex::new(stand_ins.filter_map(watch).collect()), events, reporter }
    }

    pub(super) fn report(&self) {
        let Some(events) = &self.events else { return };
        let mut unread = self.unread.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        while let Ok(event) = reader.next() {
            if let Some((path, obstacle)) = unread.remove(&event.wd()) {
                self.reporter.note_stand_in(&path, &obstacle);
            }
        }
    }
}

/// Which file or folder each cover stands on.
pub(super) fn covered(mounts: &[Mount]) -> BTreeMap<PathBuf, Vec<u8>> {
    let is_cover = |mount: &&Mount| {
        mount.backing == Backing::Host
            && matches!(
                mount.content,
                Content::StandIn(_) | Content::Hidden { .. } | Content::Text { .. } | Content::Scaffold
            )
    };
    mounts.iter().filter(is_cover).map(|mount| (mount.path.into(), identity(mount.path, true))).collect()
}

pub(super) struct CoverGuard {
    pub(super) covered: BTreeMap<PathBuf, Vec<u8>>,
    pub(super) policy: FsPolicy,
    pub(super) reads: Arc<Reads>,
    pub(super) secrets: Option<Arc<Secrets>>,
    pub(super) control: Arc<dyn Control>,
}

impl CoverGuard {
    fn lies_open(&self, Exposed { path, obstacle, .. }: &Exposed) -> bool {
        let now = identity(path, true);
        if let Some(before) = self.covered.get(*path) {
            return *before != now && !now.is_empty();
        }
        // Nothing tells who made a new file. Only one that the user denies is never the command's to make.
        let is_users_deny = obstacle.builtin.is_none() && !obstacle.rule.starts_with("sandbox:");
        let is_in_image =
            |(_, grant): (_, &Grant)| matches!(grant.origin, Origin::System | Origin::Toolchain);
        // A cover moves with its folder.
        let has_cover = self.covered.iter().any(|(cover, under)| path.starts_with(cover) || *under == now);
        is_users_deny
            && !now.is_empty()
            && !has_cover
            && !self.policy.grant_over(path).is_some_and(is_in_image)
    }
}

impl Guard for CoverGuard {
    fn keep_hidden(&mut self, exposed: &Exposed) {
        if self.lies_open(exposed) {
            self.control.signal_all(Signal::KILL);
            self.covered.insert(exposed.path.into(), identity(exposed.path, true));
            self.reads.reporter.end_for_exposure(exposed.path, "a running container cannot cover it");
        }
    }

    fn tick(&mut self) {
        self.reads.report();
        self.secrets.iter().for_each(|secrets| _ = secrets.confirm_writes());
    }
}
