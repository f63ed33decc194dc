//! Quotas on the other back ends.

#[allow(dead_code, reason = "the back ends' tests use the rest")]
#[path = "../../backends/docker/daemon.rs"]
mod daemon;

use serde_json::json;

use super::Local;
use super::scenarios::{self, Holder, Operator, runs_into, succeeds};
use crate::fixture::{Client, Site, text};

fn on(backend: &str, site: Site) -> Local {
    Local::start(site, &json!({ "backend": backend }), "exec \"$@\"")
}

/// Another token of the tenant's, and so another session with a machine of its own.
fn colleague(local: &Local, tenant: &str) -> Client {
    Client::new(&local.url, &local.site.token(tenant, "agent"))
}

fn a_busy_machine_is_waited_for_and_an_idle_one_gives_way(local: &Local) {
    let (first, second) = (local.add("machines", "--machines 1"), colleague(local, "machines"));
    let holder = Holder::start(&first, "echo here; sleep 300");
    assert_eq!(runs_into(&second, "true", "quota of machines is 1")["ran"], false);
    drop(holder);
    succeeds(&first, "true");
    succeeds(&second, "true");
    assert_eq!(local.site.sh("find {H} -name keeper.sock | grep -c /machines/"), "1");
}

#[test]
#[ignore = "needs bwrap; run scripts/test-services"]
fn under_bubblewrap() {
    let local = on("bubblewrap", Site::new());
    let neighbour = local.add("neighbour", "");
    scenarios::processes_count_across_commands(&local, &neighbour);
    scenarios::a_fast_writer_is_stopped_and_can_delete(&local, &neighbour);
}

#[test]
#[ignore = "needs Docker; run scripts/test-services"]
fn under_docker_they_count_across_containers() {
    let (daemon, mut site) = (daemon::Daemon::docker(), Site::new());
    site.0.set_var("DOCKER_HOST", daemon.address());
    let local = on("docker", site);
    let options = "--env DOCKER_HOST --memory-mb 64 --processes 30 --disk-mb 20";
    let (first, second) = (local.add("acme", options), colleague(&local, "acme"));
    runs_into(&first, "dd if=/dev/zero of=/dev/null bs=90M count=1", "memory quota of 64 MB");
    let keep = "for i in $(seq 10); do sleep 300 & done; dd if=/dev/zero bs=24M count=1 | { head -c1 | wc -c; sleep 300; }";
    let holder = Holder::start(&first, keep);
    runs_into(&second, "dd if=/dev/zero of=/dev/null bs=48M count=2000", "memory quota of 64 MB");
    runs_into(&second, "for i in $(seq 22); do sleep 40 & done; wait", "quota of 30 processes");
    drop(holder);
    runs_into(
        &second,
        "exec 3>a 4>b; rm a b; head -c 12M /dev/zero >&3; head -c 12M /dev/zero >&4; sleep 40",
        "disk quota",
    );
}

#[test]
#[ignore = "needs gVisor; run scripts/test-services"]
fn under_gvisor() {
    let local = on("gvisor", Site::new());
    a_busy_machine_is_waited_for_and_an_idle_one_gives_way(&local);
    let tenant = local.add("acme", "--memory-mb 200 --processes 12 --disk-mb 10");
    let forked = tenant.run("sh -c 'for i in $(seq 20); do sleep 9 & done'");
    assert!(text(&forked["stderr"]).contains("fork"), "{forked:#}");
    runs_into(&tenant, "dd if=/dev/zero of=/dev/null bs=300M count=100", "memory quota of 200 MB");
    runs_into(&tenant, "head -c 30M /dev/zero >big; sleep 40", "disk quota of 10 MB");
    succeeds(&tenant, "rm big");
    succeeds(&tenant, "touch again");
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn in_a_microvm() {
    let site = Site::new();
    let mut sandbox = crate::vm::image::settings(&site);
    sandbox["backend"] = "firecracker".into();
    let local = Local::start(site, &sandbox, "exec \"$@\"");
    let tenant = local.add("acme", "--machines 1 --processes 12 --disk-mb 4");
    runs_into(&tenant, "sh -c 'for i in $(seq 20); do sleep 9 & done'", "quota of 12 processes");
    let holder = Holder::start(&tenant, "echo here; sleep 300");
    runs_into(&colleague(&local, "acme"), "true", "quota of machines is 1");
    drop(holder);
    let filled = tenant.run("dd if=/dev/zero of=big bs=1M count=5");
    assert!(text(&filled["stderr"]).contains("disk quota of 4 MB"), "{filled:#}");
    runs_into(&tenant, "touch more", "disk quota of 4 MB");
    succeeds(&tenant, "rm big");
}
