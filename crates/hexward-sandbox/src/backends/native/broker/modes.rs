//! Changing a mode. The kernel makes the call, unless the broker objects.
//!
//! Landlock has no say here, so a caller that swaps the name meanwhile gets through. What it has closed that way
//! is opened again when the command ends.

use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use hexward_undo::Intent;
use rustix::fs::Mode;
use rustix::process::Pid;

use super::request::Named;
use super::resolve::kind_of;
use super::{Broker, Outcome, Stop, refuse};
use crate::enforce::write_policy::hard_links::part;

impl Broker {
    pub(super) fn change_mode(&mut self, thread: Pid, file: &Named, follow: bool, mode: Mode) -> Outcome {
        let place = self.write_policy.tree.find(thread, file, follow).map_err(|_| Stop::Pass)?;
        let found = place.found.filter(|_| self.write_policy.is_allowed(&place.path)).ok_or(Stop::Pass)?;
        let old = Mode::from_raw_mode(found.st_mode);
        if let Some(obstacle) = self.write_policy.obstacle_to_mode(&place.path, kind_of(&found), old, mode) {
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
        part(&place, &found)?;
        self.reporter.note_parted_link(&place.path);
        Err(Stop::Pass)
    }
}
