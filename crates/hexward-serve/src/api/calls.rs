//! Calls that the agent's own program carries out: deciding them, and what comes before and after.

use hexward::ToolCall;
use hexward::hooks::{Event, Notes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::{DecisionJson, Role};
use crate::problem::Problem;
use crate::service::{AskOptions, CallScope, Request, SessionOptions, Settled, settle};

/// The events that an agent has to tell. The others are hexward's to raise, and would be forgeries.
const AGENTS_EVENTS: [Event; 8] = [
    Event::UserPromptSubmit,
    Event::Notification,
    Event::SubagentStart,
    Event::SubagentStop,
    Event::SessionStart,
    Event::Stop,
    Event::Resume,
    Event::Idle,
];

/// A tool call, as a line of `hexward check --batch`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Call {
    /// Such as `Bash`, `Read`, `WebFetch` or `mcp__server__tool`.
    tool_name: String,
    tool_input: Value,
    /// That the call will run in hexward's sandbox. Only an admin's token may say so.
    sandboxed: Option<bool>,
    /// That the agent's author wrote and named the tool, so that it gets no exemption of a host's tool of that name.
    own: Option<bool>,
    #[serde(flatten)]
    session_options: SessionOptions,
}

/// A tool call that the caller will run itself.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CallToAuthorize {
    #[serde(flatten)]
    call: Call,
    #[serde(flatten)]
    ask_options: AskOptions,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Authorization {
    /// Run the call only if this is true.
    allowed: bool,
    /// The input to run it with, which a hook may have rewritten.
    tool_input: Value,
    /// If it is not allowed, what to tell the agent.
    refusal: Option<String>,
    decision: DecisionJson,
}

/// A tool call that the caller has run, and its output.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CallWithOutput {
    #[serde(flatten)]
    call: Call,
    output: Value,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ToolOutput {
    /// What the agent may see.
    output: Value,
    /// What has failed in the service meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
    #[serde(flatten)]
    notes: HookNotes,
}

/// An event for the hooks.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RaisedEvent {
    /// `UserPromptSubmit`, `Notification`, `SubagentStart`, `SubagentStop`, `SessionStart`, `Stop`, `Resume`,
    /// `Idle`, or `Extension1` to `Extension3`.
    #[schemars(with = "String")]
    event: Event,
    #[serde(default)]
    payload: Map<String, Value>,
    #[serde(flatten)]
    session_options: SessionOptions,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct EventOutcome {
    /// Which hook refused and why, if one did.
    refusal: Option<String>,
    /// The payload as the last hook left it.
    payload: Value,
    #[serde(flatten)]
    notes: HookNotes,
}

/// What hooks said beside their decisions.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct HookNotes {
    /// From hooks, for the model.
    context: Vec<String>,
    /// Why the agent should stop altogether, if a hook said so.
    halt: Option<String>,
}

impl From<Notes> for HookNotes {
    fn from(notes: Notes) -> Self {
        Self { context: notes.context, halt: notes.halt }
    }
}

impl Call {
    fn prepare(self, Request { service, caller, .. }: &Request) -> Result<(CallScope, ToolCall), Problem> {
        let sandboxed = self.sandboxed == Some(true);
        if sandboxed && caller.token.role != Role::Admin {
            return Err(Problem::forbidden(
                "an agent's token cannot claim to be sandboxed; leave `sandboxed` out, or have POST /v1/run run the command",
            ));
        }
        let CallScope { guard, context } = service.scope(caller, &self.session_options)?;
        Ok((
            CallScope { guard, context: context.with_sandbox(sandboxed) },
            ToolCall::new(self.tool_name, self.tool_input).with_own(self.own == Some(true)),
        ))
    }
}

pub(super) fn check(request: &Request, call: Call) -> Result<DecisionJson, Problem> {
    let (scope, call) = call.prepare(request)?;
    request.service.decide(&scope, &call).map(DecisionJson)
}

pub(super) fn authorize(request: &Request, input: CallToAuthorize) -> Result<Authorization, Problem> {
    let (mut scope, call) = input.call.prepare(request)?;
    let Settled { decision, permit, .. } = settle(request, &mut scope, &call, &input.ask_options)?;
    let tool_input = decision.call().tool_input().clone();
    Ok(Authorization {
        allowed: permit.is_ok(),
        tool_input,
        refusal: permit.err(),
        decision: DecisionJson(decision),
    })
}

pub(super) fn finish(request: &Request, input: CallWithOutput) -> Result<ToolOutput, Problem> {
    let (scope, call) = input.call.prepare(request)?;
    let outcome = scope.guard.finish(&call, input.output, &scope.context)?;
    Ok(ToolOutput { output: outcome.output, warning: scope.warning(), notes: outcome.notes.into() })
}

pub(super) fn raise(
    request: &Request,
    RaisedEvent { event, payload, session_options }: RaisedEvent,
) -> Result<EventOutcome, Problem> {
    let kind = payload.get("notification_type").and_then(Value::as_str);
    if !(AGENTS_EVENTS.contains(&event) || event.is_extension())
        || matches!(kind, Some("alert" | "permission_prompt"))
    {
        return Err(Problem::forbidden(format!(
            "hexward raises this {event} event itself; make the call that leads to it"
        )));
    }
    let scope = request.service.scope(&request.caller, &session_options)?;
    let outcome = scope.guard.hooks().raise(event, payload.into(), &scope.context)?;
    let (refusal, notes) = (outcome.refusal().map(str::to_owned), outcome.notes().clone().into());
    Ok(EventOutcome { refusal, payload: outcome.payload().clone(), notes })
}
