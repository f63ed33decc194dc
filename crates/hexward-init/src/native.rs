//! The `native` back end: makes the namespaces and the root.
//!
//! A process cannot enter a new process namespace itself. So this one makes a copy in it; the copy is the first
//! process, and the supervisor's child. While the copy mounts the root, this one sets up the network, and then ends.

use std::os::fd::{AsFd, OwnedFd};
use std::{fs, io};

use hexward_protocol::init::mounts::Entry;
use hexward_protocol::init::{Channel, Fault, Incoming, ListenerSpec, Report, Setup, Step};
use hexward_sys::{privileges, process};
use rustix::io::Errno;
use rustix::process::PidfdFlags;
use rustix::thread::UnshareFlags;

use crate::setup::{self, ControlGroups};
use crate::{first_process, keeper, mounts, namespaces, network};

pub(crate) fn launch(supervisor: &Channel, mut setup: Setup, mut descriptors: Incoming) -> Result<(), Fault> {
    let groups = ControlGroups::of(&setup, &mut descriptors)?;
    let mut listeners = setup::listeners(&mut setup, &mut descriptors)?;
    let is_new = !setup::join_session(&setup, &mut descriptors)?;
    if is_new {
        enter_user_namespace()?;
    }
    let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    match setup.processes {
        Some(processes) => keeper::prepare(processes, &mut descriptors).map_err(Step::Namespaces.failed())?,
        None => namespaces |= UnshareFlags::NEWPID,
    }
    let is_shared = setup.processes.is_some();
    let (to_copy, from_original) = Channel::pair().map_err(Step::Init.failed())?;
    let mut to_copy = Some(to_copy);
    let first = || {
        // These must close when the original ends.
        drop((to_copy.take(), listeners.take()));
        first_process::run(supervisor, build(supervisor, &setup.mounts, from_original, is_shared), is_shared);
        groups.remove();
        0
    };
    process::clone_as_sibling(namespaces, first).map_err(Step::Namespaces.failed())?;
    // From here on the copy reports every fault, since the supervisor waits for it.
    if let Some(to_copy) = to_copy {
        match set_up_network(is_new, listeners) {
            Ok(namespace) => to_copy.notify(&None::<Fault>, &[namespace.as_fd()]),
            Err(fault) => to_copy.notify(&Some(fault), &[]),
        }
    }
    Ok(())
}

fn enter_user_namespace() -> Result<(), Fault> {
    // Inside, they cannot be asked for until they are mapped.
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    process::enter_new_namespaces(UnshareFlags::NEWUSER).map_err(Step::Namespaces.failed())?;
    privileges::map_identity(user, group).map_err(Step::Identity.failed())
}

/// Returns the command's network namespace: a new one, or the session's, which this process has joined.
fn set_up_network(is_new: bool, listeners: Option<(ListenerSpec, OwnedFd)>) -> Result<OwnedFd, Fault> {
    if is_new {
        process::enter_new_namespaces(UnshareFlags::NEWNET).map_err(Step::Namespaces.failed())?;
    }
    if let Some((spec, socket)) = listeners {
        network::open_listeners(&spec, is_new, socket).map_err(Step::Network.failed())?;
    }
    namespaces::own("net").map_err(Step::Network.failed())
}

/// The first process's steps, in namespaces that have just been made. Returns the new root.
fn build(
    supervisor: &Channel,
    entries: &[Entry],
    from_original: Channel,
    is_shared: bool,
) -> Result<OwnedFd, Fault> {
    // First, so that the supervisor can wait for this process whatever fails later.
    report_start(supervisor, is_shared).map_err(Step::Init.failed())?;
    let root = mounts::empty_root().map_err(Step::Root.failed())?;
    mounts::fill(root.as_fd(), entries)?;
    // After the mounts, because the host's tree is out of reach afterwards.
    mounts::enter(root.as_fd()).map_err(Step::Root.failed())?;
    join_network(&from_original)?;
    Ok(root)
}

/// Until this succeeds the process may be in the host's network, so no answer is a fault too.
fn join_network(from_original: &Channel) -> Result<(), Fault> {
    let (fault, mut sent) = from_original.receive::<Option<Fault>>().unwrap_or_default();
    fault.map_or(Ok(()), Err)?;
    let namespace = sent.pop().ok_or(Errno::PIPE).map_err(Step::Network.failed())?;
    namespaces::join_network_alone(&namespace).map_err(Step::Network.failed())
}

fn report_start(supervisor: &Channel, is_shared: bool) -> io::Result<()> {
    // The host's /proc knows this process by its id outside.
    let outer_id = fs::read_link("/proc/self")?.to_string_lossy().parse().map_err(io::Error::other)?;
    let pidfd = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())?;
    let mut sent = vec![pidfd];
    if is_shared {
        // Later, a command could keep this process from answering.
        sent.extend([namespaces::own("pid")?, namespaces::own("mnt")?]);
    }
    supervisor.send(&Report::Started(outer_id), &sent.iter().map(AsFd::as_fd).collect::<Vec<_>>())
}
