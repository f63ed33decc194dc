//! `hexward wrap` with the real sandbox, started as a host would start it.

use hexward_testkit::{Ran, Scratch, wait_until};
use serde_json::json;

use crate::asks::id_in;
use crate::{HEXWARD, SESSION, assert_has, scratch, token};

/// Runs a program on a terminal. Each pair of arguments before `--` is a text to wait for, and the keys to type then.
const ON_TERMINAL: &str = r#"
import os, pty, signal, sys
end = sys.argv.index("--")
steps, seen = sys.argv[1:end], b""
child, terminal = pty.fork()
if child == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.argv[end + 1], sys.argv[end + 1:])
try:
    while chunk := os.read(terminal, 4096):
        seen += chunk
        if steps and steps[0].encode() in seen:
            os.write(terminal, steps[1].encode())
            steps = steps[2:]
except OSError:
    pass
sys.stdout.buffer.write(seen)
print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"#;

fn wrap(scratch: &Scratch, command: &str) -> Ran {
    scratch.run(&["wrap", "gemini", SESSION, "-c", command])
}

fn on_terminal(scratch: &Scratch, steps: &[&str], command: &str) -> String {
    let mut python = scratch.command("python3");
    python
        .args(["-c", ON_TERMINAL])
        .args(steps)
        .args(["--", HEXWARD, "wrap", "gemini", SESSION, "-c", command]);
    Ran::of(&mut python, "").ok()
}

#[test]
fn a_command_that_no_hook_saw_is_decided_and_confined() {
    let mut scratch = scratch();
    scratch.set_var("GEMINI_API_KEY", "the-models-key");
    scratch.user_settings(&json!({"permissions": {"deny": ["Bash(git push:*)", "Read(private)"]}}));
    scratch.write("private", "plain-words");
    scratch.write("look.sh", format!("cat private; echo \"key=$GEMINI_API_KEY {}\"; exit 7", token()));
    assert_has(&scratch.sh("sh look.sh || true"), "plain-words");
    let ran = wrap(&scratch, "sh look.sh");
    assert_eq!((ran.status, &*ran.stdout), (7, "key= [REDACTED]\n"), "{}", ran.stderr);
    assert_eq!(wrap(&scratch, "git push").status, 126);
    assert_has(&scratch.run(&["wrap", "gemini", SESSION, "0123456789abcdef"]).stderr, "no decided call");
}

#[test]
fn a_yes_by_id_carries_its_grant() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"ask": ["Bash(cat:*)"]}}));
    scratch.write("../outside/note", "outside");
    let read = || wrap(&scratch, "cat ../outside/note");
    scratch.run(&["approve", &id_in(&read().stderr), "--yes"]).ok();
    assert_eq!(read().ok(), "outside");
    assert_eq!(read().status, 126);
}

#[test]
fn a_command_has_a_terminal_whose_output_is_redacted() {
    let scratch = scratch();
    scratch.write("notes", token());
    let script = "trap 'echo interrupted; exit 3' INT; echo ready >/dev/tty; read -r name; echo \"hello $name\"; \
                  cat notes; echo; echo waiting; while :; do sleep 0.1; done";
    scratch.write("talk.sh", script);
    let seen = on_terminal(&scratch, &["ready", "you\r", "waiting", "\u{3}"], "bash talk.sh");
    for part in ["hello you\r\n", "[REDACTED]", "interrupted", "status 3"] {
        assert_has(&seen, part);
    }
    assert!(!seen.contains(&token()));
}

#[test]
fn a_background_job_outlives_its_command_and_its_terminal() {
    let scratch = scratch();
    scratch.write("job.sh", "(until [ -e go ]; do sleep 0.05; done; touch done) >/dev/null 2>&1 &");
    // The job lasts as long as the host does, so the host waits for it.
    let host = format!(
        "{ON_TERMINAL}\nimport time\nopen('go', 'w')\nfor _ in range(1200):\n    if not os.path.exists('done'): time.sleep(0.05)"
    );
    let mut python = scratch.command("python3");
    python.args(["-c", &host, "--", HEXWARD, "wrap", "gemini", SESSION, "-c", "bash job.sh"]);
    assert_has(&Ran::of(&mut python, "").ok(), "status 0");
    wait_until("the job has finished", || scratch.path("done").exists());
}
