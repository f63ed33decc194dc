//! What an embedding program adds to one command's sandbox.

use std::path::PathBuf;

use hexward_core::net::{self, HostError, HostPattern};

/// How a refusal or a record names these rules.
const ORIGIN: &str = "the embedding program";

/// Files and folders that a command gets beyond those of the settings. Denies still hold.
/// A relative path starts at the command's folder.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FsPolicy {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
}

impl FsPolicy {
    /// Nothing beyond the settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows a file or folder read-only, if it exists.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Lets the command change a file or folder, if it exists.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }
}

/// The hosts that a command may reach.
#[derive(Clone, Debug)]
pub struct NetworkPolicy(pub(crate) net::NetworkPolicy);

impl NetworkPolicy {
    /// None at all, whatever the settings or an approval grant.
    pub fn deny_all() -> Self {
        let mut rules = net::NetworkPolicy::default();
        rules.deny(HostPattern::ANY, ORIGIN);
        Self(rules)
    }

    /// These beside those of the settings, whose denies still hold. Each is written as in `allowedDomains`:
    /// `a.test`, `*.a.test:8443`, `10.0.0.0/8:5432`.
    pub fn allow_list(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, HostError> {
        let mut rules = net::NetworkPolicy::default();
        for host in hosts {
            rules.allow(HostPattern::parse(host.as_ref())?, ORIGIN);
        }
        Ok(Self(rules))
    }
}
