//! One planned command, as a back end gets it.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use hexward_core::analysis::Step;
use hexward_core::sandbox::{Plan, ResourceLimits};
use hexward_env::Places;
use hexward_settings::keys::sandbox::ACCEPT_WEAKER;

use crate::error::REFUSED;
use crate::host_env::HostEnv;
use crate::init_process::IdleInit;
use crate::network::CallNetwork;
use crate::plan::survey::Survey;
use crate::quota::Claim;
use crate::recorder::Recorder;
use crate::report::Reporter;
use crate::{Guarantee, SandboxError};

/// A part of one plan that a back end cannot enforce, and why, as in "no memory cgroup is delegated".
pub(crate) struct Shortfall(pub(crate) Guarantee, pub(crate) String);

/// One command, ready to start.
pub(crate) struct Job<'a> {
    pub(crate) host_env: HostEnv<'a>,
    pub(crate) plan: Plan,
    pub(crate) survey: Survey,
    /// For a back end that uses `hexward-init`.
    pub(crate) init: Cell<Option<IdleInit>>,
    pub(crate) arguments: &'a [OsString],
    /// The commands that the call's text shows.
    pub(crate) steps: &'a [Step],
    pub(crate) cwd: &'a Path,
    pub(crate) places: &'a Places,
    pub(crate) streams: &'a [OwnedFd; 3],
    pub(crate) network: &'a CallNetwork,
    pub(crate) reporter: Arc<Reporter>,
    /// For a tenant's command.
    pub(crate) quota: Option<&'a Claim>,
    /// To be told of each change to the host's files before it is made.
    pub(crate) recorder: Arc<Recorder>,
    /// The command and this process are to be one job of their terminal.
    pub(crate) shares_terminal: bool,
    pub(crate) keeps_background: bool,
    pub(crate) all_sockets: bool,
    /// The session has no other command, so nothing need be kept warm.
    pub(crate) is_only_command: bool,
    /// The user's choice of guarantees that may be weaker.
    pub(crate) accepted: Vec<Guarantee>,
    /// If no back end was named, another may take the default's place. This says and records which, and why.
    pub(crate) on_substitution: Option<&'a Announcer<'a>>,
}

pub(crate) type Announcer<'a> = dyn Fn(&'static str, &str) -> Result<(), SandboxError> + 'a;

impl Job<'_> {
    /// The plan's limits, within the tenant's quota. A guest has no group that all the tenant's commands share.
    pub(crate) fn guest_limits(&self) -> ResourceLimits {
        self.quota.map_or(self.plan.resource_limits, |quota| quota.tighten(self.plan.resource_limits))
    }

    /// Refuses the start unless the user has accepted each shortfall by name, and records those.
    pub(crate) fn require_accepted(
        &self,
        backend: &str,
        shortfalls: &[Shortfall],
    ) -> Result<(), SandboxError> {
        let unaccepted =
            shortfalls.iter().filter(|Shortfall(guarantee, _)| !self.accepted.contains(guarantee));
        let (names, reasons): (Vec<_>, Vec<_>) = unaccepted
            .map(|Shortfall(guarantee, why)| (guarantee.to_string(), format!("`{guarantee}` ({why})")))
            .unzip();
        if names.is_empty() {
            shortfalls
                .iter()
                .for_each(|Shortfall(guarantee, why)| self.reporter.weaken(backend, *guarantee, why));
            return Ok(());
        }
        Err(SandboxError::new(
            REFUSED,
            format_args!(
                "the command did not run: the back end `{backend}` cannot enforce {}. Choose another back end, or \
                 ask a person to accept that with `--accept-weaker {}` or in {ACCEPT_WEAKER}.",
                reasons.join(", nor "),
                names.join(",")
            ),
        ))
    }
}
