//! The blocking HTTP client of hooks, second opinions and forwarders.

mod transport;

use std::time::Duration;

use hexward_core::net::{Endpoint, Traffic, UpstreamProxies};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Proxy, ProxyProtocol};

use self::transport::TlsConnector;
use crate::Places;
use crate::tls::Authorities;
pub use crate::tls::tls_provider;

/// A client for one address, through the user's proxy if that applies to it.
/// It trusts the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
/// It follows no redirect, since requests carry tokens, and an error status is an answer like any other.
pub fn agent(url: &str, places: &Places, timeout: impl Into<Option<Duration>>) -> ureq::Agent {
    agent_trusting(None, url, places, timeout)
}

/// As [`agent`], but any `authorities` take the place of the system's.
pub fn agent_trusting(
    authorities: Option<Authorities>,
    url: &str,
    places: &Places,
    timeout: impl Into<Option<Duration>>,
) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .proxy(proxy_for(url, places))
        .timeout_global(timeout.into())
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("hexward/", env!("CARGO_PKG_VERSION")));
    let plain = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
    let connector = plain.chain(TlsConnector::new(authorities));
    ureq::Agent::with_parts(config.build(), connector, DefaultResolver::default())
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
