//! Layer 4, as data: what a command may see and use, whichever back end runs it.

pub mod environment;
mod files;
pub mod git;
mod guarantee;
mod limits;
mod plain;
pub mod scrub;
pub mod signing;
pub mod view;

use std::collections::BTreeMap;
use std::ffi::OsString;

pub use files::{Exposure, FsPolicy, Grant, Origin, Secret};
pub use guarantee::Guarantee;
pub use limits::{Profile, ResourceLimits, strict_words};
pub use plain::plainly_quoted;

use crate::net::NetworkPolicy;
pub use crate::obstacle::Obstacle;

/// Everything that a back end must enforce for one command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Which files exist, and which can be changed.
    pub fs_policy: FsPolicy,
    /// Which hosts can be reached.
    pub network_policy: NetworkPolicy,
    /// How much time, memory and processes it may use.
    pub resource_limits: ResourceLimits,
    /// Whether it may start other programs.
    pub profile: Profile,
    /// All of its environment.
    pub environment: BTreeMap<OsString, OsString>,
}

impl Plan {
    /// A plan of the standard profile, with an empty environment.
    pub fn new(fs_policy: FsPolicy, network_policy: NetworkPolicy, resource_limits: ResourceLimits) -> Self {
        let (profile, environment) = Default::default();
        Self { fs_policy, network_policy, resource_limits, profile, environment }
    }
}
