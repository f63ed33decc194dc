//! One replica's state, and who is calling it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::http::Lanes;
use crate::metrics::Metrics;
use crate::model::{Presented, Tenant, Token, TokenInfo};
use crate::problem::Problem;
use crate::quota::{Quotas, Slot};
use crate::registry::{Lineage, Registry};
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
    /// The ids of the tokens that it descends from, the nearest first.
    pub(crate) issuers: Vec<String>,
    _request: Slot,
}

impl Caller {
    pub(crate) fn lineage(&self) -> Lineage {
        Lineage { token: self.token.clone(), issuers: self.issuers.clone() }
    }
}

impl Service {
    pub(crate) fn new(registry: Registry) -> Self {
        let (guards, quotas, metrics, lanes, stop) = Default::default();
        Self { registry, guards, quotas, metrics, lanes, stop }
    }

    pub(crate) fn authenticate(&self, bearer: &str) -> Result<Caller, Problem> {
        let (tenant, revision, Lineage { token, issuers }) = self.identify(bearer)?;
        Ok(Caller { _request: self.quotas.request(&tenant)?, tenant, revision, token, issuers })
    }

    /// The tenant and its revision, and the live token.
    pub(crate) fn identify(&self, bearer: &str) -> Result<(Arc<Tenant>, i64, Lineage), Problem> {
        let store = &self.registry.store;
        let presented = Presented::parse(bearer).ok_or_else(Problem::unauthorized)?;
        let found = store.peek::<Token>(presented.tenant, presented.id)?;
        let (token, _) =
            found.filter(|(token, _)| token.matches(&presented)).ok_or_else(Problem::unauthorized)?;
        let found = store.peek::<Tenant>(presented.tenant, presented.tenant)?;
        let (tenant, revision) =
            found.filter(|(tenant, _)| tenant.removed_at.is_none()).ok_or_else(Problem::unauthorized)?;
        let lineage = self.registry.lineage_of(&tenant, Token::clone(&token))?;
        if lineage.token.is_live() { Ok((tenant, revision, lineage)) } else { Err(Problem::unauthorized()) }
    }

    pub(crate) fn advance(&self, stop: Stop) {
        self.stop.store(stop as u8, Ordering::Relaxed);
    }

    pub(crate) fn has_reached(&self, stop: Stop) -> bool {
        self.stop.load(Ordering::Relaxed) >= stop as u8
    }
}
