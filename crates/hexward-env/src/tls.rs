//! Whom hexward believes when it is the client of a TLS connection.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};

/// The cryptography of every TLS connection that hexward makes or accepts.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange; aws-lc has, and adds minutes to every install"
)]
pub fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The certificates that a server's must descend from, or be one of.
#[derive(Clone, Debug)]
pub struct Authorities {
    roots: Vec<CertificateDer<'static>>,
    checks_name: bool,
}

impl Authorities {
    /// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    pub fn system() -> Self {
        Self { roots: rustls_native_certs::load_native_certs().certs, checks_name: true }
    }

    /// Those of one file, and no other.
    pub fn of_file(file: &Path) -> io::Result<Self> {
        let unreadable = |error| io::Error::other(format!("{} cannot be read: {error}", file.display()));
        let text = std::fs::read(file).map_err(unreadable)?;
        let roots: Vec<_> = CertificateDer::pem_slice_iter(&text).flatten().collect();
        if roots.is_empty() {
            return Err(io::Error::other(format!("{} holds no certificate in PEM form", file.display())));
        }
        Ok(Self { roots, checks_name: true })
    }

    /// These, and whichever the files hold.
    pub fn and(mut self, files: &[PathBuf]) -> Self {
        self.roots.extend(files.iter().flat_map(|file| Self::of_file(file)).flat_map(|found| found.roots));
        self
    }

    /// Believes every server that they have certified, under whatever name.
    pub fn for_any_name(self) -> Self {
        Self { checks_name: false, ..self }
    }

    /// The start of a client's configuration.
    pub fn client(self) -> io::Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
        let (mut store, provider) = (RootCertStore::empty(), tls_provider());
        store.add_parsable_certificates(self.roots.iter().cloned());
        let chains =
            WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider.clone()).build().map_err(
                |_| io::Error::other("no certificate authority is known; name one in SSL_CERT_FILE"),
            )?;
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, authorities: self })))
    }
}

/// The standard verifier, which also accepts a server that presents one of the roots itself.
///
/// `openssl req -x509` marks a self-signed server certificate as an authority. Clients accept that when they
/// are told to trust it; webpki never does.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    authorities: Authorities,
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
        let Authorities { roots, checks_name } = &self.authorities;
        let verdict = match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            // Its dates have been checked before this complaint is reached.
            Err(Error::InvalidCertificate(CertificateError::Other(complaint)))
                if format!("{complaint:?}").contains("CaUsedAsEndEntity") && roots.contains(presented) =>
            {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        };
        match verdict {
            // The name is checked last.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !checks_name => Ok(ServerCertVerified::assertion()),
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
