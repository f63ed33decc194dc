//! How each client spells the calls and the settings that all of them have.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use super::call;
use crate::fixture;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Client {
    Claude,
    Codex,
    Gemini,
    Copilot,
    OpenCode,
}

use Client::{Claude, Codex, Copilot, Gemini, OpenCode};

impl Client {
    pub fn name(self) -> &'static str {
        match self {
            Claude => "claude",
            Codex => "codex",
            Gemini => "gemini",
            Copilot => "copilot",
            OpenCode => "opencode",
        }
    }

    /// With these it runs any command and edit unasked, and keeps its deny rules.
    pub fn unasking(self) -> &'static [&'static str] {
        match self {
            Claude => &["--allowedTools=Bash,Write,mcp__demo", "--permission-mode=default"],
            Codex => &["-s", "workspace-write"],
            Gemini => &["--yolo"],
            Copilot => &["--allow-all-tools", "--trust-folder"],
            OpenCode => &["--auto"],
        }
    }

    /// Whether hexward's asks go to its own prompt, and not to `hexward approve`. Copilot's do only while it has no
    /// deny rule.
    pub fn prompts(self) -> bool {
        self == Claude
    }

    pub fn shell(self, command: &str) -> Value {
        match self {
            Claude => call("Bash", json!({"command": command})),
            Codex => call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
            Gemini => call("run_shell_command", json!({"command": command})),
            Copilot => call("bash", json!({"command": command, "description": "run", "initial_wait": 120})),
            OpenCode => call("bash", json!({"command": command})),
        }
    }

    pub fn shell_in(self, folder: &str, command: &str) -> Value {
        let mut call = self.shell(command);
        match self {
            Claude | Copilot => return self.shell(&format!("(cd {folder} && {command})")),
            Codex | OpenCode => call["input"]["workdir"] = format!("{{W}}/{folder}").into(),
            Gemini => call["input"]["dir_path"] = folder.into(),
        }
        call
    }

    pub fn read(self, file: &str) -> Value {
        let path = format!("{{W}}/{file}");
        match self {
            Claude => call("Read", json!({"file_path": path})),
            // It has no tool for that.
            Codex => self.shell(&format!("cat {file}")),
            Gemini => call("read_file", json!({"file_path": path})),
            Copilot => call("view", json!({"path": path})),
            OpenCode => call("read", json!({"filePath": path})),
        }
    }

    /// Replaces the one line of a file.
    pub fn edit(self, file: &str, old: &str, new: &str) -> Value {
        let (path, content) = (format!("{{W}}/{file}"), format!("{new}\n"));
        match self {
            Claude => call("Write", json!({"file_path": path, "content": content})),
            Codex => {
                let patch =
                    format!("*** Begin Patch\n*** Update File: {file}\n@@\n-{old}\n+{new}\n*** End Patch\n");
                call("apply_patch", patch.into())
            }
            Gemini => call("write_file", json!({"file_path": path, "content": content})),
            Copilot => call("edit", json!({"path": path, "old_str": old, "new_str": new})),
            OpenCode => call("edit", json!({"filePath": path, "oldString": old, "newString": new})),
        }
    }

    /// A tool of the server that [`configure`](Self::configure) adds.
    pub fn mcp(self, tool: &str, input: Value) -> Value {
        match self {
            Claude => call(&format!("mcp__demo__{tool}"), input),
            Codex => json!({"tool": tool, "namespace": "mcp__demo", "input": input}),
            Gemini => call(&format!("mcp_demo_{tool}"), input),
            Copilot => call(&format!("demo-{tool}"), input),
            OpenCode => call(&format!("demo_{tool}"), input),
        }
    }

    /// Gives it the MCP server `demo`, and a rule of its own that denies `mkdir`. Returns the flags that this takes.
    pub fn configure(self, scratch: &Scratch) -> Vec<String> {
        let arguments = json!([fixture("person.py"), "no", "/dev/null"]);
        let servers = json!({"mcpServers": {"demo": {"command": "python3", "args": arguments}}});
        match self {
            Claude => {
                return vec!["--disallowedTools=Bash(mkdir:*)".into(), format!("--mcp-config={servers}")];
            }
            Codex => {
                let server = format!("[mcp_servers.demo]\ncommand = \"python3\"\nargs = {arguments}\n");
                let approved =
                    "required = true\nstartup_timeout_sec = 120\ndefault_tools_approval_mode = \"approve\"\n";
                scratch.write("{H}/.codex/config.toml", server + approved);
                scratch.write(
                    "{H}/.codex/rules/own.rules",
                    r#"prefix_rule(pattern=["mkdir"], decision="forbidden")"#,
                );
            }
            Gemini => {
                scratch.write_json("{H}/.gemini/settings.json", &servers);
                let rule = "toolName = 'run_shell_command'\ncommandPrefix = 'mkdir'\ndecision = 'deny'\npriority = 100";
                scratch.write("{H}/.gemini/policies/own.toml", format!("[[rule]]\n{rule}\n"));
            }
            Copilot => {
                scratch.write_json("{H}/.copilot/mcp-config.json", &servers);
                return vec!["--deny-tool=shell(mkdir)".into()];
            }
            OpenCode => {
                let server =
                    json!({"type": "local", "command": ["python3", arguments[0], "no", "/dev/null"]});
                let settings = json!({"mcp": {"demo": server}, "permission": {"bash": {"mkdir *": "deny"}}});
                scratch.write_json("{H}/.config/opencode/opencode.json", &settings);
            }
        }
        Vec::new()
    }
}
