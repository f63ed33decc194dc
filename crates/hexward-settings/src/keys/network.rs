//! The keys under `sandbox.network` that concern hosts.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;

use hexward_core::net::{HostName, HostPattern, RequestRule};
use schemars::JsonSchema;
use serde::Deserialize;

use super::key::{Key, Role, keys};

keys! {
    /// Hosts that commands may reach, as in `*.example.com` or `localhost:5432`. Without a port, 80 and 443.
    ALLOWED_DOMAINS: Vec<String> = Key::new("sandbox.network.allowedDomains", Role::Grant).also_claude();
    /// Hosts that commands may reach with certain requests only, such as reading one repository.
    ALLOWED_REQUESTS: Vec<RequestRule> = Key::new("sandbox.network.allowedRequests", Role::Grant);
    /// Hosts that no allow, grant or prompt opens.
    DENIED_DOMAINS: Vec<HostPattern> =
        Key::new("sandbox.network.deniedDomains", Role::Restriction).also_claude();
    /// Never ask about an unlisted host.
    STRICT_ALLOWLIST: bool = Key::new("sandbox.network.strictAllowlist", Role::Restriction).also_claude();
    /// In managed settings: only their list of hosts counts.
    MANAGED_DOMAINS_ONLY: bool =
        Key::new("sandbox.network.allowManagedDomainsOnly", Role::Restriction).also_claude();
    /// Ports of the session's loopback that are opened on the host's.
    EXPOSE_PORTS: Vec<NonZeroU16> = Key::new("sandbox.network.exposePorts", Role::Grant);
    /// Names and their addresses, used before DNS.
    HOSTS: BTreeMap<HostName, Addresses> = Key::new("sandbox.network.hosts", Role::Grant);
    /// A proxy that your network requires, as `http://HOST:PORT`.
    UPSTREAM_PROXY: String = Key::new("sandbox.network.upstreamProxy", Role::Guard).personal();
}

/// What a name resolves to.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "it must be an IP address, or a list of them")]
pub enum Addresses {
    /// An IP address.
    One(IpAddr),
    /// Several.
    Many(Vec<IpAddr>),
}
