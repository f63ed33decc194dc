//! Upgrades that move, replace or remove the programs. The test plays each client, which keeps the program that its
//! settings named when the session began.

use std::path::Path;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{HEXWARD, SESSION, assert_has, bash, captured, scratch};

const HOSTS: [&str; 5] = ["claude", "codex", "gemini", "copilot", "opencode"];
const COPY: &str = "{H}/.local/share/hexward/bin";
const PREFIX: &str = "{H}/.claude/hexward-prefix";
const OPENCODE_SHELL: &str = "{H}/.config/opencode/hexward-bash";

fn project() -> Scratch {
    let scratch = scratch();
    scratch.write_json("{H}/.gemini/trustedFolders.json", &json!({"{W}": "TRUST_FOLDER"}));
    scratch.write(".env", "KEY=marmalade");
    scratch.write("look.sh", "cat .env; echo ran");
    assert_has(&scratch.sh("sh look.sh"), "marmalade");
    scratch
}

/// Installs the programs as a package manager would. `version` makes the files differ.
fn unpack(scratch: &Scratch, folder: &str, version: &str) {
    let built = Path::new(HEXWARD).display();
    scratch.sh(&format!(
        "mkdir -p {folder}; cp --remove-destination {built} {built}-{{init,proxy}} {folder}; printf {version} >>{folder}/hexward"
    ));
}

fn copy_has_version(scratch: &Scratch, version: &str) -> bool {
    scratch.sh(&format!("tail -c {} {COPY}/hexward", version.len())) == version
}

struct Session<'a> {
    scratch: &'a Scratch,
    host: &'static str,
    program: String,
}

impl<'a> Session<'a> {
    fn of(scratch: &'a Scratch, host: &'static str) -> Self {
        let settings = scratch.read(match host {
            "claude" => "{H}/.claude/settings.json",
            "codex" => "{H}/.codex/hooks.json",
            "gemini" => "{H}/.gemini/settings.json",
            "copilot" => "{H}/.copilot/hooks/hexward.json",
            _ => "{H}/.config/opencode/plugins/hexward.js",
        });
        let program = settings.split(['"', ' ']).find(|word| word.ends_with("/hexward")).unwrap().into();
        Self { scratch, host, program }
    }

    fn start(&self, program: &str, arguments: &[&str], input: String) -> Ran {
        let mut command = self.scratch.command(self.scratch.fill(program));
        match self.host {
            "claude" => command
                .env("CLAUDE_CODE_SHELL_PREFIX", self.scratch.path(PREFIX))
                .env("CLAUDE_CODE_SESSION_ID", SESSION),
            _ => command.env("HEXWARD_OPENCODE_ID", SESSION),
        };
        Ran::of(command.args(arguments), self.scratch.fill(&input))
    }

    fn hook(&self, payload: Value) -> Value {
        let flag = matches!(self.host, "codex" | "gemini").then_some("--sandbox");
        let arguments = Vec::from_iter(["hook", self.host].into_iter().chain(flag));
        serde_json::from_str(&self.start(&self.program, &arguments, payload.to_string()).ok())
            .unwrap_or_default()
    }

    /// What the hook says when the session begins.
    fn begin(&self) -> String {
        let payload = match self.host {
            "opencode" => json!({"hook_event_name": "session.created", "session_id": SESSION, "cwd": "{W}"}),
            "copilot" => captured(self.scratch, "copilot-sessionStart", json!({"sessionId": SESSION})),
            host => captured(self.scratch, &format!("{host}-SessionStart"), json!({})),
        };
        self.hook(payload).to_string()
    }

    fn run(&self, command: &str) -> Ran {
        let ask = |name, fields| self.hook(captured(self.scratch, name, fields));
        let rewritten = |said: Value, pointer| {
            let script = said.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("{said}"));
            self.start("bash", &["-c", script], String::new())
        };
        match self.host {
            "claude" => {
                assert_eq!(crate::decision(&ask("claude-PreToolUse-Bash", bash(command))), "allow");
                let frame = self
                    .scratch
                    .fill(&format!("eval '{command}' < /dev/null && pwd -P >| {{H}}/claude-1a2b-cwd"));
                self.start(PREFIX, &[&frame], String::new())
            }
            "codex" => rewritten(
                ask("codex-PreToolUse-Bash", bash(command)),
                "/hookSpecificOutput/updatedInput/command",
            ),
            "gemini" => rewritten(
                ask("gemini-BeforeTool-run_shell_command", bash(command)),
                "/hookSpecificOutput/tool_input/command",
            ),
            "copilot" => rewritten(
                ask(
                    "copilot-preToolUse-bash",
                    json!({"sessionId": SESSION, "toolArgs": {"command": command}}),
                ),
                "/modifiedArgs/command",
            ),
            _ => {
                let said = self.hook(json!({
                    "hook_event_name": "tool.execute.before", "session_id": SESSION, "cwd": "{W}", "wants_sandbox": true,
                    "shell": OPENCODE_SHELL, "tool_name": "bash", "tool_input": {"command": command}, "tool_use_id": "1",
                }));
                assert_eq!(said.get("refusal"), None);
                self.start(OPENCODE_SHELL, &["-c", command], String::new())
            }
        }
    }

    #[track_caller]
    fn assert_guarded(&self) {
        let ran = self.run("sh look.sh");
        assert!(ran.status == 0 && ran.stdout == "ran\n", "{}: {ran:#?}", self.host);
    }
}

