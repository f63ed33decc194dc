//! What Codex's events need beyond those of other hosts.

use hexward::ToolCall;
use serde_json::Value;

use super::{HANDOVER, mcp_names};
use crate::answer::{Answer, Effect};
use crate::error::Error;
use crate::events;
use crate::install::hook_has_sandbox;
use crate::payload::{HostEvent, Payload};
use crate::session::{Session, Wrapping};
use crate::tools::{Translation, patch, text};
use crate::wrapper::tmp;

pub(super) fn wrapping(payload: &Payload) -> Wrapping {
    let command = payload.fields.get("tool_input").and_then(|input| text(input, "command").ok());
    if !hook_has_sandbox() {
        Wrapping::None
    } else if payload.fields.get("tool_target_is_remote") == Some(&Value::Bool(true)) {
        Wrapping::Broken("it would run in a remote environment, where hexward's sandbox is not".into())
    } else if command.is_some_and(|command| command.trim_start().starts_with("apply_patch ")) {
        Wrapping::Broken("apply_patch is no program in the sandbox; call the apply_patch tool".into())
    } else {
        Wrapping::Rewrite
    }
}

pub(super) fn translate(tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
    let cwd = &payload.cwd;
    Ok(match tool {
        "apply_patch" => Translation::several(patch::calls(text(&input, "command")?, cwd)?, cwd),
        "view_image" => Translation::one("Read", input, &[("path", "file_path")], cwd),
        // Newer models have it in a namespace, whose name Codex puts in front.
        _ if tool.ends_with("spawn_agent") && !tool.starts_with("mcp__") => {
            Translation::one("Agent", input, &[("agent_type", "subagent_type"), ("message", "prompt")], cwd)
        }
        // What is typed into a running program may be a command for a shell.
        "write_stdin" if text(&input, "chars").is_ok_and(|chars| !chars.trim().is_empty()) => {
            Translation::one("Bash", input, &[("chars", "command")], cwd)
        }
        _ => Translation::one(tool, input, &[], cwd),
    })
}

pub(super) fn respond(session: &mut Session, payload: Payload) -> Result<Answer, Error> {
    let is_before = payload.event == HostEvent::BeforeTool;
    // Typed input is decided where it reaches the command, and must not be rewritten.
    if payload.text("tool_name") == Some("write_stdin") {
        session.wrapping = Wrapping::None;
    }
    let session = &*session;
    let mut answer = events::respond(session, payload, &|tool, input, payload| {
        let tool =
            if tool.starts_with("mcp__") { &mcp_names::as_in_rules(tool, &session.guard) } else { tool };
        let translation = translate(tool, input, payload)?;
        if is_before && tool == "apply_patch" && session.wrapping.has_sandbox() {
            translation.calls.iter().try_for_each(|call| avoid_real_tmp(call, session))?;
        }
        Ok(translation)
    })?;
    if let (Effect::Proceed(_, Some(input)), Wrapping::Rewrite) = (&mut answer.effect, &session.wrapping) {
        HANDOVER.prepare(input, session.places(), session.context.id())?;
    }
    Ok(answer)
}

/// Commands would not find the file, and Codex's sandbox keeps its patches out of the session's own `/tmp`.
fn avoid_real_tmp(call: &ToolCall, session: &Session) -> Result<(), String> {
    match tmp::redirect(call, &session.guard, &session.context.clone().with_sandbox(true), None) {
        Some(_) => Err(
            "commands have a /tmp of their own, which a patch cannot reach; write the file with a command"
                .into(),
        ),
        None => Ok(()),
    }
}
