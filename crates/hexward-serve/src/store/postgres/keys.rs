//! Which key signs the database's records. Only the database's owner can change that.

use hexward_audit::{KeyHistory, KeysInUse, PublicKey, RetiredKey};
use jiff::Timestamp;

use super::Postgres;
use crate::Error;

const BEGIN_ROTATION: &str = "
    UPDATE hexward.audit_key SET retiring = public_key, public_key = $2 WHERE public_key = $1 AND retiring IS NULL";

const END_ROTATION: &str = "
    WITH ended AS (UPDATE hexward.audit_key SET retiring = NULL WHERE retiring = $1 RETURNING 1)
    INSERT INTO hexward.audit_retired_keys SELECT $1, $2 FROM ended";

impl Postgres {
    /// The first to come names the key.
    pub(crate) fn propose_key(&self, key: PublicKey) -> Result<(), Error> {
        let sql = "INSERT INTO hexward.audit_key (public_key) VALUES ($1) ON CONFLICT DO NOTHING";
        self.pool.query(sql, &[&key.to_string()]).map(drop)
    }

    pub(crate) fn keys_in_use(&self) -> Result<KeysInUse, Error> {
        keys_in(self.pool.query("SELECT public_key, retiring FROM hexward.audit_key", &[])?.first())
    }

    /// A key that is being retired counts until now.
    pub(crate) fn key_history(&self) -> Result<KeyHistory, Error> {
        let KeysInUse { current, retiring } = self.keys_in_use()?;
        let sql = "SELECT public_key || ' retired ' || retired_at FROM hexward.audit_retired_keys ORDER BY retired_at";
        let parse = |row: &tokio_postgres::Row| row.try_get::<_, &str>(0)?.parse().map_err(|_| damaged());
        let mut retired: Vec<RetiredKey> =
            self.pool.query(sql, &[])?.iter().map(parse).collect::<Result<_, _>>()?;
        retired.extend(retiring.map(|key| RetiredKey { key, retired_at: Timestamp::now() }));
        Ok(KeyHistory { current, retired })
    }

    pub(crate) fn may_rotate(&self) -> Result<bool, Error> {
        Ok(!self
            .pool
            .query("SELECT WHERE has_table_privilege('hexward.audit_key', 'UPDATE')", &[])?
            .is_empty())
    }

    /// Waits for the writers that have read the old key, so that every head of that key can be seen afterwards.
    pub(crate) fn begin_rotation(&self, old: PublicKey, new: PublicKey) -> Result<(), Error> {
        self.pool.transaction(async |transaction| {
            transaction.run_script("LOCK TABLE hexward.audit_heads IN EXCLUSIVE MODE").await?;
            transaction.query(BEGIN_ROTATION, &[&old.to_string(), &new.to_string()]).await.map(drop)
        })
    }

    pub(crate) fn end_rotation(&self, old: PublicKey) -> Result<(), Error> {
        self.pool.query(END_ROTATION, &[&old.to_string(), &format!("{:.6}", Timestamp::now())]).map(drop)
    }

    /// Also those that were never added, because that failed after its record.
    pub(crate) fn tenants_with_chains(&self) -> Result<Vec<String>, Error> {
        let rows = self.pool.query("SELECT DISTINCT tenant FROM hexward.audit_heads", &[])?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }
}

/// From the columns `public_key` and `retiring`.
pub(super) fn keys_in(row: Option<&tokio_postgres::Row>) -> Result<KeysInUse, Error> {
    let row = row.ok_or_else(damaged)?;
    let key = |column: &str| -> Result<Option<PublicKey>, Error> {
        row.try_get::<_, Option<&str>>(column)?.map(str::parse).transpose().map_err(|_| damaged())
    };
    Ok(KeysInUse { current: key("public_key")?.ok_or_else(damaged)?, retiring: key("retiring")? })
}

fn damaged() -> Error {
    Error::Format("the database's list of audit keys cannot be read; restore it from a backup".into())
}
