//! The hook system: its order, its kinds of hook, its settings, and each of its events.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![cfg(test)]

mod bus;
mod commands;
#[cfg(target_os = "linux")]
mod events;
#[cfg(target_os = "linux")]
mod example;
mod failures;
mod http;
mod settings;
#[cfg(all(target_os = "linux", feature = "wasm"))]
mod wasm;

use hexward::{Builder, Decision, Guard, Places, ToolCall};
use hexward_testkit::Scratch;
use serde_json::{Value, json};

fn scratch() -> Scratch {
    Scratch::new(env!("CARGO_BIN_EXE_hexward"))
}

fn builder(scratch: &Scratch) -> Builder {
    Guard::builder().places(Places::new(&scratch.work, &scratch.env).unwrap()).sandboxed(false)
}

fn open(scratch: &Scratch) -> Guard {
    builder(scratch).open().unwrap()
}

/// A guard whose settings have these handlers for one event.
fn guard_with(scratch: &Scratch, event: &str, handlers: Value) -> Guard {
    scratch.user_settings(&json!({"hooks": {event: [{"hooks": handlers}]}}));
    open(scratch)
}

fn command(text: &str) -> Value {
    json!({"type": "command", "command": text})
}

fn decide(guard: &Guard, command: &str) -> Decision {
    guard.decide(&ToolCall::bash(command), guard.session()).unwrap().decision
}

/// The action and the level's number.
fn outcome(decision: &Decision) -> (&'static str, u8) {
    (decision.action().as_str(), decision.level().into())
}

fn hook_records(scratch: &Scratch) -> Vec<Value> {
    scratch.records().into_iter().filter(|record| record["context"]["kind"] == "hook").collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
