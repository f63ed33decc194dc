//! Gemini CLI's shell commands. It has no setting for its shell, so the hook rewrites each command.

use std::fs;
use std::path::PathBuf;

use hexward::Places;
use serde_json::Value;

use super::{NAME, environment, install};
use crate::error::Error;
use crate::install::{Scope, hook_has_sandbox};
use crate::payload::Payload;
use crate::session::{Asking, Session, Wrapping};
use crate::wrapper::handover::Handover;
use crate::wrapper::pending::PendingCalls;
use crate::wrapper::rewrite;

pub(super) const HANDOVER: Handover =
    Handover { host: NAME, asking: Asking::OwnRules, model_types: false, own_variables: "GEMINI_SANDBOX" };

pub(super) fn wrapping(places: &Places, payload: &Payload) -> Wrapping {
    if !hook_has_sandbox() {
        return Wrapping::None;
    }
    // The client keeps the variable when the file has gone, so the session does too.
    let note = places.session_dir(&payload.session_id).join("early-variable");
    let found = environment::early_variable(places.cwd());
    if let Some(found) = &found {
        let _ = hexward_env::files::replace(&note, found.as_bytes());
    }
    match found.or_else(|| fs::read_to_string(note).ok()) {
        Some(found) => Wrapping::Broken(format!(
            "{found} would run code before the sandbox begins; a person can take it out and restart Gemini CLI"
        )),
        None => Wrapping::Rewrite,
    }
}

/// Gemini CLI is about to ask a person about a command, which then runs only if they agree.
pub(super) fn note_prompt(session: &Session, payload: &Payload) -> Result<(), Error> {
    let command = payload.fields.get("details").and_then(|details| details.get("command")?.as_str());
    if let (Some("ToolPermission"), Some(command)) = (payload.text("notification_type"), command)
        && let Some((ticket, _)) = rewrite::ticket_in(command, NAME)?
    {
        PendingCalls::of(session.places(), &payload.session_id).note_shown(ticket)?;
    }
    Ok(())
}

/// Fits a rewritten command to Gemini CLI's settings.
pub(super) fn adapt(input: &mut Value, session: &Session) -> Result<(), Error> {
    let places = session.places();
    let has_own_sandbox =
        |(settings, _): &(Value, PathBuf)| settings.pointer("/security/toolSandboxing") == Some(&true.into());
    if install::settings_by_rank(places).iter().any(has_own_sandbox) {
        HANDOVER.prepare(input, places, session.context.id())?;
    }
    repeat_for_patterns(input, places)
}

/// Gemini CLI matches its rules against the whole text and each simple command, so behind the wrapper's line a pattern
/// that spans a pipe would miss. It also matches the text after `bash -c`, so the command is repeated in that form.
fn repeat_for_patterns(input: &mut Value, places: &Places) -> Result<(), Error> {
    if let Some(Value::String(command)) = input.get_mut("command")
        && let Some((_, written)) = rewrite::ticket_in(command, NAME)?
        && written.trim().contains(['|', ';', '&', '\n'])
        && has_pattern_rules(places)
    {
        *command = format!("{command}\n\nbash -c '{}'", written.replace('\'', r"'\''"));
        // A here-document that the command left open could end inside the copy.
        if let Some(problem) = rewrite::obstacle(command, places)? {
            return Err(Error::Input(problem));
        }
    }
    Ok(())
}

fn has_pattern_rules(places: &Places) -> bool {
    let own = [Scope::User, Scope::Managed].map(|scope| install::policies_folder(scope, places));
    let folders = own.into_iter().chain([places.cwd().join(".gemini/policies")]);
    let files = folders.flat_map(|folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten());
    let mut texts = files.filter_map(|file| hexward_env::files::read_text(&file.path()));
    texts.any(|text| text.contains("commandRegex") || text.contains("argsPattern"))
}
