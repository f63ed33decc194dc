//! Keeping readable what hexward itself must read: settings, git's configuration, and the folders above them.
//!
//! Closing one of those would stop every later call, or keep a guarded file from being found.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::GitConfig;
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::WritePolicy;
use crate::report::Reporter;
use crate::tree::open_plain;

const SETTINGS_FOLDERS: [&str; 2] = [".claude", ".hexward"];

impl WritePolicy {
    /// What refuses a change of mode in an allowed folder.
    pub(crate) fn obstacle_to_mode(
        &self,
        path: &Path,
        kind: FileType,
        old: Mode,
        new: Mode,
    ) -> Option<Obstacle> {
        let (lost, gained) = (old - new, new - old);
        let closes = lost.intersects(needed_to_read(kind));
        let starts_to_run = kind.is_file() && gained.intersects(Mode::XUSR | Mode::XGRP | Mode::XOTH);
        if !closes && !starts_to_run && !gained.contains(Mode::WOTH) {
            return None;
        }
        // Git tests the file system by making its configuration executable.
        let is_probe = |obstacle: &Obstacle| {
            obstacle.builtin == Some(GitConfig) && !closes && !gained.contains(Mode::WOTH)
        };
        self.obstacle(path, Access::Write).filter(|obstacle| !is_probe(obstacle)).or_else(|| {
            (closes && kind.is_dir() && self.leads_to_settings(path)).then(|| {
                let grounds = "the sandbox: hexward could no longer read the protected files in it";
                Obstacle::new(
                    "sandbox:folder-mode",
                    grounds,
                    "Leave its owner the rights to read and search it.",
                )
            })
        })
    }

    fn leads_to_settings(&self, folder: &Path) -> bool {
        self.policy.has_grant_within(folder)
            || self.anchors.iter().any(|anchor| anchor.starts_with(folder) && anchor.exists())
            || self.repository.common().is_some_and(|common| common.starts_with(folder))
            || SETTINGS_FOLDERS.iter().any(|name| folder.join(name).exists())
    }
}

/// The places that must stay readable, and were so or missing before the command. Folders come first.
pub(crate) struct Readable(BTreeSet<PathBuf>);

impl Readable {
    /// `guarded` are further files, whose folders count too.
    pub(crate) fn note<'a>(
        write_policy: &'a WritePolicy,
        guarded: impl IntoIterator<Item = &'a Path>,
    ) -> Self {
        let tops = write_policy.policy.grants().filter(|(_, grant)| grant.exposure.writes_through());
        let mut ends: Vec<PathBuf> =
            tops.flat_map(|(top, _)| SETTINGS_FOLDERS.map(|name| top.join(name))).collect();
        ends.extend(write_policy.repository.common().map(|common| common.join("config")));
        ends.extend(
            guarded
                .into_iter()
                .chain(write_policy.anchors.iter().map(PathBuf::as_path))
                .map(Path::to_path_buf),
        );
        let ways =
            ends.iter().flat_map(|end| end.ancestors().take_while(|path| write_policy.is_allowed(path)));
        let mut places: BTreeSet<PathBuf> = ways.map(Path::to_path_buf).collect();
        places.retain(|path| closed(path).is_none());
        Self(places)
    }

    /// Opens again what a command has closed.
    pub(crate) fn restore(&self, reporter: &Reporter) {
        for path in &self.0 {
            if let Some((handle, mode)) = closed(path)
                // `fchmod` does not take a descriptor that was opened only as a path.
                && rustix::fs::chmod(format!("/proc/thread-self/fd/{}", handle.as_raw_fd()), mode).is_ok()
            {
                reporter.insist(format!(
                    "{} was made unreadable while a command ran in the sandbox. hexward needs to read it, and has \
                     given its owner's rights back.",
                    path.display()
                ));
            }
        }
    }
}

/// The host's file or folder if its owner cannot read it, with a mode that would mend that.
fn closed(path: &Path) -> Option<(OwnedFd, Mode)> {
    let handle = open_plain(CWD, path, OFlags::PATH, ResolveFlags::empty()).ok()?;
    let bits = rustix::fs::fstat(&handle).ok()?.st_mode;
    let (mode, needed) = (Mode::from_raw_mode(bits), needed_to_read(FileType::from_raw_mode(bits)));
    (!mode.contains(needed)).then_some((handle, mode | needed | Mode::WUSR))
}

fn needed_to_read(kind: FileType) -> Mode {
    if kind.is_dir() { Mode::RUSR | Mode::XUSR } else { Mode::RUSR }
}
