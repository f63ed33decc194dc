//! The first process of a finished sandbox: it starts the command, passes signals on, reaps, and ends everything
//! afterwards. It is process 1 or, in a namespace that the session's commands share, the reaper of its own part.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};

use hexward_protocol::init::{Channel, CommandSpec, Fault, Order, Report, Step};
use hexward_sys::process;
use hexward_sys::signal::{Inbox, Signals};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions, WaitStatus};

use crate::{command, namespaces, shim};

/// How often a signal for all is sent on to processes that have appeared meanwhile.
const MOST_ROUNDS: usize = 16;

/// Returns when the supervisor has hung up. `root` is what came of building the sandbox.
pub(crate) fn run(supervisor: &Channel, root: Result<OwnedFd, Fault>, is_shared: bool) {
    match root.and_then(|root| FirstProcess::start(supervisor, root, is_shared)) {
        Ok(first) => first.watch(),
        Err(fault) => supervisor.notify(&Report::Failed(fault), &[]),
    }
    supervisor.notify(&Report::Empty, &[]);
    // The supervisor still needs the mounts and the control groups, until it hangs up or is killed.
    while supervisor.receive::<()>().is_some() {}
}

struct FirstProcess<'a> {
    supervisor: &'a Channel,
    command: Pid,
    /// Readable when a child has ended.
    children: Inbox,
    shares_terminal: bool,
    keeps_background: bool,
    /// Other commands have processes in the namespace too.
    is_shared: bool,
}

impl<'a> FirstProcess<'a> {
    fn start(supervisor: &'a Channel, root: OwnedFd, is_shared: bool) -> Result<Self, Fault> {
        if is_shared {
            rustix::process::set_child_subreaper(Some(Pid::INIT)).map_err(Step::Privileges.failed())?;
        } else if !rustix::process::getpid().is_init() {
            // Anywhere else, signalling all would reach the user's other processes.
            return Err(Step::Namespaces.failed()(Errno::PERM));
        }
        // The command must not reach this process's capabilities or its channel. After the id maps, which need it dumpable.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(Step::Privileges.failed())?;
        let (spec, descriptors) =
            supervisor.receive::<CommandSpec>().ok_or(Errno::CANCELED).map_err(Step::Init.failed())?;
        let CommandSpec { shares_terminal, keeps_background, .. } = spec;
        let children = Inbox::new(Signals::of(&[Signal::CHILD])).map_err(Step::Privileges.failed())?;
        if !shares_terminal {
            // Signals to the supervisor's group then reach the sandbox once, by way of the supervisor.
            rustix::process::setsid().map_err(Step::Privileges.failed())?;
        }
        // The streams go with the closure: a reader must see their end when the command closes them.
        let command = process::fork_alone(move || command::start(supervisor, spec, descriptors.into(), root));
        let command = command.map_err(Step::Limits.failed())?;
        Ok(Self { supervisor, command, children, shares_terminal, keeps_background, is_shared })
    }

    /// Returns when no other process is left.
    fn watch(&self) {
        let mut has_ended = false;
        loop {
            let mut events =
                [PollFd::new(self.supervisor, PollFlags::IN), PollFd::new(&self.children, PollFlags::IN)];
            let _ = rustix::event::poll(&mut events, None);
            let [from_supervisor, _] = events;
            if !from_supervisor.revents().is_empty() {
                match self.supervisor.receive() {
                    // By now the command's id may be another's.
                    Some((Order::Signal(_), _)) if has_ended => {}
                    Some((Order::SignalAll(libc::SIGKILL), _)) | None => return self.end_all(has_ended),
                    Some((order, sent)) => self.carry_out(order, sent),
                }
            }
            while self.children.take().is_some() {}
            loop {
                match rustix::process::wait(WaitOptions::NOHANG) {
                    Ok(Some((pid, status))) if pid == self.command && !self.keeps_background => {
                        self.end_all(true);
                        return self.report_end(status);
                    }
                    Ok(Some((pid, status))) if pid == self.command && !has_ended => {
                        has_ended = true;
                        self.report_end(status);
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => break,
                    Err(_) => return,
                }
            }
        }
    }

    fn carry_out(&self, order: Order, mut sent: Vec<OwnedFd>) {
        match order {
            Order::Signal(number) => {
                Signal::from_named_raw(number).into_iter().for_each(|signal| self.signal_command(signal))
            }
            Order::SignalAll(number) => {
                Signal::from_named_raw(number).into_iter().for_each(|signal| self.signal_all(signal))
            }
            Order::RunBeside(program, arguments) => {
                // If that fails, the socket closes unanswered.
                let _ = sent
                    .pop()
                    .map(|socket| process::fork_alone(|| shim::run_beside(&program, &arguments, &socket)));
            }
            Order::SendMountNamespace => {
                let namespace = namespaces::own("mnt").ok();
                self.supervisor
                    .notify(&Report::MountNamespace, namespace.as_ref().map(AsFd::as_fd).as_slice());
            }
        }
    }

    fn signal_command(&self, signal: Signal) {
        let _ = if self.shares_terminal {
            rustix::process::kill_process(self.command, signal)
        } else {
            rustix::process::kill_process_group(self.command, signal)
        };
    }

    fn signal_all(&self, signal: Signal) {
        if !self.is_shared {
            // This is kill(-1): every process of the namespace but this one.
            let _ = rustix::process::kill_process_group(Pid::INIT, signal);
            return;
        }
        let mut reached = BTreeSet::new();
        for _ in 0..MOST_ROUNDS {
            let mut found = process::descendants(std::process::id());
            found.retain(|pid| reached.insert(*pid));
            if found.is_empty() {
                return;
            }
            for pid in found.into_iter().filter_map(|pid| Pid::from_raw(pid.try_into().ok()?)) {
                let _ = rustix::process::kill_process(pid, signal);
            }
        }
    }

    /// A process that a round has missed becomes this one's child, and the next round finds it.
    fn end_all(&self, mut has_ended: bool) {
        let mut options = WaitOptions::NOHANG;
        while let Ok(reaped) = rustix::process::wait(options) {
            options = WaitOptions::NOHANG;
            match reaped {
                Some((pid, status)) if pid == self.command && !has_ended => {
                    has_ended = true;
                    self.report_end(status);
                }
                Some(_) => {}
                None => {
                    self.signal_all(Signal::KILL);
                    options = WaitOptions::empty();
                }
            }
        }
    }

    fn report_end(&self, status: WaitStatus) {
        let by_signal = || -status.terminating_signal().unwrap_or(libc::SIGKILL);
        self.supervisor.notify(&Report::Ended(status.exit_status().unwrap_or_else(by_signal)), &[]);
    }
}
