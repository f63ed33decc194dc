//! Empty folders at the most important protected names, to be mounted read-only.
//!
//! Removing one would drop its mount in every sandbox. So a worktree's commands share a lock on the ledger that
//! lists them, a session with a warm sandbox leaves a claim, and the last to leave removes them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hexward_core::call::SessionId;
use hexward_core::sandbox::git::ignore_line;
use hexward_env::Places;
use hexward_env::files::make_private_folder;

use crate::job::Job;
use crate::plan::survey::{Finding, short_hash};
use crate::plan::tool_files;

/// A folder named like a settings file would stop hosts from starting, so `.claude` is held whole or not at all.
const FOLDERS: &[&str] = &[".claude", ".hexward"];
/// A folder here is in a person's way, so it is never left standing between commands.
const FILES: &[&str] = &[".mcp.json"];
const LEDGER: &str = "placeholders-1";
/// In a session's folder, links to the ledgers' folders; in a ledger's folder, links back to those.
const CLAIMS: &str = "claims";

pub(super) struct Placeholders {
    folder: PathBuf,
    ledger: File,
}

impl Placeholders {
    /// Makes those that are missing, each listed in the ledger first, and adds all to the job.
    pub(super) fn hold(job: &mut Job, folder: &Path, for_session: bool) -> io::Result<Self> {
        make_private_folder(folder)?;
        let mut ledger = File::options().create(true).append(true).open(folder.join(LEDGER))?;
        ledger.lock_shared()?;
        if for_session {
            claim(&job.places.session_dir(job.host_env.session()), folder)?;
        }
        let mut ignored = Vec::new();
        for name in FOLDERS.iter().chain(FILES.iter().filter(|_| !for_session)) {
            let path = job.places.worktree().join(name);
            if path.symlink_metadata().is_err() {
                ledger.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
                let _ = fs::create_dir(&path);
            }
            if !path.is_symlink() && fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none()) {
                job.survey.findings.entry(path).or_insert(Finding::ReadOnly);
                ignored.extend(ignore_line(name.as_ref()));
            }
        }
        // Or `git clean` and `git stash -u` would fail to remove them.
        tool_files::also_ignore(&mut job.plan, &ignored);
        Ok(Self { folder: folder.into(), ledger })
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        let _ = self.ledger.unlock();
        remove_unless_used(&self.folder);
    }
}

fn claim(session: &Path, folder: &Path) -> io::Result<()> {
    let in_session = session.join(CLAIMS).join(short_hash(folder));
    for (target, link) in
        [(folder, &in_session), (&in_session, &folder.join(CLAIMS).join(short_hash(session)))]
    {
        make_private_folder(link.parent().unwrap_or(link))?;
        symlink(target, link).or_else(|error| if link.is_symlink() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

fn claims_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder.join(CLAIMS)).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// To be called when the session's sandboxes have gone.
pub(crate) fn end_session(places: &Places, session: &SessionId) {
    for claim in claims_in(&places.session_dir(session)) {
        if let Ok(folder) = claim.read_link().and_then(|folder| fs::remove_file(&claim).map(|()| folder)) {
            remove_unless_used(&folder);
        }
    }
}

fn remove_unless_used(folder: &Path) {
    let Ok(ledger) = File::options().write(true).open(folder.join(LEDGER)) else { return };
    if ledger.try_lock().is_err() {
        return;
    }
    if claims_in(folder).all(|claim| !claim.exists() && fs::remove_file(claim).is_ok()) {
        let listed = fs::read(folder.join(LEDGER)).unwrap_or_default();
        // One in which a person has put something stays.
        listed.split(|byte| *byte == 0).for_each(|path| drop(fs::remove_dir(OsStr::from_bytes(path))));
        let _ = ledger.set_len(0);
    }
    let _ = ledger.unlock();
}
