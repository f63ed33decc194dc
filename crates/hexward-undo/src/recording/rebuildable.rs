//! Folders that a tool can fill again. Changes in them are not saved.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_core::path::is_below;
use hexward_env::files::make_private_folder;

use super::journal::Notes;
use crate::disk;
use crate::state::State;
use crate::store::{Store, key};

const CACHE_TAG: &str = "CACHEDIR.TAG";
/// See <https://bford.info/cachedir/>.
const SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";
const VIRTUAL_ENVIRONMENT: &str = "pyvenv.cfg";
const PACKAGES: &str = "node_modules";
const MANIFEST: &str = "package.json";

/// Each folder is judged once, before the call's first change in it.
#[derive(Default)]
pub(super) struct Verdicts {
    all: HashMap<PathBuf, bool>,
    /// The last folder that was found rebuildable, since the next change is mostly in it too.
    last: Option<PathBuf>,
}

impl Verdicts {
    /// The outermost rebuildable folder at or above `path`. None of the call's own `tops` is one.
    pub(super) fn around<'a>(
        &mut self,
        path: &'a Path,
        tops: &[PathBuf],
        notes: &Notes,
        store: &Store,
    ) -> Option<&'a Path> {
        if let Some(last) = self.last.as_deref().filter(|last| is_below(path, last)) {
            let folder = path.as_os_str().as_bytes().get(..last.as_os_str().len())?;
            return Some(OsStr::from_bytes(folder).as_ref());
        }
        let top = tops.iter().filter(|top| path.starts_with(top)).max_by_key(|top| top.as_os_str().len())?;
        let below: Vec<&Path> = path.ancestors().take_while(|folder| folder != top).collect();
        let found = below.into_iter().rev().find(|folder| match self.all.get(*folder) {
            Some(verdict) => *verdict,
            // Mostly a file, of which no verdict need be kept.
            None if *folder == path && !path.is_dir() => false,
            None => {
                let verdict = had_evidence(folder, notes) && !is_planted(folder, store);
                *self.all.entry(folder.into()).or_insert(verdict)
            }
        })?;
        self.last = (!tops.iter().any(|top| top.starts_with(found))).then(|| found.into());
        Some(found)
    }
}

/// Whether the folder showed itself rebuildable before the call.
fn had_evidence(folder: &Path, notes: &Notes) -> bool {
    let before = |path: &Path| notes.seen.get(path).map(|seen| &seen.before);
    let is_file = |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| found.is_file());
    let is_old_file = |path: &Path| before(path).is_none() && is_file(path);
    let manifest = folder.with_file_name(MANIFEST);
    let had_manifest =
        || before(&manifest).map_or_else(|| is_file(&manifest), |state| state.file().is_some());
    let tag = folder.join(CACHE_TAG);
    before(folder).is_none_or(State::is_folder)
        && ((folder.ends_with(PACKAGES) && had_manifest())
            || (is_old_file(&tag) && is_signed(&tag))
            || is_old_file(&folder.join(VIRTUAL_ENVIRONMENT)))
        && disk::state(folder).is_ok_and(|state| state.is_folder())
}

pub(super) fn has_evidence(folder: &Path) -> bool {
    had_evidence(folder, &Notes::default())
}

fn is_signed(tag: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    disk::read(tag).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *SIGNATURE
}

/// The folder that a new thing at `path` may make rebuildable.
pub(super) fn marked_by(path: &Path) -> Option<PathBuf> {
    match path.file_name()?.to_str()? {
        CACHE_TAG | VIRTUAL_ENVIRONMENT => path.parent().map(Path::to_owned),
        PACKAGES => Some(path.into()),
        MANIFEST => Some(path.with_file_name(PACKAGES)),
        _ => None,
    }
}

/// A call has put evidence on a folder that holds work. No later call may take it for rebuildable.
pub(super) fn note_planted(folder: &Path, store: &Store) -> io::Result<()> {
    make_private_folder(&store.folder.join("planted"))?;
    File::create(marker(folder, store)?).map(drop)
}

fn is_planted(folder: &Path, store: &Store) -> bool {
    marker(folder, store).is_ok_and(|marker| marker.exists())
}

/// Named after the folder's inode, so that it holds when the folder is moved, and not for one that is made anew.
fn marker(folder: &Path, store: &Store) -> io::Result<PathBuf> {
    let found = fs::symlink_metadata(folder)?;
    let born = found.created().map_or(0, crate::state::time_of);
    Ok(store.folder.join("planted").join(key(format!("{} {born}", found.ino()))))
}
