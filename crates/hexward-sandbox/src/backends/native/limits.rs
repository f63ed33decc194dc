//! Resource limits: control groups where this user may make them, and otherwise the weaker per-process limits.

use std::ffi::CString;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use hexward_core::sandbox::ResourceLimits;
use hexward_protocol::init::ProcessLimits;
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::Guarantee;
use crate::job::Shortfall;

const HIERARCHIES: &str = "/sys/fs/cgroup";

/// A group made for one command.
pub(crate) struct ControlGroup {
    /// A process joins by writing `0` here.
    pub(crate) members: OwnedFd,
    pub(crate) parent: OwnedFd,
    pub(crate) name: CString,
    path: PathBuf,
}

impl ControlGroup {
    /// Makes a group for `controller` with `limit` in whichever of `limit_files` this kernel has.
    fn new(controller: &str, limit_files: &[&str], limit: u64, further: &[(&str, u64)]) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("hexward-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let above = delegated_parent(controller)?;
        let (path, flags) = (above.join(&name), OFlags::CLOEXEC);
        let parent = rustix::fs::open(&above, flags | OFlags::PATH, Mode::empty()).ok()?;
        fs::create_dir(&path).ok()?;
        let write = |(file, value): &(&str, u64)| fs::write(path.join(file), value.to_string()).is_ok();
        let is_limited = limit_files.iter().any(|file| write(&(file, limit)));
        for setting in further {
            write(setting);
        }
        let members = rustix::fs::open(path.join("cgroup.procs"), flags | OFlags::WRONLY, Mode::empty());
        match (is_limited, members, CString::new(name)) {
            (true, Ok(members), Ok(name)) => Some(Self { members, parent, name, path }),
            _ => fs::remove_dir(&path).ok().and(None),
        }
    }

    /// Whether a counter of this name, in any of the group's event files, is above zero.
    fn has_counted(&self, files: &[&str], counter: &str) -> bool {
        let texts = files.iter().filter_map(|file| fs::read_to_string(self.path.join(file)).ok());
        let is_counted =
            |line: &str| line.split_once(' ').is_some_and(|(name, count)| name == counter && count != "0");
        texts.into_iter().any(|text| text.lines().any(is_counted))
    }
}

impl Drop for ControlGroup {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR);
    }
}

/// The group below which this process may make one with `controller`.
fn delegated_parent(controller: &str) -> Option<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own_in = |wanted: &str| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == wanted).then(|| path.trim_start_matches('/'))
        })
    };
    if let Some(own) = own_in(controller) {
        return Some(Path::new(HIERARCHIES).join(controller).join(own));
    }
    // In version 2 a group with processes cannot hand controllers down, so the new group is usually a sibling.
    let own = Path::new(HIERARCHIES).join(own_in("")?);
    let hands_down = |group: &&Path| {
        let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        enabled.split_whitespace().any(|name| name == controller)
            && rustix::fs::access(group.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok()
    };
    own.ancestors().take(2).find(hands_down).map(Path::to_path_buf)
}

/// How the limits of one command are enforced.
#[derive(Default)]
pub(crate) struct Enforcement {
    pub(crate) groups: Vec<ControlGroup>,
    pub(super) per_process: ProcessLimits,
    pub(crate) shortfalls: Vec<Shortfall>,
}

impl Enforcement {
    pub(crate) fn new(limits: ResourceLimits) -> Self {
        let mut enforcement = Self::default();
        enforcement.per_process.cpu_seconds = limits.cpu_seconds.map(u64::from);
        if let Some(bytes) = limits.memory_mb.map(|size| size.get().saturating_mul(1 << 20)) {
            let no_swap = [("memory.swap.max", 0), ("memory.memsw.limit_in_bytes", bytes)];
            let files = ["memory.max", "memory.limit_in_bytes"];
            if !enforcement.keep(ControlGroup::new("memory", &files, bytes, &no_swap)) {
                enforcement.per_process.data_bytes = Some(bytes);
                let why = "no memory cgroup is delegated to this user, so memoryMB limits each process's own data, \
                    and neither their sum nor shared memory";
                enforcement.shortfalls.push(Shortfall(Guarantee::MemoryLimit, why.into()));
            }
        }
        if let Some(count) = limits.processes.map(u64::from)
            && !enforcement.keep(ControlGroup::new("pids", &["pids.max"], count, &[]))
        {
            // The sandbox's first process counts too.
            enforcement.per_process.processes = Some(count.saturating_add(1));
            if rustix::process::geteuid().is_root() {
                let why = "no pids cgroup can be made, and without one `processes` does not hold for root";
                enforcement.shortfalls.push(Shortfall(Guarantee::ProcessLimit, why.into()));
            }
        }
        enforcement
    }

    fn keep(&mut self, group: Option<ControlGroup>) -> bool {
        group.map(|group| self.groups.push(group)).is_some()
    }

    /// The keys of the limits that the command ran into, as far as the kernel tells.
    pub(crate) fn reached(&self, status: i32) -> Vec<&'static str> {
        let counted = |files, counter| self.groups.iter().any(|group| group.has_counted(files, counter));
        let has_cpu_limit = self.per_process.cpu_seconds.is_some();
        let tests = [
            ("cpuSeconds", has_cpu_limit && [-libc::SIGXCPU, 128 + libc::SIGXCPU].contains(&status)),
            ("memoryMB", counted(&["memory.events", "memory.oom_control"], "oom_kill")),
            ("processes", counted(&["pids.events"], "max")),
        ];
        tests.into_iter().filter_map(|(key, reached)| reached.then_some(key)).collect()
    }
}
