//! The parts of a policy that a back end may be unable to enforce, each with a name by which a user accepts that.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A part of the policy. A back end that cannot enforce one refuses to start, unless it has been named in
/// `sandbox.acceptWeaker` or to `RunOptions::accept_weaker`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Guarantee {
    /// `sandbox.limits.memoryMB`, for all the command's processes together.
    MemoryLimit,
    /// `sandbox.limits.processes`.
    ProcessLimit,
    /// The profile `strict`.
    StrictProfile,
    /// The listed hosts can be reached.
    Network,
    /// The granted Unix sockets can be connected to.
    UnixSockets,
    /// The engine itself runs confined.
    Jailer,
}

impl FromStr for Guarantee {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
