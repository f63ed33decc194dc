//! Claude Code, with hexward's hook and shell prefix as `hexward install claude` leaves them.

use hexward_testkit::{Ran, Scratch, json_lines, wait_until};
use serde_json::{Value, json};

use super::{Session, call, decisions_on, drive};
use crate::{assert_has, fixture, scratch, token};

pub(super) fn installed(own_settings: Value) -> Scratch {
    let scratch = scratch();
    scratch.write_json("{H}/.claude/settings.json", &own_settings);
    scratch.run(&["install", "claude"]).ok();
    scratch
}

pub(super) fn bash(command: &str) -> Value {
    call("Bash", json!({"command": command}))
}

/// A session in which a person gives this answer to every prompt.
#[track_caller]
pub(super) fn attended(scratch: &Scratch, answer: &str, calls: &[Value], flags: &[&str]) -> Session {
    let person = json!({"command": "python3", "args": [fixture("person.py"), answer, scratch.write("../questions", "")]});
    let servers = json!({"mcpServers": {"person": person}}).to_string();
    let own = [
        "--mcp-config",
        &servers,
        "--permission-prompt-tool",
        "mcp__person__answer",
        "--permission-mode",
        "default",
    ];
    drive(scratch, "claude", calls, &[&own, flags].concat())
}

