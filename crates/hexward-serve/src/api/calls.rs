//! Calls that the agent's own program carries out: deciding them, and what comes before and after.

use hexward::ToolCall;
use hexward::hooks::{Event, Notes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Request;
use super::route::Rest;
use crate::approvals::{Patience, Settled, settle};
use crate::model::{Role, Verdict};
use crate::problem::Problem;
use crate::sessions::{Scene, Whereabouts};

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
    #[serde(flatten)]
    at: Whereabouts,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CallToAuthorize {
    #[serde(flatten)]
    call: Call,
    #[serde(flatten)]
    patience: Patience,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Authorization {
    /// Run the call only if this is true.
    allowed: bool,
    /// The input to run it with, which a hook may have rewritten.
    tool_input: Value,
    /// If it is not allowed, what to tell the agent.
    refusal: Option<String>,
    decision: Verdict,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CallWithOutput {
    #[serde(flatten)]
    call: Call,
    output: Value,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Finished {
    /// What the agent may see.
    output: Value,
    #[serde(flatten)]
    remarks: Remarks,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Happening {
    /// `UserPromptSubmit`, `Notification`, `SubagentStart`, `SubagentStop`, `SessionStart`, `Stop`, `Resume`,
    /// `Idle`, or `Extension1` to `Extension3`.
    #[schemars(with = "String")]
    event: Event,
    #[serde(default)]
    payload: Map<String, Value>,
    #[serde(flatten)]
    at: Whereabouts,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Heard {
    /// Which hook refused and why, if one did.
    refusal: Option<String>,
    /// The payload as the last hook left it.
    payload: Value,
    #[serde(flatten)]
    remarks: Remarks,
}

/// What hooks said beside their decisions.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Remarks {
    /// From hooks, for the model.
    context: Vec<String>,
    /// Why the agent should stop altogether, if a hook said so.
    halt: Option<String>,
}

impl From<Notes> for Remarks {
    fn from(notes: Notes) -> Self {
        Self { context: notes.context, halt: notes.halt }
    }
}

impl Call {
    fn staged(self, Request { service, caller, .. }: &Request) -> Result<(Scene, ToolCall), Problem> {
        let sandboxed = self.sandboxed == Some(true);
        if sandboxed && caller.token.role != Role::Admin {
            return Err(Problem::forbidden(
                "an agent's token cannot claim to be sandboxed; leave `sandboxed` out, or have POST /v1/run run the command",
            ));
        }
        let Scene { guard, context } = service.scene(caller, &self.at)?;
        Ok((
            Scene { guard, context: context.with_sandbox(sandboxed) },
            ToolCall::new(self.tool_name, self.tool_input),
        ))
    }
}

pub(super) fn check(request: &Request, call: Call) -> Result<Rest<Verdict>, Problem> {
    let (scene, call) = call.staged(request)?;
    let record = scene.guard.decide_in_steps(&call, &scene.context)?;
    Ok(Box::new(move |request| {
        let decision = record(&scene.guard, &scene.context)?.decision;
        request.service.metrics.decided(decision.action());
        Ok(Verdict(decision))
    }))
}

pub(super) fn authorize(request: &Request, input: CallToAuthorize) -> Result<Authorization, Problem> {
    let (mut scene, call) = input.call.staged(request)?;
    let Settled { decision, permit } = settle(request, &mut scene, &call, &input.patience)?;
    let tool_input = decision.call().tool_input().clone();
    Ok(Authorization {
        allowed: permit.is_ok(),
        tool_input,
        refusal: permit.err(),
        decision: Verdict(decision),
    })
}

pub(super) fn finish(request: &Request, input: CallWithOutput) -> Result<Finished, Problem> {
    let (scene, call) = input.call.staged(request)?;
    let outcome = scene.guard.finish(&call, input.output, &scene.context)?;
    Ok(Finished { output: outcome.output, remarks: outcome.notes.into() })
}

pub(super) fn raise(
    request: &Request,
    Happening { event, payload, at }: Happening,
) -> Result<Heard, Problem> {
    let kind = payload.get("notification_type").and_then(Value::as_str);
    if !(AGENTS_EVENTS.contains(&event) || event.is_extension())
        || matches!(kind, Some("alert" | "permission_prompt"))
    {
        return Err(Problem::forbidden(format!(
            "hexward raises this {event} event itself; make the call that leads to it"
        )));
    }
    let scene = request.service.scene(&request.caller, &at)?;
    let outcome = scene.guard.hooks().raise(event, payload.into(), &scene.context)?;
    let (refusal, remarks) = (outcome.refusal().map(str::to_owned), outcome.notes().clone().into());
    Ok(Heard { refusal, payload: outcome.payload().clone(), remarks })
}
