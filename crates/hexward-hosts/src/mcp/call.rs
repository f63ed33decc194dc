//! A `tools/call` on its way through the gateway.

use hexward::{Permit, ToolCall};
use hexward_core::text::shortened;
use serde_json::{Value, json};

use super::name::ServerName;
use super::wire::{INVALID_PARAMS, Id, Message, look_alike};

const PARAMS: [&str; 6] = ["name", "arguments", "_meta", "task", "requestState", "inputResponses"];
const LONGEST_NAME: usize = 512;

pub struct Call {
    pub message: Message,
    /// The server's own name for the tool.
    pub tool: String,
    /// The call as rules and hooks see it.
    pub judged: ToolCall,
}

/// A call that the server may have.
pub struct Permitted {
    pub permit: Permit,
    /// The call before hooks rewrote it, which is how a client would repeat it.
    pub original: ToolCall,
    /// What hooks want the model told.
    pub context: Vec<String>,
}

impl Call {
    /// The error completes "The call ...".
    pub fn read(message: Message, server: &ServerName) -> Result<Self, String> {
        let params = message.value().get("params").and_then(Value::as_object);
        let params = params.ok_or("has no object as its params")?;
        if let Some((key, meant)) = look_alike(params.keys(), &PARAMS) {
            return Err(misreadable("the key", key, meant));
        }
        let tool = params.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
        if tool.is_empty() || tool.len() > LONGEST_NAME {
            return Err(format!("needs a tool's name, as a string of 1 to {LONGEST_NAME} bytes"));
        }
        let arguments = match params.get("arguments") {
            None | Some(Value::Null) => json!({}),
            Some(arguments @ Value::Object(_)) => arguments.clone(),
            Some(_) => return Err("has no object as its arguments".to_owned()),
        };
        Ok(Self { judged: ToolCall::new(server.qualify(&tool), arguments), tool, message })
    }

    /// An argument that a rule would pass over, and a lenient server would take for a declared one.
    pub fn misreadable_argument(&self, definition: &Value) -> Option<String> {
        let declared = definition.pointer("/inputSchema/properties")?.as_object()?;
        let declared: Vec<&str> = declared.keys().map(String::as_str).collect();
        let (name, meant) = look_alike(self.judged.tool_input().as_object()?.keys(), &declared)?;
        Some(misreadable("the argument", name, meant))
    }

    /// A refusal is a tool's error, which clients show to the model; a protocol error they may not.
    pub fn refusal(&self, id: &Id, reason: &str) -> Message {
        let stateless = self.message.stateless_revision().is_some();
        // Whoever asks for a task can read only a task or an error.
        if !stateless && self.message.param("task").is_some() {
            return Message::error(Some(id), INVALID_PARAMS, reason);
        }
        let content = [text_block(&format!("hexward: {reason}"))];
        let result = match stateless {
            true => json!({ "resultType": "complete", "content": content, "isError": true }),
            false => json!({ "content": content, "isError": true }),
        };
        Message::result(id, result)
    }
}

pub fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn misreadable(what: &str, name: &str, meant: &str) -> String {
    format!("has {what} {:?}, which the server might read as {:?}", shortened(name, 80), shortened(meant, 80))
}
