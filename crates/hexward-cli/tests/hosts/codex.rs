//! `hexward hook codex`, on captured payloads.

use serde_json::{Value, json};

use crate::{answer, assert_has, bash, decision, hook_saying, reason, scratch, token};

const BASH: &str = "codex-PreToolUse-Bash";
const PATCH: &str = "codex-PreToolUse-apply_patch";

#[test]
fn codex_hears_only_denies_and_an_ask_becomes_one() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"allow": ["Bash(make:*)"], "ask": ["Bash(make deploy)"]}}));
    assert_eq!(answer(&scratch, BASH, bash("make build")), Value::Null);
    assert_eq!(answer(&scratch, BASH, bash("npm test")), Value::Null);
    let said = answer(&scratch, BASH, bash("make deploy"));
    assert_eq!(decision(&said), "deny");
    assert_has(reason(&said), "Bash(make deploy)");
    assert_has(reason(&said), "hexward approve");
    assert_eq!(said.as_object().unwrap().len(), 1, "any other key makes Codex ignore the deny");
    let last = scratch.records().pop().unwrap();
    assert_eq!((&last["decision"], &last["context"]["kind"]), (&json!("deny"), &json!("approval")));

    assert_has(reason(&answer(&scratch, "codex-PreToolUse-mcp", json!({}))), "add mcp__demo__echo");
}

#[test]
fn every_path_in_a_patch_is_judged() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Edit(locked/**)"]}}));
    scratch.sh("mkdir locked; ln -s locked link");
    let patch = |body| bash(&format!("*** Begin Patch\n*** Add File: fine.txt\n+a\n{body}\n*** End Patch\n"));
    assert_eq!(
        answer(&scratch, PATCH, patch("*** Update File: b\n@@\n-a\n+*** Add File: locked/a")),
        Value::Null
    );
    for body in [
        "*** Add File: locked/a\n+a",
        "*** Delete File: {W}/locked/a",
        "*** Update File: link/a\n@@\n+a",
        "*** Update File: b\n*** Move to: sub/../locked/a\n@@\n+a",
        "*** Add File: .codex/hooks.json\n+{}",
        "*** Rename File: a",
    ] {
        assert_eq!(decision(&answer(&scratch, PATCH, patch(body))), "deny", "{body}");
    }
}

#[test]
fn images_and_typed_input_meet_the_rules() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Read(page.png)", "Bash(git push:*)"]}}));
    let decoy = json!({"tool_input": {"path": "page.png", "file_path": "other.png"}});
    assert_eq!(decision(&answer(&scratch, "codex-PreToolUse-view_image", decoy)), "deny");
    let typed = |chars| {
        answer(
            &scratch,
            BASH,
            json!({"tool_name": "write_stdin", "tool_input": {"session_id": 1, "chars": chars}}),
        )
    };
    assert_eq!(decision(&typed("git push\n")), "deny");
    assert_eq!(typed(""), Value::Null);
}

#[test]
fn a_new_input_comes_with_an_allow_and_a_rewritten_patch_is_denied() {
    let scratch = scratch();
    let rewrite = |input| {
        scratch.user_settings(&json!({"hooks": hook_saying("PreToolUse", json!({"hookSpecificOutput": {"updatedInput": input}}))}));
    };
    rewrite(json!({"command": "npm ci"}));
    let expected = json!({"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "npm ci"}});
    assert_eq!(answer(&scratch, BASH, json!({}))["hookSpecificOutput"], expected);
    rewrite(json!({"file_path": "other.txt", "content": ""}));
    assert_has(reason(&answer(&scratch, PATCH, json!({}))), "cannot be passed back");
}

#[test]
fn a_rule_meets_the_mcp_name_that_codex_has_respelled() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {
        "allow": ["mcp__my-server"], "deny": ["mcp__my-server__drop-table", "mcp__*__wipe-*", "mcp__my_server__halt"],
    }}));
    let call = |name| answer(&scratch, "codex-PreToolUse-mcp", json!({"tool_name": name}));
    assert_eq!(call("mcp__my_server__drop_table_view"), Value::Null);
    for name in ["mcp__my_server__drop_table", "mcp__my_server__wipe_all", "mcp__my_server__halt"] {
        assert_has(reason(&call(name)), "is denied by the rule");
    }
    assert_has(reason(&call("mcp__my_server_two__echo")), "hexward approve");
}

#[test]
fn output_is_replaced_by_blocking_it() {
    let scratch = scratch();
    let text = format!("key {}\n", token());
    for (name, output) in
        [("Bash", json!(text)), ("mcp", json!({"content": [{"type": "text", "text": text}]}))]
    {
        let said = answer(&scratch, &format!("codex-PostToolUse-{name}"), json!({"tool_response": output}));
        assert_eq!((decision(&said), reason(&said)), ("block", "key [REDACTED]\n"));
    }
}
