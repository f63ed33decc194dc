//! `hexward audit show`: one line for each call, or for each record.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use hexward::audit::{Record, Trail};
use hexward_cli::export::name_skipped;
use hexward_cli::selection::Selection;
use hexward_core::text::{printable, shortened};
use serde_json::Value;

use super::calls::{Call, Calls, Entry, Incident, Reply, text};

use super::{Site, to_the_second};
use crate::failure::{Failure, tell};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// As many of the files that a call changed are named, unless all are asked for.
const FILES_NAMED: usize = 8;
const FAINT: &str = "2";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit show --since 1h           # one line for each call
  hexward audit show --decision deny      # every refusal, also those of the sandbox
  hexward audit show --follow
  hexward audit show fix-login --verbose  # one session, with what each level said")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Go on showing records as they are written
    #[arg(long, short)]
    follow: bool,
    /// Show every record, as --decision and --layer do for those that they choose
    #[arg(long, short)]
    all: bool,
    /// Show every record, commands in full, and what each level said
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,
    /// The records as they are stored, one on each line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    // Lines that scroll by are progress enough.
    let is_terminal = io::stdout().is_terminal();
    let trail = if is_terminal { Trail::new(&site.places) } else { site.trail() };
    let has_colour = is_terminal && site.places.var("NO_COLOR").is_none() && !site.has_dumb_terminal();
    let mut filter = args.selection.filter();
    let by_record =
        args.all || args.verbose || args.json || !filter.decisions.is_empty() || !filter.layers.is_empty();
    // Not all of a call's records name its tool.
    let tools = if by_record { Vec::new() } else { std::mem::take(&mut filter.tools) };
    let (mut reader, mut calls) = (trail.reader(filter), Calls::default());
    let mut view =
        View { by_record, verbose: args.verbose, has_colour, session: None, subject: String::new() };
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        let began = Instant::now();
        let skipped = reader.read(|record| {
            if args.json {
                writeln!(out, "{}", printable(record.json()))
            } else if by_record {
                view.write(record, &mut out)
            } else {
                calls.add(record, |entry| view.write_entry(&entry, &tools, &mut out))
            }
        });
        calls.flush(|entry| view.write_entry(&entry, &tools, &mut out))?;
        out.flush()?;
        let status = name_skipped(skipped)?;
        if !args.follow {
            if view.session.is_none() && !args.json {
                tell("no record was found");
            }
            return Ok(status);
        }
        thread::sleep((began.elapsed() * 4).clamp(SHORTEST_PAUSE, SHORTEST_PAUSE * 10));
    }
}

struct View {
    by_record: bool,
    verbose: bool,
    has_colour: bool,
    session: Option<String>,
    subject: String,
}

impl View {
    fn write_entry(&mut self, entry: &Entry, tools: &[String], out: &mut impl Write) -> io::Result<()> {
        let (record, grounds) = match entry {
            Entry::Call(call) => (&call.decision, course_of(call)),
            Entry::Other(record) => (record, record.grounds()),
        };
        let is_wanted = |wanted: &String| record.tool().is_some_and(|tool| tool.eq_ignore_ascii_case(wanted));
        if tools.is_empty() || tools.iter().any(is_wanted) {
            self.write_line(record, &grounds, out)
        } else {
            Ok(())
        }
    }

