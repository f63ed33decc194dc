//! What stands at the guarded names of the allowed folders.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitPointer};
use hexward_core::builtin::GUARDED_IN_REPOSITORY;
use hexward_core::path::Access;
use rustix::fs::{FileType, OFlags};
use serde::{Deserialize, Serialize};

use crate::enforce::write_policy::WritePolicy;
use crate::plan::survey::{Finding, SearchRecord, WalkEntry};
use crate::tree::{content_of, entries};

/// The numbers are inodes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum EntryState {
    /// No command can change it, or anything in it.
    Mounted(u64),
    Folder,
    Link(OsString),
    /// A configuration or a pointer, with its content.
    GitsOwn(Vec<u8>),
    /// It makes its folder a repository.
    Head,
    File(u64),
}

#[derive(Default)]
pub(super) struct Inventory(pub(super) BTreeMap<PathBuf, EntryState>);

impl Inventory {
    /// From what the survey has just seen.
    pub(super) fn before(
        write_policy: &WritePolicy,
        search_record: &SearchRecord,
        findings: &BTreeMap<PathBuf, Finding>,
    ) -> Self {
        let mut builder =
            InventoryBuilder::new(write_policy, findings.keys().map(PathBuf::as_path).collect(), false);
        search_record.notable.iter().chain(findings.keys()).for_each(|path| builder.add(path));
        builder.finish()
    }

    /// From a new search.
    pub(super) fn after(&self, write_policy: &WritePolicy, search_record: &SearchRecord) -> Self {
        let mounted = self.0.iter().filter(|(_, thing)| matches!(thing, EntryState::Mounted(_)));
        let mut builder =
            InventoryBuilder::new(write_policy, mounted.map(|(path, _)| path.as_path()).collect(), true);
        let policy = &write_policy.policy;
        let holds_writable = |tree: &Path| {
            write_policy.is_allowed(tree)
                || policy
                    .grants()
                    .any(|(path, grant)| grant.exposure.writes_through() && path.starts_with(tree))
        };
        let mut is_complete = false;
        while !std::mem::replace(&mut is_complete, true) {
            search_record.walk(policy.walls(), &holds_writable, &mut |walk_entry| match walk_entry {
                WalkEntry::Closed(folder) => {
                    is_complete &= !builder.open_up(&folder);
                    false
                }
                WalkEntry::Notable(path) => {
                    builder.add(&path);
                    !path.ends_with(".git") && policy.barrier(&path, Access::Read).is_none()
                }
            });
        }
        self.0.keys().for_each(|path| builder.add(path));
        builder.finish()
    }
}

/// Gives a folder's owner back all rights to it. False if they were there, or cannot be given.
pub(super) fn unlock(write_policy: &WritePolicy, folder: &Path) -> bool {
    let Ok(opened) = write_policy.tree.open(folder, OFlags::PATH | OFlags::DIRECTORY) else { return false };
    let by_descriptor = format!("/proc/self/fd/{}", opened.as_raw_fd());
    let mode = fs::metadata(&by_descriptor).map_or(0o700, |found| found.permissions().mode());
    mode & 0o700 != 0o700
        && fs::set_permissions(by_descriptor, fs::Permissions::from_mode(mode | 0o700)).is_ok()
}

struct InventoryBuilder<'a> {
    write_policy: &'a WritePolicy,
    mounted: BTreeSet<&'a Path>,
    /// A command has run, and may have closed a folder to hide something in it.
    opens_up: bool,
    things: BTreeMap<PathBuf, EntryState>,
}

impl<'a> InventoryBuilder<'a> {
    fn new(write_policy: &'a WritePolicy, mounted: BTreeSet<&'a Path>, opens_up: bool) -> Self {
        Self { write_policy, mounted, opens_up, things: BTreeMap::new() }
    }

    fn finish(mut self) -> Inventory {
        let write_policy = self.write_policy;
        let named =
            write_policy.anchors.iter().map(PathBuf::as_path).chain(write_policy.policy.marked_paths());
        for path in named.filter(|path| write_policy.is_allowed(path)) {
            // A link on the way would let the place be filled under another name.
            let way: Vec<&Path> =
                path.ancestors().take_while(|above| write_policy.is_allowed(above)).collect();
            if let Some(link) = way.into_iter().rev().find(|above| above.is_symlink()) {
                self.things
                    .insert(link.into(), EntryState::Link(link.read_link().unwrap_or_default().into()));
            }
            self.add(path);
        }
        Inventory(self.things)
    }

    fn open_up(&self, folder: &Path) -> bool {
        self.opens_up
            && self.write_policy.is_allowed(folder)
            && !self.mounted.contains(folder)
            && unlock(self.write_policy, folder)
    }

    fn add(&mut self, top: &Path) {
        let is_covered = top.ancestors().skip(1).any(|above| self.mounted.contains(above));
        let mut pending = if is_covered { Vec::new() } else { vec![top.to_path_buf()] };
        while let Some(path) = pending.pop() {
            if !self.things.contains_key(&path) && self.write_policy.is_allowed(&path) {
                let thing = self.examine(&path, &mut pending);
                self.things.extend(thing.map(|thing| (path, thing)));
            }
        }
    }

    /// What is there, if it is guarded. Adds to `pending` the places that must be looked at because of it.
    fn examine(&self, path: &Path, pending: &mut Vec<PathBuf>) -> Option<EntryState> {
        let place = self.write_policy.tree.at(path.into()).ok()?;
        let (kind, inode) = (place.kind()?, place.found?.st_ino);
        if self.mounted.contains(path) {
            return Some(EntryState::Mounted(inode));
        }
        let obstacle = self.write_policy.obstacle(path, Access::Write);
        if kind.is_dir() {
            if obstacle.is_some() || may_hold_git_folders(path) {
                self.open_up(path);
                let listing = self.write_policy.tree.open(path, OFlags::DIRECTORY).and_then(entries);
                pending.extend(listing.into_iter().flatten().map(|(name, _)| path.join(name)));
            }
            return obstacle.map(|_| EntryState::Folder);
        }
        let is_link = kind == FileType::Symlink;
        match obstacle.or_else(|| is_link.then(|| self.write_policy.obstacle_to_symlink(path))?) {
            Some(_) if is_link => Some(EntryState::Link(path.read_link().ok()?.into())),
            Some(obstacle) if matches!(obstacle.builtin, Some(GitConfig | GitPointer)) => {
                Some(content_of(&place).map_or(EntryState::File(inode), EntryState::GitsOwn))
            }
            Some(_) => Some(EntryState::File(inode)),
            None if path.ends_with("HEAD") && !path.iter().any(|name| name == ".git") => {
                pending.extend(GUARDED_IN_REPOSITORY.map(|name| path.with_file_name(name)));
                Some(EntryState::Head)
            }
            None => None,
        }
    }
}

/// A submodule's name may hold slashes, so its git folder can lie at any depth.
fn may_hold_git_folders(folder: &Path) -> bool {
    let is_modules = |above: &Path| above.ends_with(".git/modules");
    folder.ancestors().any(is_modules)
        && !["objects", "refs", "logs"].iter().any(|name| folder.ends_with(name))
}
