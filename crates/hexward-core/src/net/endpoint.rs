//! Host names and endpoints, each in one spelling.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// Text that is not a host, an endpoint or a host pattern.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {problem}")]
pub struct HostError {
    text: String,
    problem: &'static str,
}

impl HostError {
    pub(super) fn new(text: &str, problem: &'static str) -> Self {
        Self { text: text.chars().take(MAX_NAME).collect(), problem }
    }
}

/// A domain name or an IP address.
///
/// Names are lower-case ASCII without a final dot. Every spelling of an address (`0x7f.1`,
/// `::ffff:127.0.0.1`) becomes that address, so no rule can be dodged by spelling.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostName(Host);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Host {
    Domain(String),
    Address(IpAddr),
}

impl HostName {
    /// Reads a name or an address; an IPv6 address may come with or without brackets.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(address.into());
        }
        let invalid = || HostError::new(text, "is not a host name or address");
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text)).map_err(|_| invalid())? {
            url::Host::Ipv4(address) => Ok(IpAddr::from(address).into()),
            url::Host::Ipv6(address) => Ok(IpAddr::from(address).into()),
            url::Host::Domain(name) if name.len() <= MAX_NAME && name.split('.').all(is_label) => {
                Ok(Self(Host::Domain(name)))
            }
            url::Host::Domain(_) => Err(invalid()),
        }
    }

    /// The name, unless this is an address.
    pub fn domain(&self) -> Option<&str> {
        match &self.0 {
            Host::Domain(name) => Some(name),
            Host::Address(_) => None,
        }
    }

    /// The address, unless this is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.0 {
            Host::Domain(_) => None,
            Host::Address(address) => Some(address),
        }
    }

    /// Whether this is `localhost`, or an address that is not public.
    pub fn is_inward(&self) -> bool {
        self.is_loopback() || self.address().and_then(super::address::inward_kind).is_some()
    }

    /// Whether this is `localhost` or a loopback address.
    pub fn is_loopback(&self) -> bool {
        match &self.0 {
            Host::Domain(name) => name == "localhost",
            Host::Address(address) => address.is_loopback(),
        }
    }
}

/// A leading hyphen is refused so that a host can never pass for an option.
pub(super) fn is_label(label: &str) -> bool {
    (1..=MAX_LABEL).contains(&label.len())
        && !label.starts_with('-')
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

impl From<IpAddr> for HostName {
    fn from(address: IpAddr) -> Self {
        Self(Host::Address(address.to_canonical()))
    }
}

/// As in a URL: an IPv6 address has brackets.
impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Host::Domain(name) => f.write_str(name),
            Host::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// A host and a TCP port.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint {
    host: HostName,
    port: u16,
}

impl Endpoint {
    /// Joins a host and a port.
    pub fn new(host: HostName, port: u16) -> Self {
        Self { host, port }
    }

    /// Reads `host:port`.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        match split_port(text) {
            (host, Some(port)) => Ok(Self::new(HostName::parse(host)?, parse_port(port, text)?)),
            (_, None) => Err(HostError::new(text, "has no port")),
        }
    }

    /// Where a URL leads. Schemes such as `git+https` and `sparse+https` count as their last part.
    pub fn from_url(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let scheme = scheme.rsplit('+').next()?;
        let url = url::Url::parse(&format!("{scheme}://{rest}")).ok()?;
        let port = url.port_or_known_default().or(match url.scheme() {
            "ssh" | "sftp" | "scp" => Some(22),
            "git" => Some(9418),
            "rsync" => Some(873),
            _ => None,
        })?;
        Some(Self::new(HostName::parse(url.host_str()?).ok()?, port))
    }

    /// Where a git remote leads: a URL or `[user@]host:path`. A local path leads nowhere.
    pub fn from_git_url(text: &str) -> Option<Self> {
        if text.contains("://") {
            return Self::from_url(text);
        }
        let host_end = text.find("]:").map(|bracket| bracket + 1).or_else(|| text.find(':'))?;
        let (login, path) = text.split_at_checked(host_end)?;
        if login.contains('/') || path.starts_with("::") {
            return None;
        }
        Some(Self::new(HostName::parse(login.rsplit('@').next()?).ok()?, 22))
    }

    /// The host.
    pub fn host(&self) -> &HostName {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// As in an `https` URL, which leaves out port 443.
    pub fn authority(&self) -> String {
        if self.port == 443 { self.host.to_string() } else { self.to_string() }
    }
}

impl From<std::net::SocketAddr> for Endpoint {
    fn from(address: std::net::SocketAddr) -> Self {
        Self::new(address.ip().into(), address.port())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The colons of a bare IPv6 address do not start a port.
pub(super) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') && (host.starts_with('[') || !host.contains(':')) => {
            (host, Some(port))
        }
        _ => (text, None),
    }
}

pub(super) fn parse_port(port: &str, whole: &str) -> Result<u16, HostError> {
    port.parse()
        .ok()
        .filter(|&number| number != 0 && !port.starts_with('+'))
        .ok_or_else(|| HostError::new(whole, "has no port between 1 and 65535 after its colon"))
}

macro_rules! text_form {
    ($($name:ty),*) => {$(
        impl FromStr for $name {
            type Err = HostError;
            fn from_str(text: &str) -> Result<Self, HostError> {
                Self::parse(text)
            }
        }

        impl TryFrom<String> for $name {
            type Error = HostError;
            fn try_from(text: String) -> Result<Self, HostError> {
                Self::parse(&text)
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

text_form!(HostName, Endpoint, super::HostPattern, super::RequestPattern);
