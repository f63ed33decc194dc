//! One TLS connection that only sends.

use std::io::{Read, Write};
use std::net::TcpStream;

use hexward_env::tls::Authorities;

use super::Failure;

pub(super) struct Connector(std::sync::Arc<rustls::ClientConfig>);

impl Connector {
    pub(super) fn new(own: Option<Authorities>) -> Result<Self, Failure> {
        Ok(Self(own.unwrap_or_else(Authorities::system).client()?.with_no_client_auth().into()))
    }

    /// Sends the bytes and TLS's goodbye. What the server says after that can be read from the result.
    pub(super) fn send(
        &self,
        host: &str,
        socket: TcpStream,
        bytes: &[u8],
    ) -> Result<impl Read + use<>, Failure> {
        let connection = rustls::ClientConnection::new(self.0.clone(), host.to_owned().try_into()?)?;
        let mut stream = rustls::StreamOwned::new(connection, socket);
        stream.conn.complete_io(&mut stream.sock)?;
        stream.write_all(bytes)?;
        stream.conn.send_close_notify();
        stream.flush()?;
        Ok(stream)
    }
}
