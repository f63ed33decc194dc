//! Control groups of hexward's own making, in either version.

mod delegation;

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;
use rustix::process::Pid;

pub(crate) use self::delegation::REMEDY;

const PREFIX: &str = "hexward-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Controller {
    Memory,
    Pids,
    Cpu,
    /// A part of `Cpu` in version 2.
    CpuUsage,
}

/// One folder in version 2, and one for each hierarchy in version 1. Dropping it removes it, if it is empty.
pub(crate) struct Group(Vec<Folder>);

struct Folder {
    path: PathBuf,
    controllers: Vec<Controller>,
    is_unified: bool,
}

impl Group {
    /// A new group below this process's own, with those of the controllers that can be had. Says why others cannot.
    pub(crate) fn below_own(wanted: &[Controller]) -> (Self, Vec<(Controller, String)>) {
        let (name, mut group, mut lacking) = (unique_name(), Self(Vec::new()), Vec::new());
        for &controller in wanted {
            let added = delegation::parent_for(controller).and_then(|(parent, is_unified)| {
                let made = group.add(parent.join(&name), controller, is_unified);
                made.map_err(|error| format!("no cgroup can be made in {}: {error}", parent.display()))
            });
            lacking.extend(added.err().map(|why| (controller, why)));
        }
        (group, lacking)
    }

    /// A group in this one, which can then hold no process itself. Without a name it gets a new one.
    pub(crate) fn child(&self, name: Option<&str>) -> io::Result<Self> {
        let (name, mut child) = (name.map_or_else(unique_name, Into::into), Self(Vec::new()));
        for Folder { path, controllers, is_unified } in &self.0 {
            for &controller in controllers {
                if *is_unified {
                    delegation::hand_down(path, controller)?;
                }
                child.add(path.join(&name), controller, *is_unified)?;
            }
        }
        Ok(child)
    }

