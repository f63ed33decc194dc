//! Cases for the back ends that keep a container: its life, its mounts, and what the agent carries.

mod carried;
mod life;
mod walls;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use hexward_testkit::{Ran, Scratch};
use serde_json::json;

pub use self::carried::*;
pub use self::life::*;
pub use self::walls::*;
use crate::suite::{Engine, Rig};

pub const SESSION: &[&str] = &["--session", "s"];

/// The names of the instances' folders.
pub fn guests(scratch: &Scratch) -> Vec<String> {
    let folders = std::fs::read_dir(scratch.path("{H}/.local/state/hexward/guests")).into_iter().flatten();
    folders.flatten().map(|entry| entry.file_name().into_string().unwrap()).collect()
}

pub fn end_session<E: Engine>(rig: &Rig<E>) {
    let event =
        json!({"hook_event_name": "SessionEnd", "session_id": "s", "cwd": rig.work, "reason": "other"});
    Ran::of(rig.hexward().args(["hook", "claude"]), event.to_string()).ok();
    assert_eq!(rig.engine.leftovers(rig), [""; 0]);
}

/// Starts a script in the session, and returns once it has written a line. Its input stays open.
fn in_background<E: Engine>(rig: &Rig<E>, script: &str) -> Child {
    rig.write("background.sh", format!("#!/bin/bash\n{script}"));
    rig.sh("chmod +x background.sh");
    let mut command = rig.runner(SESSION);
    let mut hexward =
        command.arg("./background.sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(hexward.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_ne!(line, "");
    hexward
}

macro_rules! cases {
    ($engine:ty, #[$attribute:meta]) => {
        $crate::containers::cases!(@each $engine, $attribute,
            a_session_reuses_its_container_until_it_ends,
            an_idle_container_goes_and_so_does_a_killed_ones,
            commands_share_a_loopback_and_end_apart,
            a_file_that_the_host_replaces_stays_hidden,
            any_name_can_be_mounted,
            links_lead_no_mount_astray,
            the_hosts_downloads_show_through_and_stay_unchanged,
            an_ordinary_user_owns_the_files_and_has_no_privileges,
            programs_that_ignore_the_proxy_work_and_refusals_are_explained,
            a_terminal_gets_keys_sizes_and_its_modes_back,
        );
    };
    (@each $engine:ty, $attribute:meta, $($case:ident,)*) => {
        $(#[test]
        #[$attribute]
        fn $case() {
            $crate::containers::$case::<$engine>();
        })*
    };
}
pub(crate) use cases;
