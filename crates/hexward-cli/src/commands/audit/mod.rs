//! `hexward audit`: read, replay, verify, export, forward and prune the audit trail.

pub(super) mod calls;
mod forward;
mod key;
mod list;
pub(super) mod past;
mod progress;
mod prune;
mod replay;
mod show;
mod upkeep;
mod verify;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward::Places;
use hexward::audit::{AuditError, Filter, Trail};
use hexward_cli::export::{self, name_skipped};
pub(super) use hexward_cli::selection::moment;
use hexward_settings::Settings;

use self::calls::{Call, Calls, Entry};
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hexward audit show --since 1h --decision deny
  hexward audit report -o report.html
  hexward audit export --format bundle -o trail.bundle
  hexward audit verify --bundle trail.bundle --key laptop.pub")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// A further settings file
    #[arg(long, global = true, value_name = "FILE")]
    settings: Vec<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sessions, the oldest first
    List(list::Args),
    /// Show what was done, and who or which rule allowed it
    Show(show::Args),
    /// Decide past calls again under the present settings, and show which would differ
    Replay(replay::Args),
    /// Check that nobody has touched the record; exit 1 if somebody has
    Verify(verify::Args),
    /// Write one HTML page with a timeline, counts, alerts and each decision's chain
    #[command(after_help = "Examples:
  hexward audit report --since 7d -o report.html")]
    Report(export::ReportArgs),
    /// Write records as JSON Lines, CSV or OCSF, or as a signed bundle
    #[command(after_help = "Examples:
  hexward audit export --format csv --since 30d -o calls.csv
  hexward audit export --format bundle -o trail.bundle")]
    Export(export::Args),
    /// Send what is new to the destinations in `audit.forward`, and alerts to the webhook
    Forward(forward::Args),
    /// Remove the sessions that ended more than `audit.retentionDays` ago
    Prune(prune::Args),
    /// Print the public key that checks this trail's heads and bundles
    #[command(after_help = "Examples:
  hexward audit key >laptop.pub
  hexward audit key --all >laptop.pub")]
    Key {
        /// Add a line for each retired key, so that older bundles verify with the same file
        #[arg(long)]
        all: bool,
    },
    /// Replace the key, and destroy the old secret; all records still verify
    #[command(after_help = "Examples:
  hexward audit rotate-key >laptop.pub")]
    RotateKey,
    /// Started by hexward itself, so that no call waits for forwarding or pruning
    #[command(hide = true)]
    Upkeep {
        #[arg(long, value_name = "SESSION")]
        notify: Option<hexward::SessionId>,
    },
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let site = Site { places: Places::current()?, extra_settings: args.settings };
    match args.action {
        Action::List(args) => list::run(args, &site),
        Action::Show(args) => show::run(args, &site),
        Action::Replay(args) => replay::run(args, &site),
        Action::Verify(args) => verify::run(args, &site),
        Action::Report(args) => export::report(args, &site.trail()),
        Action::Export(args) => export::run(args, &site.trail()),
        Action::Forward(args) => forward::run(args, &site),
        Action::Prune(args) => prune::run(args, &site),
        Action::Key { all } => key::print(all, &site),
        Action::RotateKey => key::rotate(&site),
        Action::Upkeep { notify: None } => upkeep::run(&site),
        Action::Upkeep { notify: Some(session) } => upkeep::notify_session(session, &site),
    }
}

struct Site {
    places: Places,
    extra_settings: Vec<PathBuf>,
}

impl Site {
    /// Reading needs no settings, so it works when those are broken, which is when a log is most wanted.
    fn trail(&self) -> Trail {
        let draws_bar = io::stderr().is_terminal() && !self.has_dumb_terminal();
        Trail::new(&self.places).with_progress(progress::reporter(draws_bar))
    }

    /// Such a terminal shows escape sequences as they are.
    fn has_dumb_terminal(&self) -> bool {
        self.places.var("TERM").is_some_and(|name| name == "dumb")
    }

    fn configured_trail(&self) -> Result<(Trail, Settings), Failure> {
        let settings = Settings::load(&self.places, &self.extra_settings)?;
        Ok((self.trail().with_settings(&settings)?, settings))
    }
}

/// Visits each call that the filter admits, until `visit` fails.
pub(super) fn for_each_call(
    trail: &Trail,
    filter: Filter,
    mut visit: impl FnMut(Call) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (mut calls, mut stop) = (Calls::default(), None);
    let mut each = |entry| match entry {
        Entry::Call(call) => visit(call).map_err(|failure| {
            stop = Some(failure);
            io::Error::from(io::ErrorKind::Interrupted)
        }),
        Entry::Other(_) => Ok(()),
    };
    let skipped = trail.reader(filter).read(|record| calls.add(record, &mut each));
    let skipped =
        skipped.and_then(|skipped| calls.flush(&mut each).map(|()| skipped).map_err(AuditError::Output));
    stop.map_or_else(|| name_skipped(skipped).map(drop), Err)
}

/// An RFC 3339 time without its fraction and letters.
fn to_the_second(timestamp: &str) -> String {
    timestamp.chars().take(19).map(|character| if character == 'T' { ' ' } else { character }).collect()
}
