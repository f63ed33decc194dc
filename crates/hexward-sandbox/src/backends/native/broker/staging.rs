//! Protected files that may be written if their content is right.
//!
//! The command gets a file in memory instead, under a descriptor number whose `close` the filter hands to the
//! broker. Only then is the content judged, and the real file written by the broker.

use std::fs::{self, File};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitPointer};
use hexward_core::path::Access;
use hexward_core::sandbox::Obstacle;
use hexward_sys::seccomp::Notification;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, CWD, FileType, MemfdFlags, Mode, OFlags, ResolveFlags};
use rustix::process::Pid;

use super::{Broker, Outcome, Site, Stop, refuse, resolve};
use crate::backends::native::filter::STAGING_DESCRIPTORS;
use crate::tree;
use crate::tree::{LARGEST_VETTED, Place, content_of};

const MOST_DRAFTS: usize = 64;
const MOST_SPARED: usize = 1024;

#[derive(Default)]
pub(super) struct Staging {
    drafts: Vec<Draft>,
    /// Files that git was told it had removed. It means to write them again.
    spared: Vec<(PathBuf, Obstacle)>,
}

impl Staging {
    pub(super) fn has_spared(&self, path: &Path) -> bool {
        self.spared.iter().any(|(spared, _)| spared == path)
    }
}

struct Draft {
    file: File,
    path: PathBuf,
    mode: Mode,
    obstacle: Obstacle,
    purpose: Purpose,
}

enum Purpose {
    /// A configuration or a pointer.
    GitFile,
    /// A checkout writes what the file holds already, and nothing changes.
    Rewrite,
    /// A nested checkout gets a copy of the worktree's own protected file.
    CopyOf(PathBuf),
}

impl Broker {
    /// Hands out a draft in place of a protected file. `None` if no content could make writing it right.
    pub(super) fn stage(
        &mut self,
        call: &Notification,
        site: Site,
        flags: OFlags,
        mode: Mode,
    ) -> Option<Outcome> {
        let Place { path, .. } = &site.place;
        let obstacle = self.write_policy.obstacle(path, Access::Write)?;
        let (is_new, replaces) = (site.place.found.is_none(), flags.contains(OFlags::TRUNC));
        let is_pointer = path.ends_with(".git") || path.ends_with("commondir");
        let purpose = match obstacle.builtin {
            Some(GitConfig) if is_new => Purpose::GitFile,
            Some(GitPointer) if is_pointer && (is_new || replaces) => Purpose::GitFile,
            _ if !is_git(call.thread) => return None,
            _ if self.staging.has_spared(path) => Purpose::Rewrite,
            _ if is_new => Purpose::CopyOf(self.original_for_git(call.thread, path)?),
            _ => return None,
        };
        let is_free =
            |number: &RawFd| resolve::descriptor_entry(call.thread, *number).symlink_metadata().is_err();
        let number =
            STAGING_DESCRIPTORS.clone().find(is_free).filter(|_| self.staging.drafts.len() < MOST_DRAFTS)?;
        let file = File::from(rustix::fs::memfd_create(c"draft", MemfdFlags::CLOEXEC).ok()?);
        let number = self
            .listener
            .hand_over(call, file.as_fd(), Some(number), flags.contains(OFlags::CLOEXEC))
            .ok()?;
        self.staging.spared.retain(|(spared, _)| spared != path);
        let mode = (mode | Mode::RUSR) - Mode::WGRP - Mode::WOTH;
        self.staging.drafts.push(Draft { file, path: site.place.path, mode, obstacle, purpose });
        Some(Ok(number))
    }

