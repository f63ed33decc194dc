//! One replica's state, and who is calling it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::http::Lanes;
use crate::metrics::Metrics;
use crate::model::{Presented, Tenant, Token, TokenInfo};
use crate::problem::Problem;
use crate::quota::{Quotas, Slot};
use crate::registry::Registry;
use crate::sessions::Guards;

/// How far a stop has come.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    /// No connection is accepted and no ask waits. Commands may finish.
    Draining = 1,
    /// The time for that is up.
    Killing = 2,
}

pub(crate) struct Service {
    pub(crate) registry: Registry,
    pub(crate) guards: Guards,
    pub(crate) quotas: Quotas,
    pub(crate) metrics: Metrics,
    pub(crate) lanes: Lanes,
    stop: AtomicU8,
}

/// The holder of a live token, within its tenant's quota.
pub(crate) struct Caller {
    pub(crate) tenant: Arc<Tenant>,
    /// Changes whenever the tenant does.
    pub(crate) revision: i64,
    pub(crate) token: TokenInfo,
    _request: Slot,
}

impl Service {
    pub(crate) fn new(registry: Registry) -> Self {
        let (guards, quotas, metrics, lanes, stop) = Default::default();
        Self { registry, guards, quotas, metrics, lanes, stop }
    }

    pub(crate) fn authenticate(&self, bearer: &str) -> Result<Caller, Problem> {
        let store = &self.registry.store;
        let presented = Presented::parse(bearer).ok_or_else(Problem::unauthorized)?;
        let found = store.peek::<Token>(presented.tenant, presented.id)?;
        let (token, _) =
            found.filter(|(token, _)| token.admits(&presented)).ok_or_else(Problem::unauthorized)?;
        let token = token.info.clone();
        let found = store.peek::<Tenant>(&token.tenant, &token.tenant)?;
        let (tenant, revision) =
            found.filter(|(tenant, _)| tenant.removed_at.is_none()).ok_or_else(Problem::unauthorized)?;
        Ok(Caller { _request: self.quotas.request(&tenant)?, tenant, revision, token })
    }

    pub(crate) fn advance(&self, stop: Stop) {
        self.stop.store(stop as u8, Ordering::Relaxed);
    }

    pub(crate) fn has_reached(&self, stop: Stop) -> bool {
        self.stop.load(Ordering::Relaxed) >= stop as u8
    }
}
