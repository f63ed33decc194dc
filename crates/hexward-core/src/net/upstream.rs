//! Which of the user's own proxies, if any, a connection goes through.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Endpoint, HostName, HostPattern};

/// What a connection carries, as far as the choice of a proxy depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Plain HTTP.
    Http,
    /// HTTP inside TLS.
    Https,
    /// Anything else, such as SSH.
    Other,
}

/// An HTTP proxy that the user's network requires.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamProxy {
    /// Where it listens.
    pub endpoint: Endpoint,
    /// Whether it is spoken to inside TLS.
    pub tls: bool,
    /// The user and the password.
    pub login: Option<(String, String)>,
}

impl UpstreamProxy {
    /// Reads `[http[s]://][USER:PASSWORD@]HOST[:PORT]`.
    pub fn parse(text: &str) -> Option<Self> {
        let text =
            if text.contains("://") { text.trim().to_owned() } else { format!("http://{}", text.trim()) };
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let decoded = |part: &str| -> String {
            let escaped = part.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
            url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect()
        };
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login.then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
        Some(Self { endpoint: Endpoint::from_url(&text)?, tls: url.scheme() == "https", login })
    }
}

/// The proxy for each kind of traffic, and the hosts that need none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UpstreamProxies {
    http: Option<UpstreamProxy>,
    https: Option<UpstreamProxy>,
    other: Option<UpstreamProxy>,
    direct: Vec<HostPattern>,
}

impl UpstreamProxies {
    /// One proxy for everything.
    pub fn only(proxy: UpstreamProxy) -> Self {
        Self { http: Some(proxy.clone()), https: Some(proxy.clone()), other: Some(proxy), direct: Vec::new() }
    }

    /// As `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` say. A name in small letters comes first.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let value = |name: &str| set(name).or_else(|| set(&name.to_ascii_uppercase()));
        let proxy = |name| UpstreamProxy::parse(&value(name)?);
        let (other, exempt) = (proxy("all_proxy"), value("no_proxy").unwrap_or_default());
        let entries =
            exempt.split([',', ' ']).map(|entry| entry.trim_start_matches("*.").trim_start_matches('.'));
        let with_subdomains = entries.flat_map(|entry| [entry.to_owned(), format!("*.{entry}")]);
        Self {
            http: proxy("http_proxy").or_else(|| other.clone()),
            https: proxy("https_proxy").or_else(|| other.clone()),
            other,
            direct: with_subdomains
                .filter(|entry| entry != "*.")
                .filter_map(|entry| HostPattern::parse(&entry).ok())
                .collect(),
        }
    }

    /// `None` for a direct connection, as one to this machine always is.
    pub fn choose(&self, endpoint: &Endpoint, traffic: Traffic) -> Option<&UpstreamProxy> {
        let proxy = match traffic {
            Traffic::Http => &self.http,
            Traffic::Https => &self.https,
            Traffic::Other => &self.other,
        };
        proxy
            .as_ref()
            .filter(|_| !is_local(endpoint.host()) && !self.direct.iter().any(|it| it.covers(endpoint)))
    }
}

fn is_local(host: &HostName) -> bool {
    host.is_loopback()
        || host.domain().is_some_and(|name| name.ends_with(".localhost"))
        || host.address().is_some_and(|address| address.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)], endpoint: &str, traffic: Traffic) -> Option<String> {
        let find =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let proxies = UpstreamProxies::from_variables(find);
        proxies.choose(&endpoint.parse().unwrap(), traffic).map(|proxy| proxy.endpoint.to_string())
    }

    #[test]
    fn each_kind_of_traffic_has_its_variable() {
        let set = [
            ("HTTPS_PROXY", "http://upper:1"),
            ("https_proxy", "lower:2"),
            ("http_proxy", ""),
            ("HTTP_PROXY", "https://plain"),
        ];
        let found =
            [Traffic::Https, Traffic::Http, Traffic::Other].map(|traffic| chosen(&set, "a.test:1", traffic));
        assert_eq!(found, [Some("lower:2".into()), Some("plain:443".into()), None]);
        assert_eq!(chosen(&[("ALL_PROXY", "all:3")], "a.test:22", Traffic::Other), Some("all:3".into()));
        assert_eq!(chosen(&[("ALL_PROXY", "socks5://all:3")], "a.test:443", Traffic::Https), None);
    }

    #[test]
    fn exempt_hosts_and_this_machine_are_reached_directly() {
        let set = [
            ("HTTPS_PROXY", "p:1"),
            ("NO_PROXY", "a.test, .b.test,*.c.test,,d.test:8443,10.0.0.0/8,fd00::/8,192.0.2.1"),
        ];
        let direct = "a.test:1 x.y.a.test:1 b.test:1 x.c.test:1 d.test:8443 10.1.2.3:1 [fd00::1]:1 192.0.2.1:1 \
            localhost:1 app.localhost:1 127.0.0.2:1 [::1]:1";
        direct
            .split(' ')
            .for_each(|endpoint| assert_eq!(chosen(&set, endpoint, Traffic::Https), None, "{endpoint}"));
        for endpoint in ["nota.test:1", "d.test:443", "11.0.0.1:1", "a.test.example:1"] {
            assert!(chosen(&set, endpoint, Traffic::Https).is_some(), "{endpoint}");
        }
        assert_eq!(chosen(&[("HTTPS_PROXY", "p:1"), ("no_proxy", "*")], "a.test:1", Traffic::Https), None);
    }
}
