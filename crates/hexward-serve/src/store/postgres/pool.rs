//! A pool of connections to PostgreSQL, for threads that may block. A broken connection is dropped and made anew on
//! demand, so service resumes when the database does.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Client, GenericClient, Manager, PoolError};
use tokio::runtime::{Handle, Runtime};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

const MAX_CONNECTIONS: usize = 16;
/// A database that has frozen refuses calls as one that is down does.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    handle: Handle,
    /// Its own, since the operator's commands have no other.
    runtime: Option<Runtime>,
}

impl Pool {
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        let connections = deadpool_postgres::Pool::builder(Manager::new(config(url)?, tls()?));
        let connections = connections.max_size(MAX_CONNECTIONS).build().map_err(database_error)?;
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("database").enable_all().build();
        let runtime = runtime.map_err(Error::system("start a thread"))?;
        Ok(Self { connections, handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub(super) fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Error> {
        self.with(async |client| query(client, sql, parameters).await)
    }

    pub(super) fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.within(QUERY_TIMEOUT, work)
    }

    pub(super) fn within<T>(
        &self,
        timeout: Duration,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let timed_out = |_| Error::Database(format!("it did not answer within {timeout:?}"));
        self.handle.block_on(async {
            let deadline = Instant::now() + timeout;
            let mut client = timeout_at(deadline, self.connections.get()).await.map_err(timed_out)??;
            let outcome = timeout_at(deadline, work(&mut client)).await.map_err(timed_out).flatten();
            // It may still be busy with the statement that was given up.
            if outcome.is_err() {
                drop(Client::take(client));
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

/// Runs a statement, which each connection prepares once.
pub(super) async fn query(
    client: &impl GenericClient,
    sql: &str,
    parameters: Parameters<'_>,
) -> Result<Vec<Row>, Error> {
    Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
}

fn config(url: &str) -> Result<Config, Error> {
    let unusable = |_| Error::Invalid("the database's address is not a postgresql:// URL; correct it".into());
    let mut config: Config = url.parse().map_err(unusable)?;
    config.application_name("hexward");
    // A replica that is cut off must not keep a chain locked. A record is acknowledged only once it is safe.
    let own = "-c idle_in_transaction_session_timeout=10s -c synchronous_commit=on";
    config.options(format!("{own} {}", config.get_options().unwrap_or_default()));
    if config.get_ssl_mode() == SslMode::Prefer {
        config.ssl_mode(if config.get_hosts().iter().all(is_local) {
            SslMode::Disable
        } else {
            SslMode::Require
        });
    }
    Ok(config)
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// Checks the server's certificate and name against the system's authorities, or those of `SSL_CERT_FILE` and
/// `SSL_CERT_DIR`.
fn tls() -> Result<MakeRustlsConnect, Error> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = rustls::ClientConfig::builder_with_provider(crate::tls_provider());
    let config = config.with_safe_default_protocol_versions().map_err(database_error)?;
    Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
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
