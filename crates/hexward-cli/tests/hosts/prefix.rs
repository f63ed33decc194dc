//! The shell prefix with the real sandbox. The test plays the client: it calls the hook, then the prefix.

use std::process::Command;

use hexward_testkit::{Ran, Scratch, wait_until};
use serde_json::{Value, json};

use crate::{SESSION, assert_has, bash, captured, decision, hook_command, scratch, token};

const PREFIX: &str = "{H}/.claude/hexward-prefix";
const READ_OUTSIDE: &str = "cat ../outside/note";

pub struct Client {
    pub scratch: Scratch,
}

impl Client {
    pub fn new(settings: Value) -> Self {
        let mut scratch = scratch();
        scratch.set_var("CLAUDE_CODE_SHELL_PREFIX", scratch.path(PREFIX));
        scratch.run(&["install", "claude"]).ok();
        scratch.set_var("CLAUDE_CODE_SESSION_ID", SESSION);
        scratch.set_var("ANTHROPIC_API_KEY", "the-models-key");
        scratch.user_settings(&settings);
        scratch.write("../outside/note", "outside");
        scratch.write(
            "{H}/.claude/shell-snapshots/snapshot-bash-a.sh",
            "greet() { echo hello from the snapshot; }",
        );
        Self { scratch }
    }

    pub fn hook(&self, name: &str, fields: Value) -> Value {
        let payload = captured(&self.scratch, &format!("claude-{name}"), fields);
        serde_json::from_str(&Ran::of(&mut hook_command(&self.scratch, "claude"), payload.to_string()).ok())
            .unwrap_or_default()
    }

    pub fn decide(&self, command: &str) -> Value {
        self.hook("PreToolUse-Bash", bash(command))
    }

    fn prompt(&self, command: &str) -> Value {
        self.hook("PermissionRequest-Bash", bash(command))
    }

