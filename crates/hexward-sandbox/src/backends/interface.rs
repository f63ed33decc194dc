//! What every back end offers.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use hexward_core::call::SessionId;
use hexward_env::Places;

use crate::execution::Control;
use crate::host_env::HostEnv;
use crate::job::Job;
use crate::network::Transport;
use crate::plan::planner::Abilities;
use crate::{Checkup, SandboxError};

/// A way to enforce a plan.
pub(crate) trait Backend: Sync {
    fn name(&self) -> &'static str;

    /// Whether `hexward-init` builds its sandboxes. That is then loaded while the plan is made, for [`Job::init`].
    fn uses_init(&self) -> bool {
        false
    }

    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Starts the command, whose start is in the log by now. What it cannot enforce of the plan, it first puts to
    /// [`Job::require_accepted`].
    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError>;

    /// What it can enforce on this machine.
    fn examine(&self, host_env: HostEnv) -> Vec<Checkup>;

    /// How its commands come to the proxy.
    fn transport(&self) -> Transport {
        Transport::Namespace
    }

    /// Removes what it keeps for a session. Every back end is told, before the session's folder goes.
    fn end_session(&self, _: &Places, _: &SessionId) {}

    /// Removes what other machines keep for the session, whether or not this one has run a command of it.
    fn end_session_elsewhere(&self, _: HostEnv) {}
}

/// A started command, driven by the supervisor's loop. Dropping it ends all its processes.
pub(crate) trait Running: Send {
    /// A process of the host from which all the command's descend.
    fn ancestor(&self) -> u32;

    fn control(&self) -> Arc<dyn Control>;

    /// What the supervisor waits on, and for how long at most.
    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>);

    /// Deals with those of the awaited descriptors that are ready.
    fn advance(&mut self, ready: [Readiness; 2]) -> Progress;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Readiness {
    #[default]
    Quiet,
    Readable,
    HungUp,
}

pub(crate) enum Progress {
    Going,
    /// The command itself has ended: with a status, by a signal if negative, or without ever starting.
    Ended(Result<i32, SandboxError>),
    /// No process is left.
    Gone,
}
