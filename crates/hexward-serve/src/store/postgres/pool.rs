//! A pool of connections to PostgreSQL, for threads that may block. A broken connection is dropped and made anew on
//! demand, so service resumes when the database does.
//!
//! A pooler such as PgBouncer may give each transaction another connection. So nothing here outlives a transaction:
//! no setting, and no prepared statement.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Manager, PoolError};
use tokio::runtime::{Handle, Runtime};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Client, Row};

use super::address::Address;
use super::parameter::Parameters;
use crate::Error;

const MAX_CONNECTIONS: usize = 16;
/// A database that has frozen refuses calls as one that is down does.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// A replica that is cut off must not keep a chain locked. A record is acknowledged only once it is safe, and only
/// `remote_apply` is safer than `on`.
const BEGIN: &str = "
    BEGIN;
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    handle: Handle,
    /// Its own, since the operator's commands have no other.
    runtime: Option<Runtime>,
}

impl Pool {
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        let address = Address::parse(url)?;
        let tls = address.connector()?;
        let connections = deadpool_postgres::Pool::builder(Manager::new(address.config, tls));
        let connections = connections.max_size(MAX_CONNECTIONS).build().map_err(database_error)?;
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("database").enable_all().build();
        let runtime = runtime.map_err(Error::system("start a thread"))?;
        Ok(Self { connections, handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Runs one statement, in one round trip.
    pub(super) fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Error> {
        self.with_connection(QUERY_TIMEOUT, async |client| {
            let transaction = Transaction(client);
            let statement = transaction.query(sql, parameters);
            // It commits nothing, and is never idle.
            if sql.trim_start().starts_with("SELECT") {
                return statement.await;
            }
            let (begin, commit) = (transaction.run_script(BEGIN), transaction.run_script("COMMIT"));
            tokio::try_join!(biased; begin, statement, commit).map(|((), rows, ())| rows)
        })
    }

    /// Commits if `work` succeeds.
    pub(super) fn transaction<T>(
        &self,
        work: impl AsyncFnOnce(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transaction_within(QUERY_TIMEOUT, work)
    }

    pub(super) fn transaction_within<T>(
        &self,
        timeout: Duration,
        work: impl AsyncFnOnce(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_connection(timeout, async |client| {
            let transaction = Transaction(client);
            transaction.run_script(BEGIN).await?;
            let done = work(&transaction).await?;
            transaction.run_script("COMMIT").await?;
            Ok(done)
        })
    }

    fn with_connection<T>(
        &self,
        timeout: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let timed_out = |_| Error::Database(format!("it did not answer within {timeout:?}"));
        self.handle.block_on(async {
            let deadline = Instant::now() + timeout;
            let client = timeout_at(deadline, self.connections.get()).await.map_err(timed_out)??;
            let outcome = timeout_at(deadline, work(&client)).await.map_err(timed_out).flatten();
            // Closing it rolls its transaction back. It may also be busy with a statement that was given up.
            if outcome.is_err() {
                drop(deadpool_postgres::Client::take(client));
            }
            outcome
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub(super) struct Transaction<'a>(&'a Client);

impl Transaction<'_> {
    pub(super) async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Error> {
        let typed: Vec<_> = parameters.iter().map(|parameter| parameter.typed()).collect();
        Ok(self.0.query_typed(sql, &typed).await?)
    }

    /// What a statement gives that always gives one value.
    pub(super) async fn value<T: FromSqlOwned>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<T, Error> {
        let rows = self.query(sql, parameters).await?;
        Ok(rows.first().ok_or_else(|| database_error("it gave no row"))?.try_get(0)?)
    }

    /// Runs several statements that take no parameters.
    pub(super) async fn run_script(&self, sql: &str) -> Result<(), Error> {
        Ok(self.0.batch_execute(sql).await?)
    }
}

fn database_error(error: impl ToString) -> Error {
    Error::Database(error.to_string())
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => database_error(other),
        }
    }
}
