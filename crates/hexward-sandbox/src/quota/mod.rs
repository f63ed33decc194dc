//! What all commands of one of the service's tenants may use together.
//!
//! Control groups hold processes, memory and processor time. A thread for each busy tenant watches the disk, and
//! whatever no control group can hold on this machine.

#[cfg(target_os = "linux")]
mod claim;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod freeing;
#[cfg(target_os = "linux")]
mod groups;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod tenant;
#[cfg(not(target_os = "linux"))]
mod unsupported;
#[cfg(target_os = "linux")]
mod walk;
#[cfg(target_os = "linux")]
mod watch;

use std::num::NonZeroU64;
use std::path::PathBuf;

use hexward_env::Places;

#[cfg(target_os = "linux")]
pub(crate) use self::claim::Claim;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::{Quota, Reservation};
#[cfg(target_os = "linux")]
pub use self::{disk::Reservation, tenant::Quota};

/// Ceilings for all of a tenant's commands together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaLimits {
    /// Processes and threads alive at once.
    pub processes: Option<NonZeroU64>,
    /// Memory, in mebibytes.
    pub memory_mb: Option<NonZeroU64>,
    /// Its share of busy processors against other tenants, where 100 is usual.
    pub cpu_weight: u32,
    /// The most processor time, where 100 is one processor.
    pub cpu_percent: Option<NonZeroU64>,
    /// Its files, in mebibytes.
    pub disk_mb: Option<NonZeroU64>,
    /// Virtual machines and containers at once.
    pub machines: Option<NonZeroU64>,
}

/// A tenant's limits, and where its files are.
#[derive(Clone)]
pub struct QuotaTerms {
    /// The limits.
    pub limits: QuotaLimits,
    /// Every folder that counts as its own. None lies in another.
    pub folders: Vec<PathBuf>,
    /// They tell where its log and its undo store are.
    pub places: Places,
}

#[cfg(target_os = "linux")]
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
