//! What a back end is, and the factory that chooses one.

use std::ffi::OsString;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hexward_core::analysis::Step;
use hexward_core::call::SessionId;
use hexward_core::sandbox::Plan;
use hexward_core::text::printable;
use hexward_env::Places;
use hexward_settings::keys::sandbox::ACCEPT_WEAKER;

use crate::bubblewrap::Bubblewrap;
use crate::docker::Docker;
use crate::error::REFUSED;
use crate::execution::Control;
use crate::gvisor::Gvisor;
use crate::microvm::Microvm;
use crate::native::Native;
use crate::network::{CallNetwork, Wiring};
use crate::planner::Planner;
use crate::report::Reporter;
use crate::site::Site;
use crate::survey::{Finding, Repository, Survey};
use crate::wasm::Wasm;
use crate::{Checkup, Guarantee, SandboxError, SandboxManager};

const BACKENDS: &[&dyn Backend] = &[&Native, &Bubblewrap, &Docker, &Gvisor, &Wasm, &Microvm];

/// A way to enforce a plan.
pub(super) trait Backend: Sync {
    fn name(&self) -> &'static str;

    /// Calls `record`, and only then lets the command run; it may get ready meanwhile. What it cannot enforce of
    /// the plan, it first puts to [`Job::concede`].
    fn start(&self, job: Job, record: Record) -> Result<Box<dyn Running>, SandboxError>;

    /// What it can enforce on this machine.
    fn examine(&self, site: Site) -> Vec<Checkup>;

    /// How its commands come to the proxy.
    fn wiring(&self) -> Wiring {
        Wiring::Namespace
    }

    /// Removes what it keeps for a session. Every back end is told, before the session's folder goes.
    fn end_session(&self, _: &Places, _: &SessionId) {}
}

/// Writes what must be in the log before a command runs.
pub(super) type Record<'a> = &'a dyn Fn() -> Result<(), SandboxError>;

/// A part of one plan that a back end cannot enforce, and why, as in "no memory cgroup is delegated".
pub(super) struct Shortfall(pub(super) Guarantee, pub(super) String);

/// One command, ready to start.
pub(super) struct Job<'a> {
    pub(super) site: Site<'a>,
    pub(super) plan: Plan,
    pub(super) survey: Survey,
    pub(super) arguments: &'a [OsString],
    /// The commands that the call's text shows.
    pub(super) steps: &'a [Step],
    pub(super) cwd: &'a Path,
    pub(super) places: &'a Places,
    pub(super) streams: &'a [OwnedFd; 3],
    pub(super) network: &'a CallNetwork,
    pub(super) reporter: Arc<Reporter>,
    /// The command and this process are to be one job of their terminal.
    pub(super) shares_terminal: bool,
    pub(super) keeps_background: bool,
    pub(super) all_sockets: bool,
    /// The session has no other command, so nothing need be kept warm.
    pub(super) is_only_command: bool,
    /// The user's choice of guarantees that may be weaker.
    pub(super) accepted: Vec<Guarantee>,
    pub(super) head_start: Option<crate::native::Adopted>,
    /// If no back end was named, another may take the default's place. This says and records which, and why.
    pub(super) on_substitution: Option<&'a Announcer<'a>>,
}

pub(super) type Announcer<'a> = dyn Fn(&'static str, &str) -> Result<(), SandboxError> + 'a;

impl Job<'_> {
    /// Refuses the start unless the user has accepted each shortfall by name, and records those.
    pub(super) fn concede(&self, backend: &str, shortfalls: &[Shortfall]) -> Result<(), SandboxError> {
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

/// A started command, driven by the supervisor's loop. Dropping it ends all its processes.
pub(super) trait Running: Send {
    /// A process of the host from which all the command's descend.
    fn ancestor(&self) -> u32;

    fn control(&self) -> Arc<dyn Control>;

    /// What the supervisor waits on, and for how long at most.
    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>);

    /// Deals with those of the awaited descriptors that are ready.
    fn advance(&mut self, ready: [Readiness; 2]) -> Progress;

    /// Whether, once no process is left, it does no harm to drop this after the session has ended.
    fn may_linger(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Readiness {
    #[default]
    Quiet,
    Readable,
    HungUp,
}

pub(super) enum Progress {
    Going,
    /// The command itself has ended: with a status, by a signal if negative, or without ever starting.
    Ended(Result<i32, SandboxError>),
    /// No process is left.
    Gone,
}

/// The back end that is named, or else the default, or the one that took its place earlier in the session.
pub(super) fn select(site: Site) -> Result<&'static dyn Backend, SandboxError> {
    let name = site.manager.config.backend.as_deref();
    let name = name.or_else(|| crate::bubblewrap::has_substituted(site).then(|| Bubblewrap.name()));
    let found = BACKENDS.iter().find(|backend| name.is_none_or(|name| name == backend.name()));
    found.copied().ok_or_else(|| {
        let known: Vec<&str> = BACKENDS.iter().map(|backend| backend.name()).collect();
        let name = printable(name.unwrap_or_default());
        SandboxError::failed(format_args!(
            "there is no sandbox back end `{name}`; choose from: {}",
            known.join(", ")
        ))
    })
}

pub(super) fn end_session(places: &Places, session: &SessionId) {
    crate::guest::end_session(places, session);
    BACKENDS.iter().for_each(|backend| backend.end_session(places, session));
    crate::aftercare::end_session(places, session);
}

/// The back end's own checks, and what the user should know about this worktree.
pub(super) fn examine(manager: &SandboxManager) -> Vec<Checkup> {
    let site = Site { manager, is_own_program: false };
    let mut checkups = match select(site) {
        Ok(backend) => backend.examine(site),
        Err(error) => return vec![Checkup::fatal("back end", error.message, "Correct sandbox.backend.")],
    };
    let worktree = manager.places().worktree();
    if manager.places().home().starts_with(worktree) {
        return checkups;
    }
    if rustix::process::geteuid().is_root() && rustix::fs::stat(worktree).is_ok_and(|found| found.st_uid != 0)
    {
        let message =
            "it belongs to another user, and in the sandbox root can read only what is open to everybody";
        checkups.push(Checkup::weak("worktree", message, "Run hexward as the worktree's owner."));
    }
    let survey =
        Planner::new(manager).survey(&mut manager.fs_policy().clone(), Repository::of(manager.places()));
    let tracked = survey.findings.iter().filter(|(_, finding)| matches!(finding, Finding::Committed { .. }));
    let names: Vec<_> =
        tracked.map(|(path, _)| path.strip_prefix(worktree).unwrap_or(path).to_string_lossy()).collect();
    if !names.is_empty() {
        let listed = hexward_core::text::shortened(&names.join(", "), 300).into_owned();
        checkups.push(Checkup::weak(
            "tracked files",
            format!(
                "git tracks {listed}, so commands can read the committed content, as they could from history"
            ),
            "If one holds a secret, take it out of git and replace the secret.",
        ));
    }
    checkups
}

impl Checkup {
    pub(super) fn sound(subject: &'static str, message: impl Into<String>) -> Self {
        Self { subject, message: message.into(), advice: None, is_fatal: false }
    }

    pub(super) fn weak(subject: &'static str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..Self::sound(subject, message) }
    }

    pub(super) fn fatal(
        subject: &'static str,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self { is_fatal: true, ..Self::weak(subject, message, advice) }
    }
}
