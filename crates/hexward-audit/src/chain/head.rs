//! The signed statement of how far a chain has come.

use std::fmt::Write;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Digest, FORMAT, PublicKey, SecretKey, Signature};

/// A place in a chain: a record's number and hash. Number 0 is the chain's random origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) seq: u64,
    pub(crate) hash: Digest,
}

/// Heads are kept apart from the records, and each replaces the one before. Whoever cuts a log short is
/// therefore left with no signature for the shorter log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "head")]
pub(crate) struct Head {
    pub(crate) v: u32,
    pub(crate) session_id: String,
    /// Tells this chain from an earlier one of the same name.
    pub(crate) origin: Digest,
    pub(crate) seq: u64,
    pub(crate) hash: Digest,
    pub(crate) timestamp: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<PublicKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signature: Option<Signature>,
}

impl Head {
    /// The head of a chain that has no record yet.
    pub(crate) fn at_origin(session_id: &str, origin: Digest, now: Timestamp) -> Self {
        Self {
            v: FORMAT,
            session_id: session_id.to_owned(),
            origin,
            seq: 0,
            hash: origin,
            timestamp: format!("{now:.6}"),
            key: None,
            signature: None,
        }
    }

    pub(crate) fn link(&self) -> Link {
        Link { seq: self.seq, hash: self.hash }
    }

    /// Moves the head, which leaves it unsigned.
    pub(crate) fn advance(&mut self, to: Link, now: Timestamp) {
        (self.seq, self.hash, self.timestamp) = (to.seq, to.hash, format!("{now:.6}"));
        (self.key, self.signature) = (None, None);
    }

    pub(crate) fn sign(&mut self, key: &SecretKey) {
        if self.signature.is_none() {
            self.signature = Some(key.sign(self.statement().as_bytes()));
            self.key = Some(key.public());
        }
    }

    pub(crate) fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.key == Some(*key)
            && self.signature.is_some_and(|signature| key.has_signed(self.statement().as_bytes(), &signature))
    }

    pub(crate) fn time(&self) -> Option<Timestamp> {
        self.timestamp.parse().ok()
    }

    fn statement(&self) -> String {
        let Self { v, session_id, origin, seq, hash, timestamp, .. } = self;
        let mut text = String::with_capacity(320);
        // Writing to a string cannot fail.
        let _ = write!(text, "hexward audit {v} head\n{session_id}\n{origin}\n{seq}\n{hash}\n{timestamp}\n");
        text
    }
}
