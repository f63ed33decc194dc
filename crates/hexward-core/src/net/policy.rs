//! The allow-list: what a sandbox may reach.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::address::inward_kind;
use super::{Endpoint, HostName, HostPattern, KnownIds, Mismatch, Request, RequestRule};

/// A pattern and where it came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkRule {
    pattern: HostPattern,
    source: String,
}

impl NetworkRule {
    /// The hosts and ports.
    pub fn pattern(&self) -> &HostPattern {
        &self.pattern
    }

    /// The setting, file or approval that the rule came from.
    pub fn source(&self) -> &str {
        &self.source
    }
}

impl fmt::Display for NetworkRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.pattern, self.source)
    }
}

/// What the policy says of a destination.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NetworkVerdict<'a> {
    /// This rule lists it.
    Allowed(&'a NetworkRule),
    /// This rule lists it for certain requests only, which [`NetworkPolicy::judge_request`] tells.
    Limited(&'a NetworkRule),
    /// This rule denies it, whatever lists it.
    Denied(&'a NetworkRule),
    /// No rule lists it.
    Unlisted,
    /// It is listed, but leads to an address that is not public and is not listed itself.
    Inward {
        /// `loopback`, `private`, `link-local` or `reserved`.
        kind: &'static str,
    },
}

impl NetworkVerdict<'_> {
    /// Whether the connection may be made, and carry anything.
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Allowed(_))
    }

    /// Whether the connection may be made, but each request on it must be judged.
    pub fn is_limited(&self) -> bool {
        matches!(self, Self::Limited(_))
    }
}

/// What a sandbox may reach: by default, nothing. A deny beats every allow.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPolicy {
    allowed: Vec<NetworkRule>,
    denied: Vec<NetworkRule>,
    #[serde(default)]
    limited: Vec<(NetworkRule, RequestRule)>,
}

impl NetworkPolicy {
    /// A policy that lists nothing.
    pub fn deny_all() -> Self {
        Self::default()
    }

    /// Lists hosts. Without a port, the pattern opens 80 and 443.
    pub fn allow(&mut self, pattern: HostPattern, source: impl Into<String>) {
        self.allowed.push(NetworkRule { pattern, source: source.into() });
    }

    /// Lists a host for certain requests. That takes nothing from a rule which lists it whole.
    pub fn allow_requests(&mut self, rule: RequestRule, source: impl Into<String>) {
        self.limited.push((NetworkRule { pattern: rule.host.clone(), source: source.into() }, rule));
    }

    /// Denies hosts. Without a port, the pattern closes every port.
    pub fn deny(&mut self, pattern: HostPattern, source: impl Into<String>) {
        self.denied.push(NetworkRule { pattern, source: source.into() });
    }

    /// Adds another policy's rules to this one's.
    pub fn merge(&mut self, other: &Self) {
        self.allowed.extend_from_slice(&other.allowed);
        self.denied.extend_from_slice(&other.denied);
        self.limited.extend_from_slice(&other.limited);
    }

    /// Drops the allow rules that fail the test.
    pub fn retain_allowed(&mut self, keep: impl Fn(&HostPattern) -> bool) {
        self.allowed.retain(|rule| keep(&rule.pattern));
    }

    /// The allow rules.
    pub fn allowed(&self) -> &[NetworkRule] {
        &self.allowed
    }

    /// The rules that list certain requests.
    pub fn request_rules(&self) -> impl Iterator<Item = &RequestRule> {
        self.limited.iter().map(|(_, rule)| rule)
    }

    /// The rules that list certain requests to this endpoint, unless it is denied.
    pub fn request_rules_of(&self, endpoint: &Endpoint) -> impl Iterator<Item = &RequestRule> {
        self.limited_at(endpoint).map(|(_, rule)| rule)
    }

    /// The deny rules.
    pub fn denied(&self) -> &[NetworkRule] {
        &self.denied
    }

