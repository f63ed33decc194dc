//! Starts a command in new namespaces, from a description that was prepared in full beforehand.
//!
//! ```text
//! supervisor (the caller) ── line ── first process (pid 1) ── command
//! ```
//!
//! Both new processes are copies of the caller that never allocate or lock, so the caller may have threads
//! and no helper program is needed.

mod command;
pub(crate) mod init;
pub(crate) mod mounts;
pub(crate) mod wire;

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use self::wire::{Fault, Line, Message, Step};
use super::filter::Filter;
use super::limits::ControlGroup;
use super::rights::Rights;
use hexward_sys::process;
use hexward_sys::process::Image;
use hexward_sys::signal::Signals;

const ALWAYS_NEW: i32 = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS;

/// Everything that the new processes need.
pub(crate) struct Launch<'a> {
    /// The session's user and network namespaces, if another of its commands keeps them.
    pub(super) joined: Option<(BorrowedFd<'a>, BorrowedFd<'a>)>,
    pub(super) network_channel: Option<BorrowedFd<'a>>,
    pub(super) identity: Identity,
    pub(super) mounts: Vec<mounts::Entry>,
    /// The first process has lost the means to regain a capability already.
    pub(super) has_renounced: bool,
    pub(super) rights: Option<Rights>,
    pub(super) filter: Filter,
    pub(super) control_groups: &'a [ControlGroup],
    pub(super) limits: Vec<(Resource, Rlimit)>,
    /// Standard input, output and error. All are numbered above 2.
    pub(super) streams: [BorrowedFd<'a>; 3],
    /// The command stays in the caller's process group, so that the terminal treats both as one job.
    pub(super) shares_terminal: bool,
    /// Other processes may outlive the command.
    pub(super) keeps_background: bool,
    pub(super) folder: CString,
    pub(super) program_candidates: Vec<CString>,
    pub(super) image: Image,
    pub(super) image_as_script: Image,
}

/// The lines for `uid_map` and `gid_map`.
pub(super) struct Identity {
    users: String,
    groups: String,
}

impl Identity {
    pub(super) fn current() -> Self {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self { users: format!("{user} {user} 1"), groups: format!("{group} {group} 1") }
    }
}

/// The sandbox's first process. Dropping this ends the sandbox and waits until it has gone.
pub(crate) struct FirstProcess {
    pub(crate) pid: Pid,
    pub(crate) line: Arc<Line>,
}

impl Drop for FirstProcess {
    fn drop(&mut self) {
        self.line.hang_up();
        process::reap(self.pid);
    }
}

impl FirstProcess {
    /// Lets the command of a process that waits for this start.
    pub(crate) fn release(self) -> Result<Launched, Fault> {
        self.line.send(Message::Ready, &[]);
        match self.line.receive() {
            Some((Message::Confined, [Some(root), listener])) => Ok(Launched { first: self, root, listener }),
            Some((Message::Failed(fault), _)) => Err(fault),
            _ => Err(Step::Root.failed()(Errno::CHILD)),
        }
    }
}

/// A command whose walls stand.
pub(crate) struct Launched {
    pub(crate) first: FirstProcess,
    pub(crate) root: OwnedFd,
    pub(crate) listener: Option<OwnedFd>,
}

impl Launch<'_> {
    pub(super) fn start(&self) -> Result<Launched, Fault> {
        let (line, theirs) = Line::pair().map_err(Step::Streams.failed())?;
        let child = self.make_child(&theirs).map_err(Step::Namespaces.failed())?;
        drop(theirs);
        let mut pid = self.joined.is_none().then_some(child);
        let mut outcome = None;
        while outcome.is_none()
            && let Some((message, [root, listener])) = line.receive()
        {
            match message {
                Message::Born(first) => pid = Some(first),
                Message::Confined => outcome = root.map(|root| Ok((root, listener))),
                Message::Failed(fault) => outcome = Some(Err(fault)),
                _ => {}
            }
        }
        if self.joined.is_some() {
            process::reap(child);
        }
        let first = pid.map(|pid| FirstProcess { pid, line: Arc::new(line) });
        match (first, outcome) {
            (Some(first), Some(Ok((root, listener)))) => Ok(Launched { first, root, listener }),
            (_, Some(Err(fault))) => Err(fault),
            _ => Err(Step::Namespaces.failed()(Errno::CHILD)),
        }
    }

    /// Makes this process the first of a sandbox that others build, and that is complete when it is released.
    pub(crate) fn take_over(mut self, line: &Line) -> ! {
        self.has_renounced = true;
        Signals::ALL.become_mask();
        let kept = self.kept_descriptors(line);
        std::process::exit(init::main(&self, line, || {
            process::close_all_but(&kept).map_err(Step::Streams.failed())?;
            init::await_release(line)?;
            mounts::locate(rustix::fs::CWD, c"/").map_err(Step::Root.failed())
        }))
    }

    fn make_child(&self, line: &Line) -> Result<Pid, Errno> {
        let kept = self.kept_descriptors(line);
        // No handler of the embedding program may run in a copy.
        let _blocked = Signals::ALL.block();
        let first = || init::main(self, line, || init::enclose_afresh(self, &kept));
        let Some((user, network)) = self.joined else {
            let namespaces = ALWAYS_NEW | libc::CLONE_NEWUSER | libc::CLONE_NEWNET;
            return process::clone(namespaces, first);
        };
        // Only a process without threads can join a user namespace, so a copy does, and makes its own sibling.
        process::clone(0, || {
            let born = Line::pair().and_then(|(gate, opener)| {
                move_into_link_name_space(user, Some(LinkNameSpaceType::User))?;
                move_into_link_name_space(network, Some(LinkNameSpaceType::Network))?;
                let pid = process::clone(ALWAYS_NEW | libc::CLONE_PARENT, || {
                    // Nothing of the first process may reach the supervisor before its id does.
                    gate.receive();
                    first()
                })?;
                line.send(Message::Born(pid), &[]);
                opener.hang_up();
                Ok(())
            });
            if let Err(cause) = born {
                line.send(Message::Failed(Step::Namespaces.failed()(cause)), &[]);
            }
            0
        })
    }

    fn kept_descriptors(&self, line: &Line) -> Vec<RawFd> {
        let groups = self
            .control_groups
            .iter()
            .flat_map(|group| group.parent().into_iter().chain([group.members.as_fd()]));
        let all = self.streams.into_iter().chain(self.network_channel).chain(groups).chain([line.as_fd()]);
        let mut numbers: Vec<RawFd> = all.map(|descriptor| descriptor.as_raw_fd()).collect();
        numbers.sort_unstable();
        numbers
    }
}
