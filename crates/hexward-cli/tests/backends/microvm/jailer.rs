//! The Firecracker launcher, against a stand-in for the jailer.

use hexward_testkit::wait_until;
use serde_json::json;

use super::{Microvm, image};
use crate::suite::{Engine, Rig};

fn with_jailer(script: &str) -> Rig<Microvm> {
    let rig = Rig::<Microvm>::new();
    let (jailer, program) = (rig.write("{H}/opt/jailer", script), rig.write("{H}/opt/firecracker-v1", ""));
    rig.sh(&format!("cd {{H}}/opt; chmod +x *; ln -s {} .", image::vsock_device().display()));
    let machine = json!({"launcher": "firecracker", "jailer": jailer, "program": program});
    rig.configure(json!({"firecracker": machine, "acceptWeaker": []}));
    rig
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn the_jailer_gets_what_firecracker_documents() {
    let rig = with_jailer(include_str!("jailer.py"));
    let ran = rig.script(&[], "grep -o reboot=k /proc/cmdline >>README");
    assert_eq!((ran.status, rig.read("README").as_str()), (0, "as it was\nreboot=k\n"), "{ran:#?}");
    assert!(rig.recorded("weaker").is_empty());
    wait_until("the machine has gone", || rig.engine.leftovers(&rig).is_empty());
    wait_until("its jail has gone", || rig.sh("find {H} -name machine.json || echo again").is_empty());

    let boot = || rig.warm("cat /proc/sys/kernel/random/boot_id").ok();
    assert_eq!(boot(), boot());
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn a_jailer_that_fails_is_quoted() {
    let ran = with_jailer("#!/bin/sh\necho no room in the jail >&2; exit 1").script(&[], "true");
    assert!(ran.status == 125 && ran.stderr.contains("has ended: no room in the jail"), "{ran:#?}");
}
