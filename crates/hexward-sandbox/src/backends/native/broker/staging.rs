//! Git's own files, which may be written if their content is right.
//!
//! The command gets a file in memory instead, under a descriptor number whose `close` the filter hands to the
//! broker. Only then is the content judged, and the real file written by the broker.

use std::fs::{self, File};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitPointer};
use hexward_core::path::Access;
use hexward_sys::seccomp::Notification;
use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::process::Pid;

use super::{Broker, Outcome, Site, Stop, resolve};
use crate::backends::native::filter::STAGING_DESCRIPTORS;
use crate::tree::{LARGEST_VETTED, Place};

const MOST_DRAFTS: usize = 64;

#[derive(Default)]
pub(super) struct Staging {
    drafts: Vec<Draft>,
}

struct Draft {
    file: File,
    path: PathBuf,
    mode: Mode,
    writer: Pid,
}

impl Broker {
    /// Hands out a draft in place of a new configuration or of a pointer. `None` for any other file.
    pub(super) fn stage(
        &mut self,
        call: &Notification,
        site: &Site,
        flags: OFlags,
        mode: Mode,
    ) -> Option<Outcome> {
        let Place { path, .. } = &site.place;
        let obstacle = self.write_policy.obstacle(path, Access::Write).filter(|_| !self.held.covers(path))?;
        let (is_new, replaces) = (site.place.found.is_none(), flags.contains(OFlags::TRUNC));
        let is_pointer = path.ends_with(".git") || path.ends_with("commondir");
        match obstacle.builtin {
            // Its content may have to be held, and a `close` cannot wait for that.
            Some(GitConfig) if is_new => {
                if let Err(later) = self.require_namespace() {
                    return Some(Err(later));
                }
            }
            Some(GitPointer) if is_pointer && (is_new || replaces) => {}
            _ => return None,
        }
        let is_free =
            |number: &RawFd| resolve::descriptor_entry(call.thread, *number).symlink_metadata().is_err();
        let number =
            STAGING_DESCRIPTORS.clone().find(is_free).filter(|_| self.staging.drafts.len() < MOST_DRAFTS)?;
        let file = File::from(rustix::fs::memfd_create(c"draft", MemfdFlags::CLOEXEC).ok()?);
        let number = self
            .listener
            .hand_over(call, file.as_fd(), Some(number), flags.contains(OFlags::CLOEXEC))
            .ok()?;
        let mode = (mode | Mode::RUSR) - Mode::WGRP - Mode::WOTH;
        self.staging.drafts.push(Draft { file, path: path.clone(), mode, writer: call.thread });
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
    }

    fn commit(&mut self, draft: Draft) -> Outcome<()> {
        let length = draft.file.metadata().map_or(0, |found| found.len().min(LARGEST_VETTED + 1));
        let mut content = vec![0; length as usize];
        let is_whole = draft.file.read_exact_at(&mut content, 0).is_ok() && length <= LARGEST_VETTED;
        let place = self.write_policy.tree.at(draft.path)?;
        self.put_git_file(draft.writer, &place, is_whole.then_some(content.as_slice()), draft.mode)
    }
}