    fn add(&mut self, path: PathBuf, controller: Controller, is_unified: bool) -> io::Result<()> {
        if let Some(folder) = self.0.iter_mut().find(|folder| folder.path == path) {
            folder.controllers.push(controller);
            return Ok(());
        }
        fs::create_dir_all(&path)?;
        self.0.push(Folder { path, controllers: vec![controller], is_unified });
        Ok(())
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|folder| folder.path.as_path())
    }

    /// A process with one thread joins by writing `0` to each of these.
    pub(crate) fn entrances(&self) -> io::Result<Vec<File>> {
        // Moving just a thread spares a lock that holds up every fork on the machine.
        let file =
            |folder: &Folder| folder.path.join(if folder.is_unified { "cgroup.procs" } else { "tasks" });
        self.0.iter().map(|folder| File::options().write(true).open(file(folder))).collect()
    }

    pub(crate) fn admit(&self, process: u32) -> io::Result<()> {
        self.paths().try_for_each(|path| write(&path.join("cgroup.procs"), process))
    }

    pub(crate) fn has_members(&self) -> bool {
        self.paths().any(|path| fs::read(path.join("cgroup.procs")).is_ok_and(|listed| !listed.is_empty()))
    }

    /// Says whether the kernel now holds that. Swap does not add to it.
    pub(crate) fn limit_memory(&self, megabytes: Option<NonZeroU64>) -> bool {
        let bytes = megabytes.map(|size| size.get().saturating_mul(1 << 20));
        if self.is_unified(Controller::Memory) {
            self.set(Controller::Memory, "memory.swap.max", or_else(bytes.and(Some(0)), "max"));
            return self.set(Controller::Memory, "memory.max", or_else(bytes, "max"));
        }
        // The limit with swap may at no moment be the lower of the two.
        let with_swap =
            |bytes| self.set(Controller::Memory, "memory.memsw.limit_in_bytes", or_else(bytes, "-1"));
        with_swap(None);
        let is_held = self.set(Controller::Memory, "memory.limit_in_bytes", or_else(bytes, "-1"));
        with_swap(bytes);
        is_held
    }

    /// Says whether the kernel now holds that.
    pub(crate) fn limit_processes(&self, count: Option<u64>) -> bool {
        /// The kernel takes no higher number, and never has more.
        const MOST: u64 = 1 << 22;
        self.set(Controller::Pids, "pids.max", or_else(count.filter(|count| *count <= MOST), "max"))
    }

    /// The usual weight is 100, and 100 percent are one processor.
    pub(crate) fn limit_cpu(&self, weight: u32, percent: Option<NonZeroU64>) {
        // Of the default period, a tenth of a second.
        let microseconds = percent.map(|percent| percent.get().saturating_mul(1000));
        if self.is_unified(Controller::Cpu) {
            self.set(Controller::Cpu, "cpu.weight", weight);
            self.set(Controller::Cpu, "cpu.max", or_else(microseconds, "max"));
        } else {
            self.set(Controller::Cpu, "cpu.shares", cpu_shares(weight));
            self.set(Controller::Cpu, "cpu.cfs_quota_us", or_else(microseconds, "-1"));
        }
    }

    /// While it is on, any process beside the group takes a processor from it at once.
    pub(crate) fn set_idle_priority(&self, is_on: bool) {
        self.set(Controller::Cpu, "cpu.idle", u8::from(is_on));
    }

    pub(crate) fn cpu_microseconds(&self) -> u64 {
        let nanoseconds = self.read(Controller::CpuUsage, "cpuacct.usage").trim().parse::<u64>();
        nanoseconds
            .map_or_else(|_| self.counter(Controller::CpuUsage, "cpu.stat", "usage_usec"), |time| time / 1000)
    }

    /// A number that grows when a process of this very group meets a limit, or when this group's limit is met.
    /// Which of the two a kernel counts depends on its age.
    pub(crate) fn refusals(&self, controller: Controller) -> u64 {
        let count = |file, name| self.counter(controller, file, name);
        match controller {
            Controller::Memory => {
                count("memory.oom_control", "oom_kill")
                    + count("memory.events.local", "oom_kill")
                    + count("memory.events.local", "oom")
            }
            Controller::Pids if self.read(controller, "pids.events.local").is_empty() => {
                count("pids.events", "max")
            }
            Controller::Pids => count("pids.events.local", "max"),
            Controller::Cpu | Controller::CpuUsage => 0,
        }
    }

    /// Removes the groups beside this one that hexward's killed processes have left.
    pub(crate) fn clear_abandoned_siblings(&self) {
        let is_abandoned = |path: &PathBuf| {
            let owner = || path.file_name()?.to_str()?.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok();
            owner()
                .and_then(Pid::from_raw)
                .is_some_and(|owner| rustix::process::test_kill_process(owner) == Err(Errno::SRCH))
        };
        self.paths()
            .filter_map(Path::parent)
            .flat_map(groups_in)
            .filter(is_abandoned)
            .for_each(|path| remove(&path));
    }

    fn folder(&self, controller: Controller) -> Option<&Folder> {
        self.0.iter().find(|folder| folder.controllers.contains(&controller))
    }

    fn is_unified(&self, controller: Controller) -> bool {
        self.folder(controller).is_some_and(|folder| folder.is_unified)
    }

    fn set(&self, controller: Controller, file: &str, value: impl Display) -> bool {
        self.folder(controller).is_some_and(|folder| write(&folder.path.join(file), value).is_ok())
    }

    fn read(&self, controller: Controller, file: &str) -> String {
        self.folder(controller)
            .and_then(|folder| fs::read_to_string(folder.path.join(file)).ok())
            .unwrap_or_default()
    }

    fn counter(&self, controller: Controller, file: &str, name: &str) -> u64 {
        let text = self.read(controller, file);
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.paths().for_each(|path| drop(fs::remove_dir(path)));
    }
}

/// A weight, as version 1 and the container engines take it.
pub(crate) fn cpu_shares(weight: u32) -> u64 {
    u64::from(weight) * 1024 / 100
}

fn unique_name() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    format!("{PREFIX}{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}

fn or_else(limit: Option<u64>, unlimited: &str) -> String {
    limit.map_or_else(|| unlimited.into(), |limit| limit.to_string())
}

/// In one call, and without making a file that this kernel lacks.
fn write(file: &Path, value: impl Display) -> io::Result<()> {
    io::Write::write_all(&mut File::options().write(true).open(file)?, value.to_string().as_bytes())
}

fn groups_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn remove(group: &Path) {
    groups_in(group).for_each(|child| remove(&child));
    let _ = fs::remove_dir(group);
}
