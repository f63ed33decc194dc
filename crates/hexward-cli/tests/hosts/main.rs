//! The hosts: their payloads and dialects, their settings, the shell prefix, and the real clients.

#![cfg(test)]

mod asks;
mod claude;
#[cfg(target_os = "linux")]
mod clients;
mod codex;
mod copilot;
mod doctor;
#[cfg(target_os = "linux")]
mod environment;
mod failures;
mod format_1;
mod gemini;
mod grants;
mod init;
mod install;
mod opencode;
mod other_shells;
#[cfg(target_os = "linux")]
mod prefix;
mod restrictions;
#[cfg(target_os = "linux")]
mod rewriting;
mod transfers;
mod undo;
#[cfg(target_os = "linux")]
mod upgrade;
#[cfg(target_os = "linux")]
mod wrapper;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");
const SESSION: &str = "session-1";

/// Shaped like a GitHub token. It is put together here so that scanners do not take it for one.
fn token() -> String {
    format!("ghp_{}", "a1B2c3D4e5F6".repeat(3))
}

fn scratch() -> Scratch {
    Scratch::new(HEXWARD)
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts").join(name)
}

/// A payload captured from a real client, moved into the scratch project, with some fields replaced.
fn captured(scratch: &Scratch, name: &str, fields: Value) -> Value {
    let text = fs::read_to_string(fixture(&format!("payloads/{name}.json"))).unwrap();
    let text = text.replace("/home/user/project", "{W}").replace("/home/user", "{H}");
    let mut payload: Value = serde_json::from_str(&text).unwrap();
    payload["session_id"] = SESSION.into();
    payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_str(&scratch.fill(&payload.to_string())).unwrap()
}

fn hook_command(scratch: &Scratch, host: &str) -> Command {
    let mut command = scratch.hexward();
    command.args(["hook", host]);
    if host != "codex" {
        command.env("CLAUDE_PROJECT_DIR", &scratch.work).env("CLAUDE_CODE_SESSION_ID", SESSION);
    }
    command
}

/// What `hexward hook` answers to a captured payload; null for silence.
#[track_caller]
fn answer(scratch: &Scratch, name: &str, fields: Value) -> Value {
    let host = name.split('-').next().unwrap();
    let printed = Ran::of(&mut hook_command(scratch, host), captured(scratch, name, fields).to_string()).ok();
    if printed.is_empty() { Value::Null } else { serde_json::from_str(&printed).unwrap() }
}

/// The decision in an answer of any dialect, or "silent".
fn decision(answer: &Value) -> &str {
    let said = answer["hookSpecificOutput"]["permissionDecision"].as_str().or(answer["decision"].as_str());
    said.unwrap_or("silent")
}

fn reason(answer: &Value) -> &str {
    answer["hookSpecificOutput"]["permissionDecisionReason"].as_str().or(answer["reason"].as_str()).unwrap()
}

fn bash(command: &str) -> Value {
    json!({"tool_input": {"command": command}})
}

/// A `hooks` section with one command hook that prints `reply`.
fn hook_saying(event: &str, reply: Value) -> Value {
    json!({event: [{"hooks": [{"type": "command", "command": format!("echo '{reply}'")}]}]})
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
