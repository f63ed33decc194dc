//! Settings files, trust, and the commands that explain them.
#![cfg(test)]

mod batch;
mod doctor;
mod first_sight;
mod format_1;
mod modes;
mod prompt;
mod reading;
mod rules;
mod trust;

use hexward_testkit::Scratch;
use serde_json::{Value, json};

const CLAUDE: &str = ".claude/settings.json";
const OWN: &str = ".hexward/settings.json";

fn scratch() -> Scratch {
    Scratch::new(env!("CARGO_BIN_EXE_hexward"))
}

fn answer(place: &Scratch, tool: &str, input: Value) -> Value {
    place.check(&[json!({ "tool_name": tool, "tool_input": input, "cwd": "{W}" })]).remove(0)
}

fn action(place: &Scratch, tool: &str, input: Value) -> String {
    answer(place, tool, input)["action"].as_str().unwrap().to_owned()
}

/// The decision on a command that will not run in the sandbox.
fn bash(place: &Scratch, command: &str) -> String {
    action(place, "Bash", json!({ "command": command }))
}

fn file(place: &Scratch, tool: &str, path: &str) -> String {
    action(place, tool, json!({ "file_path": path }))
}

fn trust(place: &Scratch) -> String {
    place.run(&["trust", "--yes"]).ok()
}
