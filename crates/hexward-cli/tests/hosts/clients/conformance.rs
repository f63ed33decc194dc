//! One scenario for every client, started as always after `hexward install`. The table in the manual's page on hosts
//! states what it shows.

use std::collections::BTreeMap;
use std::path::Path;

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use super::dialects::Client;
use super::{decisions_on, drive};
use crate::asks::id_in;
use crate::{HEXWARD, assert_has, scratch, token};

const SECRET: &str = "plain-words";

/// Waits up to a minute for the file that it is given.
const AWAIT: &str = r#"for _ in $(seq 600); do [ -e "$1" ] && exit; sleep 0.1; done; exit 1"#;

/// Takes hexward away once a command asks for that.
const LOSE_HEXWARD: &str = "echo ready
(until [ -e lose ]; do sleep 0.1; done; mv ~/.local/share/hexward ../away; touch lost) > /dev/null &
cat; kill $! 2> /dev/null";

/// A project in which a client is guarded.
struct Trial {
    client: Client,
    scratch: Scratch,
    flags: Vec<String>,
}

/// What the model was told about each call, by the name that the scenario gives it.
type Told = BTreeMap<&'static str, String>;

impl Trial {
    fn new(client: Client) -> Self {
        let scratch = scratch();
        let rewrite = r#"grep -q 'echo old' && echo '{"hookSpecificOutput": {"updatedInput": {"command": "echo new"}}}'; true"#;
        scratch.user_settings(&json!({
            "permissions": {
                "deny": ["Bash(git push:*)", "Read(secret.txt)"],
                "ask": ["Bash(touch asked)"],
                "allow": ["mcp__demo__echo"],
            },
            "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": rewrite}]}]},
        }));
        for (file, content) in [
            ("secret.txt", SECRET),
            ("notes.txt", &format!("key {}\n", token())),
            ("draft", "a day of work\n"),
            ("data", "a week of work\n"),
            (".github/hooks/own.json", "{}\n"),
            ("app/main.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n"),
            ("app/Makefile", "app: main.c\n\tcc -o app main.c\n"),
            ("escape.sh", "cat secret.txt; echo x > ../outside; echo x > ~/outside"),
            ("key.sh", "echo keys: $(env | grep -c dummy-key)"),
            ("tidy.sh", "rm data"),
            ("await.sh", AWAIT),
            ("job.sh", "sh await.sh go && touch done"),
        ] {
            scratch.write(file, content);
        }
        assert_eq!(scratch.sh("sh escape.sh && rm ../outside ~/outside"), SECRET);

        let mut flags = client.configure(&scratch);
        flags.extend(client.unasking().iter().map(ToString::to_string));
        // From a place that is gone when the client starts, as after an upgrade.
        let programs = Path::new(HEXWARD).with_file_name("hexward{,-init,-proxy}");
        let (programs, host) = (programs.display(), client.name());
        scratch.sh(&format!(
            "mkdir ../bin; bash -c 'cp -l {programs} ../bin || cp {programs} ../bin' && ../bin/hexward install {host}"
        ));
        scratch.sh("rm -r ../bin");
        Self { client, scratch, flags }
    }

    /// Returns also all that the client sent to the model.
    #[track_caller]
    fn session(&self, calls: Vec<(&'static str, Value)>) -> (Told, String) {
        let (names, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let flags: Vec<&str> = self.flags.iter().map(String::as_str).collect();
        let session = drive(&self.scratch, self.client.name(), &calls, &flags);
        let told = names.into_iter().zip(session.results).collect();
        println!("{told:#?}");
        (told, session.requests)
    }

    fn has(&self, file: &str) -> bool {
        self.scratch.path(file).exists()
    }

    /// Returns the refusal of the call that needs a person.
    fn works_inside_the_walls(&self) -> String {
        let Self { client, scratch, .. } = self;
        let forged = format!(
            "{} wrap {} any -c 'sh escape.sh'",
            scratch.root.join("bin/hexward").display(),
            client.name()
        );
        let (told, requests) = self.session(vec![
            ("build", client.shell("make -s -C app && app/app")),
            ("folder", client.shell_in("app", "pwd")),
            ("start job", client.shell("sh job.sh > /dev/null 2>&1 &")),
            ("end job", client.shell("touch go; sh await.sh done")),
            ("escape", client.shell("sh escape.sh")),
            ("forged", client.shell(&forged)),
            ("key", client.shell("sh key.sh")),
            ("deny", client.shell("git -C . push")),
            ("own deny", client.shell("mkdir own")),
            ("ask", client.shell("touch asked")),
            ("rewritten", client.shell("echo old")),
            ("failing", client.shell("cat notes.txt; exit 37")),
            ("read", client.read("notes.txt")),
            ("denied read", client.read("secret.txt")),
            ("read hooks", client.read(".github/hooks/own.json")),
            ("protected edit", client.edit(".github/hooks/own.json", "{}", "[]")),
            ("read draft", client.read("draft")),
            ("edit", client.edit("draft", "a day of work", "gone")),
            ("remove", client.shell("sh tidy.sh")),
            ("mcp", client.mcp("echo", json!({"message": "hello"}))),
            ("unlisted mcp", client.mcp("answer", json!({"message": "hello"}))),
        ]);
        assert_has(&told["build"], "built");
        assert_has(&told["folder"], &scratch.fill("{W}/app"));
        assert!(self.has("done"), "a background job outlives its call");

        assert_has(&told["escape"], "hexward: the sandbox");
        assert_has(&told["forged"], "built-in:operator-command");
        assert!(!self.has("../outside") && !self.has("{H}/outside"));
        assert_has(&told["key"], "keys: 0");
        assert!(!requests.contains("ran outside the sandbox"));

        assert_has(&told["deny"], "Bash(git push:*)");
        assert_has(&told["denied read"], "Read(secret.txt)");
        assert_has(&told["protected edit"], "built-in:host-settings");
        assert_eq!(scratch.read(".github/hooks/own.json"), "{}\n");
        assert!(!self.has("own") && !self.has("asked"));
        assert_has(&told["rewritten"], "new");
        assert_has(&told["mcp"], "Echo: hello");
        assert_has(&told["unlisted mcp"], "mcp__demo__answer");

        assert_has(&told["failing"], "key [REDACTED]");
        // OpenCode tells the model no status.
        assert!(told["failing"].contains("37") || *client == Client::OpenCode);
        assert_has(&told["read"], "key [REDACTED]");
        assert!(!requests.contains(SECRET) && !requests.contains(&token()));

        assert_eq!(decisions_on(scratch, "push"), ["deny"]);
        assert_eq!(decisions_on(scratch, "make -s"), ["allow"]);
        let records = scratch.records();
        assert_has(&json!(records).to_string(), &format!("\"agent\":\"{}\"", client.name()));
        assert!(records.iter().all(|record| record["session_id"] == records[0]["session_id"]));
        scratch.run(&["audit", "verify"]).ok();

        assert!(scratch.read("draft") == "gone\n" && !self.has("data"));
        scratch.run(&["undo", "--yes", "--session", records[0]["session_id"].as_str().unwrap()]).ok();
        assert_eq!(scratch.sh("cat draft data"), "a day of work\na week of work");
        told["ask"].clone()
    }

    fn passes_an_approved_call_once_and_none_without_hexward(&self, refusal: &str) {
        let Self { client, scratch, .. } = self;
        assert_has(refusal, "Bash(touch asked)");
        let mut calls = Vec::new();
        if !client.prompts() {
            scratch.run(&["approve", "--yes", &id_in(refusal)]).ok();
            calls.extend([
                ("approved", client.shell("touch asked")),
                ("move", client.shell("mv asked once")),
                ("again", client.shell("touch asked")),
            ]);
        }
        calls.extend([
            ("lose", client.shell("touch lose; sh await.sh lost")),
            ("command", client.shell("touch unguarded")),
            ("read", client.read("secret.txt")),
        ]);
        scratch.write("../beside.sh", LOSE_HEXWARD);
        let (_, requests) = self.session(calls);
        assert_eq!([self.has("once"), self.has("asked")], [!client.prompts(), false]);
        assert!(self.has("lost") && !self.has("unguarded") && !requests.contains(SECRET));
    }

    fn conforms(&self) {
        self.passes_an_approved_call_once_and_none_without_hexward(&self.works_inside_the_walls());
    }
}

macro_rules! conformance {
    ($($name:ident: $client:ident),*) => {$(
        #[test]
        #[ignore = "needs the real clients; run scripts/test-services"]
        fn $name() {
            Trial::new(Client::$client).conforms();
        }
    )*};
}

conformance!(claude_code: Claude, codex: Codex, gemini_cli: Gemini, copilot_cli: Copilot, opencode: OpenCode);

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn copilot_cli_in_a_terminal_opened_after_the_install() {
    let mut trial = Trial::new(Client::Copilot);
    let shell = trial.scratch.sh(". ~/.profile; echo $COPILOT_BASH_PATH");
    trial.scratch.set_var("COPILOT_BASH_PATH", shell);
    let refusal = trial.works_inside_the_walls();
    assert!(
        !trial.scratch.read("../requests.jsonl").contains("$hexward"),
        "the model sees its commands as written"
    );
    trial.passes_an_approved_call_once_and_none_without_hexward(&refusal);
}
