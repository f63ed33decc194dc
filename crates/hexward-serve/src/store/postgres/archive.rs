//! Forwarding cursors, and the removal of expired chains.

use std::io;
use std::time::Duration;

use hexward_audit::{Archive, Extender};

use super::Chains;

/// The database's clock decides, so that replicas need not agree on the time.
const TAKE_TURN: &str = "
    INSERT INTO hexward.audit_cursors AS turn VALUES ($1, $2, '', $3, now() + interval '1 minute')
    ON CONFLICT (tenant, destination) DO UPDATE SET holder = $3, held_until = excluded.held_until
    WHERE turn.holder = $3 OR turn.held_until <= now() RETURNING holder";

const SAVE: &str = "
    UPDATE hexward.audit_cursors SET cursors = $4, held_until = now() + interval '1 minute'
    WHERE tenant = $1 AND destination = $2 AND holder = $3 RETURNING holder";

const END_TURN: &str = "
    UPDATE hexward.audit_cursors SET held_until = now()
    WHERE tenant = $1 AND destination = $2 AND holder = $3 RETURNING holder";

const REMOVE_HEAD: &str =
    "DELETE FROM hexward.audit_heads WHERE tenant = $1 AND chain = $2 AND head = $3 RETURNING chain";

const REMOVE_RECORDS: &str = "DELETE FROM hexward.audit_records WHERE tenant = $1 AND chain = $2";

/// A session may have very many records.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(600);

impl Archive for Chains {
    fn heads(&self) -> io::Result<Vec<(String, String)>> {
        let sql = "SELECT chain, head FROM hexward.audit_heads WHERE tenant = $1 AND head IS NOT NULL ORDER BY chain";
        let rows = self.database.pool.query(sql, &[&self.tenant]).map_err(io::Error::other)?;
        let pairs = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        pairs.collect::<Result<_, tokio_postgres::Error>>().map_err(io::Error::other)
    }

    fn cursors(&self, destination: &str) -> io::Result<String> {
        let sql = "SELECT cursors FROM hexward.audit_cursors WHERE tenant = $1 AND destination = $2";
        Ok(self.column(sql, &[&self.tenant, &destination])?.pop().unwrap_or_default())
    }

    fn take_turn(&self, destination: &str) -> io::Result<bool> {
        Ok(!self
            .column::<String>(TAKE_TURN, &[&self.tenant, &destination, &self.database.replica])?
            .is_empty())
    }

    fn save_cursors(&self, destination: &str, cursors: &str) -> io::Result<()> {
        let saved =
            self.column::<String>(SAVE, &[&self.tenant, &destination, &self.database.replica, &cursors])?;
        saved.first().map(drop).ok_or_else(|| io::Error::other("another replica has taken over"))
    }

    fn end_turn(&self, destination: &str) -> io::Result<()> {
        self.column::<String>(END_TURN, &[&self.tenant, &destination, &self.database.replica]).map(drop)
    }

    fn remove(&self, chain: &str, head: &str, ledger: &str, extend: &mut Extender<'_>) -> io::Result<bool> {
        let removed = self.database.pool.transaction_within(REMOVAL_TIMEOUT, async |transaction| {
            let is_unchanged =
                !transaction.query(REMOVE_HEAD, &[&self.tenant, &chain, &head]).await?.is_empty();
            if is_unchanged {
                transaction.query(REMOVE_RECORDS, &[&self.tenant, &chain]).await?;
                // Last, since every new session of the tenant waits for the ledger.
                self.extend(transaction, ledger, extend).await?;
            }
            Ok(is_unchanged)
        });
        removed.map_err(io::Error::other)
    }
}
