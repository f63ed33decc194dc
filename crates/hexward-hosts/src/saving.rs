//! Undo for a host's own file tools: the hook saves the files before the tool runs, and finishes the record after.

use std::path::PathBuf;

use hexward::audit::{Event, Layer};
use hexward::hooks::Notes;
use hexward::{Decision, ToolCall};
use hexward_core::text::{printable, shortened};
use hexward_undo::{Call, Intent, Ticket, UndoError};
use serde_json::{Value, json};

use crate::error::Error;
use crate::payload::Payload;
use crate::session::Session;

const WRITERS: &[&str] = &["Write", "Edit", "MultiEdit", "NotebookEdit"];
const LONGEST_COMMAND: usize = 4000;

/// What a payload says of the call that it is about.
pub(crate) struct CallId {
    agent: String,
    tool_use: Option<String>,
}

impl CallId {
    pub fn of(payload: &Payload) -> Self {
        let text = |name| payload.text(name).map(str::to_owned);
        Self { agent: text("agent_id").unwrap_or_default(), tool_use: text("tool_use_id") }
    }

    /// Where a host gives its calls no id, their files and the text to replace tell them apart. The new text does
    /// not count, since a person may change it at the prompt.
    fn ticket<'a>(&self, calls: impl Iterator<Item = &'a ToolCall>) -> Ticket<'_> {
        let marks = |call: &ToolCall| {
            json!(["file_path", "notebook_path", "old_string"].map(|name| call.field(name)))
        };
        let call = self.tool_use.clone().unwrap_or_else(|| calls.map(marks).collect::<Value>().to_string());
        Ticket { agent: &self.agent, call }
    }
}

fn is_writer(call: &ToolCall) -> bool {
    WRITERS.contains(&call.tool_name())
}

/// Saves what the host's `tool` is about to write. Returns why the call is denied, if that cannot be done.
pub(crate) fn save(
    session: &Session,
    id: &CallId,
    tool: &str,
    decisions: &[Decision],
) -> Result<Option<String>, Error> {
    let (guard, places) = (&session.guard, session.places());
    let mut files: Vec<PathBuf> =
        decisions.iter().filter(|decision| is_writer(decision.call())).flat_map(files_of).collect();
    if files.is_empty() {
        return Ok(None);
    }
    let session_tmp = places.session_tmp(guard.session().id());
    let session_tmp = session_tmp.canonicalize().unwrap_or(session_tmp);
    files.retain(|file| !file.starts_with(&session_tmp));
    files.dedup();
    let names =
        files.iter().map(|file| file.strip_prefix(places.worktree()).unwrap_or(file).to_string_lossy());
    let command = format!("{tool} {}", names.collect::<Vec<_>>().join(" "));
    let command = shortened(&places.redactor().text(&command), LONGEST_COMMAND).into_owned();
    let mut call = Call::new(guard.session().id().as_str(), command, places.worktree());
    call.folders
        .extend(guard.checker().permissions().folders().further().iter().map(|folder| folder.real().into()));
    let mut recording = guard.undo_store()?.record(call);
    let saved = match files.iter().try_for_each(|file| recording.before(Intent::Write(file))) {
        Ok(()) => recording.park(&id.ticket(decisions.iter().map(Decision::call))),
        // Nothing has changed, so this only gives back what was saved.
        Err(error) => recording.finish().and(Err(error)),
    };
    saved.err().map(|error| deny(session, tool, &error)).transpose()
}

/// The file that is written and, if its name is a link, that too: a patch may delete it.
fn files_of(decision: &Decision) -> Vec<PathBuf> {
    let named = decision.analysis().steps.iter().flat_map(|step| &step.files).filter_map(|file| file.named());
    let link = |name: &std::path::Path| Some(name.parent()?.canonicalize().ok()?.join(name.file_name()?));
    let both = named.flat_map(|path| {
        [Some(path.real().to_owned()), link(path.written()).filter(|link| link.is_symlink())]
    });
    both.flatten().collect()
}

fn deny(session: &Session, tool: &str, error: &UndoError) -> Result<String, Error> {
    let reason = printable(&format!("This call is denied, because {error}")).into_owned();
    let context = json!({"kind": "sandbox", "event": "error", "tool": tool, "reason": reason});
    session.guard.audit().append(Event::new(Layer::Sandbox, "deny", context))?;
    Ok(reason)
}

/// After any tool: records what a file tool has changed, and tells both person and agent of destroyed work and held changes.
pub(crate) fn finish(session: &Session, id: &CallId, calls: &[ToolCall]) -> Result<Notes, Error> {
    let (guard, mut notes) = (&session.guard, Notes::default());
    let mut losses = waiting_notices(session);
    if calls.iter().any(is_writer) {
        match guard.undo_store()?.finish_parked(guard.session().id().as_str(), &id.ticket(calls.iter())) {
            Ok(None) => {}
            Ok(Some(record)) => {
                guard.log_changes(&record)?;
                if let Some(loss) = record.loss_notice(session.places()) {
                    let context = json!({"kind": "sandbox", "event": "destroyed", "reason": loss});
                    guard.audit().append(Event::new(Layer::Sandbox, "warn", context))?;
                    losses.push(printable(&loss).into_owned());
                }
            }
            Err(error) => notes.messages.push(unlisted(&error)),
        }
    }
    notes.context.extend(losses.iter().map(|loss| format!("hexward: {loss}")));
    notes.messages.extend(losses);
    Ok(notes)
}

/// An agent's turn has ended, so its tools that have not run never will. Returns what the person should know.
pub(crate) fn end_turn(session: &Session, id: &CallId) -> Result<Vec<String>, Error> {
    let (guard, mut messages) = (&session.guard, waiting_notices(session));
    match guard.undo_store()?.give_up_parked(guard.session().id().as_str(), &id.agent) {
        Ok(records) => records.iter().try_for_each(|record| guard.log_changes(record))?,
        Err(error) => messages.push(unlisted(&error)),
    }
    Ok(messages)
}

/// What commands have destroyed, and what of theirs is held. A person does not see their standard error.
fn waiting_notices(session: &Session) -> Vec<String> {
    let lines = hexward_undo::take_notices(&session.places().session_dir(session.guard.session().id()));
    lines.iter().map(|line| printable(line).into_owned()).collect()
}

fn unlisted(error: &UndoError) -> String {
    printable(&format!(
        "what the call changed is saved, but not listed yet: {error}. `hexward changes` tries again."
    ))
    .into_owned()
}
