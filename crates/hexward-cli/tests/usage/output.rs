//! What every command does with its output.

use std::process::Stdio;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{HEXWARD, scratch};

const LISTINGS: &[&str] = &[
    "check ls",
    "rules",
    "hooks",
    "allow",
    "doctor",
    "audit list",
    "audit show",
    "audit verify",
    "audit prune --dry-run",
    "tenant list",
    "tenant tokens acme",
    "tenant verify",
];

const OTHERS: &[&str] = &[
    "--help",
    "--version",
    "help audit show",
    "completions bash",
    "man",
    "schema",
    "policy minimal",
    "init --print",
    "allow api.test",
    "install claude",
    "uninstall claude",
    "hooks raise Extension1 done",
    "audit key",
    "audit report",
    "audit export",
    "audit export --format csv",
    "audit export --format ocsf",
    "audit export --format bundle",
    "serve openapi",
    "tenant token acme",
    "check --batch",
    #[cfg(target_os = "linux")]
    "run -- yes",
    // Last, because later commands would mention the untrusted policy.
    "init",
    "trust --yes",
];

/// A home in which every listing has something to show.
fn lived_in() -> Scratch {
    let scratch = scratch();
    let payload = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": scratch.work,
        "tool_name": "Bash", "tool_input": {"command": "ls"},
    });
    Ran::of(scratch.hexward().args(["hook", "codex"]), payload.to_string()).ok();
    scratch.run(&["allow", "listed.test"]).ok();
    scratch
        .run(&["tenant", "add", "acme", "--worktree", &scratch.sh("mkdir ../acme; realpath ../acme")])
        .ok();
    scratch
}

fn with_json(listing: &str) -> String {
    listing.replace("check ls", "check --json ls") + if listing == "check ls" { "" } else { " --json" }
}

#[test]
fn every_listing_can_be_json() {
    let scratch = lived_in();
    for line in LISTINGS.iter().map(|listing| with_json(listing)) {
        let printed = Ran::of(scratch.hexward().args(line.split(' ')), "").stdout;
        let values: Result<Vec<Value>, _> =
            serde_json::Deserializer::from_str(&printed).into_iter().collect();
        let is_filled = |value: &Value| value.is_object() || value[0].is_object();
        assert!(
            values.is_ok_and(|values| !values.is_empty() && values.iter().all(is_filled)),
            "{line}: {printed}"
        );
    }
}

#[test]
fn every_command_ends_quietly_when_its_reader_has_gone() {
    let scratch = lived_in();
    let input = scratch.write("../call", r#"{"tool_name": "Bash", "tool_input": {"command": "ls"}}"#);
    let plain = LISTINGS.iter().chain(OTHERS).map(|line| line.to_string());
    for line in LISTINGS.iter().map(|listing| with_json(listing)).chain(plain) {
        // Unlike a pipe's, this end is closed even while another test's child has a copy of it.
        let (reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
        reader.shutdown(std::net::Shutdown::Read).unwrap();
        let mut command = scratch.hexward();
        command.args(line.split(' ')).stdin(std::fs::File::open(&input).unwrap());
        let ran = command.stdout(std::os::fd::OwnedFd::from(writer)).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(
            (ran.status.code(), String::from_utf8_lossy(&ran.stderr)),
            (Some(141), "".into()),
            "{line}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn every_command_fails_when_its_output_cannot_be_written() {
    let scratch = lived_in();
    let input = scratch.write("../call", r#"{"tool_name": "Bash", "tool_input": {"command": "ls"}}"#);
    let plain = LISTINGS.iter().chain(OTHERS).chain(&["mcp --name demo -- cat"]).map(|line| line.to_string());
    for line in plain.chain(LISTINGS.iter().map(|listing| with_json(listing))) {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let mut command = scratch.hexward();
        command.args(line.split(' ')).stdin(std::fs::File::open(&input).unwrap());
        let ran = command.stdout(full).stderr(Stdio::piped()).output().unwrap();
        let complaint = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(ran.status.code(), Some(125), "{line}: {complaint}");
        assert!(complaint.contains("No space left"), "{line}: {complaint}");
    }
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let scratch = lived_in();
    for line in ["--help", "rules --jsno", "audit show"] {
        let is_coloured = |term: &str, no_color: &str| {
            let mut command = scratch.command("python3");
            command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", HEXWARD]).args(line.split(' '));
            Ran::of(command.env("TERM", term).env("NO_COLOR", no_color), "").ok().contains('\x1b')
        };
        assert_eq!(
            [is_coloured("xterm", ""), is_coloured("xterm", "1"), is_coloured("dumb", "")],
            [true, false, false],
            "{line}"
        );
        let piped = Ran::of(scratch.hexward().args(line.split(' ')).env("TERM", "xterm"), "");
        assert!(!(piped.stdout + &piped.stderr).contains('\x1b'), "{line}");
    }
}

#[test]
fn closed_streams_lead_nowhere_and_never_to_a_file_that_hexward_opens() {
    let scratch = scratch();
    let script = "cat; echo stray; echo stray >&2; echo ran >ran";
    scratch.sh(&format!("{HEXWARD} run --mode accept_all -- sh -ec '{script}' <&- >&- 2>&-"));
    assert_eq!(scratch.read("ran"), "ran\n");
    scratch.run(&["audit", "verify"]).ok();
}
