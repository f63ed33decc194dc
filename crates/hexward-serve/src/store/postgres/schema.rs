//! The database's versions, and the privileges of the service's role.

use std::time::Duration;

use super::pool::{Pool, Transaction};
use crate::Error;

/// A migration that was released never changes.
const MIGRATIONS: [&str; 5] = [
    include_str!("../../../migrations/1-objects.sql"),
    include_str!("../../../migrations/2-audit.sql"),
    include_str!("../../../migrations/3-cursors.sql"),
    include_str!("../../../migrations/4-operators.sql"),
    include_str!("../../../migrations/5-expiring.sql"),
];

const BOOKKEEPING: &str = "
    SELECT pg_advisory_xact_lock(hashtext('hexward migrations'));
    CREATE SCHEMA IF NOT EXISTS hexward;
    CREATE TABLE IF NOT EXISTS hexward.migrations (
        version integer PRIMARY KEY,
        applied timestamptz NOT NULL DEFAULT now()
    );";

const GRANTS: &str = "
    REVOKE ALL ON ALL TABLES IN SCHEMA hexward FROM {role};
    GRANT USAGE ON SCHEMA hexward TO {role};
    GRANT SELECT ON hexward.migrations, hexward.audit_retired_keys TO {role};
    GRANT SELECT, INSERT ON hexward.audit_records, hexward.audit_key TO {role};
    GRANT SELECT, INSERT, UPDATE (head) ON hexward.audit_heads TO {role};
    GRANT SELECT, INSERT, UPDATE ON hexward.tenants, hexward.operators, hexward.audit_cursors TO {role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON hexward.tokens TO {role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON hexward.run_output, hexward.spent_keys, hexward.kept_answers TO {role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON hexward.sessions, hexward.approvals, hexward.runs, hexward.alerts TO {role};";

/// An owner can grant itself anything, and can drop the table or its schema.
const CAN_CHANGE_RECORDS: &str = "
    SELECT has_table_privilege($1::name, c.oid, 'DELETE, TRUNCATE, TRIGGER')
        OR has_any_column_privilege($1::name, c.oid, 'UPDATE')
        OR pg_has_role($1::name, c.relowner, 'MEMBER')
        OR pg_has_role($1::name, n.nspowner, 'MEMBER')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'hexward' AND c.relname = 'audit_records'";

/// Brings the database up to date as its owner, in one transaction, and gives `role` what the service needs.
/// Returns the versions before and after.
pub fn migrate(url: &str, role: &str) -> Result<(usize, usize), Error> {
    Pool::new(url)?.transaction_within(Duration::from_secs(3600), async |transaction| {
        transaction.run_script(BOOKKEEPING).await?;
        let found = version(transaction).await?;
        for (migration, version) in MIGRATIONS.iter().zip(1_i32..).skip(found) {
            transaction.run_script(migration).await?;
            transaction.query("INSERT INTO hexward.migrations (version) VALUES ($1)", &[&version]).await?;
        }
        let quoted = format!("\"{}\"", role.replace('"', "\"\""));
        transaction.run_script(&GRANTS.replace("{role}", &quoted)).await?;
        refuse_if_privileged(transaction, role).await?;
        Ok((found, MIGRATIONS.len()))
    })
}

/// Whether the service can work with this database.
pub(super) async fn check_version(transaction: &Transaction<'_>) -> Result<(), Error> {
    let sql = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'hexward')";
    let found = if transaction.value(sql, &[]).await? { version(transaction).await? } else { 0 };
    if found < MIGRATIONS.len() {
        return Err(Error::Format(format!(
            "the database has version {found}, and this hexward needs {}; run `hexward serve migrate` as its owner",
            MIGRATIONS.len()
        )));
    }
    Ok(())
}

pub(super) async fn check_role(transaction: &Transaction<'_>) -> Result<(), Error> {
    let role: String = transaction.value("SELECT current_user::text", &[]).await?;
    refuse_if_privileged(transaction, &role).await
}

async fn version(transaction: &Transaction<'_>) -> Result<usize, Error> {
    let found: i32 =
        transaction.value("SELECT coalesce(max(version), 0) FROM hexward.migrations", &[]).await?;
    usize::try_from(found).ok().filter(|found| *found <= MIGRATIONS.len()).ok_or_else(|| {
        Error::Format(format!("the database has version {found}, from a later hexward; upgrade this one"))
    })
}

async fn refuse_if_privileged(transaction: &Transaction<'_>, role: &str) -> Result<(), Error> {
    if transaction.value(CAN_CHANGE_RECORDS, &[&role]).await? {
        return Err(Error::Invalid(format!(
            "the database role {role} could change or delete audit records; give the service a role that owns \
             nothing, and name it in `hexward serve migrate --role`"
        )));
    }
    Ok(())
}
