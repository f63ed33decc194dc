//! `hexward audit export` and `hexward audit report`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hexward_audit::Format;
use hexward_core::text::printable;
use hexward_env::files::Draft;

use super::selection::Selection;
use super::{Site, failure, name_skipped};
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit export --format csv --since 30d -o calls.csv
  hexward audit export --format bundle -o trail.bundle")]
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
#[command(after_help = "Examples:
  hexward audit report --since 7d -o report.html")]
pub struct ReportArgs {
    #[command(flatten)]
    selection: Selection,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    let format = match args.format {
        Shape::Jsonl => Format::JsonLines,
        Shape::Csv => Format::Csv,
        Shape::Ocsf => Format::Ocsf,
        Shape::Bundle => return bundle(args, site),
    };
    write_to(args.output.as_deref(), |out| {
        name_skipped(site.trail().export(format, args.selection.filter(), out))
    })
}

fn bundle(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    if args.selection.picks_within_sessions() {
        return Err(Failure::new(
            "a bundle holds whole sessions, or it could not be verified; name sessions instead of filtering",
        ));
    }
    let sessions = args.selection.filter().sessions;
    let verification =
        write_to(args.output.as_deref(), |out| site.trail().bundle(&sessions, out).map_err(failure))?;
    verification.findings.iter().chain(&verification.strangers).for_each(tell);
    if verification.is_whole() {
        return Ok(ExitCode::SUCCESS);
    }
    tell("the bundle was written, but the trail is not whole");
    Ok(ExitCode::FAILURE)
}

pub fn report(args: ReportArgs, site: &Site) -> Result<ExitCode, Failure> {
    if args.output.is_none() && io::stdout().is_terminal() {
        return Err(Failure::new(
            "the report is an HTML page; name a file for it, as in `hexward audit report -o report.html`",
        ));
    }
    write_to(args.output.as_deref(), |out| name_skipped(site.trail().report(args.selection.filter(), out)))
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
