//! The certificate authority with which TLS is opened. Only sandboxes trust it, and they reach nobody but this proxy.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hexward_core::net::HostName;
use hexward_env::files::{self, Draft};
use hexward_env::http::tls_provider;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

use crate::lock;

/// A wildcard binding can lead to any number of hosts.
const MAX_KEPT: usize = 256;
const KEY_START: &str = "-----BEGIN PRIVATE KEY-----";

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    issued: Mutex<HashMap<HostName, TlsAcceptor>>,
}

impl Authority {
    /// Its key never leaves this process's memory.
    pub fn new() -> io::Result<Self> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = parameters().self_signed(&key).map_err(io::Error::other)?.pem();
        Ok(Self { issuer: Issuer::new(parameters(), key), certificate, issued: Mutex::default() })
    }

    /// The one in a file, which is made if there is none. With it, a command can start before the proxy does.
    pub fn stored(file: &Path) -> io::Result<Self> {
        if let Some(authority) = Self::read(file) {
            return Ok(authority);
        }
        let new = Self::new()?;
        let content = new.certificate.clone() + &new.issuer.key().serialize_pem();
        file.parent().map(files::make_private_folder).transpose()?;
        match Draft::create_new(file, 0o600, content.as_bytes()) {
            // Another session was quicker, or else the file is damaged.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Self::read(file).map_or_else(|| files::replace(file, content.as_bytes()).map(|()| new), Ok)
            }
            made => made.map(|()| new),
        }
    }

    fn read(file: &Path) -> Option<Self> {
        let text = files::read_text(file)?;
        let (certificate, key) = text.split_at_checked(text.find(KEY_START)?)?;
        let issuer = Issuer::new(parameters(), KeyPair::from_pem(key).ok()?);
        Some(Self { issuer, certificate: certificate.into(), issued: Mutex::default() })
    }

    /// As PEM.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// Answers TLS in the host's name.
    pub fn acceptor(&self, host: &HostName) -> io::Result<TlsAcceptor> {
        let mut issued = lock(&self.issued);
        if let Some(acceptor) = issued.get(host) {
            return Ok(acceptor.clone());
        }
        if issued.len() >= MAX_KEPT {
            issued.clear();
        }
        let acceptor = TlsAcceptor::from(Arc::new(self.issue(host).map_err(io::Error::other)?));
        issued.insert(host.clone(), acceptor.clone());
        Ok(acceptor)
    }

    fn issue(&self, host: &HostName) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([super::subject(host)])?;
        params.distinguished_name.push(DnType::CommonName, "hexward");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checking insists on it.
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config = ServerConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![super::HTTP_1_1.to_vec()];
        Ok(config)
    }
}

/// A stored certificate was made with these, so changing them needs a file of a new name.
fn parameters() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "hexward session authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}
