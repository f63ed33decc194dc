//! The tenants and their tokens, as the operator's commands and the server both see them.

mod archive;
mod audit;
mod identities;
mod keys;
mod lineage;
mod operators;
mod tenant_dirs;
mod tenants;
mod tokens;
mod worktrees;

use std::path::PathBuf;
use std::sync::Arc;

use hexward::audit::{Actor, AuditLog, Event, Layer, Trail, Verification, Verify};
use hexward::{Builder, Guard, Places, SessionId};
use hexward_settings::Settings;
use serde_json::Value;

pub use self::archive::prune;
use self::audit::{AuditReader, DatabaseAudit};
pub use self::keys::{Rotation, prepare_key, rotate_keys};
pub(crate) use self::lineage::Lineage;
use self::tenant_dirs::{TenantDirs, service_dir};
use crate::Error;
use crate::model::{OPERATOR, Tenant};
use crate::store::{Files, Postgres, Store};

/// The session in which changes to a tenant, its rules, hooks and tokens are recorded.
pub(crate) fn administration() -> SessionId {
    "administration".parse().unwrap_or_else(|_| SessionId::unnamed())
}

/// Where the service keeps what it knows.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Storage {
    /// A PostgreSQL URL. Without one, files in the operator's state folder are used.
    pub database: Option<String>,
    /// With a database: the file of the key that signs the records, which is made if it is missing.
    pub audit_key: Option<PathBuf>,
}

/// The service's storage, opened.
#[derive(Clone)]
pub struct Registry {
    pub(crate) store: Store,
    pub(crate) operator: Places,
    /// The operator's further settings files, which hold for every tenant.
    pub(crate) settings_files: Vec<PathBuf>,
    /// The service's own keys, wherever the operator keeps them.
    pub(crate) secret_files: Vec<PathBuf>,
    shared: Option<Arc<DatabaseAudit>>,
    /// Who acts as the operator, if that is not the user of this process.
    remote_operator: Option<Actor>,
}

impl Registry {
    /// `operator` is the user who runs the service.
    pub fn open(operator: Places, storage: &Storage) -> Result<Self, Error> {
        Self::open_with(operator, storage, Postgres::open)
    }

    fn open_with(
        operator: Places,
        storage: &Storage,
        connect: fn(&str) -> Result<Postgres, Error>,
    ) -> Result<Self, Error> {
        let (store, shared, secret_files) = match &storage.database {
            None => (Store(Arc::new(Files::open(service_dir(&operator))?)), None, Vec::new()),
            Some(url) => {
                let database = Arc::new(connect(url)?);
                let key =
                    storage.audit_key.clone().unwrap_or_else(|| service_dir(&operator).join("audit-key"));
                let shared = DatabaseAudit::open(Arc::clone(&database), &key)?;
                (Store(database), Some(shared.into()), vec![key])
            }
        };
        Ok(Self { store, operator, settings_files: Vec::new(), secret_files, shared, remote_operator: None })
    }

    /// Checks every chain of a tenant, also of one that was removed.
    pub fn verify(&self, name: &str) -> Result<Verification, Error> {
        self.trail(name)?.verify(&Verify::default()).map_err(Error::guard)
    }

    /// A tenant's trail to read, export, report or bundle, wherever it is kept. Also that of one that was removed.
    pub fn trail(&self, name: &str) -> Result<Trail, Error> {
        let tenant: Tenant = self.store.get(name, name)?.ok_or_else(|| tenants::unknown(name))?;
        let trail = Trail::acting_for(&self.dirs(&tenant).home_places()?, self.operator_for(&tenant));
        Ok(match &self.shared {
            Some(shared) => trail.kept_in(shared.with_present_keys(name)?),
            None => trail,
        })
    }

    /// With embedded storage, the `XDG_STATE_HOME` under which `hexward audit` finds the tenant's log.
    pub fn state_home(&self, tenant: &Tenant) -> PathBuf {
        self.dirs(tenant).state_home()
    }

    pub(crate) fn dirs<'a>(&'a self, tenant: &'a Tenant) -> TenantDirs<'a> {
        TenantDirs { operator: &self.operator, tenant }
    }

    pub(crate) fn audit_reader(&self, tenant: &Tenant) -> Result<AuditReader, Error> {
        Ok(match &self.shared {
            Some(shared) => AuditReader::Database(shared.chains(&tenant.name)),
            None => AuditReader::Files(self.dirs(tenant).home_places()?),
        })
    }

    /// All that a tenant's guards have in common.
    pub(crate) fn builder(&self, tenant: &Tenant, places: Places) -> Result<Builder, Error> {
        let files = self.settings_files_of(tenant)?.into_iter();
        let mut builder = files.fold(Guard::builder().places(places), Builder::settings_file);
        if let Some(backend) = &tenant.profile.backend {
            builder = builder.backend(backend);
        }
        if let Some(shared) = &self.shared {
            builder = builder.audit_storage(shared.storage(&tenant.name)?);
        }
        Ok(builder)
    }

    /// A session's log, for what happens outside any call.
    pub(crate) fn log(&self, tenant: &Tenant, session: &SessionId, actor: Actor) -> Result<AuditLog, Error> {
        let places = self.dirs(tenant).home_places()?;
        let settings = Settings::load(&places, &self.settings_files_of(tenant)?).map_err(Error::guard)?;
        let storage = self.shared.as_ref().map(|shared| shared.storage(&tenant.name)).transpose()?;
        AuditLog::open_in(storage.as_ref(), &places, session, actor, &settings).map_err(Error::guard)
    }

    /// Comes before the change itself, so that none goes unrecorded.
    pub(crate) fn record(
        &self,
        tenant: &Tenant,
        by: Actor,
        what: &'static str,
        context: Value,
    ) -> Result<(), Error> {
        self.log(tenant, &administration(), by)?
            .append(Event::new(Layer::Settings, what, context))
            .map_err(Error::guard)
    }

    /// Whom records name for what the operator does, at the command line, by API or through the maintenance.
    pub(crate) fn operator_for(&self, tenant: &Tenant) -> Actor {
        let actor = self.remote_operator.clone().unwrap_or_else(|| Actor::local().with_token(OPERATOR));
        actor.with_tenant(&tenant.name)
    }

    fn settings_files_of(&self, tenant: &Tenant) -> Result<Vec<PathBuf>, Error> {
        Ok(self
            .dirs(tenant)
            .settings_file()?
            .into_iter()
            .chain(self.settings_files.iter().cloned())
            .collect())
    }
}
