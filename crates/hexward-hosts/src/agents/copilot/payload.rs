//! Copilot's payloads. They do not name their event, so their fields have to.

use hexward::Places;
use serde_json::{Map, Value};

use super::TITLE;
use super::subagents::Subagents;
use crate::payload::{EventNames, HostEvent, Payload};

pub(super) const PROMPT_EVENT: &str = "userPromptSubmitted";

pub(super) const EVENTS: EventNames = &[
    ("preToolUse", HostEvent::BeforeTool),
    ("postToolUse", HostEvent::AfterTool),
    ("postToolUseFailure", HostEvent::AfterFailedTool),
    (PROMPT_EVENT, HostEvent::Prompt),
    ("notification", HostEvent::Notification),
    ("subagentStart", HostEvent::SubagentStart),
    ("subagentStop", HostEvent::SubagentStop),
    ("sessionStart", HostEvent::SessionStart),
    ("agentStop", HostEvent::Stop),
    ("sessionEnd", HostEvent::SessionEnd),
];

/// Its fields, with their names in Claude Code.
const FIELDS: &[(&str, &str)] = &[
    ("sessionId", "session_id"),
    ("toolName", "tool_name"),
    ("toolArgs", "tool_input"),
    ("toolResult", "tool_response"),
    ("agentId", "agent_id"),
    ("agentType", "agent_type"),
    ("transcriptPath", "transcript_path"),
];

pub(super) fn parse(mut fields: Map<String, Value>) -> Result<Option<Payload>, String> {
    let Some(event) = event_of(&fields)? else { return Ok(None) };
    for (theirs, ours) in FIELDS {
        fields.shift_remove(*theirs).into_iter().for_each(|value| drop(fields.insert((*ours).into(), value)));
    }
    fields.insert("hook_event_name".into(), event.into());
    if let Some(result) = fields.get_mut("tool_response")
        && let Some(text) = result.get_mut("textResultForLlm").map(Value::take)
    {
        *result = text;
    }
    if let Some(Value::String(parent)) = fields.shift_remove("parentAgentId") {
        let subagents = Subagents::of(&Places::current().map_err(|error| error.to_string())?);
        let session = subagents.session_of_agent(&parent).map_or(parent, |id| id.as_str().to_owned());
        fields.insert("session_id".into(), session.into());
    }
    Payload::from_fields(fields, EVENTS, TITLE)
}

fn event_of(fields: &Map<String, Value>) -> Result<Option<&'static str>, String> {
    let has = |name| fields.contains_key(name);
    Ok(Some(match () {
        // A permission request, about a call that has been decided already.
        () if has("hookName") && !has("toolArgs") => return Ok(None),
        () if has("toolResult") => "postToolUse",
        () if has("toolName") && has("error") => "postToolUseFailure",
        () if has("toolName") => "preToolUse",
        () if has("notification_type") => "notification",
        () if has("agentName") && has("stopReason") => "subagentStop",
        () if has("agentName") => "subagentStart",
        // `subagentStop` follows.
        () if has("stopReason") && has("agentId") => return Ok(None),
        () if has("stopReason") => "agentStop",
        () if has("source") => "sessionStart",
        () if has("prompt") => PROMPT_EVENT,
        () if has("reason") => "sessionEnd",
        // Silence might let a call go ahead unchecked.
        () => return Err(format!("the payload is of no event that hexward knows of {TITLE}")),
    }))
}
