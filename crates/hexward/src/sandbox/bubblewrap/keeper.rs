//! Starts bwrap, connects the network of the sandbox that it makes, and hands the first process its errand.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::io::{Errno, FdFlags};
use rustix::mount::MountAttrFlags;
use rustix::process::{Pid, WaitOptions};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::arguments::{Arguments, INIT, in_memory};
use super::program::Program;
use crate::sandbox::native::errand::Errand;
use crate::sandbox::native::launch::mounts::locate;
use crate::sandbox::native::launch::wire::{Fault, Line, Message, Step};
use crate::sandbox::native::launch::{FirstProcess, Launched};
use crate::sandbox::native::layout::text;
use crate::sandbox::native::limits::ControlGroup;
use crate::sandbox::network::{CallNetwork, furnish, wire};
use crate::sys;
use crate::sys::process::{self, Image};
use crate::sys::signal::Signals;

/// The host's own, which bwrap mounts one by one.
const DEVICES: [&CStr; 7] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty", c"/dev/console"];

pub(super) struct Order<'a> {
    pub(super) program: &'a Program,
    pub(super) arguments: Arguments<'a>,
    pub(super) errand: &'a Errand,
    pub(super) streams: [BorrowedFd<'a>; 3],
    pub(super) groups: &'a [ControlGroup],
    pub(super) network: Option<&'a CallNetwork>,
    pub(super) shares_terminal: bool,
}

pub(super) enum Failure {
    /// What bwrap said.
    Bwrap(String),
    Outside(io::Error),
    Inside(Fault),
}

impl<E: Into<io::Error>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self::Outside(cause.into())
    }
}

pub(super) fn start(order: Order) -> Result<Launched, Failure> {
    let (line, theirs) = Line::pair()?;
    let mut complaints = in_memory(b"")?;
    let first = FirstProcess { pid: start_keeper(&order, &theirs, &complaints)?, line: Arc::new(line) };
    drop(theirs);
    let errand = in_memory(&serde_json::to_vec(order.errand)?)?;
    let mut namespaces = Vec::new();
    wire::receive(first.line.as_fd(), &mut [0], &mut namespaces)?;
    let [network, mounts] = namespaces.as_slice() else {
        let mut words = String::new();
        complaints.rewind().and_then(|()| complaints.take(1000).read_to_string(&mut words))?;
        return Err(Failure::Bwrap(words.trim().trim_start_matches("bwrap: ").into()));
    };
    let finisher = finish_walls(&order, network, mounts)?;
    let members = order.groups.iter().map(|group| group.members.as_fd());
    let handed: Vec<BorrowedFd> = [errand.as_fd()].into_iter().chain(order.streams).chain(members).collect();
    let sent = wire::send(first.line.as_fd(), &[0], &handed);
    process::reap(finisher);
    sent?;
    match first.line.receive() {
        Some((Message::Confined, [Some(root), listener])) => Ok(Launched { first, root, listener }),
        Some((Message::Failed(fault), _)) => Err(Failure::Inside(fault)),
        _ => Err(Errno::CHILD.into()),
    }
}

/// The keeper is bwrap's parent. It outlives a killed supervisor, and then removes the control groups.
fn start_keeper(order: &Order, line: &Line, complaints: &File) -> io::Result<Pid> {
    let (program, options) = (text(&order.program.path), in_memory(&order.arguments.words)?);
    let words = ["bwrap", "--args", &options.as_raw_fd().to_string(), "--", INIT, "sandbox-init"].map(text);
    let image = Image::new(words.into(), Vec::new());
    let inherited: Vec<BorrowedFd> =
        order.arguments.descriptors.iter().map(AsFd::as_fd).chain([options.as_fd()]).collect();
    let parents = order.groups.iter().flat_map(ControlGroup::parent);
    let mut kept: Vec<i32> = inherited.iter().copied().chain(parents).map(|kept| kept.as_raw_fd()).collect();
    kept.sort_unstable();
    let start_bwrap = || {
        rustix::stdio::dup2_stdin(line)?;
        rustix::stdio::dup2_stdout(complaints)?;
        rustix::stdio::dup2_stderr(complaints)?;
        if let Some((user, network)) = order.network.and_then(CallNetwork::namespaces) {
            enter(user, network)?;
        }
        process::close_all_but(&kept)?;
        inherited.iter().try_for_each(|descriptor| rustix::io::fcntl_setfd(descriptor, FdFlags::empty()))?;
        sys::signal::forget_handlers();
        if !order.shares_terminal {
            rustix::process::setsid()?;
        }
        process::spawn(&mut || {
            image.execute(&program);
            let _ = rustix::io::write(rustix::stdio::stderr(), b"it cannot be executed");
            127
        })
    };
    // They stay blocked in bwrap, which would otherwise die of a Ctrl-C that is meant for the command.
    let _blocked = Signals::ALL.block();
    Ok(process::clone(0, || {
        if start_bwrap().is_ok() {
            process::close_in_clone(0);
            while rustix::process::wait(WaitOptions::empty()).is_err_and(|cause| cause == Errno::INTR) {}
        } else {
            let _ = rustix::io::write(
                rustix::stdio::stderr(),
                b"it cannot be started in the session's namespaces",
            );
        }
        order.groups.iter().for_each(ControlGroup::remove);
        0
    })?)
}

/// Does from outside what bwrap has no option for, and the first process no capability. Returns when that is
/// done, with the process that did it.
fn finish_walls(order: &Order, network: &OwnedFd, mounts: &OwnedFd) -> Result<Pid, Failure> {
    let owner = sys::owner_of_namespace(network.as_fd())?;
    let finish = || {
        enter(owner.as_fd(), network.as_fd())?;
        let as_errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
        order.network.map_or(Ok(()), |network| furnish(network.channel())).map_err(as_errno)?;
        // Root owns the host's devices and /proc/sys, and needs no capability to change them. bwrap's own
        // `--remount-ro` would make the devices unusable.
        move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount))?;
        let whole = [c"/proc", c"/dev"].into_iter().map(|path| (path, path == c"/proc"));
        for (path, recursive) in whole.chain(DEVICES.map(|device| (device, false))) {
            match locate(rustix::fs::CWD, path) {
                Err(Errno::NOENT) => {}
                found => sys::restrict_mount(found?.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY, recursive)?,
            }
        }
        Ok(())
    };
    let (ours, theirs) = Line::pair()?;
    let _blocked = Signals::ALL.block();
    let finisher = process::clone(0, || {
        let failed = |cause| Message::Failed(Step::Network.failed()(cause));
        theirs.send(finish().map_or_else(failed, |()| Message::Confined), &[]);
        0
    })?;
    drop(theirs);
    match ours.receive() {
        Some((Message::Confined, _)) => Ok(finisher),
        answer => {
            process::reap(finisher);
            Err(if let Some((Message::Failed(fault), _)) = answer { fault.cause } else { Errno::CHILD }
                .into())
        }
    }
}

fn enter(user: BorrowedFd, network: BorrowedFd) -> Result<(), Errno> {
    move_into_link_name_space(user, Some(LinkNameSpaceType::User))?;
    move_into_link_name_space(network, Some(LinkNameSpaceType::Network))
}
