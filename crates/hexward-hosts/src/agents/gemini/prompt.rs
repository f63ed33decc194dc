//! `@file` in a prompt. Gemini CLI reads the file without a tool call, but has sent nothing when the prompt's hook runs.

use std::path::{Path, PathBuf};

use hexward::ToolCall;
use serde_json::{Map, Value, json};

use crate::answer::{Answer, Effect};
use crate::error::Error;
use crate::events;
use crate::payload::{HostEvent, Payload};
use crate::session::Session;
use crate::tools::Translation;

const HEADER: &str = "--- Content from referenced files ---";
const MOST_WORDS_IN_A_NAME: usize = 8;

/// Decides each file as a `Read`. Returns the answer that blocks the prompt, if one does.
pub(super) fn refusal(session: &Session, payload: &Payload) -> Result<Option<Answer>, Error> {
    let Some((typed, content)) = payload.text("prompt").and_then(|prompt| prompt.split_once(HEADER)) else {
        return Ok(None);
    };
    let files = files_named(typed, content, &payload.cwd);
    if !files.is_empty() {
        let input = json!({"files": files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>()});
        let reading = Payload {
            event: HostEvent::BeforeTool,
            event_name: payload.event_name,
            session_id: payload.session_id.clone(),
            cwd: payload.cwd.clone(),
            fields: Map::from_iter([
                ("tool_name".into(), Value::from("@file")),
                ("tool_input".into(), input),
            ]),
        };
        let read = |file: &PathBuf| ToolCall::new("Read", json!({"file_path": file.to_string_lossy()}));
        let answer = events::respond(session, reading, &|_, _, payload| {
            Ok(Translation::several(files.iter().map(read).collect(), &payload.cwd))
        })?;
        if matches!(answer.effect, Effect::Deny(_)) {
            return Ok(Some(answer));
        }
    }
    Ok((session.places().redactor().text(content) != content).then(|| {
        let reason = "A file in this prompt holds a secret, and Gemini CLI lets no hook take it out. Name the file \
                      without the @, and the agent will read it redacted.";
        Answer { effect: Effect::Deny(reason.into()), ..Answer::default() }
    }))
}

/// A text file has a line of its own before its content. An image or a PDF shows only in what was typed, where a name
/// may hold spaces.
fn files_named(typed: &str, content: &str, cwd: &Path) -> Vec<PathBuf> {
    let labelled = content.lines().filter_map(|line| line.strip_prefix("Content from @")?.strip_suffix(':'));
    let mentioned = typed.match_indices('@').filter_map(|(at, _)| typed.get(at + 1..)).flat_map(|rest| {
        let ends = rest.match_indices(char::is_whitespace).map(|(end, _)| end).chain([rest.len()]);
        let names = ends.take(MOST_WORDS_IN_A_NAME).filter_map(|end| rest.get(..end));
        names.flat_map(|name| [name, name.trim_end_matches(|c: char| c.is_ascii_punctuation())])
    });
    let mut files: Vec<PathBuf> = labelled.map(|name| cwd.join(name)).collect();
    files.extend(mentioned.map(|name| cwd.join(name)).filter(|file| file.is_file()));
    files.sort();
    files.dedup();
    files
}
