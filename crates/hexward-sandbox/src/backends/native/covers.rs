//! The mounts over hidden files while a command runs: which have been read, and laying one again.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use hexward_core::path::Access;
use hexward_core::sandbox::git::ignore_line;
use hexward_core::sandbox::{FsPolicy, Obstacle};
use hexward_core::secret_files;
use hexward_env::program::HostProgram;
use hexward_protocol::init::Fault;
use hexward_protocol::init::mounts::Entry;
use rustix::fs::{AtFlags, OFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::process::Signal;

use super::{init, layout};
use crate::enforce::hiding::{Exposed, Guard, checkout_around};
use crate::execution::Control;
use crate::plan::mounts::{Content, Mount};
use crate::plan::survey::Finding;
use crate::plan::tool_files::IGNORE_FILE;
use crate::report::Reporter;
use crate::tree::{Tree, content_of};

/// The stand-ins of one sandbox.
pub(super) struct StandIns {
    tree: Tree,
    unread: Mutex<Vec<(PathBuf, Obstacle)>>,
    reporter: Arc<Reporter>,
}

impl StandIns {
    /// Each stand-in of a mount list, with what hides its file.
    pub(super) fn among(mounts: &[Mount], policy: &FsPolicy) -> Vec<(PathBuf, Obstacle)> {
        let stand_ins = mounts.iter().filter(|mount| matches!(mount.content, Content::StandIn(_)));
        stand_ins
            .filter_map(|mount| Some((mount.path.into(), policy.barrier(mount.path, Access::Read)?)))
            .collect()
    }

    pub(super) fn new(root: OwnedFd, unread: Vec<(PathBuf, Obstacle)>, reporter: Arc<Reporter>) -> Self {
        Self { tree: Tree { root }, unread: unread.into(), reporter }
    }

    pub(super) fn report_reads(&self) {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner).retain(|(path, obstacle)| {
            let was_read = self.cover_at(path).is_ok_and(|read| read == Some(true));
            if was_read {
                self.reporter.note_stand_in(path, obstacle);
            }
            !was_read
        });
    }

    /// Whether what is mounted at a path has been read. `None` if the host's own thing shows there.
    fn cover_at(&self, path: &Path) -> Result<Option<bool>, Errno> {
        let opened = self.tree.open(path, OFlags::PATH | OFlags::NOFOLLOW)?;
        let found = rustix::fs::statx(opened, c"", AtFlags::EMPTY_PATH, StatxFlags::ATIME)?;
        Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT).then_some(found.stx_atime.tv_sec != 0))
    }
}

/// Covers what the host brings in.
pub(super) struct Coverer {
    pub(super) stand_ins: Arc<StandIns>,
    /// The sandbox's mount namespace.
    pub(super) mounts: Option<OwnedFd>,
    pub(super) init: HostProgram,
    pub(super) control: Arc<dyn Control>,
    pub(super) has_broker: bool,
    /// What git tracks of hidden files.
    pub(super) committed: BTreeMap<PathBuf, Finding>,
}

impl Coverer {
    fn cover(&mut self, exposed: &Exposed) -> Result<(), Errno> {
        let path = exposed.path;
        if let Some(content) = exposed.mask {
            return self.carry_out(layout::late_cover(
                path,
                Content::Text { content, executable: false },
                self.has_broker,
            ));
        }
        let content = match self.committed.get(path) {
            _ if exposed.is_folder => Content::Hidden { is_folder: true },
            Some(Finding::Committed { content, executable }) => {
                Content::Text { content, executable: *executable }
            }
            _ => Content::StandIn(secret_files::stand_in(path)),
        };
        let mut steps = layout::late_cover(path, content, self.has_broker);
        let line = checkout_around(path).and_then(|top| path.strip_prefix(top).ok()).map(ignore_line);
        let ignored = line.as_ref().and_then(|_| ignore_list(&self.stand_ins.tree));
        if let Some((line, mut ignored)) = line.zip(ignored).filter(|(line, ignored)| !ignored.contains(line))
        {
            ignored.push(line);
            let list = Content::Text { content: &ignored.concat(), executable: false };
            steps.extend(layout::late_cover(Path::new(IGNORE_FILE), list, self.has_broker));
        }
        self.carry_out(steps)?;
        if matches!(content, Content::StandIn(_)) {
            let mut unread = self.stand_ins.unread.lock().unwrap_or_else(PoisonError::into_inner);
            unread.retain(|(known, _)| known != path);
            unread.push((path.into(), exposed.obstacle.clone()));
        }
        Ok(())
    }

    fn carry_out(&self, steps: Vec<Entry>) -> Result<(), Errno> {
        let namespace = self.mounts.as_ref().ok_or(Errno::NOENT)?;
        init::cover(&self.init, namespace, &self.stand_ins.tree.root, steps, Vec::new())
            .map(drop)
            .map_err(Fault::cause)
    }
}

/// The lines by which git is told to ignore files, as the sandbox shows them now.
pub(super) fn ignore_list(tree: &Tree) -> Option<Vec<Vec<u8>>> {
    let list = content_of(&tree.at(IGNORE_FILE.into()).ok()?)?;
    Some(list.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect())
}

impl Guard for Coverer {
    fn keep_hidden(&mut self, exposed: &Exposed) {
        if self.stand_ins.cover_at(exposed.path) != Ok(None) {
            return;
        }
        // The host may be changing the path again.
        let failure = self.cover(exposed).or_else(|_| self.cover(exposed)).err();
        if let Some(cause) = failure.filter(|_| self.stand_ins.cover_at(exposed.path) == Ok(None)) {
            self.control.signal_all(Signal::KILL);
            self.stand_ins
                .reporter
                .end_for_exposure(exposed.path, &format!("it could not be covered: {cause}"));
        }
    }

    fn tick(&mut self) {
        self.stand_ins.report_reads();
    }
}
