//! `hexward trust`: shows what the settings files would put in force, and pins them.

use std::io::{self, Write};
use std::process::ExitCode;

use hexward::Places;
use hexward_core::redact::Redactor;
use hexward_core::text::printable;
use hexward_sandbox::{accept_project_hosts, project_hosts};
use hexward_settings::{Review, Standing, TrustScope};

use super::options::PolicyArgs;
use crate::failure::{Failure, tell};
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward trust             # shows what would be granted, and asks
  hexward trust --yes       # in a script
  hexward trust --pin-user  # from now on, a change to your own settings waits for trust too

Until a project's file is pinned, only its deny and ask rules apply. Your own files apply without a pin.")]
pub struct Args {
    /// Pin without asking
    #[arg(long, short)]
    yes: bool,
    /// Pin your own and the administrator's settings, instead of the project's
    #[arg(long, conflicts_with = "files")]
    pin_user: bool,
    /// Drop the pins that --pin-user made
    #[arg(long, conflicts_with_all = ["files", "pin_user"])]
    unpin_user: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let places = Places::current()?;
    let scope = match (args.pin_user, args.unpin_user) {
        (true, _) => TrustScope::PinUser,
        (_, true) => TrustScope::UnpinUser,
        _ => TrustScope::Project,
    };
    let (review, is_for_project) =
        (Review::of(&places, &args.policy.files, scope)?, scope == TrustScope::Project);
    review.check()?.iter().for_each(tell);
    let mut out = io::stdout().lock();
    for pending in review.files() {
        let standing = match pending.standing() {
            Standing::Trusted => "trusted already",
            Standing::Changed => "changed since it was trusted",
            Standing::Vanished => "gone; its pin will be dropped",
            Standing::Released => "its pin will be dropped, and it applies as it is",
            _ => "new",
        };
        writeln!(out, "{}: {standing}", printable(&pending.file().to_string_lossy()))?;
        for change in pending.changes() {
            writeln!(out, "  {}", printable(&Redactor::new().text(change)))?;
        }
    }
    let waiting = review.files().iter().filter(|pending| pending.standing() != Standing::Trusted).count();
    let hosts = if args.yes || !is_for_project { Vec::new() } else { project_hosts(review.settings()) };
    if !hosts.is_empty() {
        writeln!(out, "The project's own hosts, which allowed git and package commands may reach:")?;
    }
    for host in &hosts {
        writeln!(out, "  {} ({})", host.endpoint(), printable(host.origin()))?;
    }
    if !args.yes && (waiting > 0 || !hosts.is_empty()) {
        let no_terminal = || {
            Failure::new("there is no terminal to ask on; look at the files, then run `hexward trust --yes`")
        };
        if !Terminal::open().ok_or_else(no_terminal)?.confirm("Trust these?")? {
            writeln!(out, "Nothing was pinned.")?;
            return Ok(ExitCode::FAILURE);
        }
    }
    review.pin()?;
    if is_for_project {
        accept_project_hosts(review.settings())?;
    }
    match (waiting, review.files().is_empty()) {
        _ if args.unpin_user => writeln!(out, "Your own and the administrator's settings have no pins now.")?,
        (_, true) if args.pin_user => writeln!(out, "You have no settings file to pin.")?,
        (_, true) => writeln!(out, "There is no settings file to pin. `hexward init` writes one.")?,
        (0, false) => writeln!(out, "No settings file has changed.")?,
        (_, false) => writeln!(out, "Pinned.")?,
    }
    Ok(ExitCode::SUCCESS)
}
