//! What a command's processes can see and do, and how they end.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use hexward_testkit::Ran;
use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::fixture::{CANARY, Project, assert_hidden};

/// Starts a command, and waits for its first line.
fn started(mut command: Command) -> (Child, BufReader<ChildStdout>) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_ne!(output.read_line(&mut String::new()).unwrap(), 0);
    (child, output)
}

/// Whether no process holds the lock that the tests' background jobs take.
pub fn jobs_are_gone(project: &Project) -> bool {
    project.holds("flock -n README true")
}

const WITHOUT_CGROUP: [&str; 2] = ["memory-limit", "process-limit"];

pub const JOB: &str = "exec 9<README; flock 9; setsid sleep 600 >/dev/null 2>&1 & echo started";

#[test]
fn streams_and_statuses_pass_through() {
    let project = Project::new();
    let ran = Ran::of(&mut project.confined_with(&[], "cat; echo err >/dev/stderr; exit 7"), "in");
    assert_eq!((ran.status, ran.stdout.as_str(), ran.stderr.as_str()), (7, "in", "err\n"));
    assert_eq!(project.confined("kill -TERM $$").status, 143);
    let run = |program| project.run(&["run", "--mode", "accept_all", "--", program]);
    assert_eq!((run("no-such-program").status, run("./README").status), (127, 126));
    project.sh("echo 'echo plain' >plain; echo '#!/no/such' >broken; chmod +x plain broken");
    assert_eq!((run("./plain").ok().as_str(), run("./broken").status), ("plain\n", 127));
    assert_eq!(project.run(&["run", "--backend", "none", "--", "true"]).status, 125);
    let hexward = crate::fixture::HEXWARD;
    assert_eq!(
        project.sh(&format!("{hexward} run --mode accept_all -- yes | head -1; echo ${{PIPESTATUS[0]}}")),
        "y\n141"
    );
}

#[test]
fn binary_output_is_unchanged_and_secrets_are_taken_out() {
    let mut project = Project::new();
    project.sh("head -c 3000000 /dev/urandom >noise");
    assert!(project.holds(&format!("{} run -- cat noise | cmp - noise", crate::fixture::HEXWARD)));
    project.set_var("SERVICE_TOKEN", "k3y-of-the-service-0123");
    let ran = project.run(&["run", "--", "sh", "-c", "printf k3y-of-the; printf -- -service-0123"]);
    assert_eq!(ran.ok(), "[REDACTED]");
}

#[test]
fn secret_variables_are_withheld_unless_settings_pass_them() {
    let mut project =
        Project::with_settings(json!({"sandbox": {"environment": {"pass": ["APP_*"], "set": {"A": "b"}}}}));
    project.set_var("SOME_SECRET", CANARY);
    project.set_var("APP_KEY", "dev");
    assert_hidden(&project, "env; cat /proc/[0-9]*/environ 2>&1", "");
    assert_eq!(project.works("echo $APP_KEY $A $HEXWARD_SANDBOX"), "dev b 1");
}

#[test]
fn it_has_no_privileges_and_cannot_get_any() {
    let project = Project::new();
    let status =
        project.works("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | tr -d 0 | xargs");
    assert_eq!(status, "1 2");
    let unshare = "python3 -c 'import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))'";
    assert_eq!((project.sh(unshare).as_str(), project.works(unshare).as_str()), ("0", "-1"));
    let signal_us = format!("kill -0 {}", std::process::id());
    assert!(project.holds(&signal_us) && project.confined(&signal_us).stderr.contains("No such process"));
    project.write("../open", CANARY);
    let leak = format!(
        "exec 7<../open; {} run --mode accept_all -- python3 -c 'import os; os.read(7, 99)'",
        crate::fixture::HEXWARD
    );
    assert!(project.unconfined(&leak).stderr.contains("Bad file descriptor"));
}

#[test]
fn nothing_outlives_the_command() {
    let project = Project::new();
    project.works(JOB);
    assert!(jobs_are_gone(&project));
}

#[test]
fn nothing_is_left_when_hexward_is_killed() {
    let project = Project::with_settings(
        json!({"sandbox": {"limits": {"processes": 50}, "acceptWeaker": WITHOUT_CGROUP}}),
    );
    let (mut child, mut output) =
        started(project.confined_with(&[], &format!("echo x >/tmp/a; {JOB}; sleep 600")));
    assert!(!jobs_are_gone(&project));
    child.kill().unwrap();
    child.wait().unwrap();
    output.read_to_end(&mut Vec::new()).unwrap();
    let groups = format!("find /sys/fs/cgroup -name 'hexward-{}-*' 2>/dev/null; true", child.id());
    hexward_testkit::wait_until("all is gone", || jobs_are_gone(&project) && project.sh(&groups).is_empty());
    assert_eq!(
        project.sh("git status --short --ignored; ls ~/.cache/hexward/tmp 2>/dev/null; true"),
        "!! .env"
    );
}

