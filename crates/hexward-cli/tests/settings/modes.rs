//! `accept_edits` never asks where `default` does not.

use hexward_testkit::Ran;

use super::*;

const COMMANDS: &[&str] = &[
    "ls",
    "cat a | wc -l",
    "mkdir -p x/y",
    "touch b",
    "echo 1 >b",
    "echo 1 >>a && cat a",
    "cp a b",
    "mv a b",
    "rm a",
    "rm -rf src",
    "ln -s a b",
    "chmod +x a",
    "sed -i s/1/2/ a",
    "sort a -o b",
    "cat a | tee b",
    "cat >b <<END\ntext\nEND",
    "cd src && touch b",
    "for name in b c; do touch $name; done",
    "echo 1 >/tmp/b",
    "echo 1 >$NAME",
    "git diff >b",
    "git add a",
    "make >b",
    "mkdir b && make",
    "touch ../b",
    "touch .husky/pre-commit",
    "curl -o b https://example.com",
];

fn projects() -> impl Iterator<Item = Scratch> {
    let rules = [json!([]), json!(["Edit"]), json!(["Edit(b)", "Bash(make)", "Bash(touch:*)"])];
    rules.into_iter().map(|allow| {
        let place = scratch();
        place.sh("mkdir src && echo 1 | tee a src/a && git add . && git commit -qm a");
        place.user_settings(&json!({ "permissions": { "allow": allow } }));
        place
    })
}

#[test]
fn no_call_is_decided_more_strictly_or_left_to_the_host() {
    let tools = ["Read", "Write", "Edit"].into_iter().flat_map(|tool| {
        ["a", "b", "../b", ".env"].map(|path| (tool, json!({ "file_path": path, "content": "" })))
    });
    let commands = COMMANDS.iter().map(|command| ("Bash", json!({ "command": command })));
    let calls: Vec<_> =
        commands.chain(tools).flat_map(|call| [(call.clone(), true), (call, false)]).collect();
    // A host may still prompt after an allow of level 6.
    let strictness = |answer: &Value| match answer["action"].as_str().unwrap() {
        "allow" => u8::from(answer["level"] == 6),
        "ask" => 2,
        _ => 3,
    };
    for place in projects() {
        let [default, looser] = ["default", "accept_edits"].map(|mode| {
            let lines = calls.iter().map(|((tool, input), sandboxed)| {
                json!({ "tool_name": tool, "tool_input": input, "cwd": "{W}", "mode": mode, "sandboxed": sandboxed })
            });
            place.check(&lines.collect::<Vec<_>>())
        });
        for ((call, default), looser) in calls.iter().zip(default).zip(looser) {
            assert!(strictness(&looser) <= strictness(&default), "{call:?}\n{default}\n{looser}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn claude_code_is_told_to_skip_its_prompt_in_both_modes() {
    let mut place = projects().next().unwrap();
    place.run(&["install", "claude"]).ok();
    place.set_var("CLAUDE_CODE_SHELL_PREFIX", place.path("{H}/.claude/hexward-prefix"));
    place.set_var("CLAUDE_CODE_SESSION_ID", "s");
    for command in ["echo 1 >b", "cat a | tee b", "ln -s a b", "git diff >b"] {
        for mode in ["default", "acceptEdits"] {
            let payload = json!({
                "hook_event_name": "PreToolUse", "session_id": "s", "cwd": place.work, "permission_mode": mode,
                "tool_name": "Bash", "tool_input": { "command": command },
            });
            let said = Ran::of(place.hexward().args(["hook", "claude"]), payload.to_string()).ok();
            assert!(said.contains(r#""permissionDecision":"allow""#), "{command} in {mode}: {said}");
        }
    }
}
