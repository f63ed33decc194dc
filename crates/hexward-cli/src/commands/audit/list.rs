//! `hexward audit list`: one line for each session.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use hexward::audit::Record;
use hexward_cli::export::name_skipped;
use hexward_cli::selection::Selection;
use hexward_core::text::{printable, shortened};
use serde::Serialize;

use super::{Site, to_the_second};
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit list --since 7d
  hexward audit list --json")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// One JSON object on each line
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Summary {
    session_id: String,
    started: String,
    last: String,
    ended: bool,
    user: String,
    records: u64,
    allowed: u64,
    asked: u64,
    denied: u64,
    alerts: u64,
    cwd: Option<String>,
    first_call: Option<String>,
}

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut current: Option<Summary> = None;
    let skipped = site.trail().reader(args.selection.filter()).read(|record| {
        if record.session_id().starts_with('@') {
            return Ok(());
        }
        if current.is_none() && !args.json {
            writeln!(
                out,
                "{:19}  {:5}  ALLOW    ASK   DENY  ALERT  {:36}  FIRST CALL",
                "STARTED (UTC)", "STATE", "SESSION"
            )?;
        }
        if let Some(finished) = current.take_if(|summary| summary.session_id != record.session_id()) {
            finished.write(args.json, &mut out)?;
        }
        current.get_or_insert_with(|| Summary::starting_with(record)).add(record);
        Ok(())
    });
    match current {
        Some(last) => last.write(args.json, &mut out)?,
        None if skipped.is_ok() && !args.json => tell("no session was found"),
        None => {}
    }
    out.flush()?;
    name_skipped(skipped)
}

impl Summary {
    fn starting_with(record: &Record) -> Self {
        let (session_id, started) = (record.session_id().to_owned(), record.timestamp().to_owned());
        Self { session_id, started, user: record.actor().user().to_owned(), ..Self::default() }
    }

    fn add(&mut self, record: &Record) {
        self.records += 1;
        record.timestamp().clone_into(&mut self.last);
        self.ended = record.kind() == "end" || (self.ended && record.layer() != "permission");
        match (record.kind(), record.decision()) {
            ("decision", "allow") => self.allowed += 1,
            ("decision", "ask") => self.asked += 1,
            ("decision", "deny") => self.denied += 1,
            ("alert", _) => self.alerts += 1,
            _ => {}
        }
        if record.kind() == "decision" && self.first_call.is_none() {
            self.first_call = Some(printable(&shortened(&record.subject(), 60)).into_owned());
            self.cwd = record
                .context()
                .get("cwd")
                .and_then(|cwd| cwd.as_str())
                .map(|cwd| printable(cwd).into_owned());
        }
    }

    fn write(&self, as_json: bool, out: &mut impl Write) -> io::Result<()> {
        if as_json {
            return writeln!(out, "{}", serde_json::to_string(self)?);
        }
        let Self { allowed, asked, denied, alerts, .. } = self;
        let (state, call) =
            (if self.ended { "ended" } else { "open" }, self.first_call.as_deref().unwrap_or_default());
        let (started, session) = (to_the_second(&self.started), printable(&self.session_id));
        writeln!(
            out,
            "{started}  {state:5}  {allowed:5}  {asked:5}  {denied:5}  {alerts:5}  {session:36}  {call}"
        )
    }
}