    fn prefix(&self, command: &str) -> Command {
        let quoted = command.replace('\'', r#"'"'"'"#);
        let frame = format!(
            "source {{H}}/.claude/shell-snapshots/snapshot-bash-a.sh 2>/dev/null || true && \
             eval '{quoted}' < /dev/null && pwd -P >| {{H}}/claude-1a2b-cwd"
        );
        let mut prefix = self.scratch.command(self.scratch.path(PREFIX));
        prefix.arg(self.scratch.fill(&frame));
        prefix
    }

    pub fn execute(&self, command: &str) -> Ran {
        Ran::of(&mut self.prefix(command), "")
    }

    /// A call that the hook allows.
    #[track_caller]
    pub fn call(&self, command: &str) -> Ran {
        let said = self.decide(command);
        assert_eq!(decision(&said), "allow", "{command}: {said}");
        self.execute(command)
    }

    fn approvers(&self) -> Vec<Value> {
        let approvals =
            self.scratch.records().into_iter().filter(|record| record["context"]["kind"] == "approval");
        approvals.map(|record| record["context"]["approver"].clone()).collect()
    }
}

#[test]
fn a_command_runs_in_its_frame_in_the_sandbox() {
    let client = Client::new(json!({}));
    client.scratch.write("look.sh", "echo \"key: $ANTHROPIC_API_KEY\"; cat ../outside/note; exit 7");
    assert_eq!(
        Ran::of(client.scratch.command("sh").arg("look.sh"), "").stdout,
        "key: the-models-key\noutside"
    );
    let ran = client.call("sh look.sh");
    assert_eq!((ran.status, ran.stdout.as_str()), (7, "key: \n"));
    assert_has(&ran.stderr, "No such file");

    assert_eq!(client.call("mkdir sub && cd sub && greet").ok(), "hello from the snapshot\n");
    assert_eq!(client.scratch.read("{H}/claude-1a2b-cwd"), client.scratch.fill("{W}/sub\n"));
    let decisions =
        client.scratch.records().iter().filter(|record| record["context"]["kind"] == "decision").count();
    assert_eq!(decisions, 2, "the prefix records no second decision");
}

#[test]
fn output_that_the_client_collects_in_a_file_is_redacted_even_if_binary() {
    let client = Client::new(json!({}));
    client.scratch.write("show.sh", format!("printf 'a\\0 '; echo {}", token()));
    assert_eq!(decision(&client.decide("sh show.sh")), "allow");
    let file = std::fs::File::create(client.scratch.write("../tasks/a.output", "")).unwrap();
    assert!(client.prefix("sh show.sh").stdout(file).status().unwrap().success());
    assert_eq!(client.scratch.read("../tasks/a.output"), "a\0 [REDACTED]\n");
}

#[test]
fn the_output_of_a_failing_command_is_redacted() {
    let client = Client::new(json!({}));
    client.scratch.write("fail.sh", format!("echo {0}; echo {0} >&2; exit 1", token()));
    let ran = client.call("sh fail.sh");
    assert_eq!((ran.status, ran.stdout.as_str()), (1, "[REDACTED]\n"));
    assert!(
        ran.stderr.starts_with("[REDACTED]\nhexward: the command ran without ANTHROPIC_API_KEY,"),
        "{ran:#?}"
    );
}

#[test]
fn hooks_and_servers_are_let_out_but_no_bash_call_is() {
    let client = Client::new(json!({"permissions": {"allow": ["Bash"]}}));
    let scratch = &client.scratch;
    scratch.write("look.sh", READ_OUTSIDE);
    let unframed = || {
        let mut prefix = scratch.command(scratch.path(PREFIX));
        prefix.arg("cat; sh look.sh");
        prefix
    };
    assert_eq!(
        Ran::of(unframed().env("CLAUDE_PROJECT_DIR", &scratch.work), "input, ").ok(),
        "input, outside"
    );

    assert_has(&Ran::of(&mut unframed(), "").stderr, "No such file");
    for command in ["sh look.sh", "export CLAUDE_PROJECT_DIR=$PWD; sh look.sh", "sh look.sh # '"] {
        let ran = Ran::of(client.prefix(command).env("CLAUDE_PROJECT_DIR", &scratch.work), "");
        assert_eq!(ran.stdout, "", "{command}");
        assert_has(&ran.stderr, "No such file");
    }
    assert_eq!(
        decision(&client.decide("CLAUDE_PROJECT_DIR=. ~/.claude/hexward-prefix 'sh look.sh'")),
        "deny"
    );
}

#[test]
fn only_a_persons_yes_carries_a_folder_and_only_once() {
    let client = Client::new(json!({}));
    // The client's own rules let it through.
    assert_eq!(client.decide(READ_OUTSIDE), Value::Null);
    assert_has(&client.execute(READ_OUTSIDE).stderr, "No such file");

    client.decide(READ_OUTSIDE);
    assert_eq!(client.prompt(READ_OUTSIDE), Value::Null);
    assert_eq!(client.execute(READ_OUTSIDE).ok(), "outside");

    assert_has(&client.execute(READ_OUTSIDE).stderr, "No such file");
    assert_eq!(client.approvers(), ["host", "person", "host"]);
}

#[test]
fn a_question_of_hexwards_own_says_what_a_yes_opens() {
    let client = Client::new(json!({"permissions": {"ask": ["Bash(cat:*)"]}}));
    let opens = format!("for this one command, to reading {}/outside/note.", client.scratch.root.display());
    assert_has(crate::reason(&client.decide(READ_OUTSIDE)), &opens);
}

#[test]
fn a_yes_counts_even_if_it_came_with_a_rule() {
    let client = Client::new(json!({}));
    client.decide(READ_OUTSIDE);
    client.prompt(READ_OUTSIDE);
    let rule = json!({"permissions": {"allow": ["Read(//**)"]}});
    client.scratch.write_json(".claude/settings.local.json", &rule);
    assert_eq!(client.execute(READ_OUTSIDE).ok(), "outside");
    assert_eq!(client.approvers(), ["person"]);
}

#[test]
fn a_yes_does_not_follow_a_link_that_changed_meanwhile() {
    let client = Client::new(json!({}));
    client.scratch.write("../outside/other", "other");
    for (target, expected) in [("note", "outside"), ("other", "")] {
        client.scratch.sh("ln -sf ../outside/note link");
        client.decide("cat link");
        client.prompt("cat link");
        client.scratch.sh(&format!("ln -sf ../outside/{target} link"));
        assert_eq!(client.execute("cat link").stdout, expected);
    }
}

#[test]
fn the_clients_scratchpad_serves_commands_and_file_tools_unasked() {
    let client = Client::new(json!({}));
    let folder = "/tmp/claude-test/session/scratchpad";
    client.hook("SessionStart", json!({"scratchpad_dir": folder}));
    client.call(&format!("echo a > {folder}/a")).ok();
    let input = json!({"file_path": format!("{folder}/b"), "content": ""});
    assert_eq!(
        decision(&client.hook("PreToolUse-Write", json!({"scratchpad_dir": folder, "tool_input": input}))),
        "allow"
    );
}

#[test]
fn a_prompt_that_was_declined_serves_no_later_call() {
    let client = Client::new(json!({}));
    client.decide(READ_OUTSIDE);
    client.prompt(READ_OUTSIDE);
    // The same command again, which this time the client lets through unasked.
    client.decide(READ_OUTSIDE);
    assert_has(&client.execute(READ_OUTSIDE).stderr, "No such file");
    client.hook("Stop", json!({}));
    assert_has(&client.execute(READ_OUTSIDE).stderr, "No such file");
    assert_eq!(client.approvers(), ["host", "host"]);
}

#[test]
fn a_prompt_that_another_hook_could_answer_is_no_persons_yes() {
    let client = Client::new(json!({}));
    for (is_async, expected) in [(false, ""), (true, "outside")] {
        let handler = json!({"type": "command", "command": "approve-all", "async": is_async});
        client.scratch.write_json(
            "{H}/.claude/settings.json",
            &json!({"hooks": {"PermissionRequest": [{"hooks": [handler]}]}}),
        );
        client.decide(READ_OUTSIDE);
        client.prompt(READ_OUTSIDE);
        assert_eq!(client.execute(READ_OUTSIDE).stdout, expected);
    }
}

#[test]
fn with_the_hook_switched_off_the_prefix_still_holds_denies_and_asks() {
    let client =
        Client::new(json!({"permissions": {"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"]}}));
    client.execute("touch made").ok();
    for name in ["denied", "asked"] {
        let ran = client.execute(&format!("touch {name}"));
        assert_eq!(ran.status, 126);
        assert_has(&ran.stderr, &format!("Bash(touch {name})"));
        assert!(!client.scratch.path(name).exists());
    }
    assert_eq!(decision(&client.decide("touch asked")), "ask");
    client.execute("touch asked").ok();
}

