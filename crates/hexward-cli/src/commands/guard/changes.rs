//! What the session's calls have changed, and taking it back. The fields are those of the service.

use std::path::PathBuf;

use hexward::undo::{ChangedFile, Conflict, Record, Selection, Target};
use hexward_core::path::tidied;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::Fault;
use super::session::Session;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    call: Option<String>,
    whole_session: Option<String>,
    #[serde(default)]
    paths: Vec<PathBuf>,
}

pub fn list(session: &Session) -> Result<Value, Fault> {
    Ok(json!({ "changes": Value::from_iter(session.guard().changes()?.iter().map(described)) }))
}

pub fn undo(session: &Session, undo: Undo) -> Result<Value, Fault> {
    let guard = session.guard();
    let target = match (undo.call, undo.whole_session) {
        (Some(_), Some(_)) => return Err(Fault::bad_request("name a call or the whole session, not both")),
        (call, session) => call.map(Target::Call).or(session.map(Target::Session)).unwrap_or_default(),
    };
    let paths = undo.paths.iter().map(|path| tidied(guard.session().cwd(), path));
    let outcome = guard.undo(Selection::from(target).only(paths))?;
    let left = |left: &Conflict| json!({ "path": left.path.to_string_lossy(), "reason": left.reason });
    Ok(json!({
        "call": outcome.record.as_ref().map(|record| &record.summary().call.id),
        "done": outcome.done,
        "conflicts": Value::from_iter(outcome.conflicts.iter().map(left)),
    }))
}

fn described(record: &Record) -> Value {
    let summary = record.summary();
    let file =
        |file: &ChangedFile| json!({ "path": file.path.to_string_lossy(), "change": file.change.as_str() });
    json!({
        "call": summary.call.id,
        "command": summary.call.command,
        "ended_at": format!("{:.0}", Timestamp::try_from(summary.time()).unwrap_or_default()),
        "interrupted": summary.was_interrupted,
        "undoes": summary.call.undoes,
        "files": Value::from_iter(record.files().iter().map(file)),
        "more_files": 0,
    })
}
