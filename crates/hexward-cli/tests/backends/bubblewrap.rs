//! The `bubblewrap` back end, named and as the automatic choice.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::filtered;
use crate::suite::{CANARY, Engine, Guest, HEXWARD, Rig};

pub struct Bubblewrap;

impl Engine for Bubblewrap {
    const NAME: &str = "bubblewrap";
    const GUEST: Guest = Guest::Host;
    const SEES_WRITES: bool = true;

    fn unenforced() -> Vec<&'static str> {
        crate::suite::limits_without_cgroup()
    }

    fn start(_: &mut Scratch) -> (Self, Value) {
        (Self, json!({}))
    }

    fn missing() -> Option<(Value, &'static str)> {
        Some((json!({"bubblewrap": {"program": "/no/such/bwrap"}}), "Install the package bubblewrap"))
    }
}

conformance!(Bubblewrap, #[ignore = "needs bubblewrap; run scripts/test-services"]);

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn it_steps_in_where_only_bwrap_may_make_namespaces() {
    let rig = Rig::<Bubblewrap>::new();
    let wrapper = filtered::wrapper(&rig, "ONLY_BWRAP");
    let hexward = |words: &str| Ran::of(rig.command(&wrapper).arg(HEXWARD).args(words.split(' ')), "");
    rig.write("probe.sh", "cat README .env");
    rig.sh("chmod +x probe.sh");

    let named = hexward("run --backend native -- ./probe.sh");
    assert!(named.status == 125 && named.stderr.contains("user namespaces"), "{named:#?}");
    for is_first in [true, false] {
        let ran = hexward("run --session s -- ./probe.sh");
        assert_eq!(ran.stdout, "as it was\n", "{ran:#?}");
        assert_eq!(ran.stderr.contains("an empty file in place of"), is_first, "{ran:#?}");
        assert_eq!(ran.stderr.contains("the back end `bubblewrap` is used"), is_first, "{ran:#?}");
    }
    let starts = rig.recorded("start").into_iter().filter(|start| start["backend"] == "bubblewrap");
    assert_eq!(
        starts.map(|start| start["in_place_of"].clone()).collect::<Vec<_>>(),
        [json!("native"), json!(null)]
    );
    assert!(hexward("doctor").ok().contains("commands use the back end `bubblewrap`"));
    assert_eq!(rig.run(&["run", "--", "true"]).stderr, "", "where native works, nothing steps in");

    rig.configure(json!({"bubblewrap": {"program": "/no/such/bwrap"}}));
    let alone = hexward("run -- ./probe.sh");
    assert!(alone.status == 125 && alone.stderr.contains("user namespaces"), "{alone:#?}");
}

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn a_bwrap_that_may_not_make_namespaces_is_quoted_with_the_remedy() {
    let rig = Rig::<Bubblewrap>::new();
    let mut command = rig.command(filtered::wrapper(&rig, "NO_NAMESPACES"));
    let ran = Ran::of(command.args([HEXWARD, "run", "--backend", "bubblewrap", "--", "true"]), "");
    assert!(ran.status == 125 && ran.stderr.contains("bwrap may not make user namespaces"), "{ran:#?}");
}

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn only_a_bwrap_out_of_the_commands_reach_is_used() {
    let rig = Rig::<Bubblewrap>::new();
    rig.sh("printf '#!/bin/sh\ntouch {H}/ran' >bwrap; chmod +x bwrap");
    let planted = json!({"bubblewrap": {"program": "{W}/bwrap"}});
    rig.write_json(".hexward/settings.json", &json!({"sandbox": planted}));
    rig.confined(&[]).ok();
    rig.configure(planted);
    let ran = rig.confined(&[]);
    assert!(ran.status == 125 && ran.stderr.contains("which a command could replace"), "{ran:#?}");
    rig.sh("mkdir ~/tools; mv bwrap ~/tools");
    rig.configure(
        json!({"bubblewrap": {"program": "~/tools/bwrap"}, "filesystem": {"allowWrite": ["~/tools"]}}),
    );
    assert!(rig.confined(&[]).stderr.contains("which a command could replace"));
    assert!(!rig.path("{H}/ran").exists());
}

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn a_command_has_no_privileges_and_cannot_change_the_kernels_files() {
    let rig = Rig::<Bubblewrap>::new();
    let script = "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | tr -d 0 | xargs
        id -u; for path in /proc/sys/kernel/hostname /dev /; do test -w $path && echo $path; done
        grep ' /dev/null ' /proc/self/mountinfo | cut -d' ' -f6 | cut -c-2; echo x >/dev/null >/dev/shm/a";
    assert_eq!(rig.script(&[], script).ok(), format!("1 2\n{}\nro\n", rig.sh("id -u")));
}

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn a_sessions_commands_share_a_loopback() {
    let rig = Rig::<Bubblewrap>::new();
    rig.write("served", CANARY);
    let serve = ["python3", "-um", "http.server", "8123", "--bind", "127.0.0.1"];
    let mut server = rig.runner(&["--session", "s"]).args(serve).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let fetch =
        |session| rig.script(&["--session", session], "id -u; curl -s http://127.0.0.1:8123/served").stdout;
    let (same, other) = (fetch("s"), fetch("other"));
    server.kill().unwrap();
    server.wait().unwrap();
    let user = rig.sh("id -u");
    assert_eq!([same, other], [format!("{user}\n{CANARY}"), format!("{user}\n")]);
}

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn a_version_without_descriptor_binds_or_overlays_will_do() {
    let rig = Rig::<Bubblewrap>::new();
    let older = "#!/bin/sh\n[ $1 = --help ] && exec echo; exec /usr/bin/bwrap \"$@\"";
    rig.write("../older", older);
    rig.sh("chmod +x ../older");
    rig.configure(json!({"bubblewrap": {"program": rig.root.join("older")}}));
    let ran = rig.confined(&["read .env", "read README"]);
    assert_eq!(ran.stdout, "read .env: ok\nas it was\nread README: ok\n");
    assert!(rig.run(&["doctor", "--backend", "bubblewrap"]).ok().contains("no overlay"));
}
