//! Opening and joining namespaces.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Result;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// This process's namespace of a kind, such as `net`.
pub(crate) fn own(kind: &str) -> io::Result<OwnedFd> {
    Ok(File::open(format!("/proc/self/ns/{kind}"))?.into())
}

/// Joins the user namespace that owns `namespace`, with every capability in it.
pub(crate) fn join_owner_of(namespace: &OwnedFd) -> Result<()> {
    join(&hexward_sys::owner_of_namespace(namespace.as_fd())?, LinkNameSpaceType::User)
}

pub(crate) fn join_network(user: &OwnedFd, network: &OwnedFd) -> Result<()> {
    join(user, LinkNameSpaceType::User)?;
    join_network_alone(network)
}

/// For a process that is in the user namespace already.
pub(crate) fn join_network_alone(network: &OwnedFd) -> Result<()> {
    join(network, LinkNameSpaceType::Network)
}

/// Only this process's later children are in it.
pub(crate) fn join_processes(processes: &OwnedFd) -> Result<()> {
    join(processes, LinkNameSpaceType::ProcessID)
}

pub(crate) fn join_mounts(mounts: &OwnedFd) -> Result<()> {
    join(mounts, LinkNameSpaceType::Mount)
}

fn join(namespace: &OwnedFd, kind: LinkNameSpaceType) -> Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(kind))
}
