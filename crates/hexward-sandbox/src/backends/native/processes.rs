//! One process namespace for a session's commands, so that each can see and end the others' jobs.
//!
//! They gain nothing else by it: each is in a Landlock domain of its own, and the kernel lets no process trace one
//! of another domain, or open its memory, variables, descriptors or root.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward_env::files::make_private_folder;
use hexward_protocol::init::{Outgoing, Processes};
use hexward_sys::process::descendants;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::rights::Landlock;
use crate::job::Job;
use crate::members::{self, Membership};

/// How long a first process has to end its command's processes.
const ANSWER_TIMEOUT: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

/// A command's way into the namespace. The lock on the session's loopback keeps two from beginning one each.
pub(crate) struct Sharing {
    register: PathBuf,
    /// The keeper lives for as long as a supervisor holds this, and has not written to it.
    lifeline: OwnedFd,
    way: Way,
}

enum Way {
    Join(File),
    /// With the keeper's end of the lifeline.
    Begin(OwnedFd),
}

impl Sharing {
    /// `None` if the command is to have a namespace of its own.
    pub(super) fn find(job: &Job, landlock: Landlock) -> io::Result<Option<Self>> {
        // On a person's terminal a command must stay stopped while they are asked about a host.
        let is_attended = job.shares_terminal && !job.keeps_background;
        // A tenant's commands may come from different tokens.
        let is_wanted = !(job.is_only_command || job.places.is_hosted() || is_attended);
        if !(is_wanted && landlock.is_usable() && Path::new("/proc/thread-self/children").exists()) {
            return Ok(None);
        }
        let register = job.places.session_dir(job.host_env.session()).join("processes");
        let joined = job.network.namespaces().and_then(|(user, _)| {
            members::held_in(&register, ["pid", "pipe"]).find(|(namespace, lifeline)| {
                is_owned_by(namespace, user)
                    && !is_ready(lifeline.as_fd(), PollFlags::empty(), &Timespec::default())
            })
        });
        let (way, lifeline) = match joined {
            Some((namespace, lifeline)) => (Way::Join(namespace), lifeline.into()),
            None => io::pipe().map(|(reader, writer)| (Way::Begin(reader.into()), writer.into()))?,
        };
        Ok(Some(Self { register, lifeline, way }))
    }

    pub(super) fn to_message<'a>(&'a self, descriptors: &mut Outgoing<'a>) -> Processes {
        match &self.way {
            Way::Join(namespace) => Processes::Join(descriptors.add(namespace.as_fd())),
            Way::Begin(lifeline) => Processes::Begin(descriptors.add(lifeline.as_fd())),
        }
    }

    /// `first` is the id and the pidfd of the command's first process, which is in `namespace` now.
    pub(super) fn keep(self, namespace: OwnedFd, first: (u32, BorrowedFd<'_>)) -> io::Result<Arc<Shared>> {
        make_private_folder(&self.register)?;
        Ok(Arc::new(Shared {
            _membership: Membership::enter(&self.register, [namespace.as_fd(), self.lifeline.as_fd()])?,
            _namespace: namespace,
            lifeline: self.lifeline,
            first: (first.0, first.1.try_clone_to_owned()?),
        }))
    }
}

/// A running command's hold on the namespace.
///
/// Here a first process is not process 1, so a command can stop or kill it. That frees nothing from supervision:
/// the whole namespace is then ended.
pub(super) struct Shared {
    _membership: Membership,
    _namespace: OwnedFd,
    lifeline: OwnedFd,
    first: (u32, OwnedFd),
}

impl Shared {
    /// Kills every process of the session.
    pub(super) fn end_namespace(&self) {
        let _ = rustix::io::write(&self.lifeline, b".");
    }

    /// Sees to it that the first process carries out an order to end everything.
    pub(super) fn enforce_end(&self) {
        let (pid, pidfd) = &self.first;
        let resume = || rustix::process::pidfd_send_signal(pidfd, Signal::CONT);
        let _ = resume();
        if !is_ready(pidfd.as_fd(), PollFlags::IN, &ANSWER_TIMEOUT)
            && resume().is_ok()
            && !descendants(*pid).is_empty()
        {
            self.end_namespace();
        }
    }
}

fn is_owned_by(namespace: &File, user: BorrowedFd<'_>) -> bool {
    let owner = hexward_sys::owner_of_namespace(namespace.as_fd()).and_then(rustix::fs::fstat);
    matches!((owner, rustix::fs::fstat(user)), (Ok(owner), Ok(user)) if owner.st_ino == user.st_ino)
}

/// An error counts, as on a pipe whose reader has gone.
fn is_ready(descriptor: BorrowedFd<'_>, flags: PollFlags, timeout: &Timespec) -> bool {
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&descriptor, flags)], Some(timeout))) != Ok(0)
}
