//! `hexward undo`: shows how calls would be taken back, asks, and does it.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use hexward::{Error, Guard, Places};
use hexward_core::text::printable;
use hexward_undo::{Action, Conflict, FileKind, Outcome, Plan, Step, UndoError};

use super::changes::page::{BOLD, CYAN, FAINT, GREEN, Page, RED, YELLOW};
use super::changes::{Calls, require_store, shown};
use super::options::PolicyArgs;
use crate::failure::{Failure, tell};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  hexward undo                        # this project's latest call that changed files
  hexward undo 3f9c21ab               # that call; `hexward changes` lists them
  hexward undo --session night        # all calls of a session
  hexward undo 3f9c21ab -- notes.txt  # one file of a call
  hexward undo --dry-run

A file that has been edited since is left as it is, and the status is then 1.";

/// As many lines of each part of a plan are shown, unless all are asked for.
const SHOWN: usize = 40;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    calls: Calls,
    /// Do it without asking
    #[arg(long, short, overrides_with = "yes")]
    yes: bool,
    /// Show every step, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Where a file has been edited since, write the old version beside it
    #[arg(long)]
    keep_both: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    require_store(&Places::current()?, "Run `hexward undo` as a call by itself, so that a person is asked.")?;
    let guard = args.policy.builder().open()?;
    let plan = match guard.plan_undo(args.calls.selection()?) {
        Err(Error::Undo(error @ UndoError::NotFound(_))) => {
            tell(printable(&error.to_string()));
            return Ok(ExitCode::FAILURE);
        }
        plan => plan.map_err(shown)?,
    };
    let mut page = Page::new(io::stdout().lock(), guard.places());
    show_plan(&mut page, &plan, if args.dry_run { usize::MAX } else { SHOWN })?;
    let has_old_versions = plan.conflicts.iter().any(Conflict::has_old_version);
    let has_no_steps = plan.steps.is_empty() && plan.held.is_empty();
    if args.dry_run || (has_no_steps && plan.conflicts.is_empty()) {
        return Ok(status(&plan.conflicts));
    }
    let mut keep_both = args.keep_both;
    if !args.yes {
        let no_terminal = || Failure::new("there is no terminal to ask on; if that plan is right, add --yes");
        let mut terminal = Terminal::open().ok_or_else(no_terminal)?;
        if !has_no_steps && !terminal.confirm("Undo this?")? {
            page.line("", "Nothing was changed.")?;
            return Ok(ExitCode::FAILURE);
        }
        keep_both = keep_both
            || (has_old_versions && terminal.confirm("Write the old versions beside the edited files?")?);
    }
    let again = match (&args.calls.session, plan.calls.first()) {
        (Some(session), _) => format!("--session {session}"),
        (None, first) => first.map(|first| first.call.id.clone()).unwrap_or_default(),
    };
    let foreseen = plan.conflicts.len();
    let outcome = apply(&guard, plan, keep_both)?;
    show_outcome(&mut page, &outcome, foreseen)?;
    if !keep_both && outcome.conflicts.iter().any(Conflict::has_old_version) {
        page.line(
            "",
            &format!("To get the old version beside each edited file: hexward undo --keep-both {again}"),
        )?;
    }
    Ok(status(&outcome.conflicts))
}

fn apply(guard: &Guard, plan: Plan, keep_both: bool) -> Result<Outcome, Failure> {
    let outcome = guard.apply_undo(plan, keep_both).map_err(shown);
    guard.audit().end()?;
    outcome
}

