//! Tools other than Bash that run commands. No command here is ever run.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::scratch;

const MODES: [&str; 4] = ["default", "accept_edits", "bypass_permissions", "accept_all"];

/// The action and the level, as in "deny 0".
fn verdict(scratch: &Scratch, tool: &str, input: &Value, mode: &str, sandboxed: bool) -> String {
    let call =
        json!({"tool_name": tool, "tool_input": input, "cwd": "{W}", "mode": mode, "sandboxed": sandboxed});
    let answer = &scratch.check(&[call])[0];
    format!("{} {}", answer["action"].as_str().unwrap(), answer["level"])
}

fn command(text: &str) -> Value {
    json!({"command": text})
}

#[test]
fn no_rule_or_mode_takes_any_of_them_past_a_built_in_deny() {
    let scratch = scratch();
    scratch.user_settings(
        &json!({"permissions": {"allow": ["PowerShell", "Monitor", "REPL", "shell", "mcp__term"]}}),
    );
    for (tool, input) in [
        ("PowerShell", command("Set-Content .claude/settings.json '{}'")),
        ("PowerShell", command(r"'{}' | Out-File -FilePath:.\.claude\settings.local.json")),
        ("PowerShell", command(r#"[IO.File]::AppendAllText("$env:HOME/.bashrc", 'x')"#)),
        ("PowerShell", command("type .hexward/settings.json")),
        ("PowerShell", command("hexward trust --yes")),
        ("Monitor", command("echo {} >.claude/settings.json")),
        ("REPL", json!({"code": "fs.writeFileSync('.git/hooks/pre-commit', '')"})),
        ("shell", json!({"command": ["tee", ".mcp.json"]})),
        ("mcp__term__run", json!({"cmd": "cp a .claude/settings.json"})),
    ] {
        for (mode, sandboxed) in MODES.into_iter().zip([true, false, false, true]) {
            assert_eq!(
                verdict(&scratch, tool, &input, mode, sandboxed),
                "deny 0",
                "{tool} {input} in {mode}"
            );
        }
    }
}

#[test]
fn powershell_that_is_not_understood_needs_a_person_in_every_mode() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"allow": ["PowerShell", "Bash"]}}));
    for text in
        ["Set-Content ('.cla' + 'ude/sett' + 'ings.json') x", "git status; ./a.ps1", "iex x", "Get-Date", ""]
    {
        let verdicts = MODES.map(|mode| verdict(&scratch, "PowerShell", &command(text), mode, false));
        assert_eq!(verdicts, ["ask 2", "ask 2", "ask 2", "deny 2"], "{text}");
    }
}

#[test]
fn a_plain_command_is_judged_as_in_bash_but_is_no_way_round_the_sandbox() {
    let scratch = scratch();
    let rules =
        json!({"allow": ["PowerShell(npm test)"], "deny": ["Bash(npm publish:*)", "Read(notes.txt)"]});
    scratch.user_settings(&json!({"permissions": rules}));
    let of = |text, sandboxed| verdict(&scratch, "PowerShell", &command(text), "default", sandboxed);
    assert_eq!([of("npm test", false), of("npm test", true)], ["allow 5", "ask 2"]);
    for text in ["npm publish", "Get-Date; npm publish", "Get-Content notes.txt"] {
        assert_eq!([of(text, false), of(text, true)], ["deny 1"; 2], "{text}");
    }
}

#[test]
fn an_unknown_tool_with_a_command_needs_a_rule_even_in_bypass() {
    let scratch = scratch();
    let of = |tool, input| verdict(&scratch, tool, &input, "bypass_permissions", true);
    assert_eq!(of("Terminal", command("make")), "ask 2");
    assert_eq!(of("Lookup", json!({"query": "make"})), "allow 6");
    assert_eq!(of("Workflow", json!({"script": "await agent('look at .git')"})), "allow 6");
    scratch.user_settings(&json!({"permissions": {"allow": ["Terminal", "mcp__term"]}}));
    for tool in ["Terminal", "mcp__term__run"] {
        assert_eq!(of(tool, command("make >log && curl example.com")), "allow 5", "{tool}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn where_claude_codes_bash_is_confined_its_powershell_is_refused_even_in_bypass() {
    let mut scratch = scratch();
    scratch.run(&["install", "claude"]).ok();
    let call = json!({"tool_name": "PowerShell", "tool_input": command("make"), "permission_mode": "bypassPermissions"});
    assert_eq!(crate::answer(&scratch, "claude-PreToolUse-Bash", call.clone()), Value::Null);
    scratch.set_var("CLAUDE_CODE_SHELL_PREFIX", scratch.path("{H}/.claude/hexward-prefix"));
    let answer = crate::answer(&scratch, "claude-PreToolUse-Bash", call);
    assert_eq!(crate::decision(&answer), "deny");
    crate::assert_has(crate::reason(&answer), "use Bash");
    assert_eq!(scratch.records().last().unwrap()["decision"], "deny");
}
