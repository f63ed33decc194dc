//! A changed tool definition that waits for a person's approval.

use hexward::Guard;
use hexward::audit::{Event, Layer};
use serde_json::{Value, json};

use super::approvals::Approvals;
use super::name::ServerName;
use crate::error::Error;

/// The very definition for which a call was refused, whatever the server has said since.
pub struct RefusedDefinition<'a> {
    guard: &'a Guard,
    approvals: Approvals,
    tool: String,
    definition: Value,
}

impl<'a> RefusedDefinition<'a> {
    /// That of this tool. It is an error if there is none.
    pub fn find(guard: &'a Guard, server: &ServerName, tool: &str) -> Result<Self, Error> {
        let (approvals, tool) = (Approvals::of(guard.places(), server, tool), server.qualify(tool));
        let nothing = || Error::Input(format!("no call of {tool} has been refused for a changed definition"));
        let definition = approvals.held()?.ok_or_else(nothing)?;
        Ok(Self { guard, approvals, tool, definition })
    }

    /// The tool's name in rules.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// What the server said of the tool, or null if it no longer lists it.
    pub fn definition(&self) -> &Value {
        &self.definition
    }

    /// Records a person's approval, after which calls pass again.
    pub fn approve(&self) -> Result<(), Error> {
        let context = json!({ "kind": "approval", "tool": self.tool, "definition": self.definition, "approver": "person" });
        self.guard.audit().append(Event::new(Layer::Permission, "allow", context))?;
        Ok(self.approvals.approve(Some(&self.definition))?)
    }
}
