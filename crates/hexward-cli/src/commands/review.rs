//! `hexward review`: shows the held changes to protected files, and applies or discards them.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hexward::{Guard, Places};
use hexward_core::text::{printable, shortened};
use hexward_undo::held::{Doubt, Held, Version, Waiting, with_implied, without_implied};
use hexward_undo::{ChangeKind, Content};
use serde_json::json;

use super::changes::page::{BOLD, CYAN, FAINT, Page, YELLOW};
use super::changes::{diff, real, require_store, shown};
use super::options::PolicyArgs;
use crate::failure::{Failure, tell};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  hexward review                            # show what waits in this project, and ask what to do
  hexward review --apply .claude/commands   # only these
  hexward review --discard --yes
  hexward review --json
  hexward review --apply --expect 3f9c21ab04d7  # only if all is as an earlier review showed it

The status is 1 if a change that was to be applied or discarded is still held.";

/// Of the hash that names a set of changes.
const ID_LENGTH: usize = 12;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("verdict"))]
pub struct Args {
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The changes of every project
    #[arg(long, conflicts_with = "paths")]
    all: bool,
    /// Write the held versions to your files
    #[arg(long, group = "verdict")]
    apply: bool,
    /// Forget the held versions, so that commands see your files again
    #[arg(long, group = "verdict")]
    discard: bool,
    /// Do it without asking
    #[arg(long, short, requires = "verdict")]
    yes: bool,
    /// Do it without asking, but only if the changes still have this id
    #[arg(long, value_name = "ID", requires = "verdict")]
    expect: Option<String>,
    /// Apply also where that loses an edit of yours, or content that commands could not read
    #[arg(long, requires = "apply")]
    overwrite: bool,
    /// One line of JSON for each change
    #[arg(long, conflicts_with = "verdict")]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Default)]
struct Verdicts {
    to_apply: Vec<Waiting>,
    to_discard: Vec<Waiting>,
    /// To be applied, but for a doubt.
    spared: usize,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    require_store(&Places::current()?, "Ask a person to run `hexward review`.")?;
    let guard = args.policy.builder().open()?;
    let held = guard.undo_store()?.held();
    let everywhere = held.waiting(&[Path::new("/")]).map_err(shown)?;
    let scope = scope(&args, guard.places())?;
    let (mut changes, elsewhere): (Vec<Waiting>, Vec<Waiting>) =
        everywhere.iter().cloned().partition(|waiting| scope.iter().any(|top| waiting.path.starts_with(top)));
    changes = without_implied(&changes, &everywhere);
    let id: String = hexward_env::sha256(String::from_iter(changes.iter().map(Waiting::fingerprint)))
        .chars()
        .take(ID_LENGTH)
        .collect();
    let mut page = Page::new(BufWriter::new(io::stdout().lock()), guard.places());
    if args.json {
        changes.iter().try_for_each(|waiting| page.line("", &as_json(&held, waiting, &id).to_string()))?;
        return Ok(page.flush().map(|()| ExitCode::SUCCESS)?);
    } else if args.expect.as_ref().is_some_and(|expected| *expected != id) {
        tell(
            "nothing was done: these are no longer the changes that had that id. Run `hexward review` again.",
        );
        return Ok(ExitCode::FAILURE);
    }
    changes.iter().try_for_each(|waiting| show(&mut page, &held, waiting))?;
    if changes.is_empty() {
        page.line("", "No held change is waiting here.")?;
    }
    if args.paths.is_empty() && !elsewhere.is_empty() {
        let count = counted(without_implied(&elsewhere, &everywhere).len());
        page.line(FAINT, &format!("Outside this project: {count}. `hexward review --all` shows every one."))?;
    }
    page.flush()?;
    let verdicts = if changes.is_empty() { None } else { decide(&args, changes, &id, &mut page, &held)? };
    let is_done = verdicts.map_or(Ok(true), |verdicts| carry_out(&guard, verdicts, &everywhere, &mut page));
    page.flush()?;
    Ok(if is_done? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// How many changes a review of this project would list.
pub fn count_waiting(held: &Held, places: &Places) -> io::Result<usize> {
    let folders = folders_of(places);
    let changes = held.waiting(&Vec::from_iter(folders.iter().map(PathBuf::as_path)))?;
    Ok(without_implied(&changes, &changes).len())
}

fn folders_of(places: &Places) -> Vec<PathBuf> {
    [places.worktree().to_owned()].into_iter().chain(places.git_dirs().map(|(_, common)| common)).collect()
}

fn scope(args: &Args, places: &Places) -> io::Result<Vec<PathBuf>> {
    match args.paths.as_slice() {
        [] if args.all => Ok(vec!["/".into()]),
        [] => Ok(folders_of(places)),
        paths => paths.iter().map(|path| real(&std::path::absolute(path)?)).collect(),
    }
}

fn show(page: &mut Page<impl Write>, held: &Held, waiting: &Waiting) -> io::Result<()> {
    let slash = if waiting.is_of_folder() { "/" } else { "" };
    page.line(BOLD, &format!("{} {}{slash}", waiting.change().as_str(), page.name(&waiting.path)))?;
    page.line(FAINT, &format!("by {}", shortened(&waiting.entry.command, 100)))?;
    waiting.doubt.iter().try_for_each(|doubt| page.line(YELLOW, explained(*doubt)))?;
    match (waiting.host.is_executable(), waiting.entry.held.is_executable()) {
        (false, true) => page.line(CYAN, "it becomes executable")?,
        (true, false) if waiting.change() != ChangeKind::Deleted => {
            page.line(CYAN, "it is no longer executable")?
        }
        _ => {}
    }
    if !waiting.is_of_folder() {
        diff::write_lines(page, &held.contents(waiting), None)?;
    }
    page.line("", "")
}

fn explained(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Edited => {
            "Your file has changed since, and commands see yours again. Applying this overwrites it."
        }
        Doubt::FolderGone => "Its folder has gone since. Applying this makes the folder again.",
        Doubt::Unseen => "Commands could not read your version of this file. Applying this loses it.",
    }
}

fn as_json(held: &Held, waiting: &Waiting, id: &str) -> serde_json::Value {
    let side = |content: &Content, version: &Version| match content {
        Content::Absent => json!(null),
        Content::Folder => json!({"kind": "folder"}),
        Content::Link(target) => json!({"kind": "link", "target": target.to_string_lossy()}),
        Content::Special => json!({"kind": "special"}),
        file => {
            let text = if let Content::Bytes(bytes) = file { str::from_utf8(bytes).ok() } else { None };
            json!({"kind": "file", "size": version.size(), "executable": version.is_executable(), "text": text})
        }
    };
    let [yours, theirs] = held.contents(waiting);
    json!({
        "id": id,
        "path": waiting.path.to_string_lossy(),
        "change": waiting.change(),
        "command": waiting.entry.command,
        "time": jiff::Timestamp::try_from(waiting.time()).unwrap_or_default().to_string(),
        "doubt": waiting.doubt,
        "current": side(&yours, &waiting.host),
        "held": side(&theirs, &waiting.entry.held),
    })
}

/// `None` if nothing is to be done.
fn decide(
    args: &Args,
    changes: Vec<Waiting>,
    id: &str,
    page: &mut Page<impl Write>,
    held: &Held,
) -> Result<Option<Verdicts>, Failure> {
    let (count, is_told) = (counted(changes.len()), args.apply || args.discard);
    let mut terminal = Terminal::open();
    let answer = match &mut terminal {
        _ if args.yes || args.expect.is_some() => true,
        Some(terminal) if is_told => {
            terminal.confirm(&format!("{} {count}?", if args.apply { "Apply" } else { "Discard" }))?
        }
        Some(_) => true,
        None if is_told => {
            return Err(Failure::new(format!(
                "there is no terminal to ask on; if that is right, add --expect {id}"
            )));
        }
        None => {
            let advice = format!(
                "Held: {count}. To act on exactly these, add --apply or --discard, and --expect {id}"
            );
            return Ok(page.line("", &advice).map(|()| None)?);
        }
    };
    let choice = match &mut terminal {
        _ if !answer => String::new(),
        Some(terminal) if !is_told => {
            terminal.ask(&format!("Held: {count}. [a]pply, [d]iscard, [o]ne by one, or [N]othing? "))?
        }
        _ => if args.apply { "a" } else { "d" }.into(),
    };
    let mut verdicts = Verdicts::default();
    match (choice.as_str(), terminal) {
        ("a" | "apply", _) => {
            let all = changes.len();
            verdicts
                .to_apply
                .extend(changes.into_iter().filter(|waiting| args.overwrite || waiting.doubt.is_none()));
            verdicts.spared = all - verdicts.to_apply.len();
        }
        ("d" | "discard", _) => verdicts.to_discard = changes,
        ("o" | "one", Some(mut terminal)) => {
            for waiting in changes {
                show(page, held, &waiting).and_then(|()| page.flush())?;
                match terminal.ask("[a]pply, [d]iscard, or [K]eep it held? ")?.as_str() {
                    "a" | "apply" => verdicts.to_apply.push(waiting),
                    "d" | "discard" => verdicts.to_discard.push(waiting),
                    _ => {}
                }
            }
        }
        _ => return Ok(page.line("", "Nothing was changed.").map(|()| None)?),
    }
    Ok(Some(verdicts))
}

/// False if something is still held that was not to be.
fn carry_out(
    guard: &Guard,
    verdicts: Verdicts,
    all: &[Waiting],
    page: &mut Page<impl Write>,
) -> Result<bool, Failure> {
    let Verdicts { to_apply, to_discard, spared } = verdicts;
    let paths = |changes: &[Waiting]| changes.iter().map(|waiting| waiting.path.clone()).collect::<Vec<_>>();
    let (applied, discarded) = (paths(&to_apply), paths(&to_discard));
    let outcome = guard.review(&with_implied(to_apply, all, true), &with_implied(to_discard, all, false));
    guard.audit().end()?;
    let (reviewed, record) = outcome.map_err(shown)?;
    for (path, why) in &reviewed.left {
        page.line(BOLD, &format!("  {:11} {}: {}", "leave", page.name(path), printable(why)))?;
    }
    let done = |paths: &[PathBuf]| counted(paths.iter().filter(|path| reviewed.done.contains(path)).count());
    let undo = record.map(|record| format!(" To reverse this: hexward undo {}", record.summary().call.id));
    page.line(
        "",
        &format!(
            "Applied {}, and discarded {}.{}",
            done(&applied),
            done(&discarded),
            undo.unwrap_or_default()
        ),
    )?;
    if spared > 0 {
        let advice = "with a warning above. Go through them one by one, or add --overwrite.";
        page.line(YELLOW, &format!("Still held: {} {advice}", counted(spared)))?;
    }
    Ok(spared == 0 && reviewed.left.is_empty())
}

pub fn counted(changes: usize) -> String {
    format!("{changes} change{}", if changes == 1 { "" } else { "s" })
}
