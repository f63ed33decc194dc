//! Layer 5: the audit log. A session is its log: a hash chain of records whose head is signed.
//!
//! [`AuditLog`] writes one session. [`Trail`] reads and verifies them all.

mod alert;
mod chain;
mod config;
mod error;
mod event;
mod export;
mod external;
mod forward;
mod key_file;
mod log;
mod notify;
mod queue;
mod record;
mod store;
mod trail;
mod upkeep;

pub use alert::{Alert, AlertKind};
pub use chain::{Fault, PublicKey};
pub(crate) use config::KEYS;
pub use error::AuditError;
pub use event::{Actor, Event, Layer};
#[doc(hidden)]
pub use export::Format;
#[doc(hidden)]
pub use external::{Extension, External, Storage};
#[doc(hidden)]
pub use forward::Delivery;
pub use log::AuditLog;
pub use record::{Filter, Record};
#[doc(hidden)]
pub use trail::Pruning;
pub use trail::{Finding, Reader, Trail, Verification, Verify};
#[doc(hidden)]
pub use upkeep::run_upkeep_in_child_processes;
