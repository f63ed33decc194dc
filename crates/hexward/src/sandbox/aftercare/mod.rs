//! Guarding names that do not exist yet, where the broker cannot run.
//!
//! Empty folders hold the most important names during the command; git ignores those. Afterwards the allowed
//! folders are searched, and whatever new thing stands at a guarded name is moved aside.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitHooks, GitPointer};
use hexward_core::builtin::git_config;
use hexward_core::path::Access;
use hexward_core::sandbox::FsPolicy;
use hexward_core::sandbox::git::{is_sample_hook, pointer_target};

use crate::files::{make_private_folder, read_if_present};
use crate::sandbox::SandboxError;
use crate::sandbox::backend::Job;
use crate::sandbox::report::Reporter;
use crate::sandbox::survey::{Finding, short_hash};

/// A folder named like a settings file would stop hosts from starting, so `.claude` is held whole or not at all.
const HELD_NAMES: &[&str] = &[".claude", ".hexward", ".mcp.json"];

pub(super) struct Aftercare {
    policy: FsPolicy,
    /// The guarded things that were there before, with their inodes.
    before: BTreeSet<(PathBuf, u64)>,
    quarantine: PathBuf,
    /// Shared by the commands in this worktree. It lists the placeholders, and the last to leave removes them.
    ledger: (PathBuf, File),
}

impl Aftercare {
    pub(super) fn begin(job: &mut Job) -> Result<Self, SandboxError> {
        let (worktree, state) = (job.places.worktree(), job.places.state_dir());
        let ledger = state.join("sandbox").join(format!("placeholders-{}", short_hash(worktree)));
        let ledger = hold_names(worktree, &ledger)
            .map(|file| (ledger, file))
            .map_err(SandboxError::at("hold the protected names"))?;
        let policy = job.plan.fs_policy.clone();
        let guarded = guarded_things(&policy);
        let inodes: BTreeSet<u64> = guarded
            .iter()
            .filter(|(path, _)| fs::metadata(path).is_ok_and(|found| found.is_file() && found.nlink() > 1))
            .map(|(_, inode)| *inode)
            .collect();
        let others =
            all_things(&policy).into_iter().filter(|(_, inode)| inodes.contains(inode)).map(|(path, _)| path);
        let is_empty = |path: &PathBuf| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        for path in HELD_NAMES.iter().map(|name| worktree.join(name)).filter(is_empty).chain(others) {
            job.survey.findings.entry(path).or_insert(Finding::ReadOnly);
        }
        // A link cannot be made read-only by a mount on its target.
        for (path, _) in guarded.iter().filter(|(path, _)| path.is_symlink()) {
            job.survey.findings.entry(path.clone()).or_insert(Finding::ReadOnly);
        }
        Ok(Self { policy, before: guarded, quarantine: state.join("quarantine"), ledger })
    }

    pub(super) fn begin_alone(job: &mut Job) -> Result<Self, SandboxError> {
        Self::begin(job)
    }

    /// Moves aside what the command has put at guarded names.
    pub(super) fn inspect(&self, reporter: &Reporter) {
        for (path, _) in guarded_things(&self.policy).difference(&self.before) {
            if path.symlink_metadata().is_err() || self.is_harmless(path) {
                continue;
            }
            let outcome = match self.move_aside(path) {
                Ok(()) => "it has been moved to the folder `quarantine` of hexward's state".to_owned(),
                Err(error) => format!("it could not be moved aside ({error}), so remove it yourself"),
            };
            reporter.alert(format!(
                "the protected {} appeared while a command ran in the sandbox; {outcome}",
                path.display()
            ));
        }
    }

    fn is_harmless(&self, path: &Path) -> bool {
        let content = || read_if_present(path).ok().flatten().filter(|_| !path.is_symlink());
        match self.policy.barrier(path, Access::Write).and_then(|obstacle| obstacle.builtin) {
            Some(GitHooks) => is_sample_hook(path),
            Some(GitConfig) => content().is_some_and(|content| git_config::vet(&content, b"").is_ok()),
            Some(GitPointer) => {
                content().and_then(|content| pointer_target(path, &content)).is_some_and(|target| {
                    let is_real = fs::canonicalize(&target).is_ok_and(|real| real == target);
                    is_real
                        && self.policy.barrier(&target.join("config"), Access::Write).is_some()
                        && self
                            .policy
                            .judge(&target, Access::Read)
                            .is_ok_and(|grant| grant.exposure.writes_through())
                })
            }
            _ => false,
        }
    }

    fn move_aside(&self, path: &Path) -> std::io::Result<()> {
        make_private_folder(&self.quarantine)?;
        let folder = tempfile::Builder::new().prefix("moved-").tempdir_in(&self.quarantine)?.keep();
        let kept = folder.join(path.file_name().unwrap_or_default());
        // The state folder may be on another file system.
        fs::rename(path, &kept).or_else(|_| {
            if let Ok(Some(content)) = read_if_present(path) {
                fs::write(&kept, content)?;
            }
            fs::remove_file(path)
        })
    }
}

impl Drop for Aftercare {
    fn drop(&mut self) {
        let (path, file) = &self.ledger;
        if file.unlock().is_ok() && file.try_lock().is_ok() {
            let listed = fs::read(path).unwrap_or_default();
            for placeholder in listed.split(|byte| *byte == 0).rev() {
                let _ = fs::remove_dir(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(
                    placeholder,
                ));
            }
            let _ = (file.set_len(0), file.unlock());
        }
    }
}

/// Makes the missing placeholders, each listed in the ledger first, and returns the ledger under a shared lock.
fn hold_names(worktree: &Path, ledger: &Path) -> std::io::Result<File> {
    use std::io::Write;
    make_private_folder(ledger.parent().unwrap_or(ledger))?;
    let mut file = File::options().create(true).append(true).open(ledger)?;
    file.lock_shared()?;
    for name in HELD_NAMES {
        let top = worktree.join(name);
        if top.symlink_metadata().is_err() {
            file.write_all(&[top.as_os_str().as_encoded_bytes(), b"\0"].concat())?;
            let _ = fs::create_dir(top);
        }
    }
    Ok(file)
}

/// Everything but folders in the allowed folders, with its inode.
fn all_things(policy: &FsPolicy) -> Vec<(PathBuf, u64)> {
    use std::os::unix::fs::DirEntryExt;
    let allowed = policy.grants().filter(|(_, grant)| grant.exposure.writes_through());
    let (mut pending, mut found): (Vec<PathBuf>, _) =
        (allowed.map(|(path, _)| path.into()).collect(), Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => pending.push(entry.path()),
                _ => found.push((entry.path(), entry.ino())),
            }
        }
    }
    found
}

fn guarded_things(policy: &FsPolicy) -> BTreeSet<(PathBuf, u64)> {
    all_things(policy).into_iter().filter(|(path, _)| policy.barrier(path, Access::Write).is_some()).collect()
}
