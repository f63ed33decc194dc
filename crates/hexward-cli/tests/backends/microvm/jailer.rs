//! The Firecracker launcher, against a stand-in for the jailer.

use hexward_testkit::{Ran, json_lines, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Microvm, image};
use crate::suite::{Engine, Rig};

fn with_jailer(script: &str) -> Rig<Microvm> {
    let rig = Rig::<Microvm>::new();
    let (jailer, program) = (
        rig.write("{H}/opt/jailer", script),
        rig.write("{H}/opt/firecracker-v1", "#!/bin/sh\necho Firecracker v1.16.1"),
    );
    rig.sh(&format!("cd {{H}}/opt; chmod +x *; ln -s {} .", image::vsock_device().display()));
    let machine = json!({"launcher": "firecracker", "jailer": jailer, "program": program, "cpus": 3});
    rig.configure(json!({"firecracker": machine, "acceptWeaker": []}));
    rig
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn the_jailer_gets_what_firecracker_documents() {
    let rig = with_jailer(include_str!("jailer.py"));
    let ran = rig.script(&[], "grep -o reboot=k /proc/cmdline >>README; nproc >>README");
    assert_eq!((ran.status, rig.read("README").as_str()), (0, "as it was\nreboot=k\n3\n"), "{ran:#?}");
    assert!(rig.recorded("weaker").is_empty());
    wait_until("the machine has gone", || rig.engine.leftovers(&rig).is_empty());
    wait_until("its jail has gone", || rig.sh("find {H} -name machine.json || echo again").is_empty());

    let boot = || rig.warm("cat /proc/sys/kernel/random/boot_id").ok();
    assert_eq!(boot(), boot());
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn the_last_words_of_a_jailer_that_fails_are_quoted() {
    let script = "#!/bin/sh\nseq -f 'harmless warning %g' 200; echo no room in the jail >&2; exit 1";
    let ran = with_jailer(script).script(&[], "true");
    assert!(ran.status == 125 && ran.stderr.contains("warning 200 no room in the jail"), "{ran:#?}");
}

#[test]
#[ignore = "needs root, QEMU and a kernel; run scripts/test-services"]
fn a_machine_that_has_changed_its_user_ends_when_its_monitor_is_killed() {
    let rig = with_jailer("#!/bin/sh\nexec setpriv --reuid=65534 --regid=65534 --clear-groups sleep 300");
    let mut hexward = rig.runner(&[]).arg("true").spawn().unwrap();
    wait_until("the machine runs", || !image::processes(&rig.home, "sleep").is_empty());
    let (_, monitor) = image::processes(&rig.home, "hexward-guest").remove(0);
    kill_process(Pid::from_raw(monitor).unwrap(), Signal::KILL).unwrap();
    wait_until("the machine has gone", || rig.engine.leftovers(&rig).is_empty());
    assert_eq!(hexward.wait().unwrap().code(), Some(125));
}

#[test]
#[ignore = "needs root, QEMU and a kernel; run scripts/test-services"]
fn an_old_firecracker_and_a_mount_without_devices_are_named() {
    let rig = with_jailer("#!/bin/sh\nexit 1");
    let with_state_on = |option: &str, words: &str| {
        let script = rig.fill(&format!(
            "mkdir -p {{H}}/state && mount -t tmpfs -o {option} none {{H}}/state && XDG_STATE_HOME={{H}}/state \"$0\" {words}"
        ));
        Ran::of(rig.command("unshare").args(["-m", "sh", "-c", &script, env!("CARGO_BIN_EXE_hexward")]), "")
    };
    let broken = |option| {
        let lines = json_lines(&with_state_on(option, "doctor --json --backend firecracker").stdout);
        let broken = lines.iter().filter(|line| line["state"] == "broken" && line["subject"] != "KVM");
        broken.map(|line| line["message"].as_str().unwrap()).collect::<String>()
    };
    assert_eq!(broken("dev"), "");
    for option in ["nodev", "noexec"] {
        assert!(broken(option).contains(&format!("`{option}` mount")));
        let ran = with_state_on(option, "run --mode accept_all --backend firecracker -- true");
        assert!(ran.status == 125 && ran.stderr.contains(&format!("`{option}` mount")), "{ran:#?}");
    }
    rig.write("{H}/opt/firecracker-v1", "#!/bin/sh\necho Firecracker v1.7.0");
    assert_eq!(broken("dev"), "Firecracker 1.7 is too old");
}
