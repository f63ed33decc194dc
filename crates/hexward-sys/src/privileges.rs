//! What a process gives up before it becomes a command. The caller has one thread, so each holds for all of it.

use std::{fs, io};

use rustix::io::{Errno, Result};
use rustix::process::{Gid, Resource, Rlimit, Uid};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

/// Gives the new user namespace the ids that this process had outside it, so that files keep their owner.
pub fn map_identity(user: Uid, group: Gid) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// Without this capability, the engine that made the process has dropped the others already.
fn may_change_bounds() -> Result<bool> {
    Ok(thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP))
}

/// Keeps root from getting every capability back from `execve`. It comes before [`drop_all`].
pub fn lock_out_root() -> Result<()> {
    if !may_change_bounds()? {
        return Ok(());
    }
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )
}

/// Gives up every capability and the means to gain one, and changes to the user and group if those are given.
pub fn drop_all(ids: Option<(u32, u32)>) -> Result<()> {
    if may_change_bounds()? {
        for bit in 0..64 {
            match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
                Err(Errno::INVAL) => break,
                removed => removed?,
            }
        }
    }
    if let Some((user, group)) = ids {
        thread::set_thread_groups(&[])?;
        thread::set_thread_gid(Gid::from_raw(group))?;
        thread::set_thread_uid(Uid::from_raw(user))?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    thread::set_no_new_privs(true)
}

/// Lowers the resource limits that are given. None is raised.
pub fn lower_limits(cpu_seconds: Option<u64>, data_bytes: Option<u64>, processes: Option<u64>) -> Result<()> {
    // SIGXCPU says why; a second later SIGKILL ends a process that ignores it.
    let limits =
        [(Resource::Cpu, cpu_seconds, 1), (Resource::Data, data_bytes, 0), (Resource::Nproc, processes, 0)];
    for (resource, limit, grace) in limits {
        let Some(limit) = limit else { continue };
        let ceiling = rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
        let [current, maximum] = [limit, limit.saturating_add(grace)].map(|value| Some(value.min(ceiling)));
        rustix::process::setrlimit(resource, Rlimit { current, maximum })?;
    }
    Ok(())
}
