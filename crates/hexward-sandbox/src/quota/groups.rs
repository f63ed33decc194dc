//! The tenants' control groups.
//!
//! ```text
//! hexward-PID-N/                all tenants, which give way to the service while they are busy
//!   tenant-NAME/                holds all of one tenant's limits
//!     commands/                 its commands, and the engines of its machines
//!     hexward-PID-N/            a command that has limits of its own
//! ```

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::{QuotaLimits, locked};
use crate::control_group::{Controller, Group};

/// What QEMU, Firecracker or gVisor may take on the host, besides the processes of its guest.
const ENGINE_THREADS: u64 = 512;
const BUSY_WINDOW: Duration = Duration::from_millis(400);
/// The tenants are busy if they use more than one part in so many of a processor.
const BUSY_PART: u32 = 5;

/// Fields are dropped in this order, the innermost group first.
pub(crate) struct TenantGroups {
    pub(crate) commands: Group,
    pub(crate) whole: Group,
    all: Arc<AllTenants>,
    applied: Mutex<Applied>,
}

#[derive(Default)]
struct Applied {
    limits: Option<QuotaLimits>,
    engines: u64,
    holds_memory: bool,
    holds_processes: bool,
}

struct AllTenants {
    group: Group,
    lacking: Vec<(Controller, String)>,
    /// The processor time that they had used at a moment.
    usage: Mutex<(Instant, u64)>,
}

impl AllTenants {
    fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<AllTenants>> = Mutex::new(Weak::new());
        let mut shared = locked(&SHARED);
        shared.upgrade().unwrap_or_else(|| {
            let (group, lacking) = Group::below_own(&[
                Controller::Memory,
                Controller::Pids,
                Controller::Cpu,
                Controller::CpuUsage,
            ]);
            group.clear_abandoned_siblings();
            let all = Arc::new(Self { group, lacking, usage: Mutex::new((Instant::now(), 0)) });
            *shared = Arc::downgrade(&all);
            all
        })
    }
}

/// The controllers that no tenant can have, and why.
pub(super) fn lacking() -> Vec<(Controller, String)> {
    AllTenants::shared().lacking.clone()
}

impl TenantGroups {
    pub(super) fn make(tenant: &str, limits: QuotaLimits) -> io::Result<Self> {
        let all = AllTenants::shared();
        let whole = all.group.child(Some(&format!("tenant-{tenant}")))?;
        let groups = Self { commands: whole.child(Some("commands"))?, whole, all, applied: Mutex::default() };
        groups.apply(limits);
        Ok(groups)
    }

    pub(crate) fn lacking(&self) -> &[(Controller, String)] {
        &self.all.lacking
    }

    /// Cheap if nothing is to be done. Version 1 refuses less memory than is in use, so that is tried again.
    pub(super) fn apply(&self, limits: QuotaLimits) {
        let mut applied = locked(&self.applied);
        let is_new = applied.limits.replace(limits) != Some(limits);
        if is_new || !applied.holds_memory {
            applied.holds_memory = self.whole.limit_memory(limits.memory_mb);
        }
        if is_new {
            let engines = applied.engines * ENGINE_THREADS;
            applied.holds_processes =
                self.whole.limit_processes(limits.processes.map(|count| count.get().saturating_add(engines)));
            self.whole.limit_cpu(limits.cpu_weight, limits.cpu_percent);
        }
    }

    pub(super) fn make_room_for_engines(&self, engines: u64, limits: QuotaLimits) {
        *locked(&self.applied) = Applied { engines, ..Applied::default() };
        self.apply(limits);
    }

    pub(super) fn holds(&self, controller: Controller) -> bool {
        match controller {
            Controller::Memory => locked(&self.applied).holds_memory,
            Controller::Pids => locked(&self.applied).holds_processes,
            Controller::Cpu | Controller::CpuUsage => {
                self.lacking().iter().all(|(lacked, _)| *lacked != controller)
            }
        }
    }

    pub(super) fn refusals(&self, controller: Controller) -> u64 {
        self.whole.refusals(controller) + self.commands.refusals(controller)
    }

    /// A request must not wait for the end of a build's turn on a processor. Tenants that get hardly any time are not
    /// busy, and so regain their priority: a service that is always at work cannot starve them.
    pub(super) fn give_way_while_busy(&self) {
        let mut usage = locked(&self.all.usage);
        let (passed, before) = (usage.0.elapsed(), usage.1);
        if passed >= BUSY_WINDOW {
            *usage = (Instant::now(), self.all.group.cpu_microseconds());
            self.all.group.set_idle_priority(
                Duration::from_micros(usage.1.saturating_sub(before)) * BUSY_PART > passed,
            );
        }
    }
}
