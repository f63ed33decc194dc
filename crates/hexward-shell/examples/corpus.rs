//! Compares the parser with `bash -n` on JSON lines that each have a `command`. Nothing is executed.
//!
//!     cargo run -p hexward-shell --example corpus -- FILE.jsonl...
//!
//! It lists each disagreement, and fails if under 99.9% of what bash accepts is accepted.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]

use std::error::Error;
use std::io::Write;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use hexward_shell::{Script, WordPart};

#[derive(Default)]
struct Tally {
    commands: usize,
    valid: usize,
    accepted: usize,
    unreadable: usize,
    accepted_invalid: usize,
    time: Duration,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let files: Vec<_> = std::env::args().skip(1).collect();
    if files.is_empty() {
        return Err("name at least one file of JSON lines with a `command`".into());
    }
    let mut out = std::io::stdout().lock();
    let mut met = true;
    for file in files {
        let Tally { commands, valid, accepted, unreadable, accepted_invalid, time } =
            compare(&file, &mut out)?;
        writeln!(
            out,
            "{file}: {accepted} of the {valid} that bash accepts ({unreadable} with an unreadable part), and \
             {accepted_invalid} of the {} that it rejects; {time:.0?} of parsing",
            commands - valid
        )?;
        met &= valid > 0 && accepted * 1000 >= valid * 999;
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn compare(file: &str, out: &mut impl Write) -> Result<Tally, Box<dyn Error>> {
    let mut tally = Tally::default();
    for line in std::fs::read_to_string(file).map_err(|error| format!("{file}: {error}"))?.lines() {
        let row: serde_json::Value = serde_json::from_str(line)?;
        let command = row.get("command").and_then(|text| text.as_str()).ok_or("a line has no `command`")?;
        let started = Instant::now();
        let parsed = hexward_shell::parse(command);
        tally.time += started.elapsed();
        let valid = bash_accepts(command)?;
        tally.commands += 1;
        tally.valid += usize::from(valid);
        match (valid, parsed) {
            (true, Ok(script)) => {
                tally.accepted += 1;
                if has_unreadable_part(&script) {
                    tally.unreadable += 1;
                    writeln!(out, "unreadable part: {command:?}")?;
                }
            }
            (true, Err(error)) => writeln!(out, "only bash accepts ({error}): {command:?}")?,
            (false, Ok(_)) => {
                tally.accepted_invalid += 1;
                writeln!(out, "only bash rejects: {command:?}")?;
            }
            (false, Err(_)) => {}
        }
    }
    Ok(tally)
}

fn bash_accepts(command: &str) -> std::io::Result<bool> {
    if command.contains('\0') {
        return Ok(false);
    }
    let output = Command::new("bash").env_remove("BASH_ENV").args(["-n", "-c", "--", command]).output()?;
    Ok(output.status.success())
}

fn has_unreadable_part(script: &Script) -> bool {
    let words = script.all_commands().into_iter().flat_map(|command| command.words());
    words.flat_map(|word| word.all_parts()).any(|part| matches!(part, WordPart::Unreadable(_)))
}
