//! An ask that was put to a person.

use std::path::PathBuf;

use hexward_core::redact::Redactor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DecisionJson, Time};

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
    /// The caller stopped waiting, its session ended, or its token or the approver's stopped working.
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
        // The page fetches all recent asks again and again. The decision's record has the whole input.
        for field in self.tool_input.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            if let Value::String(text) = field {
                *text = hexward_core::text::shortened(text, 2000).into_owned();
            }
        }
        Self { state, ..self }
    }
}
