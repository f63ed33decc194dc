//! Keeping held hooks and held git configuration from a call that is lent one of the user's logins.
//!
//! Such a call sees the host's versions. But git would take the host's version of a tracked file for an edit, and might
//! commit it. So any call but a plain push keeps seeing those, and git runs no hooks in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hexward_core::analysis::{Effect, Nature, Step};
use hexward_core::builtin::BuiltinDeny::EntryPoint;
use hexward_core::path::Access;
use hexward_core::sandbox::FsPolicy;
use hexward_core::sandbox::git::checked_out;
use hexward_env::facts::Git;
use hexward_undo::held::{Entry, Version};

use crate::SandboxError;
use crate::enforce::write_policy::may_be_gits;
use crate::error::REFUSED;
use crate::job::Job;

const NO_HOOKS: &str = "'core.hookspath=/dev/null'";

/// Takes out of `held` what the job must not see. Refuses a push that would have to go without the person's own hooks.
pub(super) fn keep_from_login(
    job: &mut Job,
    held: &mut BTreeMap<PathBuf, Entry>,
) -> Result<(), SandboxError> {
    let policy = &job.plan.fs_policy;
    let is_in_worktree = |path: &Path| is_run_by_git(policy, path) && is_hook_in_worktree(policy, path);
    let is_tracked = |(path, entry): &(&PathBuf, &Entry)| {
        let is_listed = || Git::around(path, job.places).is_some_and(|git| git.lists(path) != Some(false));
        entry.held != Version::Folder
            && is_in_worktree(path)
            && (entry.base != Version::Absent || is_listed())
    };
    let find_needed = || {
        let arriving = checked_out(job.steps).find(|path| is_in_worktree(path));
        arriving.map(PathBuf::from).or_else(|| held.iter().find(is_tracked).map(|(path, _)| path.clone()))
    };
    let publishes = job.steps.iter().any(|step| step.has(Effect::Publishes));
    let needed = (!publishes || job.steps.iter().any(may_commit)).then(find_needed).flatten();
    let is_kept_out =
        |path: &Path| is_run_by_git(policy, path) && (needed.is_none() || !is_hook_in_worktree(policy, path));
    let kept_out: Vec<PathBuf> = held.keys().filter(|path| is_kept_out(path)).cloned().collect();
    held.retain(|path, _| kept_out.binary_search(path).is_err());

    let runs_git = job.steps.iter().any(|step| step.program.base_name() == Some("git"));
    if let Some(path) = needed {
        let why =
            format!("a change to {} is unreviewed, and must not run with the user's login", path.display());
        if publishes {
            return Err(SandboxError::new(
                REFUSED,
                format_args!(
                    "the command did not run, by {}: {why}. Push or publish in a call that does nothing else, or ask \
                     a person to run `hexward review`.",
                    EntryPoint.rule()
                ),
            ));
        }
        let settings = job.plan.environment.entry("GIT_CONFIG_PARAMETERS".into()).or_default();
        settings.push(if settings.is_empty() { "" } else { " " });
        settings.push(NO_HOOKS);
        if runs_git {
            job.reporter.warn(format!("git runs no hooks in this call: {why}"));
        }
    } else if let Some(path) = kept_out.last().filter(|_| runs_git) {
        job.reporter.warn(format!(
            "this call has the user's login, so git uses their own hooks and configuration, and not the held ones \
             such as {}. Ask a person to run `hexward review`.",
            path.display()
        ));
    }
    Ok(())
}

fn is_run_by_git(policy: &FsPolicy, path: &Path) -> bool {
    // The walls do not know a bare repository's files.
    let may_be_bare = || {
        path.iter().rev().take(2).any(|name| may_be_gits(name.as_encoded_bytes()))
            && policy.barrier(path, Access::Write).is_none()
    };
    policy.walls().is_run_by_git(&policy.guarded_name(path)) || may_be_bare()
}

/// Whether turning hooks off makes it harmless, and git may track it.
fn is_hook_in_worktree(policy: &FsPolicy, path: &Path) -> bool {
    let name = policy.guarded_name(path);
    let is_hook =
        policy.walls().is_entry_point(&name) || name.parent().is_some_and(|it| it.ends_with(".git/hooks"));
    is_hook && !path.iter().any(|name| name == ".git")
}

/// False for what only reads, or only talks to a remote.
fn may_commit(step: &Step) -> bool {
    match step.program.base_name() {
        Some("git") => {
            step.nature != Nature::Reads && !step.has(Effect::Publishes) && step.subcommand() != Some("fetch")
        }
        Some("gh" | "glab") => false,
        _ => step.nature == Nature::Runs,
    }
}
