//! Hosts, ports, requests, and the rules that say which of them a sandbox may reach.

mod address;
mod endpoint;
mod forge;
mod git_fetch;
mod graphql;
mod path;
mod pattern;
mod policy;
mod request;
mod request_rule;
mod search;
#[cfg(test)]
mod tests;
mod upstream;

pub use endpoint::{Endpoint, HostError, HostName};
pub use forge::{Forge, ForgeRead};
pub use graphql::inner_ids;
pub use pattern::HostPattern;
pub use policy::{NetworkPolicy, NetworkRule, NetworkVerdict};
pub use request::Request;
pub use request_rule::{KnownIds, Login, Mismatch, RequestPattern, RequestRule};
pub use upstream::{Traffic, UpstreamProxies, UpstreamProxy};
