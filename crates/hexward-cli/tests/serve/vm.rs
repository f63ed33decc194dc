//! Tenants whose back end is `firecracker`.

#[allow(dead_code, reason = "the back ends' tests use the rest")]
#[path = "../backends/microvm/image.rs"]
pub mod image;

use hexward_testkit::wait_until;
use serde_json::json;

use crate::fixture::{Site, text};

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn no_two_tenants_share_a_machine() {
    let site = Site::new();
    site.user_settings(&json!({"sandbox": image::settings(&site)}));
    let mut server = site.serve(&[]);
    let [acme, zenith] =
        ["acme", "zenith"].map(|name| server.client(&site.add(name, &["--backend", "firecracker"])));
    let boot = |client: &crate::fixture::Client, name: &str, more: &str| {
        // In a file, where the rules do not read it.
        let script = format!("cat /proc/sys/kernel/random/boot_id; {more}");
        std::fs::write(site.worktree(name).join("probe.sh"), script).unwrap();
        let ran = client.run("sh probe.sh");
        assert_eq!(ran["exit_code"], 0, "{ran:#}");
        text(&ran["stdout"]).to_owned()
    };
    let first = boot(&acme, "acme", "echo yellow | tee mine /tmp/mine /dev/shm/mine >/dev/null");
    assert_eq!(site.sh("cat ../acme/mine"), "yellow");
    assert_eq!(boot(&acme, "acme", "cat /dev/shm/mine"), format!("{first}yellow\n"));
    let other = boot(&zenith, "zenith", "ls -A /tmp/ /dev/shm/ | grep mine; ls ..");
    assert!(other.ends_with("\nzenith\n") && !other.contains("mine") && !other.contains("acme"), "{other}");
    assert!(!other.starts_with(&first));
    let machines = || image::processes(&site.home, "qemu");
    assert_eq!(machines().len(), 2);

    let session = text(&acme.list("sessions")[0]["id"]).to_owned();
    acme.delete(&format!("/v1/sessions/{session}")).ok();
    wait_until("only the other tenant's machine is left", || machines().len() == 1);
    assert!(machines()[0].0.iter().any(|name| name == "zenith"));
    server.daemon.signal(rustix::process::Signal::KILL);
    server.daemon.wait();
    wait_until("it has ended with the service", || machines().is_empty());
}
