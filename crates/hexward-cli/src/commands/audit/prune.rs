//! `hexward audit prune`.

use std::io::{self, Write};
use std::process::ExitCode;

use hexward_cli::summary::print_pruning;

use super::Site;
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
        print_pruning(&trail.prune(args.dry_run)?, args.dry_run, true, &mut out)?;
    }
    Ok(ExitCode::SUCCESS)
}
