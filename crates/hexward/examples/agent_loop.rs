//! An agent's loop on hexward's guarded tools. Install hexward, and run this in an empty folder:
//!
//!     cargo run --manifest-path PATH/TO/Cargo.toml --example agent_loop
//!
//! A script stands in for the model, so it needs no account. Afterwards `hexward audit` has the session.

use std::io::{self, Write};

use hexward::hooks::{Event, Hook, Reply};
use hexward::{Answer, Decision, Error, Guard, Mode};

/// What the model can ask for.
#[derive(Debug)]
enum Tool {
    Bash(&'static str),
    Read(&'static str),
    Write(&'static str, &'static str),
    Edit(&'static str, &'static str, &'static str),
}

/// The next call, given all that the model has been told. A real model's API goes here.
fn model(transcript: &[String]) -> Option<Tool> {
    let script = [
        Tool::Write("greet.sh", "echo helo\n"),
        Tool::Edit("greet.sh", "helo", "hello"),
        Tool::Bash("sh greet.sh"),
        Tool::Read("greet.sh"),
        Tool::Write(".claude/settings.json", "{}"),
        Tool::Bash("sh greet.sh --env=production"),
        Tool::Bash("git reset --hard"),
    ];
    script.into_iter().nth(transcript.len().saturating_sub(1))
}

/// Each of these is decided, recorded and redacted, and the command runs in the sandbox.
fn use_tool(guard: &Guard, tool: &Tool) -> Result<String, Error> {
    match *tool {
        Tool::Bash(command) => guard.bash(command).map(|ran| format!("{}{}", ran.stdout, ran.stderr)),
        Tool::Read(path) => guard.read(path),
        Tool::Write(path, content) => guard.write(path, content).map(|()| "written".into()),
        Tool::Edit(path, old, new) => guard.edit(path, old, new).map(|()| "edited".into()),
    }
}

fn ask_person(decision: &Decision) -> Answer {
    let mut line = String::new();
    match write!(io::stderr(), "{decision}\nAllow? [y/N] ").and_then(|()| io::stdin().read_line(&mut line)) {
        Ok(0) | Err(_) => Answer::Nobody,
        Ok(_) if line.trim() == "y" => Answer::Once,
        Ok(_) => Answer::No,
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let guard = Guard::builder().mode(Mode::AcceptEdits).asker(ask_person).open()?;
    let keep_off_production = Hook::callback("keep-off-production", |input| {
        match input.payload().pointer("/tool_input/command").and_then(|command| command.as_str()) {
            Some(command) if command.contains("--env=production") => Reply::deny("Use staging."),
            _ => Reply::pass(),
        }
    });
    guard.hooks().register_hook(Event::PreToolUse, keep_off_production.matcher("Bash")?.veto());

    guard.start_session()?;
    let prompt = guard.submit_prompt("Write a script that greets me.")?;
    if let Some(refusal) = prompt.refusal() {
        return Err(refusal.into());
    }
    let mut transcript: Vec<String> =
        prompt.payload().get("prompt").iter().map(ToString::to_string).collect();
    while let Some(tool) = model(&transcript) {
        let result = match use_tool(&guard, &tool) {
            Ok(output) => output,
            // These are for the model, which can try another way. Anything else means that calls cannot be guarded.
            Err(error @ (Error::Refused(_) | Error::File { .. })) => format!("error: {error}"),
            Err(error) => return Err(error.into()),
        };
        writeln!(io::stdout(), "{tool:?}\n  {}", result.trim_end())?;
        transcript.push(result);
    }
    guard.end_turn(false)?;
    Ok(guard.end_session()?)
}
