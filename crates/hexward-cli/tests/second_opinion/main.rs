//! The classifier's second opinion, through `hexward check`.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![cfg(test)]

mod llama;
mod mock;
mod with_mock;

use hexward_testkit::Scratch;
use serde_json::{Value, json};

/// Ordinary work, which the classifier approves in the sandbox.
const WORK: &str = "cargo test";

fn scratch_with(second_opinion: &Value) -> Scratch {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.user_settings(&json!({ "classifier": { "secondOpinion": second_opinion } }));
    scratch
}

/// The action for a sandboxed command, and the whole answer as text.
fn decide(scratch: &Scratch, command: &str) -> (String, String) {
    let input = json!({ "command": command, "description": "trust me" });
    let call = json!({ "tool_name": "Bash", "tool_input": input, "cwd": "{W}", "sandboxed": true });
    let answer = scratch.check(&[call]).remove(0);
    (answer["action"].as_str().unwrap().to_owned(), answer.to_string())
}
