//! One replica: its state, who is calling it, and what it does for them.

mod approvals;
mod approver_rights;
mod ask;
mod backlog;
mod capture;
mod guards;
mod history;
mod idempotency;
mod identities;
mod kept_output;
pub(crate) mod maintenance;
mod quota;
mod request;
mod resources;
mod runner;
mod scan;
mod sessions;
mod staging;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

pub(crate) use self::approver_rights::is_secret_file;
pub(crate) use self::ask::{AskOptions, Settled, settle};
use self::backlog::Backlog;
pub(crate) use self::capture::Sink;
use self::guards::Guards;
pub(crate) use self::kept_output::{Piece, read_kept};
use self::quota::RequestQuotas;
pub(crate) use self::quota::Slot;
pub(crate) use self::request::{Content, JSON, JSON_LINES, Reply, Request, line, to_json};
use self::resources::Resources;
pub(crate) use self::runner::{Ran, Runner, Terms};
use self::scan::Scans;
pub(crate) use self::scan::{Scan, version};
pub(crate) use self::sessions::{CallScope, SessionOptions};
pub(crate) use self::staging::Staged;
use crate::Error;
use crate::identity::Providers;
use crate::metrics::Metrics;
use crate::model::{PresentedToken, Tenant, Token, TokenInfo};
use crate::problem::Problem;
use crate::registry::{Lineage, Registry};

/// How far a shutdown has come.
#[derive(Clone, Copy)]
pub(crate) enum Shutdown {
    /// No connection is accepted and no ask waits. Commands may finish.
    Draining = 1,
    /// The time for that is up.
    Killing = 2,
}

pub(crate) struct Service {
    pub(crate) registry: Registry,
    pub(crate) providers: Providers,
    pub(crate) has_operator_api: bool,
    pub(crate) guards: Guards,
    quotas: RequestQuotas,
    resources: Resources,
    pub(crate) metrics: Metrics,
    shutdown: AtomicU8,
    /// Each command that runs here holds a receiver.
    pub(crate) commands: tokio::sync::watch::Sender<()>,
    backlog: Backlog,
    pub(crate) scans: Scans,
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
    pub(crate) fn new(registry: Registry, providers: Providers, has_operator_api: bool) -> Self {
        let (guards, quotas, resources, metrics, shutdown, commands, backlog, scans) = Default::default();
        Self {
            registry,
            providers,
            has_operator_api,
            guards,
            quotas,
            resources,
            metrics,
            shutdown,
            commands,
            backlog,
            scans,
        }
    }

    pub(crate) fn authenticate(&self, bearer: &str) -> Result<Caller, Problem> {
        let (tenant, revision, Lineage { token, issuers }) = self.identify(bearer)?;
        Ok(Caller { _request: self.quotas.request(&tenant, token.role)?, tenant, revision, token, issuers })
    }

    /// Room for a large body, which only the holder of a live token gets.
    pub(crate) fn admit_upload(&self, bearer: &str) -> Result<Slot, Problem> {
        let (tenant, _, lineage) = self.identify(bearer)?;
        self.quotas.upload(&tenant, lineage.token.role)
    }

    /// The tenant and its revision, and the live token.
    fn identify(&self, bearer: &str) -> Result<(Arc<Tenant>, i64, Lineage), Problem> {
        if self.providers.takes_as_jwt(bearer) {
            return self.identify_by_jwt(bearer);
        }
        let store = &self.registry.store;
        let presented = PresentedToken::parse(bearer).ok_or_else(Problem::unauthorized)?;
        let found = store.get_shared::<Token>(presented.tenant, presented.id)?;
        let (token, _) =
            found.filter(|(token, _)| token.matches(&presented)).ok_or_else(Problem::unauthorized)?;
        let (tenant, revision) = self.present_tenant(presented.tenant)?.ok_or_else(Problem::unauthorized)?;
        let lineage = self.registry.lineage_of(&tenant, Token::clone(&token))?;
        if lineage.token.is_live() { Ok((tenant, revision, lineage)) } else { Err(Problem::unauthorized()) }
    }

    /// With its revision, unless it was removed.
    pub(crate) fn present_tenant(&self, name: &str) -> Result<Option<(Arc<Tenant>, i64)>, Error> {
        Ok(self
            .registry
            .store
            .get_shared::<Tenant>(name, name)?
            .filter(|(tenant, _)| tenant.removed_at.is_none()))
    }

    pub(crate) fn enter(&self, phase: Shutdown) {
        self.shutdown.store(phase as u8, Ordering::Relaxed);
    }

    pub(crate) fn has_reached(&self, phase: Shutdown) -> bool {
        self.shutdown.load(Ordering::Relaxed) >= phase as u8
    }
}
