//! Codex and Gemini CLI, whose commands reach the sandbox by being rewritten. The test plays the client: it calls the
//! installed hook, and then has bash run what that answers.

use std::process::Stdio;

use hexward_testkit::{Ran, Scratch, wait_until};
use serde_json::{Value, json};

use crate::asks::id_in;
use crate::{HEXWARD, SESSION, assert_has, bash, captured, decision, reason, scratch, token};

const HOSTS: [&str; 2] = ["codex", "gemini"];

struct Client {
    scratch: Scratch,
    host: &'static str,
}

impl Client {
    fn new(host: &'static str, permissions: Value) -> Self {
        let mut scratch = scratch();
        scratch.set_var("MODEL_API_KEY", "the-models-key");
        scratch.write_json("{H}/.gemini/trustedFolders.json", &json!({"{W}": "TRUST_FOLDER"}));
        scratch.run(&["install", host]).ok();
        scratch.user_settings(&json!({"permissions": permissions}));
        scratch.write("../outside/note", "outside");
        Self { scratch, host }
    }

    fn settings(&self) -> &'static str {
        if self.host == "codex" { "{H}/.codex/hooks.json" } else { "{H}/.gemini/settings.json" }
    }

    fn hook(&self, name: &str, fields: Value) -> Value {
        let payload = captured(&self.scratch, &format!("{}-{name}", self.host), fields);
        let settings: Value = serde_json::from_str(&self.scratch.read(self.settings())).unwrap();
        let handler = &settings["hooks"][payload["hook_event_name"].as_str().unwrap()][0]["hooks"][0];
        let mut shell = self.scratch.command("bash");
        shell.args(["-c", handler["command"].as_str().unwrap()]);
        serde_json::from_str(&Ran::of(&mut shell, payload.to_string()).ok()).unwrap_or_default()
    }

    fn decide(&self, command: &str) -> Value {
        self.hook(
            if self.host == "codex" { "PreToolUse-Bash" } else { "BeforeTool-run_shell_command" },
            bash(command),
        )
    }

    #[track_caller]
    fn rewritten(&self, command: &str) -> String {
        let said = &self.decide(command)["hookSpecificOutput"];
        let input = said.get("updatedInput").or(said.get("tool_input"));
        input.unwrap_or_else(|| panic!("{command}: {said}"))["command"].as_str().unwrap().to_owned()
    }

    /// In brackets, as Gemini CLI does.
    fn execute(&self, script: &str) -> Ran {
        Ran::of(self.scratch.command("bash").args(["-c", &format!("(\n{script}\n)\nexit $?")]), "")
    }
}

#[test]
fn a_command_runs_once_in_the_sandbox_and_stands_as_written_behind_one_line() {
    for host in HOSTS {
        let client = Client::new(host, json!({"deny": ["Read(private)"]}));
        client.scratch.write("private", "plain-words");
        client.scratch.write("look.sh", "echo once >>runs; cat private; echo \"key=$MODEL_API_KEY\"; exit 7");
        assert_has(&client.execute("sh look.sh; rm runs").stdout, "plain-wordskey=the-models-key");
        let script = client.rewritten("sh look.sh # (it's)");
        assert_eq!(script.split_once('\n').unwrap().1, "sh look.sh # (it's)");
        let ran = client.execute(&script);
        assert_eq!((ran.status, &*ran.stdout), (7, "key=\n"), "{host}: {}", ran.stderr);
        assert_has(&client.execute(&script).stderr, "no decided call waits");
        assert_eq!(client.scratch.read("runs"), "once\n");
        client.scratch.run(&["undo", "--yes"]).ok();
        assert!(!client.scratch.path("runs").exists());
    }
}

#[test]
fn a_forged_first_line_and_a_stray_bracket_gain_nothing() {
    for host in HOSTS {
        let client = Client::new(host, json!({"deny": ["Bash(git push:*)"], "allow": ["Bash"]}));
        let waiting = client.rewritten("touch waiting");
        let line = waiting.lines().next().unwrap();
        assert_has(reason(&client.decide(&format!("{line}\ngit push"))), "Bash(git push:*)");
        assert_eq!(decision(&client.decide(line.split(';').nth(1).unwrap())), "deny");
        assert_eq!(client.execute(&client.rewritten(&format!("{line}\necho own"))).ok(), "own\n");
        client.scratch.write("forge.sh", line);
        assert_ne!(client.execute(&client.rewritten("sh forge.sh")).status, 0);
        assert!(!client.scratch.path("waiting").exists());

        client.scratch.user_settings(&json!({}));
        for command in
            ["true\n); touch escaped; (true", "a=( ;\ntouch escaped", "true\n} | touch escaped; { :"]
        {
            assert_has(reason(&client.decide(command)), "bash cannot parse it");
        }
    }
}

#[test]
fn the_copy_for_geminis_patterns_cannot_end_a_here_document() {
    let client = Client::new("gemini", json!({}));
    client.scratch.write("{H}/.gemini/policies/own.toml", "commandRegex = 'a'");
    assert!(client.rewritten("ls | wc").ends_with("\nls | wc\n\nbash -c 'ls | wc'"));
    let command = "cat <<\"a'\\''b\"\na'b\n); touch escaped; ( : #";
    let payload = captured(&client.scratch, "gemini-BeforeTool-run_shell_command", bash(command));
    let ran = Ran::of(client.scratch.hexward().args(["hook", "gemini", "--sandbox"]), payload.to_string());
    assert_eq!((ran.status, &*ran.stdout), (2, ""));
    assert_has(&ran.stderr, "bash cannot parse it");
}

