//! Forwarding and retention of the logs in PostgreSQL. Logs in files look after themselves.

use std::path::PathBuf;

use hexward::Places;
use hexward::audit::Trail;
use hexward_audit::{Delivery, Pruning};
use hexward_settings::Settings;

use super::{Registry, Storage};
use crate::Error;
use crate::model::Tenant;
use crate::store::Postgres;

/// Removes each tenant's expired sessions from the database, as its owner: the service's role cannot.
/// `settings_files` are those that the replicas are given.
pub fn prune(
    operator: Places,
    storage: &Storage,
    settings_files: Vec<PathBuf>,
    dry_run: bool,
) -> Result<Vec<(String, Pruning)>, Error> {
    let registry =
        Registry { settings_files, ..Registry::open_with(operator, storage, Postgres::open_as_owner)? };
    let Some(shared) = &registry.shared else {
        return Err(Error::Invalid(
            "name the database with --database; logs in files are pruned without this".into(),
        ));
    };
    let prune = |tenant: Tenant| {
        let (trail, name) = (registry.configured_trail(&tenant)?, tenant.name);
        let pruning = trail.prune_external(&shared.with_present_keys(&name)?, &shared.chains(&name), dry_run);
        Ok((name, pruning.map_err(Error::guard)?))
    };
    registry.every_tenant()?.into_iter().map(prune).collect()
}

impl Registry {
    pub(crate) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Sends what is new in a tenant's log to the destinations in its settings.
    pub(crate) fn forward(&self, tenant: &Tenant) -> Result<Vec<Delivery>, Error> {
        let Some(shared) = &self.shared else { return Ok(Vec::new()) };
        let (trail, name) = (self.configured_trail(tenant)?, &tenant.name);
        if !trail.has_destinations() {
            return Ok(Vec::new());
        }
        trail.forward_external(&shared.with_present_keys(name)?, &shared.chains(name)).map_err(Error::guard)
    }

    fn configured_trail(&self, tenant: &Tenant) -> Result<Trail, Error> {
        let places = self.dirs(tenant).home_places()?;
        let settings = Settings::load(&places, &self.settings_files_of(tenant)?).map_err(Error::guard)?;
        Trail::acting_for(&places, self.operator_for(tenant)).with_settings(&settings).map_err(Error::guard)
    }
}
