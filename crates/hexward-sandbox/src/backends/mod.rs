//! The back ends, side by side, and the factory that chooses one.

pub(crate) mod bubblewrap;
mod docker;
mod guest;
mod gvisor;
pub(crate) mod interface;
mod kubernetes;
pub(crate) mod microvm;
mod native;
pub(crate) mod unconfined;
pub(crate) mod wasm;

use hexward_core::call::SessionId;
use hexward_core::text::printable;
use hexward_env::Places;

use self::bubblewrap::Bubblewrap;
use self::docker::Docker;
use self::gvisor::Gvisor;
use self::interface::Backend;
use self::kubernetes::Kubernetes;
use self::microvm::Microvm;
use self::native::Native;
use self::wasm::Wasm;
use crate::context::Context;
use crate::host_env::HostEnv;
use crate::plan::planner::{Planner, standing_policy};
use crate::plan::survey::{Finding, Repository};
use crate::{Checkup, SandboxError};

const BACKENDS: &[&dyn Backend] = &[&Native, &Bubblewrap, &Docker, &Gvisor, &Wasm, &Microvm, &Kubernetes];

/// The back end that is named, or else the default, or the one that took its place earlier in the session.
pub(crate) fn select(host_env: HostEnv) -> Result<&'static dyn Backend, SandboxError> {
    let name = host_env.context.config.backend.as_deref();
    let name = name.or_else(|| bubblewrap::has_substituted(host_env).then(|| Bubblewrap.name()));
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

pub(crate) fn end_session(places: &Places, session: &SessionId) {
    guest::end_session(places, session);
    BACKENDS.iter().for_each(|backend| backend.end_session(places, session));
    crate::enforce::rescan::end_session(places, session);
}

/// Has the back end that the settings name remove what it keeps for the session on other machines.
pub(crate) fn end_session_elsewhere(context: &Context) {
    let host_env = HostEnv { context, is_own_program: false };
    select(host_env).into_iter().for_each(|backend| backend.end_session_elsewhere(host_env));
}

/// The back end's own checks, and what the user should know about this worktree.
pub(crate) fn examine(context: &Context) -> Vec<Checkup> {
    let host_env = HostEnv { context, is_own_program: false };
    let mut checkups = match select(host_env) {
        Ok(backend) => backend.examine(host_env),
        Err(error) => return vec![Checkup::fatal("back end", error.message, "Correct sandbox.backend.")],
    };
    let worktree = context.places().worktree();
    if context.places().home().starts_with(worktree) {
        return checkups;
    }
    if rustix::process::geteuid().is_root() && rustix::fs::stat(worktree).is_ok_and(|found| found.st_uid != 0)
    {
        let message =
            "it belongs to another user, and in the sandbox root can read only what is open to everybody";
        checkups.push(Checkup::weak("worktree", message, "Run hexward as the worktree's owner."));
    }
    let survey =
        Planner::new(context).survey(&mut standing_policy(context), Repository::of(context.places()));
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_settings_schema_names_every_back_end() {
        let names: Vec<_> = super::BACKENDS.iter().map(|backend| backend.name()).collect();
        assert_eq!(names, hexward_settings::keys::sandbox::BACKENDS);
    }
}
