//! `hexward changes`: what calls have done to files.

pub(super) mod diff;
pub(super) mod page;
mod pager;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward::Checker;
use hexward_core::text::printable;
use hexward_undo::{Config, Filter, Record, Store, Target};
use serde_json::json;

use self::page::Page;
use self::pager::Pager;
use super::options::PolicyArgs;
use crate::failure::{Failure, tell};

const EXAMPLES: &str = "\
Examples:
  hexward changes                         # this project's latest calls that changed files
  hexward changes 3f9c21ab                # what that call changed, as a diff
  hexward changes --session night --diff  # the same for a whole session
  hexward changes --diff -- src/main.rs   # the latest change to one file
  hexward changes --json

`hexward undo` takes calls back.";

/// Without --limit, as many calls are listed for a person.
const LISTED: usize = 20;
/// As many of a call's files stand in the list.
const OUTLINED: usize = 8;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    calls: Calls,
    /// Show the changes as a diff; that of the latest call, unless others are named
    #[arg(long, conflicts_with_all = ["json", "all", "limit"])]
    diff: bool,
    /// List the calls of every project
    #[arg(long, conflicts_with = "call")]
    all: bool,
    /// List this many calls at most [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// One line of JSON for each call
    #[arg(long, conflicts_with = "paths")]
    json: bool,
    /// Write to the terminal without a pager
    #[arg(long)]
    no_pager: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// Which calls and paths are meant.
#[derive(clap::Args)]
pub struct Calls {
    /// A call's id, or its first digits
    #[arg(conflicts_with = "session")]
    pub call: Option<String>,
    /// All calls of this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only these files and folders
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

impl Calls {
    pub fn selection(&self) -> io::Result<hexward_undo::Selection> {
        let target = self.call.clone().map(Target::Call).or(self.session.clone().map(Target::Session));
        let paths: Vec<PathBuf> =
            self.paths.iter().map(|path| real(&std::path::absolute(path)?)).collect::<Result<_, _>>()?;
        Ok(hexward_undo::Selection::from(target.unwrap_or_default()).only(paths))
    }
}

/// The path without links on the way to it. It need not exist, and may itself be a link.
pub fn real(path: &std::path::Path) -> io::Result<PathBuf> {
    let Some((above, name)) = path.parent().zip(path.file_name()) else { return path.canonicalize() };
    Ok(above.canonicalize().or_else(|_| real(above))?.join(name))
}

/// Inside the sandbox the store is hidden, and would look empty.
pub fn require_store(places: &hexward::Places, advice: &str) -> Result<(), Failure> {
    match places.var("HEXWARD_SANDBOX") {
        Some(_) => Err(Failure::new(format!("undo's store is out of the sandbox's reach. {advice}"))),
        None => Ok(()),
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let checker = args.policy.builder().checker()?;
    let places = checker.places();
    require_store(places, "Ask a person to run `hexward changes`.")?;
    let store = Store::of(places, Config::from_settings(checker.settings())?);
    let Calls { call, session, paths } = &args.calls;
    let is_anywhere = args.all || call.is_some() || session.is_some();
    let project = (!is_anywhere).then(|| places.worktree().into());
    let filter = Filter { project, session: session.clone(), call: call.clone() };
    if args.json {
        let mut out = BufWriter::new(io::stdout().lock());
        for record in store.records(&filter)?.take(args.limit.unwrap_or(usize::MAX)) {
            writeln!(out, "{}", printable(&as_json(&record?).to_string()))?;
        }
        out.flush()?;
    } else if args.diff || call.is_some() || !paths.is_empty() {
        show_diff(&args, &checker, &store)?;
    } else {
        list(&store, &filter, args.limit.unwrap_or(LISTED), &mut Page::new(io::stdout().lock(), places))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show_diff(args: &Args, checker: &Checker, store: &Store) -> Result<(), Failure> {
    let places = checker.places();
    let (calls, differences) =
        store.differences(places.worktree(), &args.calls.selection()?).map_err(shown)?;
    // Only a terminal is sure to have a person in front of it.
    let secrecy = (!io::stdout().is_terminal()).then_some(checker);
    let mut pager = Pager::start(places, !args.no_pager);
    let mut page = Page::new(BufWriter::new(pager.input()), places);
    calls.iter().try_for_each(|summary| page.heading(summary))?;
    let is_gits =
        |path: &std::path::Path| args.calls.paths.is_empty() && path.iter().any(|name| name == ".git");
    let (gits, others): (Vec<_>, Vec<_>) =
        differences.iter().partition(|difference| is_gits(&difference.path));
    others.iter().try_for_each(|difference| diff::write(&mut page, difference, secrecy))?;
    if !gits.is_empty() {
        page.line("", "")?;
        page.line(
            page::FAINT,
            &format!("{} changes in .git are not shown; `-- .git` shows them", gits.len()),
        )?;
    }
    let mut rebuildable: Vec<_> = calls.iter().flat_map(|summary| summary.rebuildable_folders()).collect();
    rebuildable.sort_unstable();
    rebuildable.dedup();
    for folder in rebuildable {
        page.line(page::FAINT, &format!("{}/ can be built again, and is not shown", page.name(folder)))?;
    }
    Ok(page.flush()?)
}

/// The message holds names that a call chose.
pub fn shown(error: impl std::fmt::Display) -> Failure {
    Failure::new(printable(&error.to_string()))
}

fn list(store: &Store, filter: &Filter, limit: usize, page: &mut Page<impl Write>) -> Result<(), Failure> {
    let mut summaries = store.summaries(filter)?.peekable();
    if summaries.peek().is_none() {
        tell(match store.config().is_enabled {
            true => "no recorded call has changed files here",
            false => "undo.enabled is false, so no call is recorded",
        });
    }
    for summary in summaries.by_ref().take(limit) {
        let summary = summary?;
        page.heading(&summary)?;
        for file in summary.outline.iter().take(OUTLINED) {
            page.file(file)?;
        }
        let more = summary.more + summary.outline.len().saturating_sub(OUTLINED);
        if more > 0 {
            page.line(page::FAINT, &format!("  and {more} more: hexward changes {}", summary.call.id))?;
        }
        page.line("", "")?;
    }
    if summaries.next().is_some() {
        page.line(page::FAINT, "There are older calls; --limit lists more.")?;
    }
    Ok(page.flush()?)
}

fn as_json(record: &Record) -> serde_json::Value {
    let (summary, files) = (record.summary(), record.files());
    let files = files.iter().map(|file| {
        json!({"path": file.path.to_string_lossy(), "change": file.change, "kind": file.kind, "inside": file.inside})
    });
    json!({
        "call": summary.call.id,
        "command": summary.call.command,
        "session": summary.call.session,
        "project": summary.call.project.to_string_lossy(),
        "time": jiff::Timestamp::try_from(summary.time()).unwrap_or_default().to_string(),
        "in_background": summary.call.in_background,
        "interrupted": summary.was_interrupted,
        "undoes": summary.call.undoes,
        "files": files.collect::<serde_json::Value>(),
    })
}