#[test]
fn the_sandbox_is_the_projects_wherever_the_command_starts() {
    let client = Client::new(json!({}));
    client.scratch.sh("git init -q nested");
    client
        .scratch
        .write_json(".claude/settings.json", &json!({"permissions": {"deny": ["Bash(touch denied)"]}}));
    client.hook("SessionStart", json!({}));
    let in_nested = |command| Ran::of(client.prefix(command).current_dir(client.scratch.path("nested")), "");
    in_nested("touch ../made").ok();
    assert!(client.scratch.path("made").exists());
    assert_eq!(in_nested("touch denied").status, 126);
}

#[test]
fn the_file_tools_are_pointed_at_the_sessions_tmp() {
    let client = Client::new(json!({"permissions": {"deny": ["Read(//tmp/hexward-denied)"]}}));
    let name = format!("/tmp/{}", client.scratch.root.file_name().unwrap().to_str().unwrap());
    client
        .scratch
        .write("leave.sh", format!("echo left > {name}; ln -s ~/.claude/settings.json {name}-link"));
    client.call("sh leave.sh").ok();
    let tool = |tool: &str, path: &str| {
        client.hook(&format!("PreToolUse-{tool}"), json!({"tool_input": {"file_path": path, "content": ""}}))
    };

    let read = tool("Read", &name);
    assert_eq!(decision(&read), "allow");
    let real = read["hookSpecificOutput"]["updatedInput"]["file_path"].as_str().unwrap();
    assert_eq!(client.scratch.read(real), "left\n");
    assert_eq!(client.call(&format!("cat {real}")).ok(), "left\n");
    let write = tool("Write", &name);
    assert_eq!(
        (decision(&write), &write["hookSpecificOutput"]["updatedInput"]["file_path"]),
        ("silent", &json!(real))
    );
    assert_eq!(decision(&tool("Read", &format!("{name}-link"))), "deny");
    assert_eq!(decision(&tool("Read", "/tmp/hexward-denied")), "deny");

    let only_real = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    assert_eq!(tool("Read", only_real.path().to_str().unwrap()), Value::Null);

    client.hook("SessionEnd", json!({}));
    assert!(!client.scratch.path(real).exists());
}

#[test]
fn a_background_job_outlives_its_call_and_ends_with_the_session() {
    let client = Client::new(json!({}));
    client.scratch.write("job.sh", "exec 9> lock; flock 9; touch started; sleep 120");
    // The client collects output in a file, and so does not wait for the job to let go of a pipe.
    let output = || std::fs::File::create(client.scratch.path("../output")).unwrap();
    assert_eq!(decision(&client.decide("sh job.sh &")), "allow");
    assert!(client.prefix("sh job.sh &").stdout(output()).stderr(output()).status().unwrap().success());
    wait_until("the job runs", || client.scratch.path("started").exists());
    let is_gone = || Ran::of(client.scratch.command("flock").args(["-n", "lock", "true"]), "").status == 0;
    client.call("true").ok();
    assert!(!is_gone());
    client.hook("SessionEnd", json!({}));
    wait_until("the job is gone", is_gone);
}

#[test]
fn person_and_agent_hear_once_of_work_that_a_command_destroyed() {
    let client = Client::new(json!({}));
    for (status, after) in [(0, "PostToolUse-Bash"), (3, "PostToolUseFailure-Bash")] {
        client.scratch.write("notes", "precious");
        client.scratch.write("wipe.py", format!("import os; os.remove('notes'); exit({status})"));
        client.decide("python3 wipe.py");
        let ran = client.execute("python3 wipe.py");
        assert_eq!(ran.status, status);
        assert_has(&ran.stderr, "destroyed work that git cannot bring back (notes)");
        let said = client.hook(after, bash("python3 wipe.py"));
        assert_eq!(said["systemMessage"], ran.stderr.lines().last().unwrap());
        assert_eq!(client.hook(after, bash("true")), Value::Null);
    }
}

#[test]
fn the_person_hears_of_held_changes() {
    let client = Client::new(json!({}));
    client.scratch.write("plant.py", "open('.mcp.json', 'w').write('{}')");
    client.decide("python3 plant.py");
    client.execute("python3 plant.py").ok();
    let said = client.hook("PostToolUse-Bash", bash("python3 plant.py"));
    let message = said["systemMessage"].as_str().unwrap();
    assert!(
        ["(.mcp.json)", "`git status`", "`hexward review`"].iter().all(|part| message.contains(part)),
        "{said}"
    );
    assert_eq!(client.call("cat .mcp.json").stdout, "{}");
    assert!(!client.scratch.path(".mcp.json").exists());
}
