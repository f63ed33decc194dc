//! The `gvisor` back end.

use std::fs;

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::containers::{self, SESSION, end_session, guests};
use crate::suite::{Engine, Guest, Rig};

pub struct Gvisor;

impl Engine for Gvisor {
    const NAME: &str = "gvisor";
    const GUEST: Guest = Guest::Host;

    fn unenforced() -> Vec<&'static str> {
        let is_rootless = !rustix::process::geteuid().is_root();
        ["strict-profile"].into_iter().chain(is_rootless.then_some("memory-limit")).collect()
    }

    fn start(_: &mut Scratch) -> (Self, Value) {
        (Self, json!({}))
    }

    fn missing() -> Option<(Value, &'static str)> {
        Some((json!({"gvisor": {"program": "/no/such/runsc"}}), "Install gVisor"))
    }

    /// Each of runsc's processes has its bundle among its arguments, or as its working folder.
    fn leftovers(&self, scratch: &Scratch) -> Vec<String> {
        let bundles = scratch.home.join(".local/state/hexward/guests");
        let describe = |process: fs::DirEntry| {
            let words = String::from_utf8_lossy(&fs::read(process.path().join("cmdline")).ok()?).into_owned();
            let is_there = process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&bundles));
            (is_there || words.contains(bundles.to_str()?)).then_some(words)
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).chain(guests(scratch)).collect()
    }
}

conformance!(Gvisor, #[ignore = "needs runsc; run scripts/test-services"]);
containers::cases!(Gvisor, #[ignore = "needs runsc; run scripts/test-services"]);

#[test]
#[ignore = "needs runsc; run scripts/test-services"]
fn the_kernel_is_gvisors_and_a_wrong_platform_is_explained() {
    let rig = Rig::<Gvisor>::new();
    assert!(rig.script(&[], "dmesg").ok().contains("Starting gVisor"));
    rig.configure(json!({"gvisor": {"platform": "absent"}}));
    let ran = rig.script(&[], "true");
    assert!(ran.status == 125 && ran.stderr.contains("sandbox.gvisor.platform"), "{ran:#?}");
}

#[test]
#[ignore = "needs runsc; run scripts/test-services"]
fn examining_it_leaves_the_machines_null_device_alone() {
    let rig = Rig::<Gvisor>::new();
    let owner = || rig.sh("stat -c %u:%g /dev/null");
    let before = owner();
    hexward_testkit::Ran::of(rig.hexward().args(["doctor", "--backend", "gvisor"]), "").ok();
    assert_eq!(owner(), before);
}

#[test]
#[ignore = "needs runsc; run scripts/test-services"]
fn a_warm_sandbox_sees_the_host_change_a_read_only_folder() {
    let rig = Rig::<Gvisor>::new();
    let shelf = rig.write("../shelf/old", "first\n").with_file_name("");
    rig.configure(json!({"filesystem": {"allowRead": [shelf]}}));
    let look = format!("cd {}; cat old new; touch made; true", shelf.display());
    assert_eq!(rig.script(SESSION, &look).stdout, "first\n");
    let warm = guests(&rig);
    rig.sh("cd ../shelf; echo second >next; mv next old; echo third >new");
    assert_eq!(rig.script(SESSION, &look).stdout, "second\nthird\n");
    assert!(guests(&rig) == warm && !shelf.join("made").exists());
    end_session(&rig);
}
