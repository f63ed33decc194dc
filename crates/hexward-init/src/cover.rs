//! Hides what the host has brought into a sandbox whose command is running.

use std::os::fd::AsFd;

use hexward_protocol::init::mounts::Entry;
use hexward_protocol::init::{Fault, Incoming, Slot, Step};

use crate::{mounts, namespaces};

pub(crate) fn add(
    namespace: Slot,
    root: Slot,
    entries: &[Entry],
    mut descriptors: Incoming,
) -> Result<(), Fault> {
    let namespace = descriptors.take(namespace).map_err(Step::Namespaces.failed())?;
    let root = descriptors.take(root).map_err(Step::Root.failed())?;
    namespaces::join_owner_of(&namespace).map_err(Step::Namespaces.failed())?;
    namespaces::join_mounts(&namespace).map_err(Step::Namespaces.failed())?;
    mounts::fill(root.as_fd(), entries)
}
