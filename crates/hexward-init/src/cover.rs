//! Adds mounts to a sandbox whose command is running: covers for what the host has brought in, and held changes.

use std::os::fd::{AsFd, OwnedFd};

use hexward_protocol::init::mounts::{Entry, HeldMount};
use hexward_protocol::init::{Fault, Incoming, Slot, Step};

use crate::held::Prepared;
use crate::{mounts, namespaces};

/// Returns the overlays among the held mounts.
pub(crate) fn add(
    namespace: Slot,
    root: Slot,
    entries: &[Entry],
    held: &[HeldMount],
    mut descriptors: Incoming,
) -> Result<Vec<OwnedFd>, Fault> {
    let namespace = descriptors.take(namespace).map_err(Step::Namespaces.failed())?;
    let root = descriptors.take(root).map_err(Step::Root.failed())?;
    namespaces::join_owner_of(&namespace).map_err(Step::Namespaces.failed())?;
    // While the host's tree is within reach.
    let prepared = Prepared::new(held).map_err(Step::Mount.failed())?;
    namespaces::join_mounts(&namespace).map_err(Step::Namespaces.failed())?;
    let overlays = prepared.attach(root.as_fd()).map_err(Step::Mount.failed())?;
    mounts::fill(root.as_fd(), entries).map(|()| overlays)
}
