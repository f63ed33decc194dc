//! One tenant's audit chains in PostgreSQL. The library makes and verifies their lines; here they are only text.

use std::io;
use std::sync::Arc;

use hexward_audit::{Extender, KeysInUse, Storage};
use tokio_postgres::types::FromSql;

use super::Postgres;
use super::keys::keys_in;
use super::parameter::Parameters;
use super::pool::Transaction;
use crate::Error;

/// Makes the head's row if need be, and holds it until the transaction ends. No rotation begins before then.
const LOCK: &str = "
    INSERT INTO hexward.audit_heads AS heads VALUES ($1, $2, NULL)
    ON CONFLICT (tenant, chain) DO UPDATE SET head = heads.head
    RETURNING head, (SELECT public_key FROM hexward.audit_key), (SELECT retiring FROM hexward.audit_key)";

const EXTEND: &str = "
    WITH moved AS (UPDATE hexward.audit_heads SET head = $3 WHERE tenant = $1 AND chain = $2)
    INSERT INTO hexward.audit_records SELECT $1, $2, * FROM unnest($4::bigint[], $5::text[])";

/// Records that have lost their head still name their chain, through their first.
const NAMES: &str = "
    SELECT chain FROM hexward.audit_heads WHERE tenant = $1
    UNION SELECT chain FROM hexward.audit_records WHERE tenant = $1 AND seq = 1";

pub(crate) struct Chains {
    pub(crate) database: Arc<Postgres>,
    pub(crate) tenant: String,
}

impl Chains {
    pub(super) async fn extend(
        &self,
        transaction: &Transaction<'_>,
        chain: &str,
        extend: &mut Extender<'_>,
    ) -> Result<(), Error> {
        let locked = transaction.query(LOCK, &[&self.tenant, &chain]).await?;
        let head = locked.first().map_or(Ok(None), |row| row.try_get(0))?;
        let extension =
            extend(head, &keys_in(locked.first())?).map_err(Error::system("extend the audit chain"))?;
        let (numbers, lines): (Vec<i64>, Vec<&str>) =
            extension.lines.iter().map(|(seq, line)| (seq.cast_signed(), line.as_str())).unzip();
        transaction.query(EXTEND, &[&self.tenant, &chain, &extension.head, &numbers, &lines]).await.map(drop)
    }

    pub(super) fn column<T: for<'a> FromSql<'a>>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> io::Result<Vec<T>> {
        let rows = self.database.pool.query(sql, parameters).map_err(io::Error::other)?;
        rows.iter().map(|row| row.try_get(0).map_err(io::Error::other)).collect()
    }
}

impl Storage for Chains {
    fn append(&self, chain: &str, extend: &mut Extender<'_>) -> io::Result<()> {
        let appended =
            self.database.pool.transaction(async |transaction| self.extend(transaction, chain, extend).await);
        appended.map_err(io::Error::other)
    }

    fn keys(&self) -> io::Result<KeysInUse> {
        self.database.keys_in_use().map_err(io::Error::other)
    }

    fn chains(&self) -> io::Result<Vec<String>> {
        self.column(NAMES, &[&self.tenant])
    }

    fn head(&self, chain: &str) -> io::Result<Option<String>> {
        let sql = "SELECT head FROM hexward.audit_heads WHERE tenant = $1 AND chain = $2";
        Ok(self.column(sql, &[&self.tenant, &chain])?.pop().flatten())
    }

    fn lines(&self, chain: &str, after: u64, most: usize) -> io::Result<Vec<(u64, String)>> {
        let sql = "SELECT seq, line FROM hexward.audit_records
                   WHERE tenant = $1 AND chain = $2 AND seq > $3 ORDER BY seq LIMIT $4";
        let (after, most) =
            (i64::try_from(after).unwrap_or(i64::MAX), i64::try_from(most).unwrap_or(i64::MAX));
        let rows = self
            .database
            .pool
            .query(sql, &[&self.tenant, &chain, &after, &most])
            .map_err(io::Error::other)?;
        let line =
            |row: &tokio_postgres::Row| Ok((row.try_get::<_, i64>(0)?.cast_unsigned(), row.try_get(1)?));
        rows.iter().map(line).collect::<Result<_, tokio_postgres::Error>>().map_err(io::Error::other)
    }
}
