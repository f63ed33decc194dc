//! The sandbox's first process: it builds the walls, starts the command, and ends everything afterwards.
//!
//! It is a raw copy of the supervisor, so nothing here allocates.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use hexward_sys as sys;
use hexward_sys::process;
use hexward_sys::signal::{Inbox, Signals};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions, WaitStatus};

use super::wire::{Fault, Line, Message, Step};
use super::{Identity, Launch, command, mounts};

/// `enclose` brings this process into the finished root, and returns that.
pub(super) fn main(
    launch: &Launch,
    line: &Line,
    enclose: impl FnOnce() -> std::result::Result<OwnedFd, Fault>,
) -> i32 {
    match enclose().and_then(|root| start(launch, line, root)) {
        Ok((command, children)) => watch(launch, line, command, &children),
        Err(fault) => line.send(Message::Failed(fault), &[]),
    }
    line.send(Message::Empty, &[]);
    // The supervisor still needs the mounts and the control groups, until it hangs up or is killed.
    while line.receive().is_some() {}
    launch.control_groups.iter().for_each(|group| group.remove());
    0
}

fn start(launch: &Launch, line: &Line, root: OwnedFd) -> std::result::Result<(Pid, Inbox), Fault> {
    // This process's memory is the supervisor's, secrets included. After the id maps, which need it dumpable.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .map_err(Step::Privileges.failed())?;
    sys::signal::forget_handlers();
    let children = Inbox::new(Signals::of(&[Signal::CHILD])).map_err(Step::Privileges.failed())?;
    if !launch.shares_terminal {
        // Signals to the supervisor's group then reach the sandbox once, by way of the supervisor.
        rustix::process::setsid().map_err(Step::Privileges.failed())?;
    }
    let command = process::spawn(&mut || command::main(launch, line, root.as_fd()));
    // A reader of the command's output must see its end when the command closes it.
    let borrowed = launch.streams.iter().chain(&launch.network_channel).map(AsRawFd::as_raw_fd);
    borrowed.chain(0..3).for_each(process::close_in_clone);
    Ok((command.map_err(Step::Limits.failed())?, children))
}

/// Builds all the walls, in namespaces that have just been made. Returns the new root.
pub(super) fn enclose_afresh(launch: &Launch, kept: &[i32]) -> std::result::Result<OwnedFd, Fault> {
    // First, because a copy of another sandbox's line would keep that sandbox alive.
    process::close_all_but(kept).map_err(Step::Streams.failed())?;
    if launch.joined.is_none() {
        map_identity(&launch.identity).map_err(Step::Identity.failed())?;
    }
    launch.network_channel.map_or(Ok(()), open_listeners)?;
    enclose(launch, mounts::empty_root().map_err(Step::Root.failed())?)
}

/// Needs the capabilities of the new user namespace, and the host's /proc.
pub(crate) fn open_listeners(channel: BorrowedFd) -> std::result::Result<(), Fault> {
    let cause = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
    crate::network::open_listeners(channel).map_err(cause).map_err(Step::Network.failed())
}

/// Completes a root that is not this process's yet, and enters it.
pub(super) fn enclose(launch: &Launch, root: OwnedFd) -> std::result::Result<OwnedFd, Fault> {
    mounts::fill(root.as_fd(), &launch.mounts)?;
    mounts::enter(root.as_fd()).map_err(Step::Root.failed())?;
    Ok(root)
}

pub(super) fn await_release(line: &Line) -> std::result::Result<(), Fault> {
    match line.receive() {
        Some((Message::Ready, _)) => Ok(()),
        _ => Err(Step::Root.failed()(Errno::CANCELED)),
    }
}

/// Inside, the user has the same ids as outside, so that files keep their owner.
pub(super) fn map_identity(identity: &Identity) -> Result<()> {
    let write = |path: &CStr, text: &[u8]| {
        let file: OwnedFd = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::write(file, text).map(drop)
    };
    write(c"/proc/self/setgroups", b"deny")?;
    write(c"/proc/self/uid_map", identity.users.as_bytes())?;
    write(c"/proc/self/gid_map", identity.groups.as_bytes())
}

fn watch(launch: &Launch, line: &Line, command: Pid, children: &Inbox) {
    let mut ended = false;
    loop {
        let mut events = [PollFd::new(line, PollFlags::IN), PollFd::new(children, PollFlags::IN)];
        let _ = rustix::event::poll(&mut events, None);
        let [from_supervisor, _] = events;
        if !from_supervisor.revents().is_empty() {
            match line.receive() {
                Some((Message::Signal(signal), _)) if !ended => signal_command(launch, command, signal),
                Some((Message::SignalAll(signal), _)) => signal_all(signal),
                Some((Message::Mounts, _)) => send_mounts(line),
                Some(_) => {}
                None => return end_all(line, command),
            }
        }
        while children.take().is_some() {}
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == command && !launch.keeps_background => {
                    end_all(line, command);
                    return report(line, status);
                }
                Ok(Some((pid, status))) if pid == command && !ended => {
                    ended = true;
                    report(line, status);
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return,
            }
        }
    }
}

/// The supervisor cannot open this itself, since this process is not dumpable.
fn send_mounts(line: &Line) {
    match rustix::fs::open(c"/proc/self/ns/mnt", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) {
        Ok(namespace) => line.send(Message::Mounts, &[namespace.as_fd()]),
        Err(_) => line.send(Message::Mounts, &[]),
    }
}

fn signal_command(launch: &Launch, command: Pid, signal: Signal) {
    let _ = if launch.shares_terminal {
        rustix::process::kill_process(command, signal)
    } else {
        rustix::process::kill_process_group(command, signal)
    };
}

fn signal_all(signal: Signal) {
    // This is kill(-1): every process of the namespace but this one.
    let _ = rustix::process::kill_process_group(Pid::INIT, signal);
}

/// Returns when no other process is left in the sandbox.
fn end_all(line: &Line, command: Pid) {
    signal_all(Signal::KILL);
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty()) {
        if pid == command {
            report(line, status);
        }
    }
}

fn report(line: &Line, status: WaitStatus) {
    let by_signal = || -status.terminating_signal().unwrap_or(libc::SIGKILL);
    line.send(Message::Ended(status.exit_status().unwrap_or_else(by_signal)), &[]);
}
