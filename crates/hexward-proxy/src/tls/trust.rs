//! Verifies the real server, since the program in the sandbox no longer can.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hexward_core::net::HostName;
use hexward_env::tls::Authorities;
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::stream::Connection;

/// The system's roots and the user's own, loaded when first needed.
pub(crate) struct Trust {
    files: Vec<PathBuf>,
    connector: OnceCell<TlsConnector>,
}

impl Trust {
    pub fn new(files: Vec<PathBuf>) -> Self {
        Self { files, connector: OnceCell::new() }
    }

    pub async fn connect(&self, host: &HostName, stream: Connection) -> io::Result<TlsStream<Connection>> {
        let connector = self.connector.get_or_try_init(async || self.load()).await?;
        connector.connect(ServerName::try_from(super::subject(host)).map_err(io::Error::other)?, stream).await
    }

    fn load(&self) -> io::Result<TlsConnector> {
        let mut config = Authorities::system().and(&self.files).client()?.with_no_client_auth();
        config.alpn_protocols = vec![super::HTTP_1_1.to_vec()];
        Ok(Arc::new(config).into())
    }
}
