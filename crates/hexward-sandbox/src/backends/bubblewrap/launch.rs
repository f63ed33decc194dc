//! Starts bwrap, and hands the first process of its sandbox the request.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;

use hexward_protocol::unix;
use hexward_sys as sys;
use hexward_sys::process;
use hexward_sys::process::Image;
use hexward_sys::signal::Signals;
use rustix::io::{Errno, FdFlags};
use rustix::process::Pid;

use super::arguments::{Arguments, INIT, in_memory};
use super::finisher::{Finisher, enter};
use super::program::Program;
use crate::backends::native::errand::Errand;
use crate::backends::native::launch::mounts::Entry;
use crate::backends::native::launch::wire::{Fault, Line};
use crate::backends::native::launch::{FirstProcess, Launched};
use crate::backends::native::layout::text;
use crate::backends::native::limits::ControlGroup;
use crate::network::CallNetwork;

pub(super) struct Order<'a> {
    pub(super) program: &'a Program,
    pub(super) arguments: Arguments<'a>,
    pub(super) covers: Vec<Entry>,
    pub(super) errand: &'a Errand,
    pub(super) streams: [BorrowedFd<'a>; 3],
    pub(super) groups: &'a [ControlGroup],
    pub(super) network: Option<&'a CallNetwork>,
    pub(super) shares_terminal: bool,
    pub(super) is_own_program: bool,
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

/// A sandbox that is being built. Its command does not start before it is released.
pub(super) struct Begun {
    /// First, so that bwrap ends, and with it the wait of the finisher.
    first: FirstProcess,
    finisher: Finisher,
    complaints: File,
}

pub(super) fn begin(order: &Order) -> Result<Begun, Failure> {
    let (line, theirs) = Line::pair()?;
    let (complaints, errand) = (in_memory(b"")?, in_memory(&serde_json::to_vec(order.errand)?)?);
    let members = order.groups.iter().map(|group| group.members.as_fd());
    let handed: Vec<BorrowedFd> = [errand.as_fd()].into_iter().chain(order.streams).chain(members).collect();
    unix::send(line.as_fd(), &[0], &handed)?;
    let first = FirstProcess { pid: start_bwrap(order, &theirs, &complaints)?, line: Arc::new(line) };
    drop(theirs);
    let finisher = Finisher::start(&first.line, order.network.map(CallNetwork::channel), &order.covers)?;
    Ok(Begun { first, finisher, complaints })
}

impl Begun {
    pub(super) fn release(mut self) -> Result<Launched, Failure> {
        let Some(finished) = self.finisher.outcome() else {
            let mut words = String::new();
            self.complaints.rewind().and_then(|()| self.complaints.take(1000).read_to_string(&mut words))?;
            return Err(Failure::Bwrap(words.trim().trim_start_matches("bwrap: ").into()));
        };
        finished.and_then(|()| self.first.release()).map_err(Failure::Inside)
    }
}

/// Returns bwrap or, if one is needed, a monitor as its parent. That outlives a killed supervisor to remove the
/// control groups, and keeps bwrap from an embedding program's `wait`.
fn start_bwrap(order: &Order, line: &Line, complaints: &File) -> io::Result<Pid> {
    let (program, options) = (text(&order.program.path), in_memory(&order.arguments.words)?);
    let words = ["bwrap", "--args", &options.as_raw_fd().to_string(), "--", INIT, "sandbox-init"].map(text);
    let image = Image::new(words.into(), Vec::new());
    let inherited: Vec<BorrowedFd> =
        order.arguments.descriptors.iter().map(AsFd::as_fd).chain([options.as_fd()]).collect();
    let mut kept: Vec<i32> = inherited.iter().map(AsRawFd::as_raw_fd).collect();
    kept.sort_unstable();
    let prepare = || {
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
        Ok::<_, Errno>(())
    };
    let mut become_bwrap = || {
        let complaint: &[u8] = match prepare().map(|()| image.execute(&program)) {
            Ok(_) => b"it cannot be executed",
            Err(_) => b"it cannot be started in the session's namespaces",
        };
        let _ = rustix::io::write(rustix::stdio::stderr(), complaint);
        127
    };
    // They stay blocked in bwrap, which would otherwise die of a Ctrl-C that is meant for the command.
    let _blocked = Signals::ALL.block();
    if order.groups.is_empty() && order.is_own_program {
        return Ok(process::spawn(&mut become_bwrap)?);
    }
    let mut parents: Vec<i32> =
        order.groups.iter().flat_map(ControlGroup::parent).map(|fd| fd.as_raw_fd()).collect();
    parents.sort_unstable();
    Ok(process::clone(0, || {
        sys::signal::forget_handlers();
        if !order.shares_terminal {
            let _ = rustix::process::setsid();
        }
        if let Ok(bwrap) = process::spawn(&mut become_bwrap) {
            let _ = process::close_all_but(&parents);
            (0..3).for_each(process::close_in_clone);
            process::reap(bwrap);
        }
        order.groups.iter().for_each(ControlGroup::remove);
        0
    })?)
}
