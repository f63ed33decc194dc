//! The blocking HTTP client of hooks, second opinions, Vault and forwarders.

use std::sync::Arc;
use std::time::Duration;

use hexward_core::net::{Endpoint, Traffic, UpstreamProxies};
use rustls_native_certs::CertificateResult;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Proxy, ProxyProtocol};

use crate::Places;

/// A client for one address, through the user's proxy if that applies to it.
/// It trusts the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
/// It follows no redirect, since requests carry tokens, and an error status is an answer like any other.
pub fn agent(url: &str, places: &Places, timeout: impl Into<Option<Duration>>) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .tls_config(trusting(&rustls_native_certs::load_native_certs()))
        .proxy(proxy_for(url, places))
        .timeout_global(timeout.into())
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("hexward/", env!("CARGO_PKG_VERSION")));
    config.build().into()
}

/// The proxies that the user's variables name. A tenant's are its operator's.
pub fn users_proxies(places: &Places) -> UpstreamProxies {
    UpstreamProxies::from_variables(|name| Some(places.owner().var(name)?.to_str()?.to_owned()))
}

fn proxy_for(url: &str, places: &Places) -> Option<Proxy> {
    let (proxies, traffic) =
        (users_proxies(places), if url.starts_with("https:") { Traffic::Https } else { Traffic::Http });
    let chosen = proxies.choose(&Endpoint::from_url(url)?, traffic)?;
    let proxy = Proxy::builder(if chosen.tls { ProxyProtocol::Https } else { ProxyProtocol::Http });
    let proxy = proxy.host(&chosen.endpoint.host().to_string()).port(chosen.endpoint.port());
    chosen
        .login
        .iter()
        .fold(proxy, |proxy, (user, password)| proxy.username(user).password(password))
        .build()
        .ok()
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
