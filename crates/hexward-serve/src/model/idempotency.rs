//! What is kept of a request with an `Idempotency-Key`.

use serde::{Deserialize, Serialize};

use super::Time;

/// A key whose request has begun to act.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SpentKey {
    /// The SHA-256 of the user and the key.
    pub(crate) id: String,
    /// The SHA-256 of the request.
    pub(crate) digest: String,
    /// The id that its answer will have.
    pub(crate) answer: String,
    pub(crate) run: Option<String>,
    /// When the request was last known to be under way.
    pub(crate) seen_at: Time,
}

/// Apart from its key, so that answers can make room for others while their keys stay spent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct KeptAnswer {
    pub(crate) id: String,
    pub(crate) status: u16,
    pub(crate) content_type: String,
    pub(crate) body: String,
}
