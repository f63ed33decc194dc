//! An ask that was put to a person.

use std::path::PathBuf;

use hexward_core::redact::Redactor;
use hexward_core::text::shortened;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DecisionJson, Diff, DiffBase, Risk, Role, Time};

/// Of a list in a shortened decision, such as its suggested rules.
const MAX_LISTED: usize = 10;

/// An ask, and what has come of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) state: ApprovalState,
    pub(crate) session: String,
    pub(crate) user: String,
    /// The id of the token that made the call.
    pub(crate) token: String,
    pub(crate) tool_name: String,
    /// Exact while the ask waits, so that nothing hides from the approver; then redacted and shortened.
    pub(crate) tool_input: Value,
    pub(crate) cwd: PathBuf,
    /// Whether the service runs the call itself, in the sandbox or with its file tools.
    pub(crate) confined: bool,
    /// What a yes grants to this call, in words.
    pub(crate) needs: String,
    #[schemars(with = "DecisionJson")]
    pub(crate) decision: Value,
    /// The SHA-256 of all that a yes is bound to.
    pub(crate) digest: String,
    pub(crate) asked_at: Time,
    pub(crate) expires_at: Time,
    pub(crate) answered_by: Option<Answerer>,
    /// Why a person is asked, in plain words.
    pub(crate) why_asked: Option<String>,
    /// If it was withdrawn, why.
    pub(crate) why_withdrawn: Option<String>,
    /// Null for an agent.
    pub(crate) risk: Option<Risk>,
    /// Of a Write or an Edit. Null for an agent, since it tells of the file's content.
    pub(crate) diff: Option<Diff>,
    /// Stored, and never shown: a hash would let anybody test guesses at what was redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub(crate) diff_base: Option<DiffBase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ApprovalState {
    Waiting,
    /// A person said yes, and the call has not come for it yet.
    Approved,
    Used,
    Refused,
    Expired,
    /// The caller stopped waiting, its session ended, its token or the approver's stopped working, or the file changed
    /// from which its diff was made.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Answerer {
    pub(crate) user: String,
    pub(crate) token: String,
    pub(crate) comment: Option<String>,
}

impl ApprovalState {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Approved => "approved",
            Self::Used => "used",
            Self::Refused => "refused",
            Self::Expired => "expired",
            Self::Withdrawn => "withdrawn",
        }
    }
}

impl Approval {
    pub(crate) fn with_state(mut self, state: ApprovalState) -> Self {
        let redactor = Redactor::new();
        redactor.value(&mut self.tool_input);
        redactor.value(&mut self.decision);
        let reasons = self.risk.iter_mut().flat_map(|risk| &mut risk.reasons);
        for text in reasons.chain(&mut self.why_asked) {
            *text = redactor.text(text).into_owned();
        }
        // Recent asks are read again and again. The decision's record has the whole input.
        Self { state, ..self.shortened(2000) }
    }

    pub(crate) fn withdrawn(self, why: &str) -> Self {
        Self { why_withdrawn: Some(why.to_owned()), ..self.with_state(ApprovalState::Withdrawn) }
    }

    /// Enough for a row of a list, and too little to judge it by.
    pub(crate) fn in_brief(self) -> Self {
        self.shortened(400)
    }

    /// What may leave the service.
    pub(crate) fn shown_to(self, role: Role) -> Self {
        match role {
            Role::Agent => Self { risk: None, diff: None, diff_base: None, ..self },
            _ => Self { diff_base: None, ..self },
        }
    }

    fn shortened(mut self, limit: usize) -> Self {
        shorten(&mut self.tool_input, limit, usize::MAX);
        shorten(&mut self.decision, limit, MAX_LISTED);
        for text in [&mut self.tool_name, &mut self.needs].into_iter().chain(&mut self.why_asked) {
            *text = shortened(text, limit).into_owned();
        }
        let whole = self.tool_input.to_string();
        if whole.len() > limit * 32 {
            self.tool_input = json!({ "input": shortened(&whole, limit) });
        }
        if let Some(diff) = &mut self.diff {
            (diff.hunks, diff.is_complete) = (Vec::new(), false);
        }
        self
    }
}

fn shorten(value: &mut Value, limit: usize, most_items: usize) {
    match value {
        Value::String(text) => *text = shortened(text, limit).into_owned(),
        Value::Array(items) => {
            items.truncate(most_items);
            items.iter_mut().for_each(|item| shorten(item, limit, most_items));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| shorten(field, limit, most_items)),
        _ => {}
    }
}
