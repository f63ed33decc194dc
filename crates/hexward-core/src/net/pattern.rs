//! One entry of a list of hosts.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::same_prefix;
use super::endpoint::{Endpoint, HostError, HostName, is_label, parse_port, split_port};
use crate::glob::labels_match;

/// What an allow entry opens when it names no port.
const WEB_PORTS: [u16; 2] = [80, 443];
const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Hosts, and optionally a port: `a.test`, `*.a.test:8443`, `api-*.a.test`, `10.0.0.0/8:*`, `*`.
///
/// A leading `*.` stands for subdomains of any depth but not the domain itself; any other `*` stays
/// within one label. `localhost`, `127.0.0.1` and `::1` stand for each other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    hosts: Hosts,
    ports: Ports,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    All,
    One(HostName),
    Wildcard(String),
    Range(IpAddr, u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ports {
    Unstated,
    All,
    One(u16),
}

impl HostPattern {
    /// Every host, on every port.
    pub const ANY: Self = Self { hosts: Hosts::All, ports: Ports::All };

    /// Reads a pattern.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        if text.contains("://") {
            return Err(HostError::new(text, "is a URL; write the host alone, or host:port"));
        }
        let (hosts, port) = split_port(text);
        let ports = match port {
            None => Ports::Unstated,
            Some("*") => Ports::All,
            Some(port) => Ports::One(parse_port(port, text)?),
        };
        Ok(Self { hosts: Hosts::parse(hosts)?, ports })
    }

    /// The endpoint as a person would list it: without its port, if that is 443.
    pub fn brief(endpoint: Endpoint) -> Self {
        if endpoint.port() == 443 { endpoint.host().clone().into() } else { endpoint.into() }
    }

    /// Whether the host is covered, on whatever port.
    pub(crate) fn covers_host(&self, host: &HostName) -> bool {
        match &self.hosts {
            Hosts::All => true,
            Hosts::One(own) => own == host || (is_localhost(own) && is_localhost(host)),
            Hosts::Wildcard(pattern) => host.domain().is_some_and(|name| labels_match(pattern, name)),
            Hosts::Range(network, bits) => host.address().is_some_and(|at| same_prefix(*network, *bits, at)),
        }
    }

    /// The wide reading, for denies and for binding a credential: no port means every port.
    pub fn covers(&self, endpoint: &Endpoint) -> bool {
        self.covers_host(endpoint.host()) && self.port().is_none_or(|port| port == endpoint.port())
    }

    /// The narrow reading, for allows: no port means 80 and 443.
    pub fn opens(&self, endpoint: &Endpoint) -> bool {
        self.covers(endpoint) && (self.ports != Ports::Unstated || WEB_PORTS.contains(&endpoint.port()))
    }

    /// As [`Self::opens`], but a lone `*` leaves out what is not public.
    pub fn lists(&self, endpoint: &Endpoint) -> bool {
        self.opens(endpoint) && !(self.is_catch_all() && endpoint.host().is_inward())
    }

    /// Whether listing this may open an address that is not public.
    pub fn may_open_inward(&self) -> bool {
        match &self.hosts {
            Hosts::One(host) => host.is_inward(),
            Hosts::Range(..) => true,
            Hosts::All | Hosts::Wildcard(_) => false,
        }
    }

    pub(super) fn port(&self) -> Option<u16> {
        match self.ports {
            Ports::One(port) => Some(port),
            Ports::Unstated | Ports::All => None,
        }
    }

    /// The ports that can be listed one by one; for `:*`, the usual two.
    pub(super) fn listed_ports(&self) -> Vec<u16> {
        self.port().map_or_else(|| WEB_PORTS.to_vec(), |port| vec![port])
    }

    /// The single addresses that this pattern spells out.
    pub(super) fn addresses(&self) -> Vec<IpAddr> {
        match &self.hosts {
            Hosts::One(host) if is_localhost(host) => LOCALHOST.to_vec(),
            Hosts::One(host) => host.address().into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// A lone `*` covers addresses too, but does not list them.
    pub(super) fn is_catch_all(&self) -> bool {
        self.hosts == Hosts::All
    }
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, HostError> {
        if text == "*" {
            return Ok(Self::All);
        }
        if let Some((network, bits)) = text.split_once('/') {
            let network = HostName::parse(network).ok().and_then(|host| host.address());
            return match (network, bits.parse::<u8>()) {
                (Some(network), Ok(bits)) if bits <= if network.is_ipv4() { 32 } else { 128 } => {
                    Ok(Self::Range(network, bits))
                }
                _ => Err(HostError::new(text, "is neither a host nor an address range such as 10.0.0.0/8")),
            };
        }
        if !text.contains('*') {
            return HostName::parse(text).map(Self::One);
        }
        let pattern = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let last = pattern.rsplit('.').next().unwrap_or_default();
        let numeric = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || b".*".contains(&byte));
        if numeric(&pattern) || (last != "*" && numeric(last)) {
            return Err(HostError::new(
                text,
                "puts a wildcard in an address; write a range such as 10.0.0.0/8",
            ));
        }
        if pattern.split('.').all(|label| is_label(&label.replace('*', "x"))) {
            Ok(Self::Wildcard(pattern))
        } else {
            Err(HostError::new(text, "is not a host pattern"))
        }
    }
}

fn is_localhost(host: &HostName) -> bool {
    host.domain() == Some("localhost") || host.address().is_some_and(|address| LOCALHOST.contains(&address))
}

impl From<Endpoint> for HostPattern {
    fn from(endpoint: Endpoint) -> Self {
        Self { hosts: Hosts::One(endpoint.host().clone()), ports: Ports::One(endpoint.port()) }
    }
}

impl From<HostName> for HostPattern {
    fn from(host: HostName) -> Self {
        Self { hosts: Hosts::One(host), ports: Ports::Unstated }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::All => f.write_str("*"),
            Hosts::One(host) => write!(f, "{host}"),
            Hosts::Wildcard(pattern) => f.write_str(pattern),
            Hosts::Range(network, bits) => write!(f, "{}/{bits}", HostName::from(*network)),
        }?;
        match self.ports {
            Ports::Unstated => Ok(()),
            Ports::All => f.write_str(":*"),
            Ports::One(port) => write!(f, ":{port}"),
        }
    }
}
