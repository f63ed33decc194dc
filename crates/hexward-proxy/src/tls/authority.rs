//! The session's certificate authority. Its key never leaves this process's memory.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use hexward_core::net::HostName;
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

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    issued: Mutex<HashMap<HostName, TlsAcceptor>>,
}

impl Authority {
    pub fn new() -> io::Result<Self> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "hexward session authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate = params.self_signed(&key).map_err(io::Error::other)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate, issued: Mutex::default() })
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
