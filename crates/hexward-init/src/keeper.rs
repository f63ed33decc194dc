//! The process namespace that a session's commands share, and its process 1, the *keeper*.
//!
//! A namespace ends with its process 1, and no command lasts as long as the session. So the keeper does nothing but
//! wait on a pipe, which every supervisor in the namespace holds open.

use std::os::fd::OwnedFd;

use hexward_protocol::init::{Incoming, Processes};
use hexward_sys::{privileges, process};
use rustix::io::{Result, retry_on_intr};
use rustix::process::DumpableBehavior;
use rustix::thread::UnshareFlags;

use crate::namespaces;

/// Has this process's next child start in the session's namespace.
pub(crate) fn prepare(processes: Processes, descriptors: &mut Incoming) -> Result<()> {
    match processes {
        Processes::Join(namespace) => namespaces::join_processes(&descriptors.take(namespace)?),
        Processes::Begin(lifeline) => {
            let lifeline = descriptors.take(lifeline)?;
            process::enter_new_namespaces(UnshareFlags::NEWPID)?;
            process::fork_alone(|| keep(&lifeline).is_err().into()).map(drop)
        }
    }
}

/// Returns when the pipe has no writer left, or one of them writes. The kernel then kills the whole namespace.
fn keep(lifeline: &OwnedFd) -> Result<()> {
    rustix::stdio::dup2_stdin(lifeline)?;
    process::close_inherited()?;
    rustix::process::setsid()?;
    privileges::drop_all(None)?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    retry_on_intr(|| rustix::io::read(rustix::stdio::stdin(), &mut [0; 1])).map(drop)
}
