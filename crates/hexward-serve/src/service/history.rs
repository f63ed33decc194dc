//! The stored runs: finding one, noting those whose replica has died, and forgetting the old.

use std::cmp::Reverse;

use super::runner::kill_record;
use super::{Caller, Service, kept_output};
use crate::Error;
use crate::model::{Run, Tenant};
use crate::problem::Problem;

/// The audit log keeps them all. Detached runs are counted apart, so that a client finds its own when it comes back.
const KEEP_RUNS: usize = 500;
const KEEP_SECONDS: u64 = 7 * 86_400;

impl Service {
    /// A run that the caller may see.
    pub(crate) fn run(&self, caller: &Caller, id: &str) -> Result<Run, Problem> {
        let found = self.registry.store.get::<Run>(&caller.tenant.name, id)?;
        found
            .filter(|run| caller.token.sees(&run.user))
            .map(Run::or_lost)
            .ok_or_else(|| Problem::not_found("run"))
    }

    pub(super) fn clean_up_runs(&self, tenant: &Tenant) -> Result<(), Error> {
        let store = &self.registry.store;
        let mut runs = store.list::<Run>(&tenant.name)?;
        runs.iter().filter(|run| run.is_lost()).try_for_each(|run| self.note_lost(tenant, &run.id))?;
        runs.retain(|run| run.end.is_some());
        runs.sort_by_key(|run| Reverse(run.seen_at));
        for detached in [false, true] {
            for (newer, run) in runs.iter().filter(|run| run.detached == detached).enumerate() {
                if newer >= KEEP_RUNS || run.seen_at.after(KEEP_SECONDS).has_passed() {
                    store.remove::<Run>(&tenant.name, &run.id)?;
                }
            }
        }
        kept_output::forget_old(store, &tenant.name)
    }

    /// Of the replicas that notice it, only the first records it.
    fn note_lost(&self, tenant: &Tenant, id: &str) -> Result<(), Error> {
        let stored = self.registry.store.get_with_revision::<Run>(&tenant.name, id)?;
        let Some((run, revision)) = stored.filter(|(run, _)| run.is_lost()) else { return Ok(()) };
        let run = run.or_lost();
        if let (Some(end), Ok(session)) = (&run.end, run.session.parse())
            && self.registry.store.put(&tenant.name, &run, revision)?
        {
            let log = self.registry.log(tenant, &session, self.registry.operator_for(tenant))?;
            log.append(kill_record(id, end)).map_err(Error::guard)?;
        }
        Ok(())
    }
}
