//! The mounts that a sandbox needs in addition, or must do without, when it has no broker.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_core::analysis::Step;
use hexward_core::builtin::git_config;
use hexward_core::path::Access;
use hexward_core::sandbox::Exposure;

use super::inventory::{EntryState, Inventory};
use crate::enforce::write_policy::WritePolicy;
use crate::job::Job;
use crate::plan::survey::{Finding, find_by_inode};

/// Read-only folders are searched for hard links up to this many entries in all.
const MOST_SEARCHED: usize = 5000;

/// Git's commands that write its configuration or a pointer, if they have one of these words or none is listed.
const CONFIGURING: &[(&str, &[&str])] = &[
    ("branch", &[]),
    ("checkout", &[]),
    ("config", &[]),
    ("fetch", &["--set-upstream"]),
    ("init", &[]),
    ("lfs", &[]),
    ("pull", &["--set-upstream"]),
    ("push", &[]),
    ("remote", &["add", "remove", "rename", "rm", "set-branches", "set-url"]),
    ("sparse-checkout", &[]),
    ("submodule", &[]),
    ("switch", &[]),
    ("worktree", &["add", "move", "prune", "remove", "repair"]),
];

/// A mount cannot limit a folder to some names. So the folder is read-only, and those that exist are writable.
pub(super) fn narrow_grants(job: &mut Job) {
    let partial =
        job.plan.fs_policy.grants().filter(|(_, grant)| matches!(grant.exposure, Exposure::WriteOnly(_)));
    for (folder, grant) in
        partial.map(|(path, grant)| (path.to_path_buf(), grant.clone())).collect::<Vec<_>>()
    {
        let Exposure::WriteOnly(names) = grant.exposure else { continue };
        job.plan.fs_policy.grant(&folder, Exposure::Read, grant.origin.clone());
        for path in names.iter().map(|name| folder.join(name)) {
            if path.canonicalize().is_ok_and(|real| real == path) {
                job.plan.fs_policy.grant(path, Exposure::Write, grant.origin.clone());
            } else {
                job.reporter.warn(format!(
                    "{} was approved, but this sandbox can only grant what exists; ask a person to create it, or to \
                     add its folder to sandbox.filesystem.allowWrite",
                    path.display()
                ));
            }
        }
    }
}

/// Has every guarded file mounted, under each of its names, but for those that git must be able to replace.
pub(super) fn complete(job: &mut Job, write_policy: &WritePolicy, before: &mut Inventory) {
    let is_configuring = job.steps.iter().any(configures_git);
    for (path, thing) in &mut before.0 {
        match thing {
            EntryState::File(inode) => *thing = EntryState::Mounted(*inode),
            EntryState::GitsOwn(content) if !may_be_replaced(write_policy, path, content, is_configuring) => {
            }
            _ => continue,
        }
        job.survey.findings.insert(path.clone(), Finding::ReadOnly);
    }
    let read_only = job.survey.findings.iter().filter(|(_, finding)| **finding == Finding::ReadOnly);
    for twin in other_names(write_policy, read_only.map(|(path, _)| path.clone()).collect()) {
        job.survey.findings.entry(twin).or_insert(Finding::ReadOnly);
    }
}

fn configures_git(step: &Step) -> bool {
    let has = |word: &&str| step.args.iter().any(|arg| arg.text == *word);
    match step.program.base_name() {
        Some("git") => {
            CONFIGURING.iter().any(|(verb, words)| has(verb) && (words.is_empty() || words.iter().any(has)))
        }
        Some("gh") => ["checkout", "fork", "set-default"].iter().any(has),
        _ => false,
    }
}

/// Git replaces its files by renaming, which a mount would refuse. What it leaves is vetted afterwards.
fn may_be_replaced(write_policy: &WritePolicy, path: &Path, content: &[u8], is_configuring: bool) -> bool {
    let is_config = path.ends_with("config") || path.ends_with("config.worktree");
    let is_own = write_policy.repository.owns(path);
    let is_apart = write_policy.repository.common().is_none_or(|common| !path.starts_with(common));
    // A command could make such a repository itself, and must be able to remove it.
    let is_disposable = is_config && is_apart && git_config::vet(content, b"").is_ok();
    is_disposable || (is_configuring && (is_config || !is_own))
}

/// The unguarded hard links to the files at or below these paths.
fn other_names(write_policy: &WritePolicy, mut pending: Vec<PathBuf>) -> Vec<PathBuf> {
    let (mut linked, mut allowance) = (BTreeSet::new(), 0..MOST_SEARCHED);
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let inside = fs::read_dir(path).into_iter().flatten().flatten().zip(&mut allowance);
                pending.extend(inside.map(|(entry, _)| entry.path()));
            }
            Ok(found) if found.is_file() && found.nlink() > 1 => {
                linked.insert((found.ino(), found.dev()));
            }
            _ => {}
        }
    }
    let allowed = write_policy
        .policy
        .grants()
        .filter(|(_, grant)| !linked.is_empty() && grant.exposure.writes_through());
    let has_number = |inode| linked.range((inode, 0)..=(inode, u64::MAX)).next().is_some();
    let is_twin = |path: &PathBuf| {
        path.symlink_metadata().is_ok_and(|found| linked.contains(&(found.ino(), found.dev())))
            && write_policy.policy.barrier(path, Access::Write).is_none()
    };
    allowed.flat_map(|(top, _)| find_by_inode(top, &has_number)).filter(is_twin).collect()
}