    fn write_line(&mut self, record: &Record, grounds: &str, out: &mut impl Write) -> io::Result<()> {
        if self.session.as_deref() != Some(record.session_id()) {
            let actor = record.actor();
            let who =
                [Some(actor.user()), actor.agent()].into_iter().flatten().collect::<Vec<_>>().join(", ");
            let gap = if self.session.is_some() && self.by_record { "\n" } else { "" };
            writeln!(out, "{gap}{}", self.styled("1", &format!("session {} ({who})", record.session_id())))?;
            self.session = Some(record.session_id().to_owned());
        }
        let colour = match record.decision() {
            "allow" => "32",
            "ask" => "33",
            "deny" => "31",
            "alert" => "1;35",
            "changed" | "undo" => "36",
            _ => FAINT,
        };
        let what = match record.kind() {
            "decision" => record.tool().unwrap_or("decision"),
            "" => record.layer(),
            kind => kind,
        };
        let limit = if self.verbose || record.decision() == "alert" { usize::MAX } else { 160 };
        let grounds = Some(grounds).filter(|grounds| !grounds.is_empty());
        // What merely accompanies a call steps back, and does not repeat it.
        let (subject, is_routine) = (record.subject(), colour == FAINT);
        let is_repeat = is_routine && !self.verbose && subject == self.subject;
        let shown = if is_repeat { "".into() } else { shortened(&subject, limit) };
        let line = format!(
            "{}  {}  {:10}  {}{}",
            self.styled(FAINT, &to_the_second(record.timestamp())),
            self.styled(colour, &format!("{:7}", record.decision())),
            printable(what),
            if is_routine { self.styled(FAINT, &shown) } else { printable(&shown).into_owned() },
            grounds.map_or_else(String::new, |grounds| self.styled(
                FAINT,
                &format!(
                    "{}[{}]",
                    if shown.is_empty() { "" } else { "  " },
                    shortened(grounds, limit.saturating_mul(2))
                )
            )),
        );
        writeln!(out, "{}", line.trim_end())?;
        self.subject = subject.into_owned();
        Ok(())
    }

    /// A record's line, with its files and levels below it.
    fn write(&mut self, record: &Record, out: &mut impl Write) -> io::Result<()> {
        self.write_line(record, &record.grounds(), out)?;
        let changed = record.changed_files();
        let named = if self.verbose { changed.len() } else { FILES_NAMED };
        let rest = (changed.len() > named).then(|| "and more; --verbose names them".to_owned());
        for line in changed.into_iter().take(named).chain(rest) {
            writeln!(out, "{:21}{}", "", printable(&line))?;
        }
        let chain = record.context().get("chain").and_then(Value::as_array).filter(|_| self.verbose);
        for step in chain.into_iter().flatten() {
            let text = |name| step.get(name).and_then(Value::as_str);
            let details = ["matched_rule", "reason"].into_iter().filter_map(text).collect::<Vec<_>>();
            let level = step.get("level").and_then(Value::as_u64).unwrap_or_default();
            let said = format!(
                "{:21}level {level}  {:5}  {}",
                "",
                text("action").unwrap_or("-"),
                details.join(": ")
            );
            writeln!(out, "{}", self.styled(FAINT, said.trim_end()))?;
        }
        Ok(())
    }

    fn styled(&self, code: &str, text: &str) -> String {
        let text = printable(text);
        if self.has_colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into_owned() }
    }
}

/// What settled the call, who answered, how it ended, and what it met on the way.
fn course_of(call: &Call) -> String {
    let reply = call.reply().map(|reply| match reply {
        Reply::Person => "approved by a person",
        Reply::Host => "let through by the host",
        Reply::Refused => "refused by a person",
        Reply::Nobody => "nobody to ask",
        Reply::Silence => "has not run",
    });
    let incidents = call.incidents.iter().map(|Incident { first, more }| {
        let (subject, reason) = (first.subject(), text(first, "reason").unwrap_or_default());
        let below_cwd =
            text(&call.decision, "cwd").and_then(|cwd| subject.strip_prefix(cwd)?.strip_prefix('/'));
        let is_error = text(first, "event") == Some("error");
        let subject = shortened(if is_error { reason } else { below_cwd.unwrap_or(&subject) }, 80);
        let what = match first.decision() {
            "changed" => format!("{reason} ({subject})"),
            "deny" => format!("refused {subject}"),
            "hide" => format!("hid {subject}"),
            word => format!("{word} {subject}"),
        };
        if *more > 0 { format!("{what} and {more} more") } else { what }
    });
    let exit = call.exit_code.map(|status| format!("exit {status}"));
    let parts =
        [call.decision.grounds()].into_iter().chain(reply.map(str::to_owned)).chain(exit).chain(incidents);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}
