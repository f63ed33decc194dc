//! The blocking HTTP client of hooks, second opinions, Vault and forwarders.

use std::sync::Arc;
use std::time::Duration;

use rustls_native_certs::CertificateResult;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A client that trusts the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
/// It follows no redirect, since requests carry tokens, and an error status is an answer like any other.
pub fn agent(timeout: impl Into<Option<Duration>>) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .tls_config(trusting(&rustls_native_certs::load_native_certs()))
        .timeout_global(timeout.into())
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("hexward/", env!("CARGO_PKG_VERSION")));
    config.build().into()
}

/// TLS that trusts these authorities and no other.
pub fn trusting(authorities: &CertificateResult) -> TlsConfig {
    let roots = authorities.certs.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    let builder = TlsConfig::builder().root_certs(RootCerts::Specific(Arc::new(roots)));
    builder.unversioned_rustls_crypto_provider(tls_provider()).build()
}

/// The cryptography of every TLS connection that hexward makes or accepts.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange; aws-lc has, and adds minutes to every install"
)]
pub fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
