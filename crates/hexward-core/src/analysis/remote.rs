//! Steps that take from another machine and change nothing there.

use super::{Analysis, Effect, Nature, Program, Step};
use crate::net::ForgeRead;

/// Besides readers, these may stand in a call that gets a login: they only make room for what it prints.
const KEEPS_OUTPUT: [&str; 3] = ["mkdir", "mktemp", "tee"];

/// What a step takes from another machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemoteRead {
    /// Git fetches.
    Fetch {
        /// A remote's name or an address. None for the default remote, or for all.
        from: Option<String>,
        /// Whether it does more than that, as `git pull` does.
        does_more: bool,
    },
    /// `gh` or `glab` reads.
    Forge(Box<ForgeRead>),
    /// A client gets these addresses.
    Get(Vec<String>),
}

impl Analysis {
    /// Whether every part of the call is known to only read, here or from a git remote or its service.
    ///
    /// Where the output goes does not matter. What matters is that nothing runs that could use a login for its own ends.
    pub fn only_reads(&self) -> bool {
        self.unreadable.is_none() && self.steps.iter().all(only_reads)
    }
}

fn only_reads(step: &Step) -> bool {
    let is_plainly_named = matches!(&step.program, Program::Named(name) if !name.contains('/'));
    let reads = match (&step.remote_read, step.nature) {
        (Some(RemoteRead::Fetch { does_more: false, .. } | RemoteRead::Forge(_)), _) => is_plainly_named,
        _ if !step.reaches.is_empty() => false,
        (_, Nature::Reads) => step.program != Program::Hidden,
        (_, Nature::Edits) => step.program.base_name().is_none_or(|name| KEEPS_OUTPUT.contains(&name)),
        (_, Nature::Runs) => false,
    };
    reads
        && !may_start_projects_program(step)
        && step.uncertain.is_none()
        && step.caution.is_none()
        && step.findings.iter().all(|finding| finding.effect == Effect::Network)
}

/// Variables keep git's hooks and the pagers off beside a login, so none may be taken away. And a toolchain that
/// only tells its version may be the project's own, as with Yarn's `yarnPath`.
fn may_start_projects_program(step: &Step) -> bool {
    match step.program.base_name() {
        Some("unset") => true,
        Some("env" | "exec") => step.args.first().is_some_and(|arg| !arg.known || arg.text.starts_with('-')),
        Some("git" | "gh" | "glab") => false,
        _ => {
            matches!(step.args.as_slice(), [only] if matches!(&*only.text, "--version" | "--help" | "-v" | "-V" | "version"))
        }
    }
}
