//! "Don't ask again" at one of the client's prompts.
//!
//! No hook is told what a person chose. A rule that they saved shows in the settings by the time the call runs. A
//! folder that they opened shows when the client lets the next call in it through unasked.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hexward::permission::{Level, Needs};
use hexward::sandbox::FsPolicy;
use hexward::{Action, Decision, Guard, Mode, SessionContext, ToolCall};
use hexward_core::analysis::Step;
use hexward_env::files;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folders::{Offer, Opened};
use crate::error::Error;

/// A prompt that is being shown.
#[derive(Serialize, Deserialize)]
struct Asked {
    /// The allow rules that matched the call before.
    rules: Vec<String>,
    /// The folders that it offers to open, and whether for writing.
    folders: Vec<(PathBuf, bool)>,
}

/// The client is about to ask a person, and to offer them the `suggestions`.
pub(super) fn note_prompt(
    guard: &Guard,
    call: &ToolCall,
    context: &SessionContext,
    suggestions: &Value,
) -> io::Result<()> {
    let Some(note) = note_of(guard, call) else { return Ok(()) };
    let asked = Asked { rules: allow_rules(guard, call, context), folders: offered_folders(suggestions) };
    note.parent().map_or(Ok(()), files::make_private_folder)?;
    files::replace(&note, &serde_json::to_vec(&asked)?)
}

/// The call runs, or has run. Keeps what the answer to its prompt has opened, if it had one.
/// `needs` are those that the person was asked about.
pub(super) fn note_yes(
    guard: &Guard,
    call: &ToolCall,
    context: &SessionContext,
    needs: Option<&Needs>,
) -> Result<(), Error> {
    let Some(note) = note_of(guard, call) else { return Ok(()) };
    let Some(asked) = fs::read(&note).ok().and_then(|note| serde_json::from_slice::<Asked>(&note).ok())
    else {
        return Ok(());
    };
    let _ = fs::remove_file(note);
    let decision = guard.checker().judge(call, &[], context)?;
    if let Some(needs) = needs {
        let mut saved = allow_rules(guard, call, context);
        saved.retain(|rule| !asked.rules.contains(rule));
        hexward_sandbox::network::keep_grant(guard.places(), &saved, decision.cwd(), needs)?;
    }
    let steps = &decision.analysis().steps;
    let programs: Vec<String> =
        steps.iter().filter_map(|step| step.program.base_name()).map(Into::into).collect();
    for (folder, is_writable) in asked.folders {
        Opened::Offered(Offer { folder, is_writable, programs: programs.clone() }).store(guard.places())?;
    }
    Ok(())
}

/// The offered folders that a person has evidently accepted, since the client runs this command in them unasked.
pub(super) fn accepted_folders(
    guard: &Guard,
    call: &ToolCall,
    context: &SessionContext,
) -> Result<FsPolicy, Error> {
    let offers = Opened::all(guard.places()).into_iter().filter_map(|opened| match opened {
        Opened::Offered(offer) => Some(offer),
        Opened::Added(_) => None,
    });
    let offers: Vec<Offer> = offers.collect();
    // In the other modes the client asks about nothing.
    if offers.is_empty() || !matches!(context.mode(), Mode::Default | Mode::AcceptEdits | Mode::Plan) {
        return Ok(FsPolicy::new());
    }
    let decision = guard.checker().judge(call, &[], context)?;
    let accepted = offers.into_iter().filter(|offer| is_accepted(offer, &decision, guard, context));
    Ok(accepted.fold(FsPolicy::new(), |policy, offer| match offer.is_writable {
        true => policy.writable(offer.folder),
        false => policy.readable(offer.folder),
    }))
}

fn is_accepted(offer: &Offer, decision: &Decision, guard: &Guard, context: &SessionContext) -> bool {
    let is_needed = |path: &Path| decision.needs().paths.iter().any(|(needed, _)| needed == path);
    let names_it = |step: &&Step| {
        let mut files = step.files.iter().filter(|file| offer.is_writable || !file.access.changes());
        files.any(|file| {
            file.roots().any(|path| path.real().starts_with(&offer.folder) && is_needed(path.real()))
        })
    };
    // A rule lets most programs through whatever they name, which then says nothing about the folder.
    let is_checked = |step: &Step| {
        step.program
            .base_name()
            .is_some_and(|program| offer.programs.iter().any(|checked| checked == program))
            || allow_rules(guard, &ToolCall::bash(&step.text), context).is_empty()
    };
    // hexward's own allow would have skipped the client's question.
    decision.level() == Level::Fallback && decision.analysis().steps.iter().filter(names_it).any(is_checked)
}

fn allow_rules(guard: &Guard, call: &ToolCall, context: &SessionContext) -> Vec<String> {
    let rules = guard.permissions().get_effective_rules().into_iter();
    let matching = rules.filter(|rule| rule.action() == Action::Allow && rule.matches(call, context));
    matching.map(|rule| rule.pattern().to_owned()).collect()
}

fn offered_folders(suggestions: &Value) -> Vec<(PathBuf, bool)> {
    let listed = |name: &'static str| {
        suggestions
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(move |offer| offer.get(name)?.as_array())
            .flatten()
    };
    let reading = listed("rules").filter(|rule| rule.get("toolName").is_some_and(|tool| tool == "Read"));
    let reading =
        reading.filter_map(|rule| rule.get("ruleContent")?.as_str()?.strip_prefix('/')?.strip_suffix("/**"));
    let writing = listed("directories").filter_map(Value::as_str);
    let folders = reading
        .map(|folder| (Path::new(folder), false))
        .chain(writing.map(|folder| (Path::new(folder), true)));
    let real = folders
        .filter(|(folder, _)| folder.is_absolute())
        .filter_map(|(folder, is_writable)| Some((folder.canonicalize().ok()?, is_writable)));
    // The session has a `/tmp` of its own.
    real.filter(|(folder, _)| !Path::new("/tmp").starts_with(folder)).collect()
}

fn note_of(guard: &Guard, call: &ToolCall) -> Option<PathBuf> {
    let subject = ["command", "file_path"].into_iter().find_map(|name| call.field(name))?;
    let name = hexward_env::sha256(format!("{} {subject}", call.tool_name()));
    Some(guard.places().session_dir(guard.session().id()).join("asked").join(name))
}
