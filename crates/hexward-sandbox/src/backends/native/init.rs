//! What `hexward-init` is asked to do, and the supervisor's hold on the sandbox that it makes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};

use hexward_env::program::HostProgram;
use hexward_protocol::init::mounts::{Entry, HeldMount};
use hexward_protocol::init::{Channel, Fault, Order, Outgoing, Report, Request, Setup, Step};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::command::Command;
use super::limits::ControlGroup;
use super::processes::{Shared, Sharing};
use crate::execution::Control;
use crate::init_process::IdleInit;
use crate::network::CallNetwork;

/// A sandbox's processes. Dropping this ends them, and waits until they have gone.
pub(crate) struct FirstProcess {
    /// The first process or, under bwrap, an ancestor of it.
    pub(crate) pid: u32,
    /// An embedding program may reap any child, after which the id could be another's.
    pidfd: OwnedFd,
    pub(crate) channel: Arc<Channel>,
    /// Its process and mount namespaces, if the former is the session's.
    namespaces: Option<(OwnedFd, OwnedFd)>,
    shared: Option<Arc<Shared>>,
}

impl FirstProcess {
    /// Keeps the session's process namespace for the next command. Returns the mount namespace, if it has come.
    pub(super) fn share(&mut self, sharing: Option<Sharing>) -> io::Result<Option<OwnedFd>> {
        let Some((sharing, (processes, mounts))) = sharing.zip(self.namespaces.take()) else {
            return Ok(None);
        };
        self.shared = Some(sharing.keep(processes, (self.pid, self.pidfd.as_fd()))?);
        Ok(Some(mounts))
    }

    pub(super) fn control(&self) -> Arc<dyn Control> {
        Arc::new(Orders { channel: self.channel.clone(), shared: self.shared.as_ref().map(Arc::downgrade) })
    }

    /// It was killed. Says whether that has left processes without a supervisor, which are then ended.
    pub(super) fn end_orphans(&mut self) -> bool {
        self.shared.take().map(|shared| shared.end_namespace()).is_some()
    }
}

struct Orders {
    channel: Arc<Channel>,
    shared: Option<Weak<Shared>>,
}

impl Control for Orders {
    fn signal(&self, signal: Signal) {
        self.channel.notify(&Order::Signal(signal.as_raw()), &[]);
    }

    fn signal_all(&self, signal: Signal) {
        self.channel.notify(&Order::SignalAll(signal.as_raw()), &[]);
        if let Some(shared) = self.shared.as_ref().filter(|_| signal == Signal::KILL).and_then(Weak::upgrade)
        {
            let enforcing = shared.clone();
            if std::thread::Builder::new().spawn(move || enforcing.enforce_end()).is_err() {
                shared.end_namespace();
            }
        }
    }

    fn run_beside(&self, program: String, arguments: Vec<String>, answers: BorrowedFd<'_>) {
        self.channel.notify(&Order::RunBeside(program, arguments), &[answers]);
    }
}

impl Drop for FirstProcess {
    fn drop(&mut self) {
        self.channel.hang_up();
        self.shared.iter().for_each(|shared| shared.enforce_end());
        let ended = retry_on_intr(|| {
            rustix::process::waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED)
        });
        if matches!(ended, Ok(Some(status)) if !status.exited()) {
            self.end_orphans();
        }
    }
}

/// A command that is confined.
pub(crate) struct Launched {
    pub(crate) first: FirstProcess,
    pub(crate) root: OwnedFd,
    pub(crate) listener: Option<OwnedFd>,
}

/// Why there is no sandbox.
pub(crate) enum Failure {
    Step(Fault),
    /// What bwrap said.
    Bwrap(String),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Step(fault)
    }
}

/// Describes a sandbox, and adds the descriptors that go with that.
pub(crate) fn setup<'a>(
    mounts: Vec<Entry>,
    network: Option<&'a CallNetwork>,
    groups: &'a [ControlGroup],
    descriptors: &mut Outgoing<'a>,
) -> Setup {
    let joined = network.and_then(CallNetwork::namespaces);
    let listeners = network.and_then(CallNetwork::listeners);
    Setup {
        processes: None,
        joined: joined.map(|(user, net)| [descriptors.add(user), descriptors.add(net)]),
        listeners: listeners.map(|(spec, socket)| (spec.clone(), descriptors.add(socket))),
        mounts,
        control_groups: groups
            .iter()
            .map(|group| (descriptors.add(group.parent.as_fd()), group.name.clone()))
            .collect(),
    }
}

/// Has the program build a sandbox, and start `command` in it.
pub(crate) fn launch(
    program: io::Result<IdleInit>,
    request: &Request,
    descriptors: &Outgoing,
    command: &Command,
) -> Result<Launched, Failure> {
    let (mut child, channel) =
        program.and_then(|idle| idle.request(request, descriptors)).map_err(Step::Init.failed())?;
    let channel = Arc::new(channel);
    let hold = |pid, pidfd, namespaces| FirstProcess {
        pid,
        pidfd,
        channel: channel.clone(),
        namespaces,
        shared: None,
    };
    // Under bwrap the program stays. Otherwise it makes the first process, and ends.
    let stays = matches!(request, Request::Bubblewrap(..));
    let pidfd = stays.then(|| rustix::process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok());
    let mut first = pidfd.flatten().map(|pidfd| hold(child.id(), pidfd, None));
    // If it has failed by now, its report says why. If not, it must not wait for ever.
    if stays && first.is_none() || command.send(&channel).is_err() {
        channel.hang_up();
    }
    let outcome = loop {
        let Some((report, descriptors)) = channel.receive() else { break Err(no_answer().into()) };
        let mut descriptors = descriptors.into_iter();
        match (report, descriptors.next()) {
            (Report::Started(pid), Some(pidfd)) => {
                first = Some(hold(pid, pidfd, descriptors.next().zip(descriptors.next())))
            }
            (Report::Confined, Some(root)) => break Ok((root, descriptors.next())),
            (Report::Failed(fault), _) => break Err(fault.into()),
            (Report::BwrapFailed(said), _) => break Err(Failure::Bwrap(said)),
            _ => break Err(no_answer().into()),
        }
    };
    if !stays || first.is_none() {
        let _ = child.wait();
    }
    let (root, listener) = outcome?;
    Ok(Launched { first: first.ok_or_else(no_answer)?, root, listener })
}

/// Has the program show `held` and carry out `mounts` in a sandbox whose command is running.
/// Returns the overlays among the former.
pub(super) fn cover(
    program: &HostProgram,
    namespace: &OwnedFd,
    root: &OwnedFd,
    mounts: Vec<Entry>,
    held: Vec<HeldMount>,
) -> Result<Vec<OwnedFd>, Fault> {
    let mut descriptors = Outgoing::default();
    let (namespace, root) = (descriptors.add(namespace.as_fd()), descriptors.add(root.as_fd()));
    let request = Request::Cover { namespace, root, mounts, held };
    let (mut child, channel) = IdleInit::spawn(program)
        .and_then(|idle| idle.request(&request, &descriptors))
        .map_err(Step::Init.failed())?;
    let answer = channel.receive();
    let _ = child.wait();
    match answer {
        Some((Report::Covered, overlays)) => Ok(overlays),
        Some((Report::Failed(fault), _)) => Err(fault),
        _ => Err(no_answer()),
    }
}

fn no_answer() -> Fault {
    Step::Init.failed()(Errno::PIPE)
}