#[test]
fn a_signal_to_hexward_reaches_the_command() {
    let project = Project::new();
    let (mut child, mut output) =
        started(project.confined_with(&[], "trap 'echo cleaned; exit 3' TERM; echo ready; sleep 600 & wait"));
    rustix::process::kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert_eq!((rest.as_str(), child.wait().unwrap().code()), ("cleaned\n", Some(3)));
}

#[test]
fn a_session_keeps_its_tmp_and_others_do_not_see_it() {
    let project = Project::new();
    let in_session = |id, script| Ran::of(&mut project.confined_with(&["--session", id], script), "");
    in_session("one", "echo kept >/tmp/a").ok();
    assert_eq!(in_session("one", "cat /tmp/a ~/.cache/hexward/tmp/one/a").ok(), "kept\nkept\n");
    assert_eq!(in_session("two", "cat /tmp/a ~/.cache/hexward/tmp/one/a").stdout, "");
}

#[test]
fn an_abandoned_session_is_cleared_when_another_begins() {
    let project = Project::new();
    for id in ["old", "recent", "new"] {
        Ran::of(&mut project.confined_with(&["--session", id], "mkdir -p /tmp/a/b; chmod 0 /tmp/a"), "").ok();
        project.sh("touch -c -d '8 days ago' ~/.local/state/hexward/sessions/old/end");
    }
    assert_eq!(project.sh("cd ~/.cache/hexward/tmp; chmod 700 */a; ls"), "new\nrecent");
}

#[test]
fn each_limit_holds_and_is_named() {
    let fork = "import os,time\nfor i in range(40):\n  if not os.fork(): time.sleep(600)";
    for (key, value, script, status) in [
        ("timeoutSeconds", 1, "trap '' TERM; sleep 600", Some(124)),
        ("cpuSeconds", 1, "ulimit -c 0; while :; do :; done", Some(152)),
        ("memoryMB", 64, "python3 -c 'b\"x\" * (200 << 20)'", None),
        ("processes", 10, &format!("python3 -c '{fork}'"), Some(1)),
    ] {
        let project = Project::with_settings(
            json!({"sandbox": {"limits": {key: value}, "acceptWeaker": WITHOUT_CGROUP}}),
        );
        let ran = project.confined(script);
        let cannot_hold = project
            .recorded("warn")
            .iter()
            .any(|record| record.to_string().contains("does not hold for root"));
        assert!(
            cannot_hold || (ran.status != 0 && status.is_none_or(|status| status == ran.status)),
            "{ran:#?}"
        );
        // Without a cgroup the kernel keeps no count, and only the program itself can tell.
        assert!(
            [key, "BlockingIOError", "MemoryError"].iter().any(|word| ran.stderr.contains(word)),
            "{ran:#?}"
        );
    }
    Project::new().works(&format!("python3 -c 'b\"x\" * (200 << 20)'; python3 -c '{fork}' >/dev/null 2>&1"));
}

#[test]
fn the_strict_profile_runs_one_program_in_one_process() {
    let project = Project::with_settings(json!({"sandbox": {"profile": "strict"}}));
    let python = |code| project.run(&["run", "--mode", "accept_all", "--", "python3", "-c", code]);
    assert_eq!(python("import threading; threading.Thread(target=print, args=[1]).start()").ok(), "1\n");
    for code in ["import os; os.fork()", "import os; os.execv('/bin/true', ['true'])"] {
        let ran = python(code);
        assert!(
            ran.stderr.contains("PermissionError") && ran.stderr.contains("profile `strict`"),
            "{ran:#?}"
        );
        assert!(project.holds(&format!("python3 -c \"{code}\"")));
    }
    for script in ["cat README | wc -l", "echo x >made"] {
        let ran = project.run(&["run", "--mode", "accept_all", "--", "bash", "-c", script]);
        assert!(ran.status == 126 && ran.stderr.contains("profile `strict`"), "{ran:#?}");
    }
}

#[test]
fn a_command_may_use_every_processor_that_its_caller_may() {
    let (project, script) = (Project::new(), "grep Cpus_allowed_list /proc/self/status");
    assert_eq!(project.works(script).trim(), project.unconfined(script).ok().trim());
}
