//! An agent's `hexward undo`, `allow` or `expose`. What those change is out of the sandbox's reach, so after a
//! person's yes they run outside.

use std::ffi::OsString;
use std::path::PathBuf;

use hexward_audit::Permit;
use hexward_core::analysis::HostAction;
use hexward_core::permission::Approver;
use hexward_env::program::HostProgram;

use crate::SandboxError;
use crate::context::Context;

/// What runs in the command's place: hexward's own program, and no shell.
pub(super) struct Request {
    pub(super) arguments: Vec<OsString>,
    pub(super) cwd: PathBuf,
}

impl Request {
    /// `None` for any other call, and for one that no person has approved.
    pub(super) fn of(permit: &Permit, context: &Context) -> Result<Option<Self>, SandboxError> {
        let places = context.places();
        let lone = permit.analysis().lone_host_action().filter(|_| permit.approver() == Approver::Person);
        // A service's network is its operator's to open.
        let Some((host_action, given)) =
            lone.filter(|(host_action, _)| *host_action == HostAction::Undo || !places.is_hosted())
        else {
            return Ok(None);
        };
        // The yes is for this project and session, wherever the agent has gone.
        let (own, cwd) = match host_action {
            HostAction::Undo => (vec!["--yes"], permit.cwd()),
            HostAction::Allow => (Vec::new(), places.cwd()),
            HostAction::Expose => (vec!["--session", context.session.id().as_str()], places.cwd()),
        };
        let program = HostProgram::own("hexward", places).map_err(SandboxError::at("find hexward"))?;
        let words = [host_action.verb()].into_iter().chain(own).chain(given).map(OsString::from);
        Ok(Some(Self {
            arguments: [program.path().into()].into_iter().chain(words).collect(),
            cwd: cwd.into(),
        }))
    }
}
