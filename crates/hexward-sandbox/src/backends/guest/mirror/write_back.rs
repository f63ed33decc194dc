//! Makes those of the guest's changes on the host that the policy allows.
//!
//! Each is judged as the native broker would judge the system call, and made through a folder that was opened
//! without following a link. So no order of changes gains a guest anything.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitPointer};
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use hexward_protocol::vm::scan;
use hexward_protocol::vm::scan::Stamp;
use hexward_protocol::vm::wire::{Kind, LONGEST_PATH};
use hexward_undo::Intent;
use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::Mirror;
use super::received::{ReceivedChange, ReceivedChanges};
use super::sync_state::StateHash;
use super::view::kept_tmp;
use crate::enforce::saving::save_and;
use crate::tree;
use crate::tree::{LARGEST_VETTED, Place, content_of, mode_of};

/// Why a change was not made.
#[derive(Debug)]
pub(super) enum WriteBackError {
    Refused(Access, Obstacle),
    /// The host changed the same thing.
    Conflict,
    Failed(io::Error),
    /// Nothing is lost, and nothing need be said.
    Needless,
}

impl<E: Into<io::Error>> From<E> for WriteBackError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type Outcome<T = ()> = Result<T, WriteBackError>;

/// Where on the host a change belongs.
struct Target {
    path: PathBuf,
    /// In an allowed folder, rather than in the session's `/tmp`.
    is_walled: bool,
}

pub(super) struct WriteBack<'a> {
    mirror: &'a mut Mirror,
    received: &'a ReceivedChanges,
    hashes: &'a mut BTreeMap<PathBuf, StateHash>,
    /// The host's files that were as sent before the first change. Changing one name of a file marks its others.
    untouched: BTreeMap<&'a Path, Stamp>,
}

impl<'a> WriteBack<'a> {
    pub(super) fn new(
        mirror: &'a mut Mirror,
        received: &'a ReceivedChanges,
        hashes: &'a mut BTreeMap<PathBuf, StateHash>,
    ) -> Self {
        let mut write_back = Self { mirror, received, hashes, untouched: BTreeMap::new() };
        let untouched =
            received.by_path.iter().filter(|(path, _)| write_back.hashes.contains_key(*path)).filter_map(
                |(path, incoming)| {
                    let present = Stamp::at(&write_back.target(incoming).ok()?.path)?;
                    write_back.is_as_sent(path, present).then_some((path.as_path(), present))
                },
            );
        write_back.untouched = untouched.collect();
        write_back
    }

