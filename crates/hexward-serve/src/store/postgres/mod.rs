//! The storage that replicas share.

mod address;
mod archive;
mod chains;
mod keys;
mod parameter;
mod pool;
mod schema;

use std::time::Duration;

pub(crate) use chains::Chains;
use pool::Pool;
pub use schema::migrate;

use super::{Backend, Key, Row};
use crate::Error;

/// Only the constants of `Object::KIND` ever become part of a statement; all else is a parameter.
pub(crate) struct Postgres {
    pool: Pool,
    /// Tells this process from the other replicas.
    replica: String,
}

impl Postgres {
    pub(crate) fn open(url: &str) -> Result<Self, Error> {
        let database = Self::open_as_owner(url)?;
        database.pool.transaction(schema::check_role)?;
        Ok(database)
    }

    /// With a role that may be able to delete records.
    pub(crate) fn open_as_owner(url: &str) -> Result<Self, Error> {
        let pool = Pool::new(url)?;
        pool.transaction(schema::check_version)?;
        Ok(Self { pool, replica: crate::model::new_id()? })
    }
}

impl Backend for Postgres {
    fn get(&self, Key { kind, tenant, id }: Key<'_>) -> Result<Option<Row>, Error> {
        let sql = format!("SELECT revision, body FROM hexward.{kind} WHERE tenant = $1 AND id = $2");
        self.pool.query(&sql, &[&tenant, &id])?.first().map(row).transpose()
    }

    fn put(&self, Key { kind, tenant, id }: Key<'_>, over: i64, body: &str) -> Result<bool, Error> {
        let sql = match over {
            0 => format!(
                "INSERT INTO hexward.{kind} VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1"
            ),
            _ => format!(
                "UPDATE hexward.{kind} SET revision = $3, body = $4
                 WHERE tenant = $1 AND id = $2 AND revision + 1 = $3 RETURNING 1"
            ),
        };
        Ok(!self.pool.query(&sql, &[&tenant, &id, &(over + 1), &body])?.is_empty())
    }

    fn remove(&self, Key { kind, tenant, id }: Key<'_>) -> Result<(), Error> {
        self.pool
            .query(&format!("DELETE FROM hexward.{kind} WHERE tenant = $1 AND id = $2"), &[&tenant, &id])
            .map(drop)
    }

    fn list(&self, kind: &'static str, tenant: &str) -> Result<Vec<Row>, Error> {
        let sql = format!("SELECT revision, body FROM hexward.{kind} WHERE tenant = $1 ORDER BY id");
        self.pool.query(&sql, &[&tenant])?.iter().map(row).collect()
    }

    fn trim(&self, kind: &'static str, tenant: &str, age: Duration, bytes: u64) -> Result<(), Error> {
        let sql = format!(
            "DELETE FROM hexward.{kind} WHERE tenant = $1 AND (id, revision) IN (
                 SELECT id, revision FROM (
                     SELECT id, revision, written_at, sum(octet_length(body)) OVER (ORDER BY written_at DESC, id) AS total
                     FROM hexward.{kind} WHERE tenant = $1
                 ) AS stored WHERE written_at < now() - $2 * interval '1 second' OR total > $3::bigint)"
        );
        self.pool
            .query(&sql, &[&tenant, &age.as_secs_f64(), &i64::try_from(bytes).unwrap_or(i64::MAX)])
            .map(drop)
    }

    fn tenant_names(&self) -> Result<Vec<String>, Error> {
        let rows = self.pool.query("SELECT id FROM hexward.tenants ORDER BY id", &[])?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    fn ping(&self) -> Result<(), Error> {
        self.pool.query("SELECT FROM hexward.migrations", &[]).map(drop)
    }
}

fn row(found: &tokio_postgres::Row) -> Result<Row, Error> {
    Ok(Row::new(found.try_get(0)?, found.try_get(1)?))
}
