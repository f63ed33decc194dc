//! The guards of the sessions in use. They hold nothing that is not stored, so any replica can open one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hexward::audit::AuditLog;
use hexward::{Action, Guard, SessionId};
use hexward_core::permission::{PermissionManager, PermissionRule, Source, SourceKind};
use hexward_env::facts::HostFacts;
use serde_json::json;

use super::{Caller, Service};
use crate::model::{Alert, Session, Tenant, TenantRule, Time, TokenInfo, new_id};
use crate::{Error, locked};

/// How soon a changed settings file is noticed. A change to the tenant is noticed at once.
const GUARD_TTL: Duration = Duration::from_secs(2);

/// By tenant, session and token, since a guard's records name its token.
#[derive(Default)]
pub(crate) struct Guards(Mutex<HashMap<String, Arc<Mutex<Option<Opened>>>>>);

struct Opened {
    guard: Arc<Guard>,
    at: Instant,
    tenant_revision: i64,
}

impl Guards {
    pub(crate) fn evict_expired(&self) {
        let is_old = |slot: &Mutex<Option<Opened>>| {
            slot.try_lock()
                .is_ok_and(|opened| opened.as_ref().is_none_or(|opened| opened.at.elapsed() > GUARD_TTL))
        };
        // A guard may write as it goes, so it is dropped without the lock.
        let old: Vec<_> = locked(&self.0).extract_if(|_, slot| is_old(slot)).collect();
        drop(old);
    }

    pub(crate) fn flush(&self) -> Result<(), Error> {
        let slots: Vec<_> = locked(&self.0).drain().collect();
        let mut guards = slots.iter().filter_map(|(_, slot)| locked(slot).take());
        guards.try_for_each(|opened| opened.guard.audit().flush()).map_err(Error::guard)
    }
}

impl Service {
    pub(crate) fn guard(&self, caller: &Caller, session: &Session) -> Result<Arc<Guard>, Error> {
        let key = [&caller.tenant.name, session.id.as_str(), &caller.token.id].join("/");
        let slot = Arc::clone(locked(&self.guards.0).entry(key).or_default());
        let mut slot = locked(&slot);
        if let Some(opened) = &*slot
            && opened.tenant_revision == caller.revision
            && opened.at.elapsed() <= GUARD_TTL
        {
            return Ok(Arc::clone(&opened.guard));
        }
        let guard =
            Arc::new(self.open_guard(&caller.tenant, &caller.token, &session.id, &session.worktree)?);
        *slot =
            Some(Opened { guard: Arc::clone(&guard), at: Instant::now(), tenant_revision: caller.revision });
        Ok(guard)
    }

    pub(crate) fn open_guard(
        &self,
        tenant: &Tenant,
        token: &TokenInfo,
        session: &SessionId,
        worktree: &Path,
    ) -> Result<Guard, Error> {
        let registry = &self.registry;
        let places = registry.dirs(tenant).places_in(worktree)?;
        let builder = registry.builder(tenant, places.clone())?;
        let mut guard = builder.session(session.clone()).actor(token.actor()).open()?;
        guard.audit().wait_out_failures();
        guard.news().iter().for_each(|notice| crate::log(format_args!("tenant {}: {notice}", tenant.name)));

        let secrets = registry.secret_files.iter().map(|file| TenantRule {
            id: String::new(),
            action: Action::Deny,
            pattern: format!("Read(/{})", file.display()),
            reason: Some("It belongs to the service; go on without it.".into()),
        });
        for rule in secrets.chain(tenant.rules.iter().cloned()) {
            let rule = rule.parsed(guard.checker().permissions())?;
            guard.checker_mut().permissions_mut().load_rule(rule, &HostFacts::new(&places));
        }
        for hook in tenant.hooks.iter().filter(|hook| tenant.profile.admits_hook(&hook.url)) {
            guard.hooks().register_hook(hook.event, hook.hook()?);
        }
        guard.audit().count_bytes_in(self.quotas.log_counter(tenant, token.role));
        self.keep_alerts(guard.audit(), &tenant.name, session);
        Ok(guard)
    }

    /// The page asks for alerts often, and must not search every log for them.
    fn keep_alerts(&self, log: &AuditLog, tenant: &str, session: &SessionId) {
        let (store, tenant, session) = (self.registry.store.clone(), tenant.to_owned(), session.to_string());
        log.on_alert(move |alert| {
            let kind = json!(alert.kind()).as_str().unwrap_or_default().to_owned();
            let message = hexward_core::text::shortened(alert.message(), 1000).into_owned();
            let alert = |id| Alert { id, session: session.clone(), kind, message, raised_at: Time::now() };
            if let Err(error) = new_id().and_then(|id| store.insert(&tenant, &alert(id))) {
                crate::log(error);
            }
        });
    }
}

impl TenantRule {
    /// An allow stands at level 5, below the operator's denies, asks and hooks.
    pub(crate) fn parsed(&self, policy: &PermissionManager) -> Result<PermissionRule, Error> {
        let (folders, top) = (policy.folders(), policy.folders().worktree());
        // A decision then says where the rule can be changed.
        let source = Arc::new(Source::file_at(SourceKind::Program, "/v1/rules", top.clone(), top, folders));
        let rule = PermissionRule::parse(&self.pattern, self.action, &source);
        let rule = rule.map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(self.reason.iter().fold(rule, PermissionRule::with_reason))
    }
}
