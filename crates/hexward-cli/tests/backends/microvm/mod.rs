//! The `firecracker` back end, booted by QEMU under emulation.

mod building;
mod files;
pub mod image;
mod jailer;
mod life;

use std::fs;

use hexward_testkit::{Ran, Scratch, wait_until};
use serde_json::{Value, json};

use crate::suite::{Engine, Guest, Rig};

pub struct Microvm(std::path::PathBuf);

impl Engine for Microvm {
    const NAME: &str = "firecracker";
    const GUEST: Guest = Guest::Minimal;
    const SEES_WRITES: bool = true;

    fn unenforced() -> Vec<&'static str> {
        vec!["strict-profile"]
    }

    fn start(scratch: &mut Scratch) -> (Self, Value) {
        (Self(scratch.home.clone()), image::settings(scratch))
    }

    fn missing() -> Option<(Value, &'static str)> {
        Some((json!({"firecracker": {"image": "/nowhere"}}), "hexward vm build"))
    }

    fn leftovers(&self, _: &Scratch) -> Vec<String> {
        image::processes(&self.0, "").iter().map(|process| format!("{process:?}")).collect()
    }
}

/// A machine that a test has left warm.
impl Drop for Microvm {
    fn drop(&mut self) {
        for (_, id) in image::processes(&self.0, "qemu") {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_raw(id).unwrap(),
                rustix::process::Signal::KILL,
            );
        }
        if !std::thread::panicking() {
            wait_until("its keeper has gone", || image::processes(&self.0, "").is_empty());
        }
    }
}

impl Rig<Microvm> {
    /// Runs a script in a machine that stays warm.
    fn warm(&self, script: &str) -> Ran {
        self.script(&["--session", "warm"], script)
    }

    /// The contents of the files that could not be put in their places.
    fn quarantined(&self) -> Vec<String> {
        let shelves = fs::read_dir(self.path("{H}/.local/state/hexward/quarantine")).unwrap().flatten();
        let files = shelves.flat_map(|shelf| fs::read_dir(shelf.path()).unwrap().flatten());
        files.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
    }
}

conformance!(Microvm, #[ignore = "needs QEMU and a kernel; run scripts/test-services"]);
