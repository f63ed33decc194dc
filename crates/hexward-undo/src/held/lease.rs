//! What a running command has of the store: a folder for its view, and placeholders in the host's folders.
//!
//! Only a name that exists can be mounted on. So while a command runs, the host has an empty folder for each held
//! folder that is new, and for a new file a link that leads nowhere: to a reader, that is no file at all.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_env::files::remove_tree;
use rustix::fs::{AtFlags, Mode};

use super::Held;
use super::index::unless_missing;
use crate::disk;
use crate::state::State;

/// Where a placeholder for a file leads.
pub const PLACEHOLDER: &str = "/dev/hexward/held-until-reviewed";
/// Lists a lease's placeholders, and is locked while its command runs.
const LEDGER: &str = "placeholders";
/// A folder, or a link to one on another file system.
const VIEW: &str = "view";

/// Dropping it removes the folder, and the placeholders that no other command uses.
pub struct Lease {
    held: Held,
    folder: PathBuf,
    ledger: File,
    view: PathBuf,
}

impl Held {
    /// With `elsewhere`, the lease's folder lies in that one and not in the store.
    pub fn lease(&self, elsewhere: Option<&Path>) -> io::Result<Lease> {
        let _lock = self.lock()?;
        let folder = tempfile::Builder::new().prefix("command-").tempdir_in(self.running())?.keep();
        let ledger = File::options().append(true).create_new(true).open(folder.join(LEDGER))?;
        ledger.lock()?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let mut builder = tempfile::Builder::new();
        let view =
            builder.prefix("hexward-held-").permissions(private).tempdir_in(elsewhere.unwrap_or(&folder));
        let view = view?.keep().canonicalize()?;
        std::os::unix::fs::symlink(&view, folder.join(VIEW))?;
        Ok(Lease { held: self.clone(), folder, ledger, view })
    }

    /// Ends the leases of commands that were killed. False if nothing has ever been held.
    pub(super) fn clear_abandoned(&self) -> io::Result<bool> {
        let leases = match fs::read_dir(self.running()) {
            Ok(leases) => leases,
            Err(error) => return unless_missing(error).map(|()| false),
        };
        for folder in leases.flatten().map(|lease| lease.path()).filter(|folder| is_abandoned(folder)) {
            // One that is just being made looks the same.
            let _lock = self.lock()?;
            if is_abandoned(&folder) {
                self.end(&folder);
            }
        }
        Ok(true)
    }

    /// The folders that the host has only so that something can be mounted on them, and the links.
    pub(crate) fn placeholders(&self) -> BTreeSet<PathBuf> {
        let leases = fs::read_dir(self.running()).into_iter().flatten().flatten();
        leases.flat_map(|lease| listed_in(&lease.path())).collect()
    }

    /// Removes the placeholder at a path, if that is one, and has no lease count what comes there next as one.
    pub(crate) fn vacate(&self, path: &Path) {
        remove_placeholder(path);
        for lease in fs::read_dir(self.running()).into_iter().flatten().flatten() {
            let others = listed_in(&lease.path()).into_iter().filter(|listed| listed != path);
            // In place, since its command has it locked.
            let _ =
                fs::write(lease.path().join(LEDGER), others.flat_map(|path| line(&path)).collect::<Vec<_>>());
        }
    }

    fn end(&self, folder: &Path) {
        let own = listed_in(folder);
        // What stays is cleared as an abandoned lease.
        let _ = fs::read_link(folder.join(VIEW)).map(|view| remove_tree(&view));
        let _ = remove_tree(folder);
        own.difference(&self.placeholders()).collect::<Vec<_>>().into_iter().rev().for_each(|path| {
            remove_placeholder(path);
        });
    }
}

impl Lease {
    /// The private folder for its layers, with no link in its path.
    pub fn view(&self) -> &Path {
        &self.view
    }

    /// Sees to it that the host has something at the path, and folders above it.
    pub fn reserve(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        let _lock = self.held.lock()?;
        let shared = self.held.placeholders();
        for step in
            path.ancestors().filter(|step| step.parent().is_some()).collect::<Vec<_>>().into_iter().rev()
        {
            let is_missing = disk::state(step)?.is_absent();
            if is_missing || shared.contains(step) {
                self.ledger.write_all(&line(step))?;
            }
            if is_missing && (is_folder || step != path) {
                disk::at(step, |folder, name| rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(0o755)))?;
            } else if is_missing {
                disk::at(step, |folder, name| rustix::fs::symlinkat(PLACEHOLDER, folder, name))?;
            }
        }
        Ok(())
    }

    /// Removes the placeholder at a path, and with it every mount on that. False if the host has something real there.
    pub fn give_up(&self, path: &Path) -> io::Result<bool> {
        let _lock = self.held.lock()?;
        if self.held.placeholders().contains(path) {
            self.held.vacate(path);
        }
        Ok(disk::state(path)?.is_absent())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _lock = self.held.lock();
        self.held.end(&self.folder);
    }
}

fn is_abandoned(lease: &Path) -> bool {
    File::open(lease.join(LEDGER)).map_or(true, |ledger| ledger.try_lock_shared().is_ok())
}

fn line(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_bytes(), b"\0"].concat()
}

fn listed_in(lease: &Path) -> BTreeSet<PathBuf> {
    let listed = fs::read(lease.join(LEDGER)).unwrap_or_default();
    let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    paths.map(|path| OsStr::from_bytes(path).into()).collect()
}

/// What a person has put there meanwhile stays.
fn remove_placeholder(path: &Path) {
    let flags = match disk::state(path) {
        Ok(State::Folder { .. }) => AtFlags::REMOVEDIR,
        Ok(State::Link(target)) if target == Path::new(PLACEHOLDER) => AtFlags::empty(),
        _ => return,
    };
    let _ = disk::at(path, |folder, name| rustix::fs::unlinkat(folder, name, flags));
}
