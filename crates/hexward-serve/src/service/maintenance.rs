//! What no request waits for: expiring asks, ending sessions that nobody can use, forgetting the old, and
//! forwarding from the database. Every replica does it, and none minds another having been first.

use std::sync::Weak;
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::Service;
use crate::Error;
use crate::model::{Alert, Approval, Session, Tenant, TokenInfo};

const TICK: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const TICKS_BETWEEN_ROUNDS: u64 = 30;
/// The audit log keeps them all; these bound only what the page lists.
const KEEP_APPROVAL_SECONDS: u64 = 3600;
const KEEP_LATEST_APPROVALS: usize = 200;
const KEEP_LATEST_APPROVAL_SECONDS: u64 = 7 * 86_400;
const KEEP_SESSION_SECONDS: u64 = 90 * 86_400;
const KEEP_ALERTS: usize = 200;

pub(crate) fn run(service: &Weak<Service>) {
    if service.upgrade().is_some_and(|service| service.registry.is_shared()) {
        let service = service.clone();
        let started = thread::Builder::new().name("forwarding".into()).spawn(move || forward(&service));
        started.map(drop).unwrap_or_else(crate::log);
    }
    for tick in 0.. {
        thread::sleep(TICK);
        let Some(service) = service.upgrade() else { return };
        service.guards.evict_expired();
        service.refresh_busy_quotas().unwrap_or_else(crate::log);
        service.work_off_backlog();
        if tick % TICKS_BETWEEN_ROUNDS == 0 {
            for tenant in service.registry.every_tenant().unwrap_or_default() {
                service.clean_up(&tenant).unwrap_or_else(crate::log);
            }
        }
    }
}

/// On a thread of its own, since a destination may take long to answer.
fn forward(service: &Weak<Service>) {
    while let Some(service) = service.upgrade() {
        let began = Instant::now();
        for tenant in service.registry.every_tenant().unwrap_or_default() {
            let failures = match service.registry.forward(&tenant) {
                Ok(deliveries) => deliveries
                    .into_iter()
                    .filter_map(|to| Some(format!("{}: {}", to.destination, to.error?)))
                    .collect(),
                Err(error) => vec![error.to_string()],
            };
            for failure in failures {
                crate::log(format_args!("tenant {}: records wait to be forwarded: {failure}", tenant.name));
            }
        }
        drop(service);
        // Looking through many sessions must not keep a processor busy.
        thread::sleep((began.elapsed() * 4).clamp(TICK, MAX_PAUSE));
    }
}

impl Service {
    fn clean_up(&self, tenant: &Tenant) -> Result<(), Error> {
        let (store, name) = (&self.registry.store, tenant.name.as_str());
        for (newer, approval) in self.approvals(tenant)?.iter().rev().enumerate() {
            let is_latest = newer < KEEP_LATEST_APPROVALS;
            let seconds = if is_latest { KEEP_LATEST_APPROVAL_SECONDS } else { KEEP_APPROVAL_SECONDS };
            if approval.expires_at.after(seconds).has_passed() {
                store.remove::<Approval>(name, &approval.id)?;
            }
        }
        self.clean_up_runs(tenant)?;
        self.forget_old_keys(tenant)?;
        self.remove_abandoned_uploads(tenant);
        for alert in store.list::<Alert>(name)?.iter().rev().skip(KEEP_ALERTS) {
            store.remove::<Alert>(name, &alert.id)?;
        }
        self.registry.forget_ended_tokens(tenant)?;
        self.clean_up_sessions(tenant)
    }

    fn clean_up_sessions(&self, tenant: &Tenant) -> Result<(), Error> {
        let store = &self.registry.store;
        // Listed before the tokens, so that no session is newer than what is known of them.
        let sessions = store.list::<Session>(&tenant.name)?;
        let mut live = self.registry.tokens(tenant)?;
        live.retain(|token| token.may_return() && tenant.removed_at.is_none());
        let places = self.registry.dirs(tenant).home_places()?;
        for session in sessions {
            let can_use = |token: &TokenInfo| {
                token.id == session.token || (token.user == session.user && !session.is_standing())
            };
            match session.ended_at {
                None if live.iter().any(can_use) => {}
                None => drop(self.end_session(tenant, &session, self.registry.operator_for(tenant))?),
                Some(_) if fs::exists(places.session_tmp(&session.id)).unwrap_or(false) => {
                    self.remove_session_files(tenant, &session.id)?;
                }
                Some(end)
                    if end.after(KEEP_SESSION_SECONDS).has_passed()
                        && !(session.is_standing() && live.iter().any(can_use)) =>
                {
                    store.remove::<Session>(&tenant.name, session.id.as_str())?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}
