//! The tenants' quotas on this machine's processes, memory, processors and disk, which the sandbox holds.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use hexward_sandbox::{Quota, QuotaLimits, QuotaTerms, Reservation};

use super::{Caller, Service};
use crate::model::{Quotas, Tenant};
use crate::problem::Problem;
use crate::{Error, locked};

/// By tenant, each with the tenant's revision from which it has its terms.
#[derive(Default)]
pub(crate) struct Resources(Mutex<HashMap<String, (Arc<Quota>, i64)>>);

impl Service {
    /// Every command of the caller's must run under this.
    pub(crate) fn quota_of(&self, caller: &Caller) -> Result<Arc<Quota>, Error> {
        self.updated_quota(&caller.tenant, caller.revision)
    }

    /// Room for a write of the service's own. Keep it until the bytes are written.
    pub(crate) fn reserve_disk(&self, caller: &Caller, bytes: u64) -> Result<Reservation, Problem> {
        let reserved = self.quota_of(caller)?.reserve_disk(bytes);
        reserved.map_err(|why| Problem::new(StatusCode::INSUFFICIENT_STORAGE, "quota_exceeded", why))
    }

    /// Brings changed quotas to commands that run, also if their tenant sends no request.
    pub(super) fn refresh_busy_quotas(&self) -> Result<(), Error> {
        let all = locked(&self.resources.0).clone();
        for name in all.iter().filter(|(_, (quota, _))| quota.is_busy()).map(|(name, _)| name) {
            if let Some((tenant, revision)) = self.registry.store.get_shared::<Tenant>(name, name)? {
                self.updated_quota(&tenant, revision)?;
            }
        }
        Ok(())
    }

    fn updated_quota(&self, tenant: &Tenant, revision: i64) -> Result<Arc<Quota>, Error> {
        let mut all = locked(&self.resources.0);
        let known = all.get(&tenant.name).cloned();
        if let Some((quota, _)) = known.clone().filter(|(_, seen)| *seen >= revision) {
            return Ok(quota);
        }
        let dirs = self.registry.dirs(tenant);
        let terms = QuotaTerms {
            limits: limits(tenant.profile.quotas),
            folders: dirs.owned_folders(),
            places: dirs.home_places()?,
        };
        let quota = match known {
            Some((quota, _)) => {
                quota.set(terms);
                quota
            }
            None => Arc::new(Quota::new(&tenant.name, terms)),
        };
        all.insert(tenant.name.clone(), (quota.clone(), revision));
        Ok(quota)
    }
}

fn limits(quotas: Quotas) -> QuotaLimits {
    let limit = |number: u32| NonZeroU64::new(number.into());
    QuotaLimits {
        processes: limit(quotas.processes),
        memory_mb: limit(quotas.memory_mb),
        cpu_weight: quotas.cpu_weight,
        cpu_percent: limit(quotas.cpu_percent),
        disk_mb: limit(quotas.disk_mb),
        machines: limit(quotas.machines),
    }
}
