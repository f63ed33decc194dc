//! The `native` back end: makes the namespaces and the root.
//!
//! A process cannot enter a new process namespace itself. So this one makes a copy in it and ends; the copy is the
//! first process, and the supervisor's child.

use std::os::fd::{AsFd, OwnedFd};
use std::{fs, io};

use hexward_protocol::init::mounts::Entry;
use hexward_protocol::init::{Channel, Fault, Incoming, ListenerSpec, Report, Setup, Step};
use hexward_sys::{privileges, process};
use rustix::process::{Gid, PidfdFlags, Uid};
use rustix::thread::UnshareFlags;

use crate::setup::{self, ControlGroups};
use crate::{first_process, mounts, network};

pub(crate) fn launch(supervisor: &Channel, mut setup: Setup, mut descriptors: Incoming) -> Result<(), Fault> {
    let groups = ControlGroups::of(&setup, &mut descriptors)?;
    let listeners = setup::listeners(&mut setup, &mut descriptors)?;
    let mut namespaces =
        UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    let mut new_identity = None;
    if !setup::join_session(&setup, &mut descriptors)? {
        namespaces |= UnshareFlags::NEWUSER | UnshareFlags::NEWNET;
        // Until they are mapped, the copy cannot ask for them.
        new_identity = Some((rustix::process::geteuid(), rustix::process::getegid()));
    }
    let first = || {
        first_process::run(supervisor, build(supervisor, new_identity, listeners, &setup.mounts));
        groups.remove();
        0
    };
    process::clone_as_sibling(namespaces, first).map(drop).map_err(Step::Namespaces.failed())
}

/// The first process's steps, in namespaces that have just been made. Returns the new root.
fn build(
    supervisor: &Channel,
    new_identity: Option<(Uid, Gid)>,
    listeners: Option<(ListenerSpec, OwnedFd)>,
    entries: &[Entry],
) -> Result<OwnedFd, Fault> {
    // First, so that the supervisor can wait for this process whatever fails later.
    report_start(supervisor).map_err(Step::Init.failed())?;
    // No file can be made without an owner.
    if let Some((user, group)) = new_identity {
        privileges::map_identity(user, group).map_err(Step::Identity.failed())?;
    }
    // While the host's /proc is there to name the namespaces.
    if let Some((spec, socket)) = listeners {
        network::open_listeners(&spec, new_identity.is_some(), socket).map_err(Step::Network.failed())?;
    }
    let root = mounts::empty_root().map_err(Step::Root.failed())?;
    mounts::fill(root.as_fd(), entries)?;
    // Last, because the host's tree is out of reach afterwards.
    mounts::enter(root.as_fd()).map_err(Step::Root.failed())?;
    Ok(root)
}

fn report_start(supervisor: &Channel) -> io::Result<()> {
    // The host's /proc knows this process by its id outside.
    let outer_id = fs::read_link("/proc/self")?.to_string_lossy().parse().map_err(io::Error::other)?;
    let pidfd = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())?;
    supervisor.send(&Report::Started(outer_id), &[pidfd.as_fd()])
}