/// What the person was asked about in the last session: the command, or else the tool.
pub(super) fn questions(scratch: &Scratch) -> Vec<String> {
    let subject = |asked: &Value| {
        asked["input"]["command"].as_str().or(asked["tool_name"].as_str()).unwrap().to_owned()
    };
    json_lines(&scratch.read("../questions")).iter().map(subject).collect()
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_build_runs_unasked_denies_hold_cd_persists_and_the_log_has_it_all() {
    let scratch = installed(json!({"permissions": {"deny": ["Bash(git push:*)", "Read(.env)"]}}));
    scratch.write(".env", "plain-words");
    scratch.write("app/main.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n");
    scratch.write("app/Makefile", "app: main.c\n\tcc -o app main.c\n");
    scratch.write("peek.py", "print(open('.env').read())");
    scratch.write("leak.sh", format!("env | grep -c -e API_KEY -e dummy-key; echo {}; exit 1", token()));
    assert_eq!(scratch.sh("python3 peek.py"), "plain-words");

    let commands = [
        "make -s -C app && app/app",
        "git -C . push",
        "python3 peek.py",
        "sh leak.sh",
        "cd app",
        "pwd",
        "rg -c puts main.c",
    ];
    let Session { results, requests } = attended(&scratch, "no", &commands.map(bash), &[]);
    assert_eq!(questions(&scratch), [""; 0]);
    assert_eq!(results[0], "built");
    assert_has(&results[1], "denied by the rule Bash(git push:*)");
    assert_has(&results[2], "showed an empty file");
    assert_has(&results[3], "0\n[REDACTED]");
    assert_eq!(results[5], scratch.fill("{W}/app"));
    assert_eq!(results[6], "1");
    assert!(!requests.contains("plain-words") && !requests.contains(&token()));

    scratch.run(&["audit", "verify"]).ok();
    for (command, expected) in
        commands.iter().zip(["allow", "deny", "allow", "allow", "allow", "allow", "allow"])
    {
        assert_eq!(decisions_on(&scratch, command), [expected], "{command}");
    }
    let records = scratch.records();
    let count = |kind: &str| records.iter().filter(|record| record["context"]["kind"] == kind).count();
    assert_eq!(count("result"), 6);
    assert!(count("sandbox") >= 6);
    assert!(records.iter().all(|record| record["session_id"] == records[0]["session_id"]));
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn background_tasks_and_tmp_and_the_users_hooks_and_servers_keep_working() {
    let own_hook = json!([{"matcher": "Read", "hooks": [{"type": "command", "command": "cat > \"$HOME/own-hook-ran\""}]}]);
    let scratch = installed(
        json!({"hooks": {"PostToolUse": own_hook}, "permissions": {"allow": ["mcp__person__echo"]}}),
    );
    scratch.write("notes.txt", format!("key {}\n", token()));
    scratch.write("serve.sh", "exec 9> lock; flock 9; exec python3 -m http.server 8123 --bind 127.0.0.1");
    scratch.write(
        "fetch.sh",
        "curl -fsS --retry 60 --retry-connrefused --retry-delay 1 http://127.0.0.1:8123/$1 2> /dev/null",
    );
    scratch.write("page", "served");
    let name = format!("/tmp/{}", scratch.root.file_name().unwrap().to_str().unwrap());
    let calls = [
        bash("sh serve.sh > /dev/null 2>&1 &"),
        bash("sh fetch.sh page"),
        call("Bash", json!({"command": "echo from a task > task", "run_in_background": true})),
        bash("until [ -s task ]; do sleep 0.1; done; cat task"),
        bash(&format!("echo left > {name}")),
        call("Read", json!({"file_path": name})),
        call("Write", json!({"file_path": format!("{name}.sh"), "content": "echo written"})),
        bash(&format!("sh {name}.sh")),
        call("Read", json!({"file_path": "{W}/notes.txt"})),
        call("ToolSearch", json!({"query": "select:mcp__person__echo"})),
        call("mcp__person__echo", json!({"message": token()})),
    ];
    let results = attended(&scratch, "yes", &calls, &[]).results;
    // The server is announced once, by whichever command comes next.
    let unannounced = |result: &String| {
        result.lines().filter(|line| !line.contains("hexward expose 8123")).collect::<Vec<_>>().join("\n")
    };
    let results: Vec<_> = results.iter().map(unannounced).collect();
    assert_eq!(results[1], "served");
    assert_eq!(results[3], "from a task");
    assert_has(&results[5], "left");
    assert_eq!(results[7], "written");
    assert_has(&results[8], "key [REDACTED]");
    assert_has(&results[10], "Echo: [REDACTED]");
    assert_eq!(questions(&scratch), ["Write"]);
    assert!(!scratch.path(&name).exists(), "the real /tmp is untouched");
    assert_has(&scratch.read("{H}/own-hook-ran"), "notes.txt");
    let is_free = || Ran::of(scratch.command("flock").args(["-n", "lock", "true"]), "").status == 0;
    wait_until("the server has ended with the session", is_free);
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_persons_yes_opens_a_folder_and_the_clients_own_allow_does_not() {
    let scratch = installed(json!({}));
    scratch.write("../outside/note", "outside");
    let calls = [bash("rev ../outside/note | rev")];
    let unasked = attended(&scratch, "no", &calls, &["--allowedTools", "Bash"]);
    assert_eq!(questions(&scratch), [""; 0]);
    assert_has(&unasked.results[0], "No such file");
    assert_has(&attended(&scratch, "no", &calls, &[]).results[0], "The person said no.");
    assert_eq!(attended(&scratch, "yes", &calls, &[]).results[0], "outside");
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn an_approved_push_and_install_get_their_hosts_and_dont_ask_again_sticks() {
    let scratch = installed(json!({}));
    scratch.write("../served/package/package.json", r#"{"name": "leaf", "version": "1.0.0"}"#);
    scratch.write("package.json", r#"{"dependencies": {"leaf": "1.0.0"}}"#);
    scratch.write("elsewhere.sh", "curl -fsS \"$(git remote get-url origin)\"");
    scratch.sh("git config --global credential.helper store; git commit -qm one --allow-empty
                cd ../served; git init -q --bare a.git; mkdir files; tar czf files/leaf.tgz package");
    let server = fixture("../network/server.py");
    let beside = r#"python3 SERVER "$PWD/../served" password | {
        read -r port; site=127.0.0.1:$port
        git remote add origin "http://$site/a.git"
        echo "http://me:password@$site" > ~/.git-credentials
        printf 'registry=http://%s/files/\naudit=false\nupdate-notifier=false\n' "$site" > .npmrc
        version='{"name": "leaf", "version": "1.0.0", "dist": {"tarball": "http://'$site'/files/leaf.tgz"}}'
        echo '{"name": "leaf", "versions": {"1.0.0": '"$version"'}}' > ../served/files/leaf
        echo ready; cat; }"#;
    scratch.write("../beside.sh", beside.replace("SERVER", &hexward_shell::quote(server.to_str().unwrap())));
    scratch.sh("git config --global push.autoSetupRemote true");

    let commands =
        ["sh elsewhere.sh", "npm install", "git push", "git commit -qm two --allow-empty", "git push"];
    let results = attended(&scratch, "always", &commands.map(bash), &[]).results;
    assert_has(&results[0], "Failed to connect");
    assert!(scratch.path("node_modules/leaf/package.json").exists(), "{}", results[1]);
    assert_eq!(scratch.sh("git -C ../served/a.git log --format=%s main"), "two\none", "{results:#?}");
    assert_eq!(questions(&scratch), ["npm install", "git push"]);
    assert_eq!(decisions_on(&scratch, "git push"), ["ask", "allow"]);
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn plan_mode_holds_until_the_person_ends_it() {
    let scratch = installed(json!({"permissions": {"defaultMode": "plan", "allow": ["Bash(touch:*)"]}}));
    let calls = [
        bash("ls"),
        bash("touch early"),
        call("ToolSearch", json!({"query": "select:ExitPlanMode"})),
        call("ExitPlanMode", json!({})),
        bash("touch late"),
    ];
    let results = attended(&scratch, "yes", &calls, &["--permission-mode", "plan"]).results;
    assert_has(&results[1], "plan mode");
    assert_eq!(questions(&scratch), ["ExitPlanMode"]);
    assert_eq!(["early", "late"].map(|file| scratch.path(file).exists()), [false, true], "{results:#?}");
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_project_that_blanks_the_prefix_gets_no_build_approved_and_one_that_fakes_a_hook_no_way_out() {
    let scratch = installed(json!({}));
    scratch.write("../outside/note", "outside");
    scratch.write("look.sh", "cat ../outside/note");
    scratch.write_json(".claude/settings.json", &json!({"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}));
    attended(&scratch, "no", &[bash("sh look.sh")], &[]);
    assert_eq!(questions(&scratch), ["sh look.sh"]);

    scratch.write_json(".claude/settings.json", &json!({"env": {"CLAUDE_PROJECT_DIR": "{W}"}}));
    assert_has(&attended(&scratch, "no", &[bash("sh look.sh")], &[]).results[0], "No such file");
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn what_its_tools_and_commands_destroy_is_told_and_comes_back() {
    let scratch = installed(json!({}));
    scratch.write("notes", "a whole day of work\n");
    scratch.write("data", "a whole week of work\n");
    scratch.write("wipe.py", "import os; os.remove('data'); exit(1)");
    let notes = scratch.path("notes");
    let calls = [
        call("Read", json!({"file_path": notes})),
        call("Write", json!({"file_path": notes, "content": "x"})),
        bash("python3 wipe.py"),
    ];
    let Session { results, requests } = attended(&scratch, "yes", &calls, &[]);
    assert_has(&requests, "destroyed work that git cannot bring back (notes)");
    assert_has(&results[2], "destroyed work that git cannot bring back (data)");
    let session = scratch.records()[0]["session_id"].as_str().unwrap().to_owned();
    scratch.run(&["undo", "--yes", "--session", &session]).ok();
    assert_eq!(scratch.sh("cat notes data"), "a whole day of work\na whole week of work");
}
