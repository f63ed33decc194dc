//! What the service stores. Changing a field here changes the stored format: see `store`.

mod approval;
mod idempotency;
mod preview;
mod quotas;
mod run;
mod schemas;
mod tenant;
mod time;
mod token;

use std::path::PathBuf;

pub(crate) use approval::{Answerer, Approval, ApprovalState};
use hexward::{Mode, SessionId};
pub(crate) use idempotency::{KeptAnswer, SpentKey};
pub(crate) use preview::{Diff, DiffBase, DiffLine, Risk, RiskLevel};
pub use quotas::Quotas;
pub(crate) use run::{Channel, Ending, OutputChunk, Run, RunEnd, SILENCE_SECONDS};
use schemars::JsonSchema;
pub(crate) use schemas::{ActionName, DecisionJson, ModeName};
use serde::{Deserialize, Serialize};
pub use tenant::{Profile, Tenant};
pub(crate) use tenant::{TenantHook, TenantRule};
pub use time::Time;
pub(crate) use token::{Identity, OPERATOR, OperatorToken, PresentedToken, Token};
pub use token::{Role, Subject, TokenInfo};

use crate::Error;

/// Calls that share a log, a mode and a `/tmp`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Session {
    #[schemars(with = "String")]
    pub(crate) id: SessionId,
    /// Every token of this user may make calls in it.
    pub(crate) user: String,
    /// The id of the token that opened it.
    pub(crate) token: String,
    pub(crate) worktree: PathBuf,
    #[schemars(with = "ModeName")]
    pub(crate) mode: Mode,
    /// Whether an admin chose the mode, which may then be looser than the tenant's.
    pub(crate) mode_granted: bool,
    pub(crate) opened_at: Time,
    pub(crate) ended_at: Option<Time>,
}

impl Session {
    /// How the id starts of a session that a token has without opening one.
    pub(crate) const STANDING: &str = "standing-";

    /// A worktree that was taken from its tenant may be another's by now.
    pub(crate) fn is_open_for(&self, tenant: &Tenant) -> bool {
        self.ended_at.is_none()
            && tenant.removed_at.is_none()
            && tenant.profile.worktrees.contains(&self.worktree)
    }

    pub(crate) fn is_standing(&self) -> bool {
        self.id.as_str().starts_with(Self::STANDING)
    }
}

/// A recent anomaly. The audit log keeps them all.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Alert {
    pub(crate) id: String,
    pub(crate) session: String,
    /// Such as `built_in_deny` or `denial_burst`.
    pub(crate) kind: String,
    pub(crate) message: String,
    pub(crate) raised_at: Time,
}

/// The time comes first, so that objects sort by age.
pub(crate) fn new_id() -> Result<String, Error> {
    Ok(format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_hex::<6>()?))
}

pub(crate) fn random_hex<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(std::io::Error::other)
        .map_err(Error::system("get random numbers"))?;
    Ok(hex::encode(bytes))
}

/// Whether the text is safe as a file's name and as a key in the database.
pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
