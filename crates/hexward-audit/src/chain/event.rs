//! What is recorded, and on whose behalf.

use std::borrow::Cow;
use std::fmt;

use hexward_core::redact::Redactor;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Digest, Draft, MAX_LINE};

/// Longer strings are cut, and their length and digest kept. A context that is still too large is cut harder.
const STRING_LIMITS: [usize; 3] = [32 << 10, 2 << 10, 128];
const LIST_LIMIT: usize = 256;
/// Well below the depth at which JSON parsers give up.
const DEPTH_LIMIT: usize = 32;
const NAME_LIMIT: usize = 256;

/// The part of hexward that speaks in a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layer {
    /// Decisions, approvals, and the results of calls.
    Permission,
    /// The classifier's verdicts.
    Classifier,
    /// Calls of hooks.
    Hook,
    /// What the sandbox ran and refused.
    Sandbox,
    /// Connections allowed and refused.
    Network,
    /// Uses of credentials.
    Credential,
    /// Settings and trust.
    Settings,
    /// The log about itself: alerts, the end of a session, recovery, pruning.
    Audit,
}

impl fmt::Display for Layer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Permission => "permission",
            Self::Classifier => "classifier",
            Self::Hook => "hook",
            Self::Sandbox => "sandbox",
            Self::Network => "network",
            Self::Credential => "credential",
            Self::Settings => "settings",
            Self::Audit => "audit",
        })
    }
}

/// Something to record.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) layer: Layer,
    pub(crate) decision: Cow<'static, str>,
    pub(crate) context: Value,
}

impl Event {
    /// `decision` is one word, such as `allow`, `ask` or `deny`. `context` is an object with a `kind`.
    pub fn new(layer: Layer, decision: impl Into<Cow<'static, str>>, context: Value) -> Self {
        let context = if context.is_object() { context } else { json!({ "value": context }) };
        Self { layer, decision: decision.into(), context }
    }

    /// Redacts before it clips, since half a secret would no longer be recognised.
    pub(crate) fn draft(&mut self, session: &str, actor: &Actor, redactor: &Redactor) -> Draft {
        redactor.value(&mut self.context);
        self.decision = clipped(&redactor.text(&self.decision), NAME_LIMIT).into_owned().into();
        for limit in STRING_LIMITS {
            clip(&mut self.context, limit, DEPTH_LIMIT);
            let draft = Draft::new(session, actor, self);
            if draft.len() <= MAX_LINE / 2 {
                return draft;
            }
        }
        let kind = self.context.get("kind").and_then(Value::as_str);
        self.context = json!({"kind": kind, "clipped": clipped(&self.context.to_string(), 4096)});
        Draft::new(session, actor, self)
    }
}

/// Something to record that is part of the way to the log.
pub(crate) enum Staged {
    Event(Event),
    /// It had nothing to redact or clip, and no alert follows from it.
    Drafted(Draft),
}

impl Staged {
    /// Spares the records of every call the making of an [`Event`]. `decision` is no text of an agent's.
    pub(crate) fn of(
        (session, actor, redactor): (&str, &Actor, &Redactor),
        layer: Layer,
        decision: Cow<'static, str>,
        context: &impl Serialize,
    ) -> Self {
        let clean = || redactor.json_if_clean(context, STRING_LIMITS[0], DEPTH_LIMIT);
        let draft = (decision != "deny").then(clean).flatten();
        match draft.map(|context| Draft::of_json(session, actor, layer, &decision, &context)) {
            Some(draft) if draft.len() <= MAX_LINE / 2 => Self::Drafted(draft),
            _ => Self::Event(Event::new(layer, decision, serde_json::to_value(context).unwrap_or_default())),
        }
    }
}

fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let start = text.get(..text.floor_char_boundary(limit)).unwrap_or_default();
    Cow::Owned(format!("{start}…[{} bytes in all, sha256 {}]", text.len(), Digest::of(text.as_bytes())))
}

fn clip(value: &mut Value, limit: usize, depth: usize) {
    match value {
        Value::String(text) if text.len() > limit => *text = clipped(text, limit).into_owned(),
        Value::Array(_) | Value::Object(_) if depth == 0 => *value = "…[nested too deeply]".into(),
        Value::Array(items) => {
            // Only when cutting strings was not enough.
            if limit < STRING_LIMITS[0] && items.len() > LIST_LIMIT + 1 {
                let all = items.len();
                items.truncate(LIST_LIMIT);
                items.push(format!("…[{all} items in all]").into());
            }
            items.iter_mut().for_each(|item| clip(item, limit, depth - 1));
        }
        Value::Object(fields) if limit < STRING_LIMITS[0] && depth < DEPTH_LIMIT && is_sprawling(fields) => {
            *value = clipped(&value.to_string(), limit).into_owned().into();
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| clip(field, limit, depth - 1)),
        _ => {}
    }
}

fn is_sprawling(fields: &serde_json::Map<String, Value>) -> bool {
    fields.len() > LIST_LIMIT || fields.keys().any(|name| name.len() > NAME_LIMIT)
}

/// On whose behalf a session acts. Every record names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    user: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<u32>,
    #[serde(default)]
    token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
}

impl Actor {
    /// A user whom the embedding program has authenticated.
    pub fn new(user: &str) -> Self {
        Self { user: label(user), ..Self::default() }
    }

    /// The user who runs this process: the kernel's user id, and the system's name for it.
    pub fn local() -> Self {
        let uid = rustix::process::getuid().as_raw();
        let name = uzers::get_user_by_uid(uid);
        let user = name.map_or_else(|| format!("uid {uid}"), |user| label(&user.name().to_string_lossy()));
        Self { user, uid: Some(uid), ..Self::default() }
    }

    /// The name of the token with which the user authenticated, never the token itself.
    #[must_use]
    pub fn with_token(self, name: &str) -> Self {
        Self { token: Some(label(name)), ..self }
    }

    /// The tenant to which the user belongs.
    #[must_use]
    pub fn with_tenant(self, name: &str) -> Self {
        Self { tenant: Some(label(name)), ..self }
    }

    /// The agent or host that makes the calls, such as `claude`.
    #[must_use]
    pub fn with_agent(self, name: &str) -> Self {
        Self { agent: Some(label(name)), ..self }
    }

    /// The user's name.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The token's name.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// The tenant's name.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The agent's name.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    pub(crate) fn uid(&self) -> Option<u32> {
        self.uid
    }
}

fn label(name: &str) -> String {
    clipped(&Redactor::new().text(name), NAME_LIMIT).into_owned()
}

pub(crate) fn end_event(how: &'static str) -> Event {
    Event::new(Layer::Audit, how, json!({"kind": "end"}))
}
