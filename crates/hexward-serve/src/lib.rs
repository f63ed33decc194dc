//! hexward as a service: tenants, tokens and approvals around [`hexward::Guard`].
//!
//! This crate serves the program `hexward-serve`. Its promise is the HTTP API, not these types.
//!
//! Each module uses only those after it: `server` listens, `api` has the routes, `service` does what they ask,
//! `identity` checks what providers vouch for, `registry` knows the tenants and their tokens,
//! and `store` keeps the objects of `model`.

mod api;
mod error;
mod identity;
mod metrics;
mod model;
mod problem;
mod registry;
mod server;
mod service;
mod store;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use api::openapi;
pub use error::Error;
#[cfg(target_os = "linux")]
use hexward_env::http::tls_provider;
pub use model::{Profile, Quotas, Role, Subject, Tenant, Time, TokenInfo};
pub use registry::{Registry, Rotation, Storage, prepare_key, prune, rotate_keys};
pub use server::{Server, ServerOptions};
pub use store::migrate;

/// Elsewhere the library uses the system's TLS, which cannot serve these connections.
#[cfg(not(target_os = "linux"))]
#[expect(deprecated, reason = "as on Linux")]
fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// No code under this crate's locks panics halfway through a change.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A line for the operator. An outage fails every request alike, so a repeat waits a while.
fn log(message: impl Display) {
    static LAST: Mutex<Option<(String, Instant)>> = Mutex::new(None);
    let line = format!("hexward: {}\n", hexward_core::text::printable(&message.to_string()));
    let mut last = locked(&LAST);
    if last.as_ref().is_none_or(|(said, at)| *said != line || at.elapsed() > Duration::from_secs(10)) {
        // If standard error is closed, there is nowhere left to say so.
        let _ = io::stderr().write_all(line.as_bytes());
        *last = Some((line, Instant::now()));
    }
}
