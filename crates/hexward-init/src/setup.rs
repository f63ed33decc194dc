//! The parts of a [`Setup`] that come with descriptors.

use std::ffi::CString;
use std::os::fd::OwnedFd;

use hexward_protocol::init::{Fault, Incoming, ListenerSpec, Setup, Step};
use rustix::fs::AtFlags;

use crate::namespaces;

/// Enters the session's namespaces, and says whether there are any.
pub(crate) fn join_session(setup: &Setup, descriptors: &mut Incoming) -> Result<bool, Fault> {
    let Some([user, network]) = setup.joined else { return Ok(false) };
    let mut join = || namespaces::join_network(&descriptors.take(user)?, &descriptors.take(network)?);
    join().map(|()| true).map_err(Step::Namespaces.failed())
}

/// The listeners to open, and the socket over which they go out.
pub(crate) fn listeners(
    setup: &mut Setup,
    descriptors: &mut Incoming,
) -> Result<Option<(ListenerSpec, OwnedFd)>, Fault> {
    let Some((spec, socket)) = setup.listeners.take() else { return Ok(None) };
    Ok(Some((spec, descriptors.take(socket).map_err(Step::Network.failed())?)))
}

/// The command's control groups, each as its parent and its name.
pub(crate) struct ControlGroups(Vec<(OwnedFd, CString)>);

impl ControlGroups {
    pub(crate) fn of(setup: &Setup, descriptors: &mut Incoming) -> Result<Self, Fault> {
        let groups =
            setup.control_groups.iter().map(|(parent, name)| Ok((descriptors.take(*parent)?, name.clone())));
        groups.collect::<rustix::io::Result<_>>().map(Self).map_err(Step::Limits.failed())
    }

    /// Works from any mount namespace.
    pub(crate) fn remove(&self) {
        for (parent, name) in &self.0 {
            let _ = rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
        }
    }
}