fn status(conflicts: &[Conflict]) -> ExitCode {
    if conflicts.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn show_plan(page: &mut Page<impl Write>, plan: &Plan, limit: usize) -> io::Result<()> {
    plan.calls.iter().take(limit).try_for_each(|summary| page.heading(summary))?;
    left_out(page, plan.calls.len(), limit)?;
    page.line("", "")?;
    let lines = outline(&plan.steps, limit != usize::MAX);
    for (step, path, inside) in lines.iter().take(limit) {
        let (style, word) = match step.action {
            _ if *path != step.path => (YELLOW, "revert"),
            Action::Restore => (GREEN, "restore"),
            Action::Remove => (RED, "remove"),
            Action::ResetMode => (YELLOW, "reset mode"),
            _ => (YELLOW, "revert"),
        };
        page.entry(
            style,
            word,
            path,
            if *path == step.path { step.kind } else { FileKind::Folder },
            *inside,
        )?;
    }
    left_out(page, lines.len(), limit)?;
    let held: Vec<_> = plan.held.iter().filter(|change| !change.is_of_folder()).collect();
    for change in held.iter().take(limit) {
        let word = if change.after.is_some() { "hold again" } else { "unhold" };
        page.entry(CYAN, word, &change.path, FileKind::File, 0)?;
    }
    left_out(page, held.len(), limit)?;
    show_conflicts(page, &plan.conflicts, limit)?;
    if lines.is_empty() && plan.held.is_empty() && plan.conflicts.is_empty() {
        page.line("", "There is nothing to take back: the saved files are as they were before.")?;
    }
    let mut rebuildable: Vec<_> = plan.calls.iter().flat_map(|summary| &summary.rebuildable).collect();
    rebuildable.sort_unstable();
    rebuildable.dedup();
    for folder in rebuildable {
        page.line(FAINT, &format!("{}/ was not saved, since it can be built again.", page.name(folder)))?;
    }
    for call in &plan.running {
        page.line(
            YELLOW,
            &format!("The call {} is still running, and can be taken back when it has ended.", call.id),
        )?;
    }
    page.line(FAINT, "Only files are taken back. What a call did over the network cannot be undone.")
}

/// With `groups`, a folder that comes or goes whole is one line, and so is `.git`.
fn outline(steps: &[Step], groups: bool) -> Vec<(&Step, &Path, usize)> {
    let mut lines: Vec<(&Step, &Path, usize)> = Vec::new();
    for step in steps {
        let git = step.path.ancestors().filter(|folder| groups && folder.ends_with(".git")).last();
        match lines.last_mut() {
            Some((first, folder, inside))
                if groups
                    && step.path.starts_with(*folder)
                    && (git == Some(*folder)
                        || (first.action == step.action && step.action != Action::ResetMode)) =>
            {
                *inside += 1;
            }
            _ => lines.push((
                step,
                git.unwrap_or(&step.path),
                usize::from(git.is_some_and(|git| git != step.path)),
            )),
        }
    }
    lines
}

fn show_conflicts(page: &mut Page<impl Write>, conflicts: &[Conflict], limit: usize) -> io::Result<()> {
    for Conflict { path, reason, .. } in conflicts.iter().take(limit) {
        page.line(BOLD, &format!("  {:11} {}: {reason}", "leave", page.name(path)))?;
    }
    left_out(page, conflicts.len(), limit)
}

fn left_out(page: &mut Page<impl Write>, count: usize, limit: usize) -> io::Result<()> {
    if count <= limit {
        Ok(())
    } else {
        page.line(FAINT, &format!("  and {} more; --dry-run lists all", count - limit))
    }
}

/// The first conflicts were `foreseen`, and have been shown with the plan.
fn show_outcome(page: &mut Page<impl Write>, outcome: &Outcome, foreseen: usize) -> io::Result<()> {
    page.line("", "")?;
    show_conflicts(page, outcome.conflicts.get(foreseen..).unwrap_or_default(), SHOWN)?;
    for beside in outcome.old_versions.iter().take(SHOWN) {
        page.line("", &format!("Wrote the old version to {}", page.name(beside)))?;
    }
    let paths = |count: usize| format!("{count} path{}", if count == 1 { "" } else { "s" });
    let mut summary = format!("Took back {}", paths(outcome.done));
    if !outcome.conflicts.is_empty() {
        summary += &format!(", and left {}", paths(outcome.conflicts.len()));
    }
    let redo = outcome
        .record
        .iter()
        .map(|record| format!(" To reverse this: hexward undo {}", record.summary().call.id));
    page.line("", &format!("{summary}.{}", redo.collect::<String>()))
}
