//! The control group that limits a command: one of its own, or else the container's.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hexward_protocol::guest::{GroupLimits, Limit};
use rustix::process::Pid;

const TOP: &str = "/sys/fs/cgroup";

/// Each limit's counter, and its files in both versions of control groups.
const COUNTERS: [(Limit, &str, [&str; 2]); 2] = [
    (Limit::Memory, "oom_kill ", ["memory.events", "memory/memory.oom_control"]),
    (Limit::Processes, "max ", ["pids.events", "pids/pids.events"]),
];

pub(super) struct Group {
    own: Option<PathBuf>,
    at_start: [u64; 2],
}

impl Group {
    pub fn around(first: Pid, limits: Option<GroupLimits>) -> io::Result<Self> {
        let Some(limits) = limits else { return Ok(Self { own: None, at_start: counts(Path::new(TOP)) }) };
        let pid = first.as_raw_pid().to_string();
        let folder = Path::new(TOP).join(format!("command-{pid}"));
        fs::create_dir_all(&folder)?;
        let group = Self { at_start: counts(&folder), own: Some(folder.clone()) };
        for (file, limit) in [("memory.max", limits.memory), ("pids.max", limits.processes)] {
            limit.map(|limit| fs::write(folder.join(file), limit.to_string())).transpose()?;
        }
        fs::write(folder.join("cgroup.procs"), pid).map(|()| group)
    }

    pub fn reached(&self) -> Vec<Limit> {
        let now = counts(self.own.as_deref().unwrap_or(Path::new(TOP)));
        let counters = COUNTERS.iter().zip(now.into_iter().zip(self.at_start));
        counters.filter(|(_, (now, before))| now > before).map(|((limit, ..), _)| *limit).collect()
    }

    /// Kills all that is in a group of the command's own, whatever its mark.
    pub fn kill(&self) {
        let _ = self.own.as_ref().map(|folder| fs::write(folder.join("cgroup.kill"), "1"));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.own.as_ref().map(fs::remove_dir);
    }
}

fn counts(folder: &Path) -> [u64; 2] {
    COUNTERS.map(|(_, counter, files)| {
        let text =
            files.iter().find_map(|file| fs::read_to_string(folder.join(file)).ok()).unwrap_or_default();
        text.lines().find_map(|line| line.strip_prefix(counter)?.parse().ok()).unwrap_or(0)
    })
}
