//! The upkeep of the projects' private package caches, which have the same limits as undo's store.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hexward_env::Places;
use hexward_env::files::{make_private_folder, remove_tree};
use hexward_undo::Config;

/// Measuring takes a `stat` for each file, so it is done this rarely.
const INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
/// An idle container may still have a cache mounted that was used so recently.
const WARM: Duration = Duration::from_secs(60 * 60);
/// Its time is that of the last upkeep.
const STAMP: &str = "projects-pruned";
/// Beside a project's caches: the private copies to which installed files are linked.
pub(crate) const LINKED_COPIES: &str = ".links";
const DISCARDED: &str = "discarded-";

/// The folder that holds one folder for each project.
pub fn folder(places: &Places) -> PathBuf {
    places.cache_dir().join("projects")
}

/// What each project's caches take, in bytes.
pub fn sizes(places: &Places) -> Vec<u64> {
    children(&folder(places)).map(|project| size_of(&project)).collect()
}

/// Whether a file in the worktree can be a hard link to one among the caches.
#[cfg(target_os = "linux")]
pub(crate) fn share_mount_with_worktree(places: &Places) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxFlags};
    let mount = |path: &Path| {
        rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok().map(|found| found.stx_mnt_id)
    };
    mount(places.cache_dir()).is_some_and(|caches| Some(caches) == mount(places.worktree()))
}

/// Keeps one project's caches from being removed. The folder's time says when they were last used.
pub(crate) struct Lease(File);

impl Lease {
    pub(crate) fn take(project: &Path) -> io::Result<Self> {
        loop {
            let lock = File::open(project)
                .or_else(|_| make_private_folder(project).and_then(|()| File::open(project)))?;
            lock.lock_shared()?;
            // The upkeep may have taken it away meanwhile.
            let locked = lock.metadata()?.ino();
            if fs::metadata(project).is_ok_and(|found| found.ino() == locked) {
                return Ok(Self(lock));
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}

/// Removes the caches that have not been used for too long, and then the least recently used until the rest fits.
pub(crate) fn prune_if_due(places: &Places, limits: impl FnOnce() -> Option<Config>) -> io::Result<()> {
    let (stamp, all) = (places.cache_dir().join(STAMP), folder(places));
    if age_of(&stamp).is_some_and(|age| age < INTERVAL) || !all.exists() {
        return Ok(());
    }
    let Some(limits) = limits() else { return Ok(()) };
    File::create(stamp)?.set_modified(SystemTime::now())?;
    let is_discarded =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DISCARDED));
    let is_unused = |copy: &PathBuf| {
        let unlinked =
            |found: fs::Metadata| SystemTime::UNIX_EPOCH + Duration::from_secs(found.ctime().unsigned_abs());
        let found = fs::symlink_metadata(copy).ok().filter(|found| found.nlink() == 1);
        found.is_some_and(|found| unlinked(found).elapsed().is_ok_and(|idle| idle > INTERVAL))
    };
    for copy in children(&all).flat_map(|project| children(&project.join(LINKED_COPIES))).filter(is_unused) {
        // Another upkeep may have been quicker.
        let _ = fs::remove_file(copy);
    }
    let projects = children(&all).filter(|path| !is_discarded(path));
    let mut projects: Vec<_> =
        projects.map(|path| (age_of(&path).unwrap_or_default(), size_of(&path), path)).collect();
    projects.sort_unstable_by_key(|(age, ..)| Reverse(*age));
    let mut total: u64 = projects.iter().map(|(_, size, _)| size).sum();
    for (age, size, project) in projects {
        let lock = File::open(&project)?;
        if (age > limits.retention || total > limits.max_size)
            && lock.try_lock().is_ok()
            && age_of(&project).is_some_and(|age| age > WARM)
        {
            // First out of the way, so that no command finds half a cache.
            fs::rename(&project, all.join(format!("{DISCARDED}{}", lock.metadata()?.ino())))?;
            total -= size;
        }
    }
    children(&all).filter(is_discarded).try_for_each(|discarded| remove_tree(&discarded))
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn age_of(path: &Path) -> Option<Duration> {
    fs::metadata(path).and_then(|found| found.modified()).ok()?.elapsed().ok()
}

fn size_of(top: &Path) -> u64 {
    let (mut size, mut pending) = (0, vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else { continue };
        size += found.blocks() * 512;
        if found.is_dir() {
            pending.extend(children(&path));
        }
    }
    size
}
