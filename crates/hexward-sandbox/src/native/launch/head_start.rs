//! A first process that is made before there is a command for it.
//!
//! Making namespaces and the kernel's own folders takes as long as deciding and planning a call, and needs
//! neither. So the process does that meanwhile, on another processor, and then waits to be told the rest.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use hexward_core::sandbox::ResourceLimits;
use hexward_sys::process;
use hexward_sys::signal::Signals;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::mounts::{self, Entry};
use super::wire::{Line, Message, Step};
use super::{FirstProcess, Identity, command, init};
use crate::native::errand::Errand;
use crate::native::layout;
use crate::network::{CallNetwork, set_up_loopback, wire};

/// Its copy of the host's mounts must not be older than this, as it would be after a person was asked.
const LIFE: Duration = Duration::from_millis(250);

/// A `native` sandbox, half built. Dropping it leaves nothing behind.
pub(crate) struct HeadStart {
    /// First, so that a process which still waits for its order ends before it is waited for.
    orders: UnixStream,
    first: FirstProcess,
    began: Instant,
}

impl HeadStart {
    /// `None` if this process has threads or may not make namespaces. An ordinary launch will then say why.
    pub(crate) fn begin() -> Option<Self> {
        let ((line, their_line), (orders, their_orders)) = (Line::pair().ok()?, UnixStream::pair().ok()?);
        let (identity, processors, began) =
            (Identity::current(), sched_getaffinity(None).ok()?, Instant::now());
        let _blocked = Signals::ALL.block();
        let first = || serve(&identity, &processors, &their_line, &their_orders).unwrap_or(1);
        let pid = process::clone_alone(libc::CLONE_NEWUSER | libc::CLONE_NEWPID, first).ok()?;
        // The scheduler would mostly have it wait for this processor. If there is no other, it must.
        let mut others = processors;
        others.unset(sched_getcpu());
        let _ = sched_setaffinity(Some(pid), &others);
        Some(Self { orders, first: FirstProcess { pid, line: line.into() }, began })
    }

    /// Has it make the command's sockets, if it suits the command: it has a network of its own, and no way to
    /// remove a control group.
    pub(crate) fn adopt(self, network: &CallNetwork, limits: ResourceLimits) -> Option<Adopted> {
        let needs_group = limits.memory_mb.is_some() || limits.processes.is_some();
        if needs_group || network.namespaces().is_some() || self.began.elapsed() > LIFE {
            return None;
        }
        wire::send(self.orders.as_fd(), &[0], &[network.channel()]).ok().map(|()| Adopted(self))
    }
}

/// A head start that belongs to one command.
pub(crate) struct Adopted(HeadStart);

impl Adopted {
    /// Has it carry out `mounts`, which follow [`layout::common`]. `None` if it could not make its namespaces,
    /// in which case nothing of the command's has been used. The command starts when the result is released.
    pub(in crate::native) fn order(
        self,
        errand: &Errand,
        mounts: &[Entry],
        streams: [BorrowedFd; 3],
    ) -> Option<FirstProcess> {
        let Self(begun) = self;
        let order = postcard::to_stdvec(&(errand, mounts)).unwrap_or_default();
        let (Message::Ready, _) = begun.first.line.receive()? else { return None };
        // Without its whole order it ends, which the release reports.
        let _ = wire::send(begun.orders.as_fd(), &order, &streams);
        Some(begun.first)
    }
}

fn serve(identity: &Identity, processors: &CpuSet, line: &Line, orders: &UnixStream) -> Option<i32> {
    let mut kept = [line.as_fd().as_raw_fd(), orders.as_raw_fd()];
    kept.sort_unstable();
    process::close_all_but(&kept).ok()?;
    init::map_identity(identity).ok()?;
    process::own_namespaces().ok()?;
    set_up_loopback().ok()?;
    let root = mounts::empty_root().ok()?;
    mounts::fill(root.as_fd(), &layout::common()).ok()?;
    command::renounce_capabilities().ok()?;
    line.send(Message::Ready, &[]);

    let mut channel = Vec::new();
    wire::receive(orders.as_fd(), &mut [0], &mut channel).ok()?;
    let furnished = init::furnish(channel.pop()?.as_fd());

    let (order, [input, output, errors]) = receive(orders)?;
    let (errand, mounts): (Errand, _) = postcard::from_bytes(&order).ok()?;
    let mut launch = errand.launch([input.as_fd(), output.as_fd(), errors.as_fd()], &[]);
    (launch.mounts, launch.has_renounced) = (mounts, true);
    // The first process closes the streams itself, by number.
    process::exit(init::main(&launch, line, || {
        let root = furnished.and_then(|()| init::enclose(&launch, root))?;
        sched_setaffinity(None, processors).map_err(Step::Limits.failed())?;
        init::await_release(line).map(|()| root)
    }))
}

fn receive(orders: &UnixStream) -> Option<(Vec<u8>, [OwnedFd; 3])> {
    let (mut order, mut descriptors, mut piece) = (Vec::new(), Vec::new(), [0; 8192]);
    while let count @ 1.. = wire::receive(orders.as_fd(), &mut piece, &mut descriptors).ok()? {
        order.extend_from_slice(piece.get(..count)?);
    }
    Some((order, descriptors.try_into().ok()?))
}
