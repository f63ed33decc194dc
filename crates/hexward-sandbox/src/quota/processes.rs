//! What `/proc` tells of a tenant's processes. One that has ended meanwhile counts as nothing.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Resource, Rlimit};

use super::walk::{LEAST_BYTES, identity, occupied};

/// A file that has no name left, and lasts for as long as a process holds it.
pub(super) struct UnnamedFile {
    pub(super) device: u64,
    pub(super) bytes: u64,
    pub(super) is_in_memory: bool,
    pub(super) holder: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub(super) private: u64,
    pub(super) shared: u64,
}

/// The process and all below it.
pub(super) fn tree(root: u32) -> Vec<u32> {
    [vec![root], hexward_sys::process::descendants(root)].concat()
}

pub(super) fn pid(process: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(process).ok()?)
}

pub(super) fn threads(process: u32) -> u64 {
    field(&read(process, "status"), "Threads:").unwrap_or(0)
}

/// Quick, but a page counts in full for each process that has it.
pub(super) fn resident_memory(process: u32) -> Memory {
    memory(&read(process, "status"), ["RssAnon:", "RssShmem:"]).unwrap_or(Memory { private: 0, shared: 0 })
}

/// Slow, and divides a page among the processes that have it.
pub(super) fn proportional_memory(process: u32) -> Memory {
    memory(&read(process, "smaps_rollup"), ["Pss_Anon:", "Pss_Shmem:"])
        .unwrap_or_else(|| resident_memory(process))
}

/// What lies in the sandbox's own `/dev/shm`.
pub(super) fn shared_memory_files(process: u32) -> u64 {
    let (theirs, device) = (format!("/proc/{process}/root/dev/shm"), |path: &str| {
        rustix::fs::stat(path).ok().map(|found| found.st_dev)
    });
    let found = rustix::fs::statvfs(&theirs).ok().filter(|_| device(&theirs) != device("/dev/shm"));
    found.map_or(0, |found| found.f_blocks.saturating_sub(found.f_bfree).saturating_mul(found.f_frsize))
}

/// All that it and the children that it has waited for have written, to files or elsewhere.
pub(super) fn written(process: u32) -> u64 {
    let counters = read(process, "io");
    field(&counters, "wchar:").max(field(&counters, "write_bytes:")).unwrap_or(0)
}

/// Those that are open, and those that are only mapped if this user may look at them.
pub(super) fn unnamed_files(processes: &[u32]) -> Vec<UnnamedFile> {
    let mut files = HashMap::new();
    for &holder in processes {
        for link in ["fd", "map_files"].into_iter().flat_map(|folder| entries(holder, folder)) {
            let is_deleted = |target: PathBuf| target.as_os_str().as_encoded_bytes().ends_with(b" (deleted)");
            if fs::read_link(&link).is_ok_and(is_deleted)
                && let Some((identity, bytes)) = open_file(&link).or_else(|| mapped_file(holder, &link))
            {
                let is_in_memory = rustix::fs::statfs(&link)
                    .map_or(rustix::fs::major(identity.0) == 0, |found| found.f_type == libc::TMPFS_MAGIC);
                let file = files.entry(identity).or_insert(UnnamedFile {
                    device: identity.0,
                    bytes: 0,
                    is_in_memory,
                    holder,
                });
                file.bytes = file.bytes.max(bytes);
            }
        }
    }
    files.into_values().collect()
}

/// It and its later children can make no file larger.
pub(super) fn limit_file_size(process: u32, bytes: u64) {
    let bytes = rustix::process::getrlimit(Resource::Fsize).current.into_iter().chain([bytes]).min();
    // If this fails the process has gone, or the watch holds the quota alone.
    let _ = pid(process).map(|pid| {
        rustix::process::prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes, maximum: bytes })
    });
}

/// It and its later children give way to the service.
pub(super) fn lower_priority(process: u32) {
    let _ = pid(process).map(|pid| rustix::process::setpriority_process(Some(pid), 10));
}

fn open_file(link: &Path) -> Option<((u64, u64), u64)> {
    let found = rustix::fs::stat(link).ok()?;
    Some((identity(&found), if found.st_nlink == 0 { occupied(&found).max(LEAST_BYTES) } else { 0 }))
}

/// Only root may follow a link to a mapped file. For others the length of a mapping that can write must do.
fn mapped_file(process: u32, link: &Path) -> Option<((u64, u64), u64)> {
    let number = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = link.file_name()?.to_str()?.split_once('-')?;
    let maps = read(process, "maps");
    let line = maps.lines().find(|line| line.trim_start_matches('0').starts_with(start))?;
    let [_, rights, _, device, inode, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    let (major, minor) = device.split_once(':')?;
    let device =
        rustix::fs::makedev(u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?);
    // What a mapping of memory takes shows in the process's own figures.
    let is_counted = rights.ends_with('s') && rustix::fs::major(device) != 0;
    is_counted.then_some(((device, inode.parse().ok()?), number(end)?.saturating_sub(number(start)?)))
}

fn memory(text: &str, [private, shared]: [&str; 2]) -> Option<Memory> {
    Some(Memory { private: field(text, private)? << 10, shared: field(text, shared)? << 10 })
}

fn entries(process: u32, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(format!("/proc/{process}/{folder}"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// A process chooses its name and its files' names, which need not be text.
fn read(process: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/{file}")).unwrap_or_default()).into_owned()
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
