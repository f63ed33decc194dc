//! Noticing that git has met a read-only protected file, and has done only the rest of its work.
//!
//! No broker has seen the attempt, so it is told from what git leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_core::facts::{Arrival, Facts};
use hexward_core::path::Access;
use hexward_core::sandbox::FsPolicy;
use hexward_env::Places;
use hexward_env::facts::HostFacts;
use hexward_env::git::git;
use rustix::fs::OFlags;

use crate::tree::{Place, open_regular};

/// The worktree's repository, as it was before the command.
pub(super) struct GitState {
    places: Places,
    folder: PathBuf,
    /// Git replaces its index, so this stays the old one.
    index: Option<File>,
    /// A pull writes both: one for its fetch, the other before it touches a file.
    pull_marks: [Option<(i64, i64)>; 2],
}

impl GitState {
    pub(super) fn note(places: &Places) -> Option<Self> {
        let (folder, _) = places.git_dirs()?;
        Some(Self {
            places: places.clone(),
            index: open_index(&folder),
            pull_marks: pull_marks(&folder),
            folder,
        })
    }

    /// A protected file that git has tried to change.
    pub(super) fn left_behind(&self, policy: &FsPolicy) -> Option<PathBuf> {
        let is_guarded = |path: &Path| {
            policy.barrier(path, Access::Write).is_some_and(|obstacle| obstacle.builtin.is_some())
        };
        self.changed_in_index_alone(&is_guarded).or_else(|| {
            let has_pulled =
                pull_marks(&self.folder).iter().zip(&self.pull_marks).all(|(now, before)| now != before);
            let facts = has_pulled.then(|| HostFacts::new(&self.places))?;
            facts
                .git_changes(self.places.worktree(), "FETCH_HEAD", Arrival::Merge)?
                .into_iter()
                .find(|path| is_guarded(path))
        })
    }

    fn changed_in_index_alone(&self, is_guarded: &dyn Fn(&Path) -> bool) -> Option<PathBuf> {
        let (old, new) = (self.index.as_ref()?, open_index(&self.folder)?);
        if old.metadata().ok()?.ino() == new.metadata().ok()?.ino() {
            return None;
        }
        let (old, new) = (self.entries(old)?, self.entries(&new)?);
        let changed = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
        let guarded: BTreeSet<&PathBuf> = changed.filter(|path| is_guarded(path)).collect();
        // Staging a person's edit changes the index alone too, but to what the file holds. And so does `rm --cached`.
        let has_moved = |path: &&PathBuf| new.contains_key(*path) || self.is_gone_from_head(path);
        guarded
            .into_iter()
            .filter(has_moved)
            .find(|path| self.object_of(path).as_ref() == old.get(*path))
            .cloned()
    }

    /// Each path of an index, with its object.
    fn entries(&self, mut index: &File) -> Option<BTreeMap<PathBuf, Vec<u8>>> {
        let mut copy = tempfile::NamedTempFile::new().ok()?;
        io::Seek::rewind(&mut index).and_then(|()| io::copy(&mut index, &mut copy)).ok()?;
        let mut command = git(self.places.worktree(), &self.places).ok()?;
        let listing = command.env("GIT_INDEX_FILE", copy.path()).args(["ls-files", "--stage", "-z"]).output();
        let listing = listing.ok().filter(|ran| ran.status.success())?.stdout;
        let entry = |line: &[u8]| {
            let (fields, name) = line.split_at(memchr::memchr(b'\t', line)?);
            let object = fields.split(|byte| *byte == b' ').nth(1)?;
            Some((self.places.worktree().join(OsStr::from_bytes(name.get(1..)?)), object.to_vec()))
        };
        Some(listing.split(|byte| *byte == 0).filter_map(entry).collect())
    }

    fn is_gone_from_head(&self, path: &Path) -> bool {
        let listing = || {
            git(self.places.worktree(), &self.places)?
                .args(["--literal-pathspecs", "ls-tree", "HEAD", "--"])
                .arg(path)
                .output()
        };
        listing().is_ok_and(|ran| ran.status.success() && ran.stdout.is_empty())
    }

    fn object_of(&self, path: &Path) -> Option<Vec<u8>> {
        let file = open_regular(&Place::on_host(path.into()).ok()?).ok()?;
        rustix::fs::fcntl_setfl(&file, OFlags::empty()).ok()?;
        let mut command = git(self.places.worktree(), &self.places).ok()?;
        let ran = command.args(["hash-object", "--no-filters", "--stdin"]).stdin(file).output().ok()?;
        Some(ran.stdout.trim_ascii().into())
    }
}

fn open_index(folder: &Path) -> Option<File> {
    open_regular(&Place::on_host(folder.join("index")).ok()?).ok()
}

fn pull_marks(folder: &Path) -> [Option<(i64, i64)>; 2] {
    ["FETCH_HEAD", "ORIG_HEAD"].map(|name| {
        fs::symlink_metadata(folder.join(name)).ok().map(|found| (found.ctime(), found.ctime_nsec()))
    })
}
