//! The `docker` back end, on Docker and on Podman.

mod daemon;

use std::sync::Arc;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use self::daemon::Daemon;
use crate::containers::{self, SESSION, guests};
use crate::suite::{Engine, Guest, Rig};

pub struct Containers<const IS_PODMAN: bool>(Arc<Daemon>);
type Docker = Containers<false>;
type Podman = Containers<true>;

impl<const IS_PODMAN: bool> Engine for Containers<IS_PODMAN> {
    const NAME: &str = "docker";
    const GUEST: Guest = Guest::Host;

    fn unenforced() -> Vec<&'static str> {
        vec!["strict-profile"]
    }

    fn start(scratch: &mut Scratch) -> (Self, Value) {
        let daemon = if IS_PODMAN { Arc::new(Daemon::podman()) } else { Daemon::docker() };
        // Also under Podman, so that no mistake reaches the machine's own daemon.
        scratch.set_var("DOCKER_HOST", daemon.address());
        let settings = if IS_PODMAN { json!({"docker": {"program": daemon.client()}}) } else { json!({}) };
        (Self(daemon), settings)
    }

    fn missing() -> Option<(Value, &'static str)> {
        Some((json!({"docker": {"program": "/no/such/docker"}}), "Install Docker or Podman"))
    }

    fn leftovers(&self, scratch: &Scratch) -> Vec<String> {
        [self.0.containers_of(&scratch.root), guests(scratch)].concat()
    }
}

conformance!(Docker, #[ignore = "needs Docker; run scripts/test-services"]);
containers::cases!(Docker, #[ignore = "needs Docker; run scripts/test-services"]);

mod podman {
    use super::*;

    conformance!(Podman, #[ignore = "needs Podman; run scripts/test-services"]);

    #[test]
    #[ignore = "needs Podman; run scripts/test-services"]
    fn sessions_paths_caches_and_images_work() {
        containers::a_session_reuses_its_container_until_it_ends::<Podman>();
        containers::any_name_can_be_mounted::<Podman>();
        containers::the_hosts_downloads_show_through_and_stay_unchanged::<Podman>();
        an_image_is_used_and_never_pulled::<true>();
    }
}

#[test]
#[ignore = "needs Docker; run scripts/test-services"]
fn the_daemon_sees_a_confined_container_even_with_a_listed_address() {
    let rig = Rig::<Docker>::new();
    let limits = json!({"memoryMB": 256, "processes": 50});
    rig.configure(json!({"limits": limits, "network": {"allowedDomains": ["192.0.2.1:9"]}}));
    // Only listing, so that nothing is sent to that address.
    assert_eq!(rig.script(SESSION, "grep -c ' 010200C0:0009 ' /proc/net/tcp").ok(), "1\n");
    let [id] = rig.engine.0.containers_of(&rig.root).try_into().unwrap();
    let fields = "ReadonlyRootfs CapDrop CapAdd NetworkMode AutoRemove Privileged Memory PidsLimit";
    let format: Vec<_> = fields.split(' ').map(|field| format!("{{{{json .HostConfig.{field}}}}}")).collect();
    let seen = rig.engine.0.ask(&["inspect", "--format", &format.join(" "), &id]).ok();
    assert_eq!(seen.trim(), r#"true ["ALL"] null "none" true false 268435456 54"#);
    containers::end_session(&rig);
}

#[test]
#[ignore = "needs Docker; run scripts/test-services"]
fn a_configured_image_is_used() {
    an_image_is_used_and_never_pulled::<false>();
}

fn an_image_is_used_and_never_pulled<const IS_PODMAN: bool>() {
    let rig = Rig::<Containers<IS_PODMAN>>::new();
    rig.configure(json!({"docker": {"image": "localhost/tools:1"}}));
    let absent = rig.script(&[], "touch ran");
    assert!(absent.status == 125 && absent.stderr.contains(" pull localhost/tools:1`"), "{absent:#?}");
    assert!(rig.run(&["doctor", "--backend", "docker"]).stdout.contains("BROKEN"));

    rig.sh(&format!(
        "mkdir -p ../image/bin ../image/tools; cd ../image; cp $(command -v busybox) bin
        for name in sh cat ls; do ln -s busybox bin/$name; done
        printf '#!/bin/sh\necho $FLAVOUR' >tools/flavour; chmod +x tools/flavour
        tar -c . | {} import -c 'ENV PATH=/tools:/bin' -c 'ENV FLAVOUR=mint' -c 'ENV HOME=/nowhere' \
          -c 'ENTRYPOINT [\"/absent\"]' - localhost/tools:1",
        rig.engine.0.client().display()
    ));
    let ran = rig
        .script(&[], "flavour; echo $HOME; ls /usr/bin; cat .env; echo >/bin/x; echo >frozen/a; echo >made");
    assert_eq!(ran.stdout, rig.fill("mint\n{H}\n"));
    for refusal in ["/usr/bin: No such file", ".env, by the rule", "/bin/x: Read-only", "frozen/a: Read-only"]
    {
        assert!(ran.stderr.contains(refusal), "{ran:#?}");
    }
    assert!(rig.path("made").exists() && !rig.path("ran").exists());

    // A project that nobody has pinned chooses no image.
    rig.configure(json!({}));
    rig.write_json(".hexward/settings.json", &json!({"sandbox": {"docker": {"image": "localhost/tools:1"}}}));
    assert_eq!(rig.script(&[], "ls -d /usr/bin").stdout, "/usr/bin\n");
}

#[test]
#[ignore = "needs Docker; run scripts/test-services"]
fn a_daemon_that_is_missing_or_elsewhere_gets_its_remedy() {
    let mut rig = Rig::<Docker>::new();
    let absent = format!("unix://{}/absent.sock", rig.root.display());
    for (host, remedy) in
        [(absent.as_str(), "Start the Docker daemon"), ("ssh://build.test", "Choose a local one")]
    {
        rig.set_var("DOCKER_HOST", host);
        let ran = Ran::of(rig.runner(&[]).arg("true"), "");
        assert!(ran.status == 125 && ran.stderr.contains(remedy), "{ran:#?}");
        assert!(rig.run(&["doctor", "--backend", "docker"]).stdout.contains(remedy));
        assert_eq!(guests(&rig), [""; 0]);
    }
}

#[test]
#[ignore = "needs Docker; run scripts/test-services"]
fn a_context_that_is_no_unix_socket_gets_its_remedy() {
    let mut rig = Rig::<Docker>::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    rig.set_var("DOCKER_HOST", "");
    rig.sh(&format!("docker context create far --docker host=tcp://127.0.0.1:{port}"));
    rig.set_var("DOCKER_CONTEXT", "far");
    let ran = Ran::of(rig.runner(&[]).arg("true"), "");
    assert!(ran.status == 125 && ran.stderr.contains("Choose a local one"), "{ran:#?}");
    assert!(rig.run(&["doctor", "--backend", "docker"]).stdout.contains("Choose a local one"));
}
