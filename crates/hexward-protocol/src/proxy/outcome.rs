//! What became of a connection or a stand-in, and how that is put to a person.

use std::net::{IpAddr, SocketAddr};

use hexward_core::net::NetworkVerdict;
use serde::{Deserialize, Serialize};

/// What became of a look-up or a connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum NetworkOutcome {
    /// It went through.
    Allowed {
        /// The rule that lists it.
        matched_rule: String,
        /// The address that was checked and connected to.
        address: Option<IpAddr>,
    },
    /// It is listed, but could not be reached.
    Unreachable {
        /// Why not.
        error: String,
    },
    /// A rule denies it.
    Denied {
        /// That rule.
        matched_rule: String,
    },
    /// No rule lists it.
    Unlisted,
    /// A person said no.
    Declined,
    /// Its name leads to an address that is neither public nor listed.
    Inward {
        /// That address.
        address: SocketAddr,
        /// What sort it is.
        kind: String,
    },
    /// It is listed, and nothing waits there for a direct connection: as under a range, or at an address outside a pod.
    ProxyOnly,
    /// It is listed for certain requests, and this is none of them.
    UnlistedRequest {
        /// Its method and path.
        request: String,
        /// What is wrong with it, beyond that.
        why: Option<String>,
        /// The rule that lists the others.
        matched_rule: String,
    },
    /// It is listed for certain requests, and the connection carries something other than HTTP.
    Opaque {
        /// The rule that lists those.
        matched_rule: String,
    },
    /// A git remote turned a fetch away, because the call was lent no login.
    LoginWanted,
}

impl NetworkOutcome {
    /// The outcome that a verdict leads to; `address` is what was judged, if a name was resolved.
    pub fn of(verdict: NetworkVerdict<'_>, address: Option<SocketAddr>) -> Self {
        match (verdict, address) {
            (NetworkVerdict::Allowed(rule) | NetworkVerdict::Limited(rule), _) => {
                Self::Allowed { matched_rule: rule.to_string(), address: address.map(|at| at.ip()) }
            }
            (NetworkVerdict::Denied(rule), _) => Self::Denied { matched_rule: rule.to_string() },
            (NetworkVerdict::Inward { kind }, Some(address)) => Self::Inward { address, kind: kind.into() },
            _ => Self::Unlisted,
        }
    }

    /// Whether the policy stood in the way.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Allowed { .. } | Self::Unreachable { .. })
    }

    /// What happened, by which rule, and what to do next. Nothing if it went through.
    pub fn explain(&self, destination: &str) -> Option<String> {
        let refused = |why: String| format!("the sandbox refused {destination}: {why}");
        Some(match self {
            Self::Allowed { .. } => return None,
            Self::Unreachable { error } => {
                format!("{destination} is allowed, but cannot be reached: {error}")
            }
            Self::Denied { matched_rule } => {
                refused(format!("it is denied by {matched_rule}. Only removing that rule allows it."))
            }
            Self::Unlisted => {
                let port = if destination.contains(':') { "" } else { " (add :PORT unless it is 80 or 443)" };
                refused(format!(
                    "it is not in sandbox.network.allowedDomains. \
                     To list it, run `hexward allow {destination}`{port}; that needs a person's yes."
                ))
            }
            Self::Declined => refused("the person at the terminal said no.".into()),
            Self::Inward { address, kind } => refused(format!(
                "it resolves to the {kind} address {}, which sandbox.network.allowedDomains does not list. \
                 A person can run `hexward allow {address}`.",
                address.ip()
            )),
            Self::UnlistedRequest { request, why, matched_rule } => format!(
                "the sandbox refused `{request}` to {destination}: {}. The host is listed only for certain requests, \
                 by {matched_rule}. {}",
                why.as_deref().unwrap_or("it is not listed"),
                beyond_requests(destination)
            ),
            Self::Opaque { matched_rule } => refused(format!(
                "the connection does not speak HTTP/1.1, so it cannot be checked. The host is listed only for certain \
                 requests, by {matched_rule}. {}",
                beyond_requests(destination)
            )),
            Self::LoginWanted => format!(
                "{destination} wants a login, and sandbox.network.allowedRequests lends yours only to a call that does \
                 nothing but read. Run `git fetch` in a call of its own. From now on, a call that fetches and does more asks."
            ),
            Self::ProxyOnly => refused(format!(
                "it is listed, but this sandbox reaches it only through the proxy. Have the program use the proxy \
                 variables. If no rule has this very host and port, `hexward allow {destination}` may open it directly."
            )),
        })
    }
}

fn beyond_requests(destination: &str) -> String {
    format!(
        "Run the command in a call of its own, so that a person can approve it. \
         Or a person can list the request, or run `hexward allow {destination}`."
    )
}

/// What became of a stand-in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum CredentialOutcome {
    /// The value was sent in its place, or the SSH agent was asked to sign.
    Used,
    /// It was sent to a host that it is not bound to, as it was.
    WrongHost,
    /// It was sent to its host without TLS, as it was.
    Plaintext,
    /// It is for git, and was sent in another request, as it was.
    OutOfScope,
    /// It is lent for listed reads, and was sent in another request, as it was.
    NotARead,
    /// Its source gave no value.
    Unavailable {
        /// Why not.
        error: String,
    },
}

impl CredentialOutcome {
    /// What happened and what to do next. Nothing if the credential was used.
    pub fn explain(&self, name: &str, destination: &str) -> Option<String> {
        let why = match self {
            Self::Used => return None,
            Self::WrongHost => "that host is not among its injectHosts, so it got only a worthless stand-in",
            Self::Plaintext => {
                "the request had no TLS. Use https, or set sandbox.credentials.allowPlaintextInject"
            }
            Self::OutOfScope => {
                "it serves only git's own requests for the approved remote, and a push only if that was approved"
            }
            Self::NotARead => {
                "this call has it only for the requests in sandbox.network.allowedRequests. A person can approve more"
            }
            Self::Unavailable { error } => error,
        };
        Some(format!("the credential {name} was not sent to {destination}: {why}."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a pod it also comes of an address that is listed exactly.
    #[test]
    fn a_direct_connection_is_not_blamed_on_a_kind_of_rule() {
        let said = NetworkOutcome::ProxyOnly.explain("192.0.2.1:5432").unwrap();
        assert!(
            said.contains("use the proxy variables") && !said.contains("range") && !said.contains(":*"),
            "{said}"
        );
    }
}
