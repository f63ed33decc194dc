//! Back ends that cannot hold a change to a protected file refuse its command whole.

use std::path::Path;

use hexward_core::path::Access;
use hexward_core::sandbox::git::checked_out;

use crate::SandboxError;
use crate::job::Job;
use crate::recorder::{refused_whole, why_unheld};

/// Refuses before its start a checkout or merge that is known to change a protected file.
pub(crate) fn require_none_foreseen(job: &Job) -> Result<(), SandboxError> {
    let is_protected = |path: &&Path| {
        job.plan.fs_policy.barrier(path, Access::Write).is_some_and(|obstacle| obstacle.builtin.is_some())
    };
    checked_out(job.steps).find(is_protected).map_or(Ok(()), |path| Err(refused_whole(&why_unheld(path))))
}
