//! Verifies the real server, since the program in the sandbox no longer can.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hexward_core::net::HostName;
use hexward_env::http::tls_provider;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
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
        let own: Vec<_> =
            self.files.iter().flat_map(CertificateDer::pem_file_iter).flatten().flatten().collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(own.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), tls_provider())
            .build()
            .map_err(io::Error::other)?;
        let mut config = ClientConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, own }))
            .with_no_client_auth();
        config.alpn_protocols = vec![super::HTTP_1_1.to_vec()];
        Ok(Arc::new(config).into())
    }
}

/// The standard verifier, which also accepts a server that presents one of the user's own roots itself.
///
/// `openssl req -x509` marks a self-signed server certificate as an authority. Clients accept that when they
/// are told to trust it; webpki never does.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    own: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            // Its dates have been checked before this complaint is reached.
            Err(Error::InvalidCertificate(CertificateError::Other(complaint)))
                if format!("{complaint:?}").contains("CaUsedAsEndEntity") && self.own.contains(presented) =>
            {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
