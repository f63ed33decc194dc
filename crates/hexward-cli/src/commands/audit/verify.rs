//! `hexward audit verify`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward::audit::{Verification, Verify};
use hexward_audit::KeyHistory;
use hexward_cli::summary::counted;
use hexward_core::text::printable;
use serde_json::json;

use super::Site;
use super::upkeep::notify;
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit verify
  hexward audit verify --bundle trail.bundle --key laptop.pub
  hexward audit verify --heads from-siem.log")]
pub struct Args {
    /// Only these sessions
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Verify a bundle from `hexward audit export --format bundle` instead
    #[arg(long, value_name = "FILE", requires = "key", conflicts_with_all = ["sessions", "heads"])]
    bundle: Option<PathBuf>,
    /// The public key that it must have been written with, or a file from `hexward audit key`
    #[arg(long, value_parser = public_key)]
    key: Option<KeyHistory>,
    /// Compare the logs with the signed heads in this export from a SIEM
    #[arg(long, value_name = "FILE")]
    heads: Option<PathBuf>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

fn public_key(text: &str) -> Result<KeyHistory, hexward::audit::AuditError> {
    text.parse().or_else(|error| std::fs::read_to_string(text).map_err(|_| error)?.parse())
}

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    let verification = if let Some((bundle, key)) = args.bundle.as_ref().zip(args.key.as_ref()) {
        site.trail().verify_bundle_of(bundle, key)?
    } else {
        let mut what = Verify::default();
        (what.sessions, what.heads) = (args.sessions, args.heads);
        if let Some(keys) = args.key {
            (what.key, what.retired_keys) = (Some(keys.current), keys.retired);
        }
        site.trail().verify(&what)?
    };
    let printed = print(&verification, args.json);
    if verification.is_whole() {
        printed?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.bundle.is_none()
        && let Err(failure) = raise_alerts(&verification, site)
    {
        tell(format_args!("no alert could be raised: {failure}"));
    }
    Ok(ExitCode::FAILURE)
}

fn print(verification: &Verification, as_json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return writeln!(out, "{}", json!({"whole": verification.is_whole(), "verification": verification}));
    }
    let Verification { sessions, records, heads, findings, torn, strangers, .. } = verification;
    findings.iter().chain(strangers).try_for_each(|finding| writeln!(out, "{finding}"))?;
    for session in torn {
        writeln!(
            out,
            "session {}: a writer was stopped and left a torn line; that is not tampering",
            printable(session)
        )?;
    }
    let mut checked = format!("{} in {}", counted(*records, "record"), counted(*sessions, "session"));
    if *heads > 0 {
        checked += &format!(", compared with {} from outside", counted(*heads, "head"));
    }
    if verification.is_whole() {
        return writeln!(out, "whole: {checked}");
    }
    writeln!(out, "NOT whole: {}; sound up to there: {checked}", counted(findings.len() as u64, "fault"))
}

fn raise_alerts(verification: &Verification, site: &Site) -> Result<(), Failure> {
    match site.configured_trail() {
        Ok((trail, settings)) => {
            trail.alert_on(verification)?.iter().for_each(|alert| notify(alert, &settings))
        }
        // The alert is recorded all the same, and goes out once the settings are mended.
        Err(_) => drop(site.trail().alert_on(verification)?),
    }
    Ok(())
}
