//! Hooks that are functions of the client, and the events that it raises.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hexward::Action;
use hexward::hooks::{Event, Hook, HookInput, Reply};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::client::Client;
use super::fault::Fault;
use super::server::CURRENT;
use super::session::{ForModel, Session};

/// Bounds a hook that causes its own event. Where the event belongs to a request, the client prevents that.
const MOST_WAITING_WITHOUT_REQUEST: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewHook {
    hook: u64,
    name: String,
    event: Event,
    matcher: Option<String>,
    priority: Option<i32>,
    veto: bool,
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookNumber {
    hook: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Raised {
    event: Event,
    payload: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Said {
    action: Option<Action>,
    reason: Option<String>,
    rewrite: Option<Value>,
    context: Option<String>,
}

struct Relay {
    client: Arc<Client>,
    number: u64,
    waiting_without_request: AtomicUsize,
}

pub fn add(session: &Session, new: NewHook) -> Result<(), Fault> {
    let relay =
        Relay { client: Arc::clone(&session.client), number: new.hook, waiting_without_request: 0.into() };
    let mut hook = Hook::relayed(new.name, move |input, limit| relay.call(input, limit));
    if let Some(matcher) = &new.matcher {
        hook = hook.matcher(matcher).map_err(Fault::bad_request)?;
    }
    if let Some(seconds) = new.timeout_seconds {
        hook = hook.timeout(Duration::try_from_secs_f64(seconds).map_err(Fault::bad_request)?);
    }
    hook = new.priority.into_iter().fold(hook, Hook::priority);
    session.add_hook(new.hook, new.event, if new.veto { hook.veto() } else { hook });
    Ok(())
}

pub fn remove(session: &Session, HookNumber { hook }: HookNumber) -> bool {
    session.remove_hook(hook)
}

pub fn raise(session: &Session, Raised { event, payload }: Raised) -> Result<Value, Fault> {
    let guard = session.guard();
    let outcome = guard.hooks().raise(event, payload.into(), guard.session())?;
    session.tell_user(outcome.notes());
    let mut result = json!(ForModel::from(outcome.notes()));
    if let Some(fields) = result.as_object_mut() {
        fields.insert("refusal".into(), outcome.refusal().into());
        fields.insert("payload".into(), outcome.payload().clone());
    }
    Ok(result)
}

impl Relay {
    fn call(&self, input: &HookInput, limit: Duration) -> Result<Reply, String> {
        if let Some(request) = CURRENT.get() {
            return self.ask(Some(request), input, limit);
        }
        let reply = match self.waiting_without_request.fetch_add(1, Ordering::SeqCst) {
            MOST_WAITING_WITHOUT_REQUEST.. => {
                Err("too many of its calls are waiting; it may be causing its own event".into())
            }
            _ => self.ask(None, input, limit),
        };
        self.waiting_without_request.fetch_sub(1, Ordering::SeqCst);
        reply
    }

    fn ask(&self, request: Option<u64>, input: &HookInput, limit: Duration) -> Result<Reply, String> {
        let (began, message) =
            (Instant::now(), json!({ "id": request, "hook": self.number, "payload": input.payload() }));
        let is_late = || (began.elapsed() > limit).then(|| format!("it did not answer within {limit:?}"));
        let said: Said = serde_json::from_str(self.client.call_back(message, is_late)?.get())
            .map_err(|error| format!("its answer is not understood: {error}"))?;
        let reason = said.reason.unwrap_or_default();
        let reply = match said.action {
            None => Reply::pass(),
            Some(Action::Allow) => Reply::allow(),
            Some(Action::Ask) => Reply::ask(reason),
            Some(Action::Deny) => Reply::deny(reason),
        };
        let reply = said.rewrite.into_iter().fold(reply, Reply::rewrite);
        Ok(said.context.into_iter().fold(reply, Reply::with_context))
    }
}
