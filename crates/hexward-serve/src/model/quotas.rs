//! What a tenant may use of the machine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Ceilings for all of a tenant's commands together. 0 stands for no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Quotas {
    /// Processes and threads at once, on each replica.
    pub processes: u32,
    /// Memory in mebibytes, on each replica.
    pub memory_mb: u32,
    /// Its share of busy processors against other tenants, from 1 to 10,000.
    pub cpu_weight: u32,
    /// The most processor time that it gets, on each replica; 100 is one processor.
    pub cpu_percent: u32,
    /// Its worktrees, home, caches, temporary files and undo store, in mebibytes.
    pub disk_mb: u32,
    /// How much its calls may add to the audit log in a day, in mebibytes, for each role on each replica.
    pub daily_log_mb: u32,
    /// Open sessions.
    pub sessions: u32,
    /// Virtual machines, containers or pods at once.
    pub machines: u32,
}

impl Quotas {
    pub(crate) fn validate(self) -> Result<(), Error> {
        match self.cpu_weight {
            1..=10_000 => Ok(()),
            weight => Err(Error::Invalid(format!(
                "{weight} cannot be a CPU weight; choose from 1 to 10000, where 100 is usual"
            ))),
        }
    }
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            processes: 1024,
            memory_mb: 4096,
            cpu_weight: 100,
            cpu_percent: 0,
            disk_mb: 20_480,
            daily_log_mb: 2048,
            sessions: 1000,
            machines: 16,
        }
    }
}
