//! Changing a mode. The kernel makes the call, unless the broker objects.
//!
//! Landlock has no say here, so a caller that swaps the name meanwhile gets through. What it has closed that way
//! is opened again when the command ends.

use std::collections::VecDeque;
use std::path::PathBuf;

use hexward_core::builtin::BuiltinDeny::GitConfig;
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use hexward_undo::Intent;
use rustix::fs::{FileType, Mode, Stat};
use rustix::process::Pid;

use super::request::Named;
use super::resolve::{descriptor_entry, kind_of};
use super::{Broker, Outcome, Stop, refuse};
use crate::tree::{Place, open_regular};

/// As many files as a program's threads are likely to fill at once.
const MOST_NEW_FILES: usize = 16;

/// The last files that the command has made at names which no wall guards. Most get their mode next.
#[derive(Default)]
pub(super) struct NewFiles(VecDeque<(Stat, PathBuf)>);

impl NewFiles {
    pub(super) fn note(&mut self, file: Stat, path: PathBuf) {
        self.0.truncate(MOST_NEW_FILES - 1);
        self.0.push_front((file, path));
    }

    /// To be called when their names may change.
    pub(super) fn forget(&mut self) {
        self.0.clear();
    }

    /// The path of the new file behind a descriptor. It is told once, since the file may be left to others later.
    fn take(&mut self, thread: Pid, file: &Named) -> Option<PathBuf> {
        let number = file.as_descriptor().filter(|_| !self.0.is_empty())?;
        let found =
            rustix::fs::stat(descriptor_entry(thread, number)).ok().filter(|found| found.st_nlink == 1)?;
        let is_it = |(new, _): &(Stat, PathBuf)| (new.st_dev, new.st_ino) == (found.st_dev, found.st_ino);
        self.0.remove(self.0.iter().position(is_it)?).map(|(_, path)| path)
    }
}

impl Broker {
    pub(super) fn change_mode(&mut self, thread: Pid, file: &Named, follow: bool, mode: Mode) -> Outcome {
        if let Some(path) = self.new_files.take(thread, file).filter(|_| follow) {
            // It has no older state to save, and no other name.
            self.save(Intent::Create(&path))?;
            return Err(Stop::Pass);
        }
        let place = self.write_policy.tree.find(thread, file, follow).map_err(|_| Stop::Pass)?;
        let found = place.found.filter(|_| self.write_policy.is_allowed(&place.path)).ok_or(Stop::Pass)?;
        self.require_search(&place.path)?;
        let old = Mode::from_raw_mode(found.st_mode);
        let obstacle = self.write_policy.obstacle_to_mode(&place.path, kind_of(&found), old, mode);
        if self.is_mode_held(thread, &place, obstacle.is_some()) {
            return if old == mode { Ok(0) } else { self.change_held_mode(&place, mode) };
        } else if let Some(obstacle) = obstacle {
            return Err(refuse(&place.path, Access::Write, obstacle));
        }
        if old == mode {
            return Err(Stop::Pass);
        } else if self.hard_links.are_writable(&self.write_policy, &found) {
            self.save(Intent::ChangeMode(&place.path))?;
            return Err(Stop::Pass);
        }
        if let Some(obstacle) = self.write_policy.obstacle(&place.path, Access::Write) {
            return Err(refuse(&place.path, Access::Write, obstacle));
        }
        // A descriptor would go on meaning the shared file.
        if file.path.starts_with("/proc") {
            let grounds = "the sandbox: it is a hard link to a file that may not be changed";
            let obstacle = Obstacle::new("sandbox:hard-link", grounds, "Replace it with a copy first.");
            return Err(refuse(&place.path, Access::Write, obstacle));
        }
        self.save(Intent::Write(&place.path))?;
        self.part_link(&place, &found)?;
        Err(Stop::Pass)
    }

    fn is_mode_held(&self, thread: Pid, place: &Place, is_refused: bool) -> bool {
        let path = place.path.as_path();
        let is_probe = || {
            self.write_policy
                .obstacle(path, Access::Write)
                .is_some_and(|obstacle| obstacle.builtin == Some(GitConfig))
        };
        match place.kind() {
            Some(FileType::Directory) => {
                self.held.covers(path) || (self.may_hold(thread, path) && self.is_wholly_protected(path))
            }
            Some(FileType::RegularFile) => {
                self.held.covers(path) || (self.may_hold(thread, path) && (is_refused || !is_probe()))
            }
            _ => false,
        }
    }

    /// Of a held mode only a file's right to run is kept. The owner's rights stay, so that it can be collected.
    fn change_held_mode(&mut self, place: &Place, mode: Mode) -> Outcome {
        if place.kind() == Some(FileType::Directory) {
            return Ok(0);
        }
        let held = self.hold(&place.path)?.place;
        let mode = (mode | Mode::RUSR) & Mode::from_raw_mode(0o777);
        Ok(rustix::fs::fchmod(open_regular(&held)?, mode).map(|()| 0)?)
    }
}
