//! A pod that lasts: its files, its several hosts, and its end.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use hexward_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::Kubernetes;
use crate::microvm::image::processes;
use crate::suite::{CANARY, Rig};

impl Rig<Kubernetes> {
    /// Hides the session's stream, so that the next command makes its own as another replica would.
    fn change_replica(&self, name: &str) {
        self.sh(&format!(
            "cd {{H}}/.local/state/hexward/sessions/warm; test ! -e guests || mv guests \"guests-$(cat replica || echo a)\"
            test ! -e guests-{name} || mv guests-{name} guests; echo {name} >replica"
        ));
    }

    /// Returns once the script has printed a line.
    fn start(&self, script: &str) -> Child {
        self.write("probe-long.sh", script);
        let mut runner = self.runner(&["--session", "warm"]);
        let mut hexward = runner
            .args(["sh", "probe-long.sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(hexward.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        hexward
    }
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn a_command_has_a_name_git_and_nothing_of_the_clusters() {
    let rig = Rig::<Kubernetes>::new();
    let ran = rig.warm("set -e; whoami; env | grep KUBERNETES || true; echo a >a; git add -A; git commit -qm in-pod; git gc -q");
    assert_eq!((ran.status, ran.stdout.as_str()), (0, "sandbox\n"), "{ran:#?}");
    assert_eq!(rig.sh("git fsck; git log -1 --format=%s --name-only; git status --short"), "in-pod\n\na");
    let [pod] = &rig.engine.pods()[..] else { panic!() };
    assert_eq!(
        [&pod["spec"]["automountServiceAccountToken"], &pod["spec"]["enableServiceLinks"]],
        [false; 2]
    );
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn modes_that_shut_the_pods_one_user_out_lose_no_file() {
    let rig = Rig::<Kubernetes>::new();
    rig.sh("mkdir -p closed/deep fixed; echo old | tee closed/deep/a fixed/a fixed/b; chmod 555 fixed");
    rig.warm("echo new >closed/deep/b; echo new >blind; chmod 0 blind closed/deep closed").ok();
    let state = "cat closed/deep/a closed/deep/b blind; stat -c %a closed closed/deep blind";
    assert_eq!(rig.sh(state), "old\nnew\nnew\n0\n0\n0");

    rig.sh("echo host | tee fixed/a closed/deep/c; rm fixed/b");
    let ran = rig.warm("stat -c %a fixed closed; cat fixed/*; chmod -R u+rwX .; cat closed/deep/*");
    assert_eq!(ran.stdout, "555\n0\nhost\nold\nnew\nhost\n", "{ran:#?}");
    assert_eq!((ran.status, rig.read(".env")), (0, CANARY.into()), "{ran:#?}");
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn a_file_that_is_granted_by_itself_travels_both_ways() {
    let rig = Rig::<Kubernetes>::new();
    let [given, taken] = ["given", "taken"].map(|name| rig.write(&format!("../{name}"), "first\n"));
    rig.configure(json!({"filesystem": {"allowRead": [given], "allowWrite": [taken]}}));
    rig.warm("cat ../given >>../taken; ! echo x >>../given").ok();
    rig.write("../given", "second\n");
    rig.warm("cat ../given >>../taken").ok();
    assert_eq!(rig.read("../taken"), "first\nfirst\nsecond\n");
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn replicas_share_a_sessions_pod_and_its_ledger() {
    let rig = Rig::<Kubernetes>::new();
    rig.warm("echo shared >/dev/shm/mark; echo one | tee a b").ok();
    let unchanged = rig.warm("stat -c '%i %z' README").ok();
    let mut waiting = rig.start("echo ready; read go; echo late >c");
    rig.change_replica("b");
    rig.sh("rm b");
    assert_eq!(
        rig.warm("cat /dev/shm/mark; ls b; echo two >>a; stat -c '%i %z' README").ok(),
        format!("shared\n{unchanged}")
    );
    assert!(waiting.wait().unwrap().success());
    rig.change_replica("a");
    let ran = rig.warm("echo three >>a; cat c");
    assert_eq!(
        (ran.stdout.as_str(), ran.stderr.as_str(), rig.read("a").as_str()),
        ("late\n", "", "one\ntwo\nthree\n")
    );
    assert_eq!((rig.engine.pods().len(), processes(&rig.home, "hexward-kube").len()), (1, 2));

    // The same name, in the state folder of another tenant.
    let mut other = rig.runner(&["--session", "warm"]);
    other.env("XDG_STATE_HOME", rig.path("{H}/other")).args(["ls", "/dev/shm"]);
    assert_eq!((hexward_testkit::Ran::of(&mut other, "").ok().as_str(), rig.engine.pods().len()), ("", 2));
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn a_dead_replicas_pod_ends_by_itself_and_is_collected() {
    let rig = Rig::<Kubernetes>::new();
    let mut hexward = rig.start("echo half >done; echo ready; read go");
    let [(_, client)] = processes(&rig.home, "hexward-kube")[..] else { panic!() };
    kill_process(Pid::from_raw(client).unwrap(), Signal::KILL).unwrap();
    wait_until("the command has ended", || hexward.try_wait().unwrap().is_some());
    wait_until("the pod has ended", || rig.engine.pods()[0]["status"]["phase"] == "Succeeded");
    assert_eq!(rig.script(&[], "ls done 2>/dev/null; true").ok(), "");
    assert_eq!(rig.engine.pods().len(), 0);
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn an_idle_pod_is_deleted() {
    let rig = Rig::<Kubernetes>::new();
    rig.configure(json!({"kubernetes": {"keepWarmSeconds": 1}}));
    rig.warm("true").ok();
    wait_until("all has gone", || rig.engine.pods().is_empty() && processes(&rig.home, "hexward").is_empty());
}
