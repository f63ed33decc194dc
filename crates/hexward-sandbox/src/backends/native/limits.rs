//! Resource limits: control groups where this user may make them, and otherwise the weaker per-process limits.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hexward_core::sandbox::ResourceLimits;
use hexward_protocol::init::ProcessLimits;

use crate::Guarantee;
use crate::control_group::{Controller, Group, REMEDY};
use crate::job::Shortfall;
use crate::quota::Claim;

/// A group of the command's own, as its first process needs it to remove it if the supervisor is killed.
pub(crate) struct ControlGroup {
    pub(crate) parent: File,
    pub(crate) name: CString,
}

impl ControlGroup {
    fn at(path: &Path) -> io::Result<Self> {
        let name = CString::new(path.file_name().unwrap_or_default().as_bytes())?;
        Ok(Self { parent: File::open(path.parent().unwrap_or(path))?, name })
    }
}

/// How the limits of one command are enforced.
#[derive(Default)]
pub(crate) struct Enforcement {
    /// The command joins its groups by writing `0` to each of these.
    pub(super) entrances: Vec<File>,
    pub(crate) groups: Vec<ControlGroup>,
    pub(super) per_process: ProcessLimits,
    pub(crate) shortfalls: Vec<Shortfall>,
    own: Option<Group>,
}

impl Enforcement {
    /// The limits of a tenant's command lie within its `quota`.
    pub(crate) fn new(limits: ResourceLimits, quota: Option<&Claim>) -> io::Result<Self> {
        let mut enforcement = Self::default();
        enforcement.per_process.cpu_seconds = limits.cpu_seconds.map(u64::from);
        // The sandbox's first process counts too.
        let with_first = |count| u64::from(count).saturating_add(1);
        enforcement.per_process.processes = quota.and_then(Claim::unheld_processes).map(with_first);
        let tenant = quota.map(Claim::groups);
        let wanted =
            [limits.memory_mb.and(Some(Controller::Memory)), limits.processes.and(Some(Controller::Pids))];
        let wanted: Vec<_> = wanted.into_iter().flatten().collect();
        if wanted.is_empty() {
            enforcement.entrances =
                tenant.map(|tenant| tenant.commands.entrances()).transpose()?.unwrap_or_default();
            return Ok(enforcement);
        }
        let (own, lacking) = match tenant {
            Some(tenant) => (tenant.whole.child(None)?, tenant.lacking().to_vec()),
            None => Group::below_own(&wanted),
        };
        let shortfall = |guarantee, controller, effect: &str| {
            let cause = lacking.iter().find(|(lacked, _)| *lacked == controller);
            let cause = cause.map_or("its cgroup does not take the limit", |(_, why)| why);
            Shortfall(guarantee, format!("{cause}, so {effect}. {REMEDY}"))
        };
        if let Some(size) = limits.memory_mb.filter(|size| !own.limit_memory(Some(*size))) {
            enforcement.per_process.data_bytes = Some(size.get().saturating_mul(1 << 20));
            let effect = "memoryMB limits each process's own data, and neither their sum nor shared memory";
            enforcement.shortfalls.push(shortfall(Guarantee::MemoryLimit, Controller::Memory, effect));
        }
        if let Some(count) = limits.processes.filter(|count| !own.limit_processes(Some(count.get()))) {
            let processes = &mut enforcement.per_process.processes;
            *processes = processes.iter().copied().chain([with_first(count)]).min();
            if rustix::process::geteuid().is_root() {
                let effect = "`processes` does not hold for root";
                enforcement.shortfalls.push(shortfall(Guarantee::ProcessLimit, Controller::Pids, effect));
            }
        }
        enforcement.entrances = own.entrances()?;
        enforcement.groups = own.paths().map(ControlGroup::at).collect::<io::Result<_>>()?;
        enforcement.own = Some(own);
        Ok(enforcement)
    }

    /// The keys of the limits that the command ran into, as far as the kernel tells.
    pub(crate) fn reached(&self, status: i32) -> Vec<&'static str> {
        let was_refused = |controller| self.own.as_ref().is_some_and(|own| own.refusals(controller) > 0);
        let has_cpu_limit = self.per_process.cpu_seconds.is_some();
        let tests = [
            ("cpuSeconds", has_cpu_limit && [-libc::SIGXCPU, 128 + libc::SIGXCPU].contains(&status)),
            ("memoryMB", was_refused(Controller::Memory)),
            ("processes", was_refused(Controller::Pids)),
        ];
        tests.into_iter().filter_map(|(key, reached)| reached.then_some(key)).collect()
    }
}
