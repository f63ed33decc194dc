//! `export` and `report`, for `hexward audit` and for `hexward tenant`.

#![expect(missing_docs, reason = "clap would show the comments on groups of options as help")]

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hexward_audit::{AuditError, Finding, Format, Trail};
use hexward_core::text::printable;
use hexward_env::files::Draft;

use crate::failure::{Failure, tell};
use crate::selection::Selection;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// What to write
    #[arg(long, value_enum, default_value = "jsonl")]
    format: Shape,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shape {
    /// JSON Lines: the records as they are stored
    Jsonl,
    /// For spreadsheets
    Csv,
    /// OCSF 1.6.0 events, one on each line
    Ocsf,
    /// Whole sessions with signed heads, which verify elsewhere with the public key alone
    Bundle,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    selection: Selection,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, trail: &Trail) -> Result<ExitCode, Failure> {
    let format = match args.format {
        Shape::Jsonl => Format::JsonLines,
        Shape::Csv => Format::Csv,
        Shape::Ocsf => Format::Ocsf,
        Shape::Bundle => return bundle(args, trail),
    };
    write_to(args.output.as_deref(), |out| name_skipped(trail.export(format, args.selection.filter(), out)))
}

fn bundle(args: Args, trail: &Trail) -> Result<ExitCode, Failure> {
    if args.selection.picks_within_sessions() {
        return Err(Failure::new(
            "a bundle holds whole sessions, or it could not be verified; name sessions instead of filtering",
        ));
    }
    let sessions = args.selection.filter().sessions;
    let verification = write_to(args.output.as_deref(), |out| trail.bundle(&sessions, out).map_err(failure))?;
    verification.findings.iter().chain(&verification.strangers).for_each(tell);
    if verification.is_whole() {
        return Ok(ExitCode::SUCCESS);
    }
    tell("the bundle was written, but the trail is not whole");
    Ok(ExitCode::FAILURE)
}

pub fn report(args: ReportArgs, trail: &Trail) -> Result<ExitCode, Failure> {
    if args.output.is_none() && io::stdout().is_terminal() {
        return Err(Failure::new("the report is an HTML page; name a file for it, as with `-o report.html`"));
    }
    write_to(args.output.as_deref(), |out| name_skipped(trail.report(args.selection.filter(), out)))
}

/// Has `write` fill standard output, or the file if it succeeds. A new file is its owner's alone, as the logs are.
fn write_to<T>(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let buffered = |destination: &mut dyn Write| -> Result<T, Failure> {
        let mut out = BufWriter::with_capacity(64 << 10, destination);
        let written = write(&mut out)?;
        out.flush()?;
        Ok(written)
    };
    let Some(path) = path else { return buffered(&mut io::stdout().lock()) };
    let unwritable =
        |error| Failure::new(format!("cannot write {}: {error}", printable(&path.to_string_lossy())));
    let mut draft = Draft::of(path, 0o600).map_err(unwritable)?;
    let written = buffered(&mut draft)?;
    draft.commit().map_err(unwritable)?;
    Ok(written)
}

/// Names the files that were not read in full. A closed pipe is passed on as what it is, so that it ends quietly.
pub fn name_skipped(outcome: Result<Vec<Finding>, AuditError>) -> Result<ExitCode, Failure> {
    outcome.map_err(failure)?.iter().for_each(tell);
    Ok(ExitCode::SUCCESS)
}

fn failure(error: AuditError) -> Failure {
    match error {
        AuditError::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => error.into(),
        other => other.into(),
    }
}