    /// Judges a destination as it was asked for. A name must then pass [`Self::judge_resolved`].
    pub fn judge(&self, endpoint: &Endpoint) -> NetworkVerdict<'_> {
        if let Some(rule) = self.denial(endpoint) {
            return NetworkVerdict::Denied(rule);
        }
        let whole =
            self.allowed.iter().find(|rule| rule.pattern.lists(endpoint)).map(NetworkVerdict::Allowed);
        let in_part = || self.limited_at(endpoint).next().map(|(rule, _)| NetworkVerdict::Limited(rule));
        whole.or_else(in_part).unwrap_or(NetworkVerdict::Unlisted)
    }

    /// Judges one address that the destination's name resolved to.
    pub fn judge_resolved(&self, endpoint: &Endpoint, address: IpAddr) -> NetworkVerdict<'_> {
        let by_name = self.judge(endpoint);
        if !by_name.is_allowed() && !by_name.is_limited() {
            return by_name;
        }
        let target = Endpoint::new(address.into(), endpoint.port());
        if let Some(rule) = self.denial(&target) {
            return NetworkVerdict::Denied(rule);
        }
        let lists = |rule: &NetworkRule| rule.pattern.covers(&target) && !rule.pattern.is_catch_all();
        // An address that is listed for certain requests must not be opened whole by way of just any name.
        let is_listed = if self.limited_at(endpoint).next().is_some() {
            self.listed().any(lists)
        } else {
            self.allowed.iter().any(lists)
        };
        match inward_kind(address) {
            Some(kind) if !is_listed => NetworkVerdict::Inward { kind },
            _ => by_name,
        }
    }

    /// The rule that lists a request, and where that is from. One that lends a login comes before others.
    pub fn judge_request(
        &self,
        endpoint: &Endpoint,
        request: &Request<'_>,
        ids: &KnownIds,
    ) -> Result<(&NetworkRule, &RequestRule), Mismatch> {
        if let Some(ambiguity) = request.ambiguity() {
            return Err(Some(ambiguity.into()));
        }
        let mut rules: Vec<_> = self.limited_at(endpoint).collect();
        rules.sort_by_key(|(_, rule)| rule.login.is_none());
        let mut mismatch = None;
        for (origin, rule) in rules {
            match rule.lists(request, ids) {
                Ok(()) => return Ok((origin, rule)),
                Err(why) => mismatch = mismatch.or(why),
            }
        }
        Err(mismatch)
    }

    /// Judges a name look-up, where no port is known yet.
    pub fn judge_name(&self, host: &HostName) -> NetworkVerdict<'_> {
        let covers = |rule: &&NetworkRule| rule.pattern.covers_host(host);
        match self.denied.iter().filter(covers).find(|rule| rule.pattern.port().is_none()) {
            Some(rule) => NetworkVerdict::Denied(rule),
            None => self.listed().find(covers).map_or(NetworkVerdict::Unlisted, NetworkVerdict::Allowed),
        }
    }

    /// The ports that rules name for a host, in order. `:*` counts as 80 and 443.
    pub fn ports_of(&self, host: &HostName) -> Vec<u16> {
        let rules = self.listed().filter(|rule| rule.pattern.covers_host(host));
        let mut ports: Vec<u16> = rules.flat_map(|rule| rule.pattern.listed_ports()).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// The single addresses that are listed, with their ports: a program reaches them without a look-up.
    pub fn listed_addresses(&self) -> Vec<SocketAddr> {
        let mut listed = Vec::new();
        for NetworkRule { pattern, .. } in self.listed() {
            for address in pattern.addresses() {
                listed.extend(pattern.listed_ports().into_iter().map(|port| SocketAddr::new(address, port)));
            }
        }
        listed.sort_unstable();
        listed.dedup();
        listed
    }

    fn listed(&self) -> impl Iterator<Item = &NetworkRule> {
        self.allowed.iter().chain(self.limited.iter().map(|(rule, _)| rule))
    }

    fn limited_at(&self, endpoint: &Endpoint) -> impl Iterator<Item = &(NetworkRule, RequestRule)> {
        let is_denied = self.denial(endpoint).is_some();
        self.limited.iter().filter(move |(rule, _)| !is_denied && rule.pattern.lists(endpoint))
    }

    fn denial(&self, endpoint: &Endpoint) -> Option<&NetworkRule> {
        self.denied.iter().find(|rule| rule.pattern.covers(endpoint))
    }
}
