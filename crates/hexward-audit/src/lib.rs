//! Layer 5: the audit log. A session is its log: a hash chain of records whose head is signed.
//!
//! [`AuditLog`] writes one session. [`Trail`] reads and verifies them all.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

mod alert;
mod chain;
mod config;
mod error;
mod log;
mod record;
mod store;
mod trail;
mod verifier;

pub use alert::{Alert, AlertKind};
pub use chain::event::{Actor, Event, Layer};
pub use chain::{Fault, KeyHistory, PublicKey, RetiredKey};
pub use error::AuditError;
pub use log::AuditLog;
pub use log::permit::Permit;
pub use record::{Filter, Record};
pub use store::archive::Archive;
pub use store::external::External;
pub use store::key_ring::KeyRing;
pub use store::storage::{Extender, Extension, KeysInUse, Storage};
pub use trail::export::Format;
pub use trail::forward::Delivery;
pub use trail::upkeep::run_upkeep_in_child_processes;
pub use trail::{Pruning, Reader, Trail, Verify};
pub use verifier::finding::{Finding, Verification};