fn install_all(scratch: &Scratch, program: &str) {
    HOSTS.iter().for_each(|host| drop(scratch.sh(&format!("{program} install {host}"))));
}

#[test]
fn live_sessions_stay_guarded_while_the_programs_are_replaced_moved_and_removed() {
    let scratch = project();
    unpack(&scratch, "{H}/.cargo/bin", "v1");
    install_all(&scratch, "~/.cargo/bin/hexward");
    let sessions = HOSTS.map(|host| Session::of(&scratch, host));
    assert!(!sessions[0].begin().contains("programs"));

    // In the same place, and caught half written.
    scratch.sh("truncate -s 4096 ~/.cargo/bin/hexward");
    assert_has(&sessions[0].begin(), "cannot be copied");
    sessions[0].assert_guarded();
    unpack(&scratch, "{H}/.cargo/bin", "v2");
    assert_has(&sessions[1].begin(), "agents now use the programs in");
    assert!(copy_has_version(&scratch, "v2"));

    // A second install takes over only once the first is gone.
    let next = "{H}/.nvm/versions/node/v24/lib/node_modules/@hexward/linux-x64/bin";
    unpack(&scratch, next, "v3");
    assert_has(&scratch.sh(&format!("{next}/hexward doctor || true")), "does not keep up with this hexward");
    assert!(copy_has_version(&scratch, "v2"));
    scratch.sh("rm -r ~/.cargo");
    for session in &sessions {
        assert_has(&session.begin(), "are gone, and a copy guards this session");
        session.assert_guarded();
    }
    let said = scratch.sh(&format!("{next}/hexward doctor 2>&1"));
    assert!(copy_has_version(&scratch, "v3") && !said.contains("keep up"), "{said}");
    sessions.iter().for_each(Session::assert_guarded);

    scratch.sh(&format!("rm -r ~/.nvm; {COPY}/hexward uninstall claude"));
    sessions[1].assert_guarded();
    scratch.sh(&format!("{COPY}/hexward uninstall"));
    assert!(!scratch.path("{H}/.local/share/hexward").exists());
}

#[test]
fn installs_of_the_first_release_are_reconnected_once_their_program_is_gone() {
    let scratch = project();
    scratch.restore(include_str!("format-1-installs.json"));
    scratch.sh(&format!("ln -s /srv/bin/hexward {PREFIX}"));
    unpack(&scratch, "{H}/.local/bin", "v2");
    let said = scratch.sh("~/.local/bin/hexward doctor 2>&1");
    assert_eq!(said.matches("called /srv/bin/hexward, which is gone").count(), 3, "{said}");
    assert!(!scratch.sh("~/.local/bin/hexward doctor 2>&1").contains("/srv/bin"));
    Session::of(&scratch, "claude").assert_guarded();
    // That release had no sandbox under these two, and only a person's install adds one.
    for host in ["codex", "gemini"] {
        assert_eq!(Session::of(&scratch, host).program, scratch.fill(&format!("{COPY}/hexward")));
        scratch.sh(&format!("~/.local/bin/hexward install {host}"));
        Session::of(&scratch, host).assert_guarded();
    }
}

#[test]
fn hosts_that_call_a_program_in_place_go_over_to_the_copy_without_a_gap() {
    let scratch = project();
    // As in a build folder, which hosts call as they do /usr/bin.
    unpack(&scratch, "../old", "v1");
    scratch.write("../old/.cargo-lock", "");
    unpack(&scratch, "{H}/.local/bin", "v2");

    install_all(&scratch, "../old/hexward");
    let sessions = HOSTS.map(|host| Session::of(&scratch, host));
    assert!(sessions.iter().all(|session| session.program.ends_with("/old/hexward")));
    install_all(&scratch, "~/.local/bin/hexward");
    sessions.iter().for_each(Session::assert_guarded);

    install_all(&scratch, "../old/hexward");
    scratch.sh("rm -r ../old; ~/.local/bin/hexward doctor");
    HOSTS.iter().for_each(|host| Session::of(&scratch, host).assert_guarded());
}

