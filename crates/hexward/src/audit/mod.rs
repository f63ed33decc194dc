//! Layer 5: the audit log. A session is its log: a hash chain of records whose head is signed.
//!
//! [`AuditLog`] writes one session. [`Trail`] reads and verifies them all.

mod alert;
pub(crate) mod archive;
mod chain;
mod config;
mod error;
mod event;
pub(crate) mod export;
pub(crate) mod external;
pub(crate) mod forward;
mod key_file;
mod log;
mod notify;
pub(crate) mod permit;
mod queue;
mod record;
mod store;
pub(crate) mod trail;
pub(crate) mod upkeep;
mod verifier;

pub use alert::{Alert, AlertKind};
use archive::Archive;
pub(crate) use chain::Digest;
pub use chain::{Fault, PublicKey};
pub(crate) use config::KEYS;
pub use error::AuditError;
pub(crate) use event::Staged;
pub use event::{Actor, Event, Layer};
pub(crate) use external::External;
pub use log::AuditLog;
pub use record::{Filter, Record};
pub use trail::{Finding, Reader, Trail, Verification, Verify};
