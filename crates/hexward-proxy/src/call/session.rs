//! What a session's commands share.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use tokio::task::JoinHandle;

use super::Call;
use super::names::Addresses;
use crate::lock;
use crate::tls::Authority;

#[derive(Default)]
pub(crate) struct Session {
    calls: Mutex<Vec<Arc<Call>>>,
    supervisors: AtomicUsize,
    authority: OnceCell<Authority>,
    /// The task that serves each exposed port.
    pub exposed: Mutex<HashMap<u16, JoinHandle<()>>>,
    pub addresses: Addresses,
}

impl Session {
    /// For the supervisor that started this process.
    pub fn new() -> Arc<Self> {
        Arc::new(Self { supervisors: 1.into(), ..Self::default() })
    }

    /// Counts another supervisor in, unless the last has left.
    pub fn join(&self) -> bool {
        let one_more = |count: usize| (count > 0).then_some(count + 1);
        self.supervisors.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok()
    }

    pub fn calls(&self) -> Vec<Arc<Call>> {
        lock(&self.calls).clone()
    }

    pub fn add(&self, call: Arc<Call>) {
        lock(&self.calls).push(call);
    }

    pub fn remove(&self, call: &Arc<Call>) {
        lock(&self.calls).retain(|other| !Arc::ptr_eq(other, call));
    }

    /// Counts a supervisor out, and says whether it was the last. After that, none is let in.
    pub fn leave(&self) -> bool {
        self.supervisors.fetch_sub(1, Ordering::SeqCst) == 1
    }

    pub async fn authority(&self) -> io::Result<&Authority> {
        self.authority.get_or_try_init(async || Authority::new()).await
    }
}
