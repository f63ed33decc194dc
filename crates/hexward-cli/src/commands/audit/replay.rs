//! `hexward audit replay`: which of the logged decisions the present settings would make differently.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use hexward::audit::{Filter, Record};
use hexward::permission::Approver;
use hexward::{Action, Builder, Checker, Decision, Mode};
use hexward_cli::summary::counted;
use hexward_core::classifier::Likeness;
use hexward_core::redact::Redactor;
use hexward_core::text::{printable, shortened};
use serde_json::{Value, json};

use super::calls::{Call, Reply, text};
use super::past::{PastCall, is_in_project};
use super::{Site, for_each_call, moment, to_the_second};
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit replay --since 7d                        # this project's calls, under today's settings
  hexward audit replay fix-login --settings draft.json   # one session, with a further file
  hexward audit replay fix-login --mode plan

No call and no hook runs, and nothing is recorded. The status is 0 whether or not a decision differs.")]
pub struct Args {
    /// Only these sessions; without one, all calls in this project
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// From this time on: 30m, 2h, 7d, 2026-03-01, 2026-03-01T09:30 (UTC), or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Decide in this mode, instead of the one that each call had
    #[arg(long)]
    mode: Option<Mode>,
    /// Print one JSON object for each call, also for those that do not differ
    #[arg(long)]
    json: bool,
}

/// A decision made again, or why it cannot be.
type Replayed = Result<Decision, &'static str>;

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    let builder = site.extra_settings.iter().fold(Builder::default(), Builder::settings_file);
    // A fault in the settings shows even if there is no call.
    builder.clone().places(site.places.clone()).checker()?;
    let mut replay = Replay { site, builder, mode: args.mode, session: None, told: BTreeSet::new() };
    let is_named = !args.sessions.is_empty();
    let mut filter = Filter::default();
    (filter.sessions, filter.since) = (args.sessions, args.since);

    let (mut out, mut headed) = (BufWriter::new(io::stdout().lock()), String::new());
    let (mut same, mut different, mut left_out) = (0, 0, 0);
    for_each_call(&site.trail(), filter, |call| {
        let record = &call.decision;
        if !is_named && !text(record, "cwd").is_some_and(|cwd| is_in_project(Path::new(cwd), &site.places)) {
            return Ok(());
        }
        let replayed = replay.decide(&call)?;
        let (outcome, count) = match &replayed {
            Ok(now) if now.action().as_str() == record.decision() => ("same", &mut same),
            Ok(_) => ("differs", &mut different),
            Err(_) => ("not_replayed", &mut left_out),
        };
        *count += 1;
        if args.json {
            writeln!(out, "{}", printable(&as_json(record, outcome, &replayed).to_string()))?;
        } else if outcome != "same" {
            if headed != record.session_id() {
                record.session_id().clone_into(&mut headed);
                writeln!(out, "session {}", printable(&headed))?;
            }
            write_difference(&mut out, record, &replayed)?;
        }
        Ok(())
    })?;
    if !args.json {
        let calls = counted(same + different + left_out, "call");
        writeln!(out, "{calls}: {different} would differ, {same} would not, {left_out} cannot be replayed.")?;
        if different > 0 {
            writeln!(out, "Files are judged as they are now, and hooks by the answers that they gave then.")?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

struct Replay<'a> {
    site: &'a Site,
    builder: Builder,
    mode: Option<Mode>,
    session: Option<Session>,
    /// The notices about settings that have been shown.
    told: BTreeSet<String>,
}

struct Session {
    name: String,
    /// `None` if its project is gone.
    checker: Option<Checker>,
    refused: Vec<Likeness>,
}

impl Replay<'_> {
    fn decide(&mut self, call: &Call) -> Result<Replayed, Failure> {
        let record = &call.decision;
        let Some(mut past) = PastCall::of(record) else {
            return Ok(Err("its record does not hold the whole call"));
        };
        if let Some(gap) = past.gap {
            return Ok(Err(gap));
        }
        if text(record, "reason").is_some_and(|reason| reason.contains("the embedding program")) {
            return Ok(Err(
                "its rule came from the host's command line or from a program, not from settings",
            ));
        }
        if let Some(mode) = self.mode {
            (past.mode, past.is_mode_fixed) = (mode, true);
        }
        let session = match self.session.take() {
            Some(session) if session.name == record.session_id() => session,
            _ => self.open(record.session_id(), &past.cwd)?,
        };
        let Session { checker, refused, .. } = self.session.insert(session);
        let Some(checker) = checker else { return Ok(Err("its project's folder is gone")) };
        let now = past.decide(checker, refused)?;
        if now.action() == Action::Deny
            || (now.action() == Action::Ask && call.reply() == Some(Reply::Refused))
        {
            refused.extend_from_slice(now.likenesses());
        }
        let was_withheld = text(record, "reason").is_some_and(|reason| reason.contains("second opinion"));
        if was_withheld && now.approver() == Some(Approver::Classifier) {
            return Ok(Err("it depends on the second opinion, which is not asked"));
        }
        Ok(Ok(now))
    }

    /// A session's settings are those of the folder of its first call.
    fn open(&mut self, name: &str, cwd: &Path) -> Result<Session, Failure> {
        let here = &self.site.places;
        let places = here.starting_in(cwd).ok().or_else(|| is_in_project(cwd, here).then(|| here.clone()));
        let builder = self.builder.clone().session(name.parse()?);
        let checker = places.map(|places| builder.places(places).checker()).transpose()?;
        let notices = checker.iter().flat_map(Checker::notices);
        notices.filter(|notice| self.told.insert(notice.to_string())).for_each(tell);
        Ok(Session { name: name.to_owned(), checker, refused: Vec::new() })
    }
}

fn as_json(record: &Record, outcome: &str, replayed: &Replayed) -> Value {
    let was = |name| record.context().get(name);
    let now = replayed.as_ref().ok().map(|now| {
        json!({"action": now.action(), "level": now.level(), "matched_rule": now.matched_rule(), "reason": now.reason()})
    });
    let mut line = json!({
        "session_id": record.session_id(),
        "seq": record.seq(),
        "timestamp": record.timestamp(),
        "tool": record.tool(),
        "input": was("input"),
        "outcome": outcome,
        "then": {"action": record.decision(), "level": was("level"), "matched_rule": was("matched_rule")},
        "now": now,
        "why_not": replayed.as_ref().err(),
    });
    Redactor::new().value(&mut line);
    line
}

fn write_difference(out: &mut impl Write, record: &Record, replayed: &Replayed) -> io::Result<()> {
    let (now, why) = match replayed {
        Ok(now) => (now.action().as_str(), now.reason().to_owned()),
        Err(why) => ("?", format!("Not replayed: {why}.")),
    };
    let line = format!(
        "{}  {:5} -> {now:5}  {:10}  {}",
        to_the_second(record.timestamp()),
        record.decision(),
        record.tool().unwrap_or_default(),
        shortened(&record.subject(), 160)
    );
    writeln!(out, "{}\n{:21}{}", printable(&line), "", printable(&Redactor::new().text(&why)))
}
