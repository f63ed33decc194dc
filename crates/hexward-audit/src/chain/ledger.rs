//! The ledger is a chain like any other, whose records say which sessions exist. It is what exposes a session
//! that was deleted whole.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Digest, FORMAT, Fault, Head, PublicKey, SecretKey, Signature};
use crate::{Event, Layer};

/// The ledger's name where a session's would stand. No session can be called so.
pub(crate) const LEDGER: &str = "@ledger";

/// The context of a ledger record.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Entry {
    Opened {
        session: String,
        origin: Digest,
    },
    Pruned {
        session: String,
        reason: String,
        timestamp: String,
        /// What is left of the session.
        head: Option<Box<Head>>,
        signature: Signature,
    },
}

impl Entry {
    pub(crate) fn pruned(
        session: &str,
        head: Option<&Head>,
        reason: String,
        now: Timestamp,
        key: &SecretKey,
    ) -> Self {
        let timestamp = format!("{now:.6}");
        let hash = head.map(|head| head.hash.to_string()).unwrap_or_default();
        let statement = format!("hexward audit {FORMAT} pruned\n{session}\n{hash}\n{timestamp}\n{reason}\n");
        let signature = key.sign(statement.as_bytes());
        Self::Pruned {
            session: session.to_owned(),
            reason,
            timestamp,
            head: head.cloned().map(Box::new),
            signature,
        }
    }

    pub(crate) fn event(&self) -> Event {
        let decision = match self {
            Self::Opened { .. } => "opened",
            Self::Pruned { .. } => "pruned",
        };
        Event::new(Layer::Audit, decision, json!(self))
    }

    pub(crate) fn from_line(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Record {
            context: Entry,
        }
        serde_json::from_slice(line).ok().map(|record: Record| record.context)
    }
}

/// The ledger's note that a key was replaced.
pub(crate) fn rotation_event(retired: PublicKey, key: PublicKey) -> Event {
    Event::new(Layer::Audit, "rotated", json!({ "kind": "key", "retired": retired, "key": key }))
}

/// The sessions that must exist, by the ledger's account.
#[derive(Default)]
pub(crate) struct Roster {
    live: BTreeMap<String, Digest>,
    /// Opened a second time with no pruning in between: the first chain is gone.
    replaced: BTreeSet<String>,
}

impl Roster {
    pub(crate) fn note(&mut self, entry: Entry) {
        match entry {
            Entry::Opened { session, origin } => {
                if self.live.get(&session).is_some_and(|earlier| *earlier != origin) {
                    self.replaced.insert(session.clone());
                }
                self.live.insert(session, origin);
            }
            Entry::Pruned { session, .. } => {
                self.live.remove(&session);
                self.replaced.remove(&session);
            }
        }
    }

    pub(crate) fn lists(&self, session: &str) -> bool {
        self.live.contains_key(session)
    }

    /// What the ledger holds against a chain that is sound in itself.
    pub(crate) fn objection(&self, head: &Head) -> Option<Fault> {
        match self.live.get(&head.session_id) {
            None => Some(Fault::Unlisted),
            Some(origin) if *origin != head.origin || self.replaced.contains(&head.session_id) => {
                Some(Fault::Deleted)
            }
            Some(_) => None,
        }
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = (&str, Digest)> {
        self.live.iter().map(|(session, origin)| (session.as_str(), *origin))
    }
}
