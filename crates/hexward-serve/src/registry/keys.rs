//! Rotation of the audit keys: each tenant's own in files, or the one of a database.

use hexward::Places;
use hexward::audit::{Actor, PublicKey};
use hexward_audit::KeyHistory;

use super::audit::DatabaseAudit;
use super::{Registry, Storage};
use crate::Error;
use crate::model::OPERATOR;
use crate::store::Postgres;

/// What a rotation has done.
#[non_exhaustive]
pub struct Rotation {
    /// Whose key it is, unless it is a database's.
    pub tenant: Option<String>,
    /// The key that signs from now on.
    pub key: PublicKey,
    /// Why the old secret is still in the key file, if it is.
    pub secret_kept: Option<Error>,
}

/// Adds a secret to a database's key file, unless one is waiting there, and returns its public half. It is not used
/// before [`rotate_keys`], so that every replica can get the file first.
pub fn prepare_key(operator: Places, storage: &Storage) -> Result<PublicKey, Error> {
    let registry = Registry::open_with(operator, storage, Postgres::open_as_owner)?;
    let no_database =
        || Error::Invalid("only a database's key is prepared; name it, or leave out --prepare".into());
    let shared = registry.shared.as_ref().ok_or_else(no_database)?;
    if shared.next_key()?.is_none() {
        shared.ring.add().map_err(Error::guard)?;
    }
    shared.ring.newest().map_err(Error::guard)
}

/// Replaces the keys while the service runs, or completes a rotation that was interrupted. A database needs its owner.
pub fn rotate_keys(operator: Places, storage: &Storage) -> Result<Vec<Rotation>, Error> {
    let registry = Registry::open_with(operator, storage, Postgres::open_as_owner)?;
    if let Some(shared) = &registry.shared {
        return Ok(vec![shared.rotate_key()?]);
    }
    let rotate = |tenant: String| {
        let key = registry.trail(&tenant)?.rotate_key().map_err(Error::guard)?.current;
        Ok(Rotation { tenant: Some(tenant), key, secret_kept: None })
    };
    registry.every_tenant()?.into_iter().map(|tenant| rotate(tenant.name)).collect()
}

impl Registry {
    /// The public keys that check a tenant's bundles.
    pub fn key_history(&self, name: &str) -> Result<KeyHistory, Error> {
        let trail = self.trail(name)?;
        match &self.shared {
            Some(shared) => shared.database.key_history(),
            None => trail.key_history().map_err(Error::guard),
        }
    }
}

impl DatabaseAudit {
    /// The file's last key, if it has never been used.
    fn next_key(&self) -> Result<Option<PublicKey>, Error> {
        let (newest, used) = (self.ring.newest().map_err(Error::guard)?, self.database.key_history()?);
        Ok((newest != used.current && used.retired.iter().all(|old| old.key != newest)).then_some(newest))
    }

    fn rotate_key(&self) -> Result<Rotation, Error> {
        let (database, before) = (&self.database, self.database.keys_in_use()?);
        if !database.may_rotate()? {
            return Err(Error::Invalid(
                "only the database's owner can rotate its key; give that URL with --database".into(),
            ));
        }
        if before.retiring.is_none() {
            let advice = "the key file holds no new key; add one with `hexward serve rotate-key --prepare`, and give every replica the file";
            database.begin_rotation(
                before.current,
                self.next_key()?.ok_or_else(|| Error::Invalid(advice.into()))?,
            )?;
        }
        for tenant in database.tenants_with_chains()? {
            let actor = Actor::local().with_tenant(&tenant).with_token(OPERATOR);
            self.with_present_keys(&tenant)?.take_over_heads(&actor).map_err(Error::guard)?;
        }
        let old = before.retiring.unwrap_or(before.current);
        database.end_rotation(old)?;
        let secret_kept = self.ring.forget(old).err().map(|error| match error {
            hexward::audit::AuditError::Write { path, source, .. } => Error::File { path, source },
            other => Error::guard(other),
        });
        Ok(Rotation { tenant: None, key: database.keys_in_use()?.current, secret_kept })
    }
}