    pub(super) fn close(&mut self, thread: Pid, number: RawFd) -> Outcome {
        let closed = fs::metadata(resolve::descriptor_entry(thread, number)).map_err(|_| Stop::Pass)?;
        let is_closed = |draft: &Draft| {
            draft.file.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (closed.dev(), closed.ino()))
        };
        // A shell moves the descriptor before it writes. Such a draft waits for the end of the command.
        if let Some(position) = self.staging.drafts.iter().position(is_closed).filter(|_| closed.len() > 0) {
            let draft = self.staging.drafts.swap_remove(position);
            self.commit(draft)?;
        }
        Err(Stop::Pass)
    }

    /// Judges what is still undecided.
    pub(super) fn settle_drafts(&mut self) {
        for draft in std::mem::take(&mut self.staging.drafts) {
            if let Err(Stop::Refuse(refusal)) = self.commit(draft) {
                self.reporter.refuse_file(&refusal.0, refusal.1, &refusal.2);
            }
        }
        for (path, obstacle) in self.staging.spared.drain(..) {
            self.reporter.refuse_file(&path, Access::Remove, &obstacle);
        }
    }

    fn commit(&self, draft: Draft) -> Outcome<()> {
        let length = draft.file.metadata().map_or(0, |found| found.len().min(LARGEST_VETTED + 1));
        let mut content = vec![0; length as usize];
        let is_whole = draft.file.read_exact_at(&mut content, 0).is_ok() && length <= LARGEST_VETTED;
        let (content, place) = (is_whole.then_some(content), self.write_policy.tree.at(draft.path.clone())?);
        if !matches!(draft.purpose, Purpose::Rewrite) {
            self.save(Intent::Write(&draft.path))?;
        }
        let differs = || Err("git would change it".to_owned());
        let written = match (&draft.purpose, content) {
            (Purpose::GitFile, content) => self.write_policy.install_vetted(
                &place,
                content.as_deref(),
                &content_of(&place).unwrap_or_default(),
                draft.mode,
            ),
            (Purpose::Rewrite, Some(content)) if content_of(&place).as_ref() == Some(&content) => Ok(()),
            (Purpose::CopyOf(original), Some(content))
                if self.shows(original, &content) && place.found.is_none() =>
            {
                return Ok(tree::replace(&place, &mut content.as_slice(), draft.mode)?);
            }
            _ => differs(),
        };
        written.map_err(|detail| refuse(&draft.path, Access::Write, draft.obstacle.because(&detail)))
    }

    /// Git removes a tracked file before it writes it again. It is told that it has, and the file stays.
    pub(super) fn spare_for_git(
        &mut self,
        thread: Pid,
        place: &Place,
        obstacle: &Obstacle,
    ) -> Option<Outcome> {
        let is_readable = tree::open_regular(place).is_ok() && !place.path.iter().any(|name| name == ".git");
        (is_readable && self.staging.spared.len() < MOST_SPARED && is_git(thread)).then(|| {
            self.staging.spared.push((place.path.clone(), obstacle.clone()));
            Ok(0)
        })
    }

    /// Removes a nested checkout's copy of a protected file or empty folder. `None` if it is no such copy.
    pub(super) fn remove_copy(&self, place: &Place) -> Option<Outcome> {
        let original = self.write_policy.original_of(&place.path)?;
        // By the host's own tree: the sandbox's may hide the file, or have its folder mounted read-only.
        let folder = tree::open_plain(CWD, place.path.parent()?, OFlags::PATH, ResolveFlags::empty()).ok()?;
        let real = Place { path: place.path.clone(), folder, found: None };
        let flags = match place.kind()? {
            FileType::Directory if original.is_dir() => AtFlags::REMOVEDIR,
            _ if self.shows(&original, &content_of(&real)?) => AtFlags::empty(),
            _ => return None,
        };
        Some(
            self.save_and(Intent::Remove(&real.path), || {
                rustix::fs::unlinkat(&real.folder, real.name(), flags)
            }),
        )
    }

    /// The original of a nested checkout's file, if git is the caller. Also notes checkouts that are new.
    pub(super) fn original_for_git(&mut self, thread: Pid, path: &Path) -> Option<PathBuf> {
        let top = path.ancestors().skip(1).find(|top| is_git(thread) && top.join(".git").exists())?;
        self.write_policy.repository.add_checkout(top);
        self.write_policy.original_of(path)
    }

    fn shows(&self, path: &Path, content: &[u8]) -> bool {
        self.write_policy
            .tree
            .at(path.into())
            .ok()
            .and_then(|place| content_of(&place))
            .is_some_and(|shown| shown == content)
    }
}

/// Any program can take that name. All it gains is to write what a protected file holds already.
fn is_git(thread: Pid) -> bool {
    fs::read(format!("/proc/{}/comm", thread.as_raw_pid())).is_ok_and(|name| name == b"git\n")
}
