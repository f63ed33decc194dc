//! All of one user's sessions together.

mod bundle;
pub(crate) mod export;
pub(crate) mod forward;
mod meter;
mod notify;
mod prune;
mod prune_external;
mod reader;
#[cfg(test)]
mod tests;
pub(crate) mod upkeep;
mod verify;

use std::path::PathBuf;
use std::sync::Arc;

use hexward_env::Places;
use hexward_settings::Settings;
pub(super) use meter::Meter;
pub use prune::Pruning;
pub use reader::Reader;
pub use verify::Verify;

use crate::config::Config;
use crate::store::{Locked, Store, options};
use crate::verifier::Chains;
use crate::{Actor, AuditError, External, KeyHistory, PublicKey};

/// Pruning holds this alone, so that nobody takes a session that it is removing for a deleted one. So does a rotation.
const PRUNING_LOCK: &str = "pruning.lock";

type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// The audit trail: every session's log, and the ledger that lists them.
#[derive(Clone)]
pub struct Trail {
    pub(super) places: Places,
    pub(super) store: Store,
    /// Where the chains are read from instead of the files.
    external: Option<External>,
    pub(super) config: Config,
    /// The settings files from the command line, which a child process must read too.
    pub(super) extra_settings: Vec<PathBuf>,
    progress: Option<Progress>,
}

impl Trail {
    /// With default settings, which are enough for reading and verifying. Touches no file.
    pub fn new(places: &Places) -> Self {
        Self::acting_for(places, Actor::local())
    }

    /// The same, with the actor whom its notes in the ledger name.
    pub fn acting_for(places: &Places, actor: Actor) -> Self {
        let store = Store::new(places, actor);
        Self {
            places: places.clone(),
            store,
            external: None,
            config: Config::default(),
            extra_settings: Vec::new(),
            progress: None,
        }
    }

    /// Reads, verifies, exports, reports and bundles the chains in `external` instead of the files. Of a [`Verify`],
    /// only `sessions` counts there.
    #[must_use]
    pub fn kept_in(self, external: External) -> Self {
        Self { external: Some(external), ..self }
    }

    /// Takes retention and destinations from the settings.
    pub fn with_settings(mut self, settings: &Settings) -> Result<Self, AuditError> {
        self.config = Config::from_settings(settings)?;
        self.store.append_only = self.config.append_only;
        self.extra_settings = settings.extra_files().to_vec();
        Ok(self)
    }

    /// An operation that takes a while reports the bytes it has done and their total, a few times a second.
    #[must_use]
    pub fn with_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// The key that checks this trail's heads and bundles. It is made if there is none yet.
    pub fn public_key(&self) -> Result<PublicKey, AuditError> {
        match &self.external {
            Some(external) => Ok(external.key().public()),
            None => Ok(self.store.key()?.public()),
        }
    }

    /// The public key of the trail in files, with those that it has replaced.
    pub fn key_history(&self) -> Result<KeyHistory, AuditError> {
        self.store.key_history()
    }

    /// Replaces the key of the trail in files, and destroys the old secret. Every record that verified still does,
    /// and others may write meanwhile. After a failure, call it again to complete the rotation.
    pub fn rotate_key(&self) -> Result<KeyHistory, AuditError> {
        let _held = self.store.lock_state_file(PRUNING_LOCK)?;
        self.store.rotate_key()
    }

    fn chains(&self) -> &dyn Chains {
        self.external.as_ref().map_or(&self.store as &dyn Chains, |external| external)
    }

    /// A trail that may only be read, such as a copy, has nobody pruning it either.
    fn hold_off_pruning(&self) -> Option<Locked> {
        let path = self.store.state_path(PRUNING_LOCK);
        options().write(true).create(true).open(path).and_then(Locked::shared).ok()
    }
}

impl std::fmt::Debug for Trail {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Trail").field("folder", &self.places.audit_dir()).finish_non_exhaustive()
    }
}