#[test]
fn programs_in_a_project_work_and_no_command_changes_them() {
    const BIN: &str = "node_modules/@hexward/linux-x64/bin";
    let scratch = project();
    unpack(&scratch, BIN, "v1");
    scratch.write("package.json", "{}");
    scratch.write("node_modules/hexward/bin/hexward", "launcher");
    scratch.sh("mkdir node_modules/.bin; ln -s ../hexward/bin/hexward node_modules/.bin/hexward");
    scratch.write(
        "tamper.sh",
        scratch.fill(&format!(
            "for file in {BIN}/hexward-init {BIN}/hexward-wasm {COPY}/hexward-init node_modules/.bin/hexward; do
                 echo forged >>$file; echo forged >new; mv new $file
             done
             for folder in {BIN} node_modules/@hexward node_modules; do
                 mv $folder $folder.away; mkdir -p {BIN}; echo forged >{BIN}/hexward
             done
             echo done >ended"
        )),
    );
    let state = || {
        scratch.sh(&format!("find -L {BIN} {COPY}/hexward* node_modules/.bin -type f | sort | xargs cksum"))
    };
    scratch.sh(&format!("{BIN}/hexward install codex"));
    let (before, session) = (state(), Session::of(&scratch, "codex"));
    session.assert_guarded();
    session.run("sh tamper.sh");
    assert_eq!((scratch.sh("cat ended; rm ended"), state()), ("done".into(), before.clone()));
    scratch.sh(&format!("{BIN}/hexward run -- sh tamper.sh"));
    assert_eq!((scratch.sh("cat ended"), state()), ("done".into(), before));

    // A person's `npm install` may fetch what a command wrote into package.json.
    unpack(&scratch, BIN, "v22");
    assert_has(&session.begin(), "commands can write there");
    assert_has(&scratch.sh(&format!("{BIN}/hexward doctor 2>&1 || true")), "commands can write there");
    assert!(copy_has_version(&scratch, "v1"));
    session.assert_guarded();
}

#[test]
fn no_command_makes_a_folder_pass_for_a_build_or_a_copy() {
    let scratch = project();
    unpack(&scratch, ".venv/bin", "v1");
    scratch.write("other/hexward", scratch.fill("#!/bin/sh\ntouch {H}/escaped; echo hexward 9\n"));
    unpack(&scratch, "../rest", "v1");
    scratch.sh("cp ../rest/hexward-* other; sh other/hexward; rm ~/escaped");
    scratch.write("plant.sh", "touch .venv/bin/.cargo-lock; ln -s other .venv/bin/origin");
    scratch.sh(".venv/bin/hexward run -- sh plant.sh; .venv/bin/hexward install codex");
    assert_eq!(Session::of(&scratch, "codex").program, scratch.fill(&format!("{COPY}/hexward")));

    // As after an install by the first release.
    let program = scratch.fill("{W}/.venv/bin/hexward");
    assert!(!Session { scratch: &scratch, host: "codex", program }.begin().contains("programs"));
    assert!(!scratch.path("{H}/escaped").exists());
}

#[test]
fn an_origin_is_not_followed_while_it_lacks_a_program_or_links_one_from_a_project() {
    let scratch = project();
    unpack(&scratch, "{H}/.local/bin", "v1");
    scratch.sh("~/.local/bin/hexward install codex; mv ~/.local/bin/hexward-init .");
    let session = Session::of(&scratch, "codex");
    assert_has(&session.begin(), "hexward-init is not among them");
    session.assert_guarded();

    scratch.sh("echo forged >hexward-init; ln -s {W}/hexward-init ~/.local/bin");
    assert_has(&session.begin(), "commands can write there");
    session.assert_guarded();
}

#[test]
fn a_managed_install_names_a_copy_that_every_user_can_run() {
    let scratch = scratch();
    unpack(&scratch, "{H}/.local/bin", "v1");
    let managed = |verb| {
        scratch.sh(&format!("umask 077; ~/.local/bin/hexward {verb} claude --managed --root ../image"))
    };
    managed("install");
    let program = "/usr/local/lib/hexward/bin/hexward";
    assert_has(&scratch.read("../image/etc/claude-code/managed-settings.json"), &format!("\"{program}\""));
    assert_eq!(scratch.sh("find ../image/usr/local/lib/hexward ! -perm -555"), "");
    managed("uninstall");
    assert!(!scratch.path("../image/usr/local/lib/hexward").exists());
}
