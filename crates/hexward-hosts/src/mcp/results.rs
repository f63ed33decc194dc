//! What a tool gives back, at once or through a task: it passes the `PostToolUse` hooks and is redacted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hexward::{Error, ToolCall};
use hexward_core::redact::Redactor;
use serde_json::{Value, json};

use super::call::{Permitted, text_block};
use super::gateway::{Gateway, pass_on_messages};
use super::lock;
use super::redaction::redacted_base64;
use super::wire::Message;
use crate::payload::text_of;

/// What the client must get back exactly, or the exchange breaks. None of it is a tool's output, so no hook
/// changes it. The text in it is redacted with the whole message.
const PROTOCOL_FIELDS: [&str; 7] = [
    "/resultType",
    "/requestState",
    "/inputRequests",
    "/taskId",
    "/task/taskId",
    "/_meta/io.modelcontextprotocol~1related-task",
    "/data/elicitations",
];

pub struct Results<'a>(pub &'a Gateway);

impl Results<'_> {
    /// The response to a `tools/call`.
    pub fn of_call(&self, response: Message, call: &Permitted) -> Result<Message, Error> {
        let field = |path: &str| response.value().get("result")?.pointer(path);
        let task = field("/task/taskId").or_else(|| field("/taskId")).and_then(Value::as_str);
        let wants_input = field("/resultType").is_some_and(|kind| kind == "input_required");
        let has_output = field("/content").and_then(Value::as_array).is_some_and(|blocks| !blocks.is_empty())
            || field("/structuredContent").is_some();
        if let Some(task) = task {
            lock(&self.0.follow_ups).note_task(task, call.permit.call());
        } else if wants_input {
            lock(&self.0.follow_ups).note_round(call, field("/requestState"));
        }
        if (task.is_some() || wants_input) && !has_output {
            return Ok(response);
        }
        response.edited(|response| self.finish_in(response, call.permit.call(), &call.context))
    }

    /// The response to a `tasks/result`.
    pub fn of_task(&self, response: Message, task: &str) -> Result<Message, Error> {
        response.edited(|response| self.finish_in(response, &self.call_of(task), &[]))
    }

    /// A response or notification about tasks. In the stateless revision a finished one holds its result.
    pub fn of_task_state(&self, message: Message) -> Result<Message, Error> {
        message.edited(|message| {
            let body = if message.get("method").is_some() { "params" } else { "result" };
            let Some(state) = message.get_mut(body) else { return Ok(()) };
            let listed = state.get_mut("tasks").and_then(Value::as_array_mut);
            listed.into_iter().flatten().try_for_each(|task| self.finish_task(task))?;
            self.finish_task(state)
        })
    }

    fn finish_task(&self, task: &mut Value) -> Result<(), Error> {
        let call = self.call_of(task.get("taskId").and_then(Value::as_str).unwrap_or_default());
        self.finish_in(task, &call, &[])
    }

    /// Finishes the `result` or `error` of `holder`.
    fn finish_in(&self, holder: &mut Value, call: &ToolCall, context: &[String]) -> Result<(), Error> {
        if let Some(result) = holder.get_mut("result").filter(|result| !result.is_null()) {
            let notes = self.finish(result, call)?;
            let redactor = self.redactor();
            if let Some(Value::Array(blocks)) = result.get_mut("content") {
                blocks.extend(context.iter().chain(&notes).map(|note| text_block(&redactor.text(note))));
            }
        }
        if let Some(error) = holder.get_mut("error").filter(|error| !error.is_null()) {
            let code = error.get("code").cloned();
            self.finish(error, call)?;
            if error.get("message").is_none() {
                *error = json!({ "code": code, "message": text_of(error) });
            }
        }
        Ok(())
    }

    /// Returns what the hooks want the model told.
    fn finish(&self, output: &mut Value, call: &ToolCall) -> Result<Vec<String>, Error> {
        let (kept, had_content) = (protocol_fields(output), output.get("content").is_some());
        let binaries = lift_binaries(output, &self.redactor());
        let guard = self.0.guard();
        let outcome = guard.finish(call, output.take(), guard.session())?;
        // Hooks written for Claude Code answer with the content alone.
        *output = match outcome.output {
            Value::Array(blocks) if had_content => json!({ "content": blocks }),
            text @ Value::String(_) if had_content => json!({ "content": [text_block(&text_of(&text))] }),
            other => other,
        };
        return_binaries(output, binaries);
        restore(output, kept);
        pass_on_messages(&outcome.notes);
        Ok(outcome.notes.context.into_iter().chain(outcome.notes.halt).collect())
    }

    /// A task can outlive the gateway that saw it start.
    fn call_of(&self, task: &str) -> ToolCall {
        let known = lock(&self.0.follow_ups).call_of(task);
        known.unwrap_or_else(|| ToolCall::new(self.0.name.qualify("task"), json!({ "taskId": task })))
    }

    fn redactor(&self) -> Redactor {
        self.0.guard().places().redactor()
    }
}

fn protocol_fields(body: &Value) -> Vec<(&'static str, Value)> {
    PROTOCOL_FIELDS.into_iter().filter_map(|path| Some((path, body.pointer(path)?.clone()))).collect()
}

fn restore(body: &mut Value, kept: Vec<(&str, Value)>) {
    for (path, value) in kept {
        if let Some(field) = body.pointer_mut(path) {
            *field = value;
        } else if let (Some(fields), Some(("", name))) = (body.as_object_mut(), path.rsplit_once('/')) {
            fields.insert(name.to_owned(), value);
        }
    }
}

/// The base64 of an image, a sound or an embedded file.
fn binary_of(block: &mut Value) -> Option<&mut String> {
    let path = if block.get("type")? == "resource" { "/resource/blob" } else { "/data" };
    match block.pointer_mut(path)? {
        Value::String(encoded) => Some(encoded),
        _ => None,
    }
}

/// Swaps each binary for a stand-in, which the hooks and the log see. Returns each stand-in with its binary.
fn lift_binaries(result: &mut Value, redactor: &Redactor) -> Vec<(String, String)> {
    let blocks = result.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    let mut lifted = Vec::new();
    for encoded in blocks.filter_map(binary_of) {
        let Some((binary, size)) = redacted_base64(encoded, redactor) else { continue };
        *encoded = format!("[binary {}, {size} bytes]", lifted.len() + 1);
        lifted.push((encoded.clone(), binary));
    }
    lifted
}

/// A binary that a hook has replaced with words becomes a text block, which keeps the result well-formed.
fn return_binaries(result: &mut Value, lifted: Vec<(String, String)>) {
    let Some(Value::Array(blocks)) = result.get_mut("content").filter(|_| !lifted.is_empty()) else { return };
    let mut lifted: std::collections::HashMap<String, String> = lifted.into_iter().collect();
    for block in blocks {
        let Some(encoded) = binary_of(block) else { continue };
        match lifted.remove(encoded) {
            Some(binary) => *encoded = binary,
            None if STANDARD.decode(&*encoded).is_err() => *block = text_block(&std::mem::take(encoded)),
            None => {}
        }
    }
}
