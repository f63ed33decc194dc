//! The format, the hash chain and its verifier. Nothing here touches a file or a clock, so any store can use it.

mod checker;
mod digest;
pub(crate) mod event;
mod fault;
mod head;
mod history;
mod key;
mod ledger;
mod line;
mod retention;
mod stored_head;
mod witness;

pub(crate) use checker::{Checked, Checker};
pub(crate) use digest::Digest;
pub use fault::Fault;
pub(crate) use head::{Head, Link};
pub use history::{KeyHistory, RetiredKey};
pub use key::PublicKey;
pub(crate) use key::{Purpose, SecretKey, Signature};
pub(crate) use ledger::{Entry, LEDGER, Roster, rotation_event};
pub(crate) use line::{Draft, Line, MAX_LINE, TORN_MARK, TornRun, escape_where};
pub(crate) use retention::{Age, Retention};
pub(crate) use stored_head::{Found, State, StoredHead};
pub(crate) use witness::Witnesses;

/// The version of records, heads and bundles that this release writes.
pub(crate) const FORMAT: u32 = 1;
