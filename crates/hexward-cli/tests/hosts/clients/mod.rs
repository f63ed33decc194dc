//! The real clients, driven by a scripted model in a scratch home, with no network but their own loopback.

mod claude;
mod codex;
mod conformance;
mod copilot;
mod dialects;
mod gemini;
mod managed;
mod opencode;
mod projects;
mod restrictions;
mod working_day;

use std::path::PathBuf;

use hexward_testkit::{Ran, Scratch, json_lines, tools_dir};
use serde_json::{Value, json};

use crate::fixture;

/// For three of the clients: the shell tool, its field, and the flag with which it runs
/// any command unasked.
const UNASKING: [(&str, &str, &str, &str); 3] = [
    ("claude", "Bash", "command", "--allowedTools=Bash"),
    ("codex", "exec_command", "cmd", "--dangerously-bypass-approvals-and-sandbox"),
    ("gemini", "run_shell_command", "command", "--yolo"),
];

/// What the model was told about each of its calls.
struct Session {
    results: Vec<String>,
    /// All that the client sent to the model.
    requests: String,
}

/// Runs one session of `host`, in which the model makes these calls. `flags` and the scratch's variables go to the
/// client. A script
/// `beside.sh` next to the project is started in the client's network first, and a folder `image/etc`
/// there stands for `/etc`, to the client alone.
#[track_caller]
fn drive(scratch: &Scratch, host: &str, calls: &[Value], flags: &[&str]) -> Session {
    let log = scratch.write("../requests.jsonl", "");
    let mut driver = scratch.command("python3");
    let etc = scratch.path("../image/etc");
    if etc.exists() {
        driver = scratch.command("unshare");
        driver
            .args([
                "--map-root-user",
                "--mount",
                "sh",
                "-c",
                r#"mount --bind "$0" /etc && exec python3 "$@""#,
            ])
            .arg(etc);
    }
    // The driver refuses a scratch home that is also its own.
    driver.env("HOME", &scratch.root).arg(fixture("drive.py")).arg(host);
    driver.arg("--client").arg(tools_dir().join("clients/node_modules/.bin").join(host));
    driver.arg("--home").arg(&scratch.home).arg("--cwd").arg(&scratch.work).arg("--log").arg(log);
    driver.arg("--calls").arg(scratch.write_json("../calls.json", &json!(calls)));
    if scratch.path("../beside.sh").exists() {
        driver.args(["--beside", "bash ../beside.sh"]);
    }
    for (name, value) in scratch.env.iter().filter(|(name, _)| *name != "PATH") {
        driver.arg(format!("--env={}={}", name.display(), value.display()));
    }
    // Copilot would unpack 200 MB of itself into every scratch home.
    driver.arg(format!("--env=COPILOT_PKG_CACHE_HOME={}", tools_dir().join("clients/unpacked").display()));
    driver.arg("--path").arg(node_folder()).args(["--timeout", "300", "--"]);
    let lines = json_lines(&Ran::of(driver.args(flags.iter().map(|flag| scratch.fill(flag))), "").ok());
    let text =
        |line: &Value| line["result"].as_str().map_or_else(|| line["result"].to_string(), str::to_owned);
    Session { results: lines.iter().map(text).collect(), requests: scratch.read("../requests.jsonl") }
}

fn node_folder() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).find(|folder| folder.join("node").is_file()).expect("node is on PATH")
}

fn call(tool: &str, input: Value) -> Value {
    json!({"tool": tool, "input": input})
}

/// The decisions in the log on calls whose input holds `text`.
fn decisions_on(scratch: &Scratch, text: &str) -> Vec<Value> {
    let is_it = |record: &Value| {
        record["context"]["kind"] == "decision" && record["context"]["input"].to_string().contains(text)
    };
    scratch.records().into_iter().filter(is_it).map(|record| record["decision"].clone()).collect()
}
