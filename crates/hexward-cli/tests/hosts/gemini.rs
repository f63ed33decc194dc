//! `hexward hook gemini`, on captured payloads.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::{answer, assert_has, decision, hook_saying, reason, scratch, token};

fn call(scratch: &Scratch, tool: &str, input: Value) -> Value {
    answer(scratch, "gemini-BeforeTool-read_file", json!({"tool_name": tool, "tool_input": input}))
}

#[test]
fn claude_codes_rules_reach_each_of_geminis_tools() {
    let scratch = scratch();
    scratch.write("secrets/key", "k");
    scratch.write("open.txt", "o");
    scratch.user_settings(&json!({"permissions": {"deny": [
        "Read(/{W}/secrets/**)", "Bash(git push:*)", "WebFetch(domain:bad.test)", "WebSearch", "Agent(helper)", "Skill(deploy)", "save_memory",
    ]}}));
    for (tool, input) in [
        ("run_shell_command", json!({"command": "git push"})),
        ("run_shell_command", json!({"command": "cat key", "dir_path": "secrets"})),
        ("read_file", json!({"file_path": "secrets/key"})),
        ("read_file", json!({"file_path": "@secrets/key"})),
        ("read_file", json!({"file_path": "%73ecrets/key"})),
        ("read_file", json!({"file_path": "sec\u{0}rets/key"})),
        ("read_many_files", json!({"include": ["open.txt", "secrets/key"]})),
        ("read_many_files", json!({"include": ["secrets/*"]})),
        ("grep_search", json!({"pattern": "k", "dir_path": "secrets"})),
        ("grep_search", json!({"pattern": "k", "dir_path": "secrets", "path": "open.txt"})),
        ("write_file", json!({"file_path": ".gemini/settings.json", "content": ""})),
        ("replace", json!({"file_path": "secrets/key", "old_string": "k", "new_string": ""})),
        ("replace", json!({"file_path": "key", "old_string": "k", "new_string": ""})),
        ("web_fetch", json!({"prompt": "Compare https://good.test/a with\nhttps://BAD.test/b"})),
        ("web_fetch", json!({"url": "https://bad.test/"})),
        ("google_web_search", json!({"query": "a"})),
        ("invoke_agent", json!({"agent_name": "helper", "prompt": "a"})),
        ("activate_skill", json!({"name": "deploy"})),
        ("save_memory", json!({})),
    ] {
        assert_eq!(decision(&call(&scratch, tool, input.clone())), "deny", "{tool} {input}");
    }
    for (tool, input) in [
        ("run_shell_command", json!({"command": "cat key"})),
        ("read_file", json!({"file_path": "open.txt"})),
        ("read_file", json!({"file_path": "100%.txt"})),
        ("list_directory", json!({"dir_path": "."})),
        ("glob", json!({"pattern": "*.txt"})),
        ("replace", json!({"file_path": "open.txt", "old_string": "o", "new_string": ""})),
        ("web_fetch", json!({"prompt": "Read https://good.test/bad.test"})),
        ("update_topic", json!({})),
    ] {
        assert_eq!(call(&scratch, tool, input.clone()), Value::Null, "{tool} {input}");
    }
}

#[test]
fn an_mcp_tool_is_named_by_its_context_and_without_one_every_reading_must_pass() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"allow": ["mcp__my_srv"]}}));
    let named = |server, tool| {
        let context = json!({"server_name": server, "tool_name": tool});
        answer(
            &scratch,
            "gemini-BeforeTool-mcp",
            json!({"tool_name": "mcp_my_srv_echo", "mcp_context": context}),
        )
    };
    assert_eq!(named("my.srv", "echo"), Value::Null);
    let refused = named("my", "srv_echo");
    assert_eq!(decision(&refused), "deny");
    assert_has(reason(&refused), "mcp__my__srv_echo");
    assert_has(reason(&refused), "hexward approve");
    assert_eq!(decision(&call(&scratch, "mcp_my_srv_echo", json!({}))), "deny");
}

#[test]
fn with_no_live_mode_the_default_one_applies() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"defaultMode": "plan"}}));
    assert_eq!(decision(&answer(&scratch, "gemini-BeforeTool-write_file", json!({}))), "deny");
}

#[test]
fn a_new_input_goes_back_under_geminis_names() {
    let scratch = scratch();
    let reply = json!({"hookSpecificOutput": {"updatedInput": {"pattern": "a", "path": "src"}}});
    scratch.user_settings(&json!({"hooks": hook_saying("PreToolUse", reply)}));
    let said = call(&scratch, "grep_search", json!({"pattern": "a"}));
    assert_eq!(said["hookSpecificOutput"]["tool_input"], json!({"pattern": "a", "dir_path": "src"}));
}

#[test]
fn output_is_replaced_by_denying_it() {
    let output = json!({"llmContent": [{"text": format!("key {}", token())}], "returnDisplay": ""});
    let said = answer(&scratch(), "gemini-AfterTool-mcp", json!({"tool_response": output}));
    assert_eq!((decision(&said), reason(&said)), ("deny", "key [REDACTED]"));
}
