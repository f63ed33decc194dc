//! `hexward approve`: a person answers an ask that the agent's client could not put to them.

use std::io::{self, Write};
use std::process::ExitCode;

use hexward::Places;
use hexward_core::text::printable;
use hexward_hosts::WaitingAsk;

use crate::failure::Failure;
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward approve                    # the calls that wait
  hexward approve 3f9a01c2           # shows the call, and asks
  hexward approve 3f9a01c2 --always  # and saves the rule that allows it

After a yes, tell the agent to try again. The very same call passes once, within an hour.")]
pub struct Args {
    /// The id in the refusal
    id: Option<String>,
    /// Approve without asking
    #[arg(long, short, requires = "id")]
    yes: bool,
    /// Also save the allow rule that the refusal names
    #[arg(long, requires = "id")]
    always: bool,
    /// Decline the call
    #[arg(long, requires = "id", conflicts_with_all = ["yes", "always"])]
    no: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let waiting = WaitingAsk::all(&Places::current()?);
    let mut out = io::stdout().lock();
    let Some(id) = args.id else {
        if waiting.is_empty() {
            writeln!(out, "No call waits for an answer.")?;
        }
        waiting.iter().try_for_each(|ask| writeln!(out, "{}", ask.summary()))?;
        return Ok(ExitCode::SUCCESS);
    };
    let ask = waiting.into_iter().find(|ask| ask.id() == id).ok_or_else(|| {
        Failure::new(format!("no call waits under {}; `hexward approve` lists those that do", printable(&id)))
    })?;
    ask.description().iter().try_for_each(|line| writeln!(out, "{line}"))?;
    if args.always && ask.suggested_rules().is_empty() {
        return Err(Failure::new("no allow rule would settle this call; approve it without --always"));
    }
    let no_terminal = || {
        Failure::new(format!(
            "there is no terminal to ask on; read the call, then run `hexward approve {id} --yes`"
        ))
    };
    if args.no || !(args.yes || Terminal::open().ok_or_else(no_terminal)?.confirm("Allow it?")?) {
        ask.decline()?;
        writeln!(out, "Declined.")?;
        return Ok(if args.no { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let rules = ask.suggested_rules().join(" and ");
    ask.approve(args.always)?;
    if args.always {
        writeln!(out, "Saved {}.", printable(&rules))?;
    }
    writeln!(out, "Approved. Tell the agent to make the same call again.")?;
    Ok(ExitCode::SUCCESS)
}