    /// Returns the changes that were not made.
    pub(super) fn run(mut self) -> BTreeMap<PathBuf, WriteBackError> {
        let all: Vec<&'a ReceivedChange> = self.received.by_path.values().collect();
        let mut setbacks = BTreeMap::new();
        // The folders that the guest has made into checkouts get copies of the worktree's protected files.
        for incoming in all.iter().filter(|incoming| incoming.change.path.ends_with(".git")) {
            incoming
                .change
                .path
                .parent()
                .into_iter()
                .for_each(|top| self.mirror.write_policy.repository.add_checkout(top));
        }
        type Step<'a> = fn(&mut WriteBack<'a>, &ReceivedChange, &Target) -> Outcome;
        let steps: [(Step, bool); 3] =
            [(Self::clear, true), (Self::put, false), (Self::set_folder_mode, true)];
        for (step, is_inside_out) in steps {
            let mut order = all.clone();
            if is_inside_out {
                order.reverse();
            }
            for incoming in order {
                let path = incoming.change.path.as_path();
                if !setbacks.contains_key(path)
                    && let Err(error) =
                        self.target(incoming).and_then(|target| step(&mut self, incoming, &target))
                {
                    setbacks.insert(path.to_owned(), error);
                }
            }
        }
        self.mirror.secrets.iter().for_each(|secrets| secrets.settle());
        self.hashes.extend(setbacks.keys().map(|path| (path.clone(), StateHash::STALE)));
        setbacks
    }

    fn target(&self, incoming: &ReceivedChange) -> Outcome<Target> {
        let (policy, path) = (&self.mirror.write_policy.policy, &incoming.change.path);
        let access = if incoming.change.kind == Kind::Gone { Access::Remove } else { Access::Write };
        let covering = policy.grant_over(path).filter(|(_, grant)| grant.exposure.is_writable());
        let Some((top, grant)) = covering else {
            return Err(policy
                .judge(path, access)
                .map_or_else(|why| WriteBackError::Refused(access, why), |_| WriteBackError::Needless));
        };
        let kind = incoming.change.kind;
        let is_unshared = |folder| scan::is_unshared(folder, Kind::Folder, &self.mirror.options.unshared);
        let mut folders = path.ancestors().skip(usize::from(kind != Kind::Folder));
        if folders.any(|folder| folder.starts_with(top) && folder != top && is_unshared(folder)) {
            return Err(WriteBackError::Needless);
        }
        // What is granted, and the way to it, stays what it is.
        let is_fixed = policy.has_grant_within(path);
        if grant.exposure.writes_through()
            && (!is_fixed || Stamp::at(path).is_some_and(|now| now.kind == kind))
        {
            return Ok(Target { path: path.clone(), is_walled: true });
        }
        if is_fixed && kind != Kind::Folder {
            let grounds = "the sandbox: it is granted, or on the way to something that is";
            return Err(WriteBackError::Refused(
                access,
                Obstacle::new("sandbox:granted", grounds, "Change what is in it."),
            ));
        }
        let below = kept_tmp(grant).zip(path.strip_prefix(top).ok()).filter(|_| !is_fixed);
        below
            .map(|(kept, below)| Target { path: kept.join(below), is_walled: false })
            .ok_or(WriteBackError::Needless)
    }

    /// Removes what has gone, or must make room for a thing of another kind.
    fn clear(&mut self, incoming: &ReceivedChange, target: &Target) -> Outcome {
        let (path, kind) = (&incoming.change.path, incoming.change.kind);
        let Some(present) = Stamp::at(&target.path) else {
            if kind == Kind::Gone {
                self.hashes.remove(path);
            }
            return Ok(());
        };
        if present.kind == kind {
            return Ok(());
        }
        let (write_policy, place) =
            (&self.mirror.write_policy, self.mirror.write_policy.tree.at(target.path.clone())?);
        let obstacle = place.kind().and_then(|kind| write_policy.obstacle_to_removing(path, kind, false));
        if let Some(obstacle) = obstacle.filter(|_| target.is_walled && !self.is_copy(&place)) {
            return Err(WriteBackError::Refused(Access::Remove, obstacle));
        }
        if !self.is_as_sent(path, present) {
            return Err(WriteBackError::Conflict);
        }
        let flags = if present.kind == Kind::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let remove = || unlocked(&place, || rustix::fs::unlinkat(&place.folder, place.name(), flags));
        match self.save_and(Intent::Remove(&target.path), target.is_walled, remove)? {
            // What is left in it has been told of, or is the host's alone.
            Err(Errno::NOTEMPTY) if kind == Kind::Gone => return Err(WriteBackError::Needless),
            Err(Errno::NOTEMPTY) => return Err(WriteBackError::Conflict),
            removed => removed?,
        }
        self.hashes.remove(path);
        Ok(())
    }

    fn put(&mut self, incoming: &ReceivedChange, target: &Target) -> Outcome {
        let (path, kind) = (&incoming.change.path, incoming.change.kind);
        if kind == Kind::Gone {
            return Ok(());
        }
        let (write_policy, present) = (&self.mirror.write_policy, Stamp::at(&target.path));
        let access = if kind == Kind::Folder { Access::MakeFolder } else { Access::Write };
        let obstacle = target.is_walled.then(|| write_policy.obstacle(path, access)).flatten();
        let place = match (write_policy.tree.at(target.path.clone()), &obstacle) {
            (Ok(place), _) => place,
            (Err(_), Some(obstacle)) => return Err(WriteBackError::Refused(access, obstacle.clone())),
            (Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP), None) => return Err(WriteBackError::Conflict),
            (Err(error), None) => return Err(error.into()),
        };
        let is_contested = match present {
            Some(present) => kind != Kind::Folder && !self.is_as_sent(path, present),
            // A socket or a pipe, or else the host has removed it.
            None => {
                place.found.is_some() || self.hashes.get(path).is_some_and(|hash| *hash != StateHash::STALE)
            }
        };
        match obstacle {
            // Git writes a file again when only its status differs from the index.
            Some(_) if self.is_shown(incoming, path) => return Err(WriteBackError::Needless),
            Some(obstacle)
                if kind == Kind::File && matches!(obstacle.builtin, Some(GitConfig | GitPointer)) =>
            {
                if is_contested {
                    return Err(WriteBackError::Conflict);
                }
                let (new, old) = (self.received.bytes(incoming, LARGEST_VETTED), content_of(&place));
                let install = || {
                    write_policy.install_vetted(
                        &place,
                        new.as_deref(),
                        &old.unwrap_or_default(),
                        mode_of(&place),
                    )
                };
                self.save_and(Intent::Write(&target.path), target.is_walled, install)?
                    .map_err(|detail| WriteBackError::Refused(access, obstacle.because(&detail)))?;
            }
            Some(obstacle) if place.found.is_some() || !self.is_new_copy(incoming) => {
                return Err(WriteBackError::Refused(access, obstacle));
            }
            _ if is_contested && self.is_shown(incoming, &target.path) => {
                return Err(WriteBackError::Needless);
            }
            _ if is_contested => return Err(WriteBackError::Conflict),
            _ => self.make(incoming, &place, target.is_walled)?,
        }
        self.note(path, target);
        Ok(())
    }

    fn make(&self, incoming: &ReceivedChange, place: &Place, is_walled: bool) -> Outcome {
        let (change, folder, name) = (&incoming.change, &place.folder, place.name());
        let kind = match change.kind {
            Kind::Folder if place.found.is_some() => return Ok(()),
            Kind::Folder => FileType::Directory,
            Kind::Link => FileType::Symlink,
            _ => FileType::RegularFile,
        };
        if let Some(obstacle) =
            is_walled.then(|| self.mirror.write_policy.obstacle_to_new(place, kind)).flatten()
        {
            return Err(WriteBackError::Refused(Access::Write, obstacle));
        }
        let mut content = self.received.content(incoming)?;
        let make = || {
            unlocked(place, || match change.kind {
                Kind::Folder => rustix::fs::mkdirat(folder, name, Mode::RWXU),
                Kind::Link => {
                    let target =
                        self.received.bytes(incoming, LONGEST_PATH as u64).ok_or(Errno::NAMETOOLONG)?;
                    place.found.map_or(Ok(()), |_| rustix::fs::unlinkat(folder, name, AtFlags::empty()))?;
                    rustix::fs::symlinkat(OsStr::from_bytes(&target), folder, name)
                }
                // Always a new file, since another name of the old one may be protected.
                _ => tree::replace(place, &mut content, Mode::from_raw_mode(change.mode)),
            })
        };
        self.save_and(Intent::Write(&place.path), is_walled, make)??;
        // Neither of these is worth losing the change for.
        if let Some(old) = place.found {
            let (user, group) = (Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid)));
            let _ = rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
        }
        if change.kind == Kind::File {
            let time =
                Timespec { tv_sec: change.modified.0, tv_nsec: change.modified.1.clamp(0, 999_999_999) };
            let times = Timestamps { last_access: time, last_modification: time };
            let _ = rustix::fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW);
        }
        Ok(())
    }

    /// Last, since a folder's mode may shut out what belongs in it.
    fn set_folder_mode(&mut self, incoming: &ReceivedChange, target: &Target) -> Outcome {
        if incoming.change.kind == Kind::Folder {
            let folder =
                self.mirror.write_policy.tree.open(&target.path, OFlags::PATH | OFlags::DIRECTORY)?;
            let present = rustix::fs::fstat(&folder)?.st_mode;
            let [old, new] = [present, incoming.change.mode].map(Mode::from_raw_mode);
            let obstacle =
                self.mirror.write_policy.obstacle_to_mode(&target.path, FileType::Directory, old, new);
            if let Some(obstacle) = obstacle.filter(|_| target.is_walled) {
                return Err(WriteBackError::Refused(Access::Write, obstacle));
            }
            let beyond_permissions = present & 0o7000;
            let set = || set_mode(&folder, incoming.change.mode | beyond_permissions);
            self.save_and(Intent::ChangeMode(&target.path), target.is_walled, set)??;
            self.note(&incoming.change.path, target);
        }
        Ok(())
    }

    /// What lies in the session's `/tmp` is not saved.
    fn save_and<T, E>(
        &self,
        intent: Intent,
        is_walled: bool,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Outcome<Result<T, E>> {
        let access = if matches!(intent, Intent::Remove(_)) { Access::Remove } else { Access::Write };
        let recorder = self.mirror.options.recorder.as_deref().filter(|_| is_walled);
        save_and(recorder, intent, make).map_err(|obstacle| WriteBackError::Refused(access, obstacle))
    }

    fn note(&mut self, path: &Path, target: &Target) {
        self.hashes.insert(
            path.into(),
            Stamp::at(&target.path).map_or(StateHash::STALE, |now| StateHash::of(now, false)),
        );
    }

    /// Whether the host's file is still the one from which the guest started.
    fn is_as_sent(&self, path: &Path, present: Stamp) -> bool {
        let is_marked = |hash| [false, true].map(|seal| StateHash::of(present, seal)).contains(hash);
        self.hashes.get(path).is_some_and(is_marked)
            || self.untouched.get(path).is_some_and(|before| before.is_like(present))
    }

    /// What a command can read at a path of the host's. Never a hidden file, whose content could be guessed at.
    fn shown(&self, path: &Path) -> Option<Box<dyn Read + '_>> {
        if let Some((content, _)) = self.mirror.committed.get(path) {
            return Some(Box::new(content.as_slice()));
        }
        let policy = &self.mirror.write_policy.policy;
        let is_in_tmp =
            policy.grants().filter_map(|(_, grant)| kept_tmp(grant)).any(|kept| path.starts_with(kept));
        let stamp = Stamp::at(path).filter(|_| is_in_tmp || policy.judge(path, Access::Read).is_ok())?;
        stamp.content(path).ok().filter(|_| stamp.kind != Kind::Folder)
    }

    fn is_shown(&self, incoming: &ReceivedChange, path: &Path) -> bool {
        Stamp::at(path).is_some_and(|present| present.kind == incoming.change.kind)
            && self
                .shown(path)
                .zip(self.received.content(incoming).ok())
                .is_some_and(|(one, other)| are_same(one, other))
    }

    /// Whether a nested checkout is getting the worktree's own protected file or folder.
    fn is_new_copy(&self, incoming: &ReceivedChange) -> bool {
        self.mirror.write_policy.original_of(&incoming.change.path).is_some_and(|original| {
            match incoming.change.kind {
                Kind::Folder => original.is_dir(),
                Kind::File => self.is_shown(incoming, &original),
                _ => false,
            }
        })
    }

    fn is_copy(&self, place: &Place) -> bool {
        self.mirror.write_policy.original_of(&place.path).is_some_and(|original| match place.kind() {
            Some(FileType::Directory) => original.is_dir(),
            _ => self
                .shown(&original)
                .zip(tree::open_regular(place).ok())
                .is_some_and(|(one, other)| are_same(one, other)),
        })
    }
}

/// Acts in a folder that may be read-only. The guest may have opened it for a while, or written a file in place.
fn unlocked(place: &Place, mut act: impl FnMut() -> Result<(), Errno>) -> Result<(), Errno> {
    match act() {
        Err(Errno::ACCESS) => {
            let mode = rustix::fs::fstat(&place.folder)?.st_mode & 0o7777;
            set_mode(&place.folder, mode | 0o700).map_err(|_| Errno::ACCESS)?;
            let done = act();
            set_mode(&place.folder, mode).and(done)
        }
        done => done,
    }
}

/// `fchmod` does not take a descriptor that was opened only as a path.
fn set_mode(folder: &OwnedFd, mode: u32) -> Result<(), Errno> {
    rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), Mode::from_raw_mode(mode))
}

fn are_same(mut one: impl Read, mut other: impl Read) -> bool {
    let next = |from: &mut dyn Read| {
        let mut piece = Vec::new();
        from.take(1 << 16).read_to_end(&mut piece).ok().map(|_| piece)
    };
    loop {
        match (next(&mut one), next(&mut other)) {
            (Some(one), Some(other)) if one == other && one.is_empty() => return true,
            (Some(one), Some(other)) if one == other => {}
            _ => return false,
        }
    }
}
