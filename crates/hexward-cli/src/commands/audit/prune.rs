//! `hexward audit prune`.

use std::io::{self, Write};
use std::process::ExitCode;

use hexward::internal::Pruning;

use super::{Site, counted};
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit prune --dry-run
  hexward audit prune --damaged fix-login")]
pub struct Args {
    /// Say what would be removed, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Set aside a session that fails verification, with a signed note of its fault; @ledger for the ledger
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["dry_run", "json"])]
    damaged: Option<String>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    let (trail, _) = site.configured_trail()?;
    let mut out = io::stdout().lock();
    if let Some(session) = &args.damaged {
        let kept = trail.remove_damaged(session)?;
        let rest =
            if kept.exists() { format!("; its log is kept as {}", kept.display()) } else { String::new() };
        writeln!(out, "{session} was taken out of the trail, and the ledger says why{rest}")?;
    } else if args.json {
        writeln!(out, "{}", serde_json::to_string(&trail.prune(args.dry_run)?)?)?;
    } else {
        print(&trail.prune(args.dry_run)?, args.dry_run, true, &mut out)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The commands that it advises work only on a trail `in_files`.
pub(in crate::commands) fn print(
    pruning: &Pruning,
    dry_run: bool,
    in_files: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let (forward, until) = match in_files {
        true => ("run `hexward audit forward`", ", until `hexward audit prune --damaged SESSION`"),
        false => ("the replicas' standard error says why", ""),
    };
    let (prune, end) = if dry_run { ("would prune", "would end") } else { ("pruned", "ended") };
    pruning.pruned.iter().try_for_each(|session| writeln!(out, "{prune} {session}"))?;
    pruning
        .abandoned
        .iter()
        .try_for_each(|session| writeln!(out, "{end} {session}, which has long been silent"))?;
    for session in &pruning.unforwarded {
        writeln!(out, "kept {session}, which a destination has not had yet; {forward}")?;
    }
    for finding in &pruning.damaged {
        writeln!(out, "kept as evidence{until}: {finding}")?;
    }
    let (sessions, days) =
        (counted(pruning.pruned.len() as u64, "session"), counted(pruning.retention_days.into(), "day"));
    writeln!(out, "{prune} {sessions}; an ended session is kept for {days}")
}