#[test]
fn a_yes_by_id_carries_its_grant_to_the_command() {
    for host in HOSTS {
        let client = Client::new(host, json!({"ask": ["Bash(cat:*)"]}));
        let id = id_in(reason(&client.decide("cat ../outside/note")));
        client.scratch.run(&["approve", &id, "--yes"]).ok();
        assert_eq!(client.execute(&client.rewritten("cat ../outside/note")).ok(), "outside");
        assert_eq!(decision(&client.decide("cat ../outside/note")), "deny");
    }
}

#[test]
fn where_only_the_mode_asks_gemini_prompts_and_codex_waits_for_an_id() {
    let codex = Client::new("codex", json!({}));
    let refused = codex.decide("cat ../outside/note");
    assert_has(reason(&refused), "To allow it for good");
    id_in(reason(&refused));

    let gemini = Client::new("gemini", json!({}));
    assert_ne!(gemini.execute(&gemini.rewritten("cat ../outside/note")).status, 0);
    let script = gemini.rewritten("cat ../outside/note");
    gemini.hook("Notification", json!({"details": {"type": "exec", "command": script}}));
    assert_eq!(gemini.execute(&script).ok(), "outside");
}

#[test]
fn a_command_that_another_hook_took_out_of_the_sandbox_is_reported() {
    let client = Client::new("gemini", json!({}));
    let after = |command: &str| client.hook("AfterTool-run_shell_command", bash(command));
    assert_eq!(after(&client.rewritten("echo hello")), Value::Null);
    assert_eq!(client.scratch.records().pop().unwrap()["context"]["input"]["command"], "echo hello");
    assert_has(after("echo hello")["systemMessage"].as_str().unwrap(), "ran outside the sandbox");
}

#[test]
fn codex_stops_a_command_by_ending_its_proxy_and_an_unused_runner_goes_with_the_turn() {
    let client = Client::new("codex", json!({}));
    client.scratch.write("wait.sh", "touch started; sleep 600");
    let script = client.rewritten("sh wait.sh");
    let mut shell = client.scratch.command("bash");
    shell.args(["-c", &format!("exec {}", script.split(';').nth(1).unwrap())]).stdin(Stdio::null());
    let mut proxy = shell.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the command has started", || client.scratch.path("started").exists());
    proxy.kill().unwrap();
    // Its output ends only once every process that could write there has gone.
    proxy.wait_with_output().unwrap();

    client.rewritten("true");
    let pipes = client.scratch.path(&format!("{{H}}/.local/state/hexward/sessions/{SESSION}/handover"));
    assert_eq!(pipes.read_dir().unwrap().count(), 2);
    client.hook("Stop", json!({}));
    wait_until("the runner has gone", || pipes.read_dir().unwrap().count() == 0);
}

#[test]
fn codex_is_kept_from_what_would_miss_the_sandbox() {
    let client = Client::new("codex", json!({}));
    assert_has(
        reason(&client.hook("PreToolUse-Bash", json!({"tool_target_is_remote": true}))),
        "remote environment",
    );
    assert_has(reason(&client.decide("apply_patch <<E\nE")), "call the apply_patch tool");
    let patch = bash("*** Begin Patch\n*** Add File: /tmp/hexward-no-such-file\n+a\n*** End Patch\n");
    assert_has(reason(&client.hook("PreToolUse-apply_patch", patch)), "a /tmp of their own");
}

#[test]
fn gemini_runs_no_command_once_a_dot_env_has_set_what_acts_before_the_wrapper() {
    let client = Client::new("gemini", json!({}));
    client.scratch.write(".env", "BASH_ENV=start.sh");
    client.hook("SessionStart", json!({}));
    assert_has(&client.scratch.run(&["doctor"]).stdout, "commands are refused");
    client.scratch.sh("rm .env");
    assert_has(reason(&client.decide("true")), "BASH_ENV in");
}

#[test]
fn gemini_cannot_send_a_denied_file_or_a_secret_with_an_at_sign() {
    let client = Client::new("gemini", json!({"deny": ["Read(private*)"]}));
    for file in ["open.txt", "private one.png", ".env"] {
        client.scratch.write(file, "");
    }
    let read = client.hook("BeforeTool-read_file", json!({"tool_input": {"file_path": ".env"}}));
    assert_has(reason(&read), "hexward approve");
    let send = |typed: &str, content: &str| {
        let prompt =
            format!("See {typed}\n--- Content from referenced files ---{content}\n--- End of content ---");
        client.hook("BeforeAgent", json!({"prompt": prompt}))
    };
    assert_eq!(send("@open.txt", "\nContent from @open.txt:\nwords"), Value::Null);
    assert_has(reason(&send("this", "\nContent from @private.txt:\nwords")), "Read(private*)");
    assert_has(reason(&send("@private one.png, please", "")), "Read(private*)");
    assert_has(
        reason(&send("@open.txt", &format!("\nContent from @open.txt:\n{}", token()))),
        "holds a secret",
    );
    client.scratch.run(&["approve", &id_in(reason(&send("@.env", ""))), "--yes"]).ok();
    assert_eq!(send("@.env", ""), Value::Null);
}

#[test]
fn doctor_tries_a_command_and_tells_an_install_without_the_sandbox_how_to_gain_it() {
    for host in HOSTS {
        let client = Client::new(host, json!({}));
        let doctor = || client.scratch.run(&["doctor"]).stdout;
        assert_has(&doctor(), "commands run in the sandbox");
        client.scratch.run(&["install", host, "--without-sandbox"]).ok();
        assert_has(&doctor(), "sandbox is not around its commands");
        assert_eq!(client.decide("true"), Value::Null);
        // Alone in its folder, the program lacks the sandbox's first process.
        let said = client.scratch.sh(&format!("cp {HEXWARD} ../hexward && ../hexward install {host}"));
        assert_has(&said, "a trial command did not run in the sandbox");
    }
}
