//! Which of the files with a secret's name are hidden from one command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hexward_core::analysis::{FileUse, Step};
use hexward_core::path::{Access, ResolvedPath};
use hexward_core::secret_files::{Kind, SecretFiles, is_template};
use hexward_env::{Places, Sha256};
use hexward_sys as sys;
use rustix::fs::{CWD, OFlags, ResolveFlags};

use super::own_secrets::{Digest, Ledger};
use super::survey::short_hash;
use crate::tree::open_plain;

/// No more of a file is looked at, and a longer one is never taken for a command's own.
const LARGEST: usize = 1 << 20;
const TEMPLATE_ENDINGS: [&str; 4] = ["example", "sample", "template", "dist"];

#[derive(Debug)]
pub(crate) struct Secrets {
    ledger: Ledger,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// A name stays hidden to the command's end, so that nothing read as empty is saved there.
    hidden: BTreeSet<PathBuf>,
    /// What the command is writing, with the file's inode once the write has begun.
    writing: BTreeMap<PathBuf, Option<u64>>,
    /// Content that the command can have anyway.
    known: BTreeSet<Digest>,
    is_blind: bool,
}

impl Secrets {
    pub(crate) fn of(places: &Places) -> Self {
        let name = format!("own-secrets-{}", short_hash(places.worktree()));
        Self { ledger: Ledger(places.state_dir().join("sandbox").join(name)), state: Mutex::default() }
    }

    /// A file that holds just what git does hides nothing, and git must be able to replace it. True if it does.
    pub(crate) fn open_if_committed(&self, path: &Path, committed: &[u8]) -> bool {
        let is_same = read(path).is_some_and(|(_, content)| content.len() <= LARGEST && content == committed);
        if is_same {
            let mut state = self.state();
            state.hidden.remove(path);
            state.known.insert(Sha256::digest(committed));
        }
        is_same
    }

    /// For a sandbox that does not see the command's writes, where a new file may be anybody's. No more is hidden
    /// from this command, and only what its text names for writing can become its own.
    pub(crate) fn without_broker(&self, steps: &[Step]) {
        let written = steps.iter().flat_map(|step| &step.files).filter(|file| file.access == Access::Write);
        for path in written.filter_map(FileUse::named).map(ResolvedPath::real) {
            if Kind::of(path).is_some() {
                self.note_write(path);
            }
        }
        self.state().is_blind = true;
    }

    /// The writes that were noted have begun. True if any may still be going on.
    pub(crate) fn confirm_writes(&self) -> bool {
        let mut state = self.state();
        let may_come_later = state.is_blind;
        state.writing.retain(|path, inode| {
            *inode = inode.or_else(|| Some(path.symlink_metadata().ok()?.ino()));
            inode.is_some() || may_come_later
        });
        !state.writing.is_empty()
    }

    /// Remembers the files that the command has closed. A later change to one is somebody else's.
    pub(crate) fn settle_closed(&self) {
        let mut state = self.state();
        let is_done = |path: &Path| open(path).is_none_or(|file| sys::has_writer(file.as_fd()) == Ok(false));
        let begun = state.writing.iter().filter(|(path, inode)| inode.is_some() && is_done(path));
        for path in begun.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let inode = state.writing.remove(&path).flatten();
            self.remember(&mut state, &path, inode);
        }
    }

    /// Remembers all that the command has written.
    pub(crate) fn settle(&self) {
        let mut state = self.state();
        for (path, inode) in state.writing.clone() {
            self.remember(&mut state, &path, inode);
        }
        drop(state);
        self.settle_closed();
    }

    fn remember(&self, state: &mut State, path: &Path, inode: Option<u64>) {
        let written = read(path).filter(|(found, _)| inode.is_none_or(|inode| inode == *found));
        if let Some((_, content)) = written.filter(|(_, content)| content.len() <= LARGEST) {
            let digest = Sha256::digest(content);
            if state.known.insert(digest) {
                // If this fails the file is hidden from the next command, which is told.
                let _ = self.ledger.add(digest);
            }
        }
    }

    fn is_secret(&self, path: &Path, state: &State) -> bool {
        let Some((kind, real)) = Kind::of(path).zip(regular_file_at(path)) else { return false };
        let Some((inode, content)) = read(&real) else { return true };
        let digest = Sha256::digest(&content);
        let is_copy_of = |ending: &&str| {
            let mut template = path.as_os_str().to_owned();
            template.push(format!(".{ending}"));
            let mut templates =
                [PathBuf::from(template), path.with_file_name(format!(".env.{ending}"))].into_iter();
            templates.any(|template| {
                read(&template).is_some_and(|(other, text)| other != inode && text == content)
            })
        };
        let is_known = || {
            state.known.contains(&digest)
                || self.ledger.digests().contains(&digest)
                || TEMPLATE_ENDINGS.iter().any(is_copy_of)
        };
        kind.is_secret(&content) && (content.len() > LARGEST || !is_known())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SecretFiles for Secrets {
    fn hides(&self, path: &Path, access: Access) -> bool {
        let mut state = self.state();
        if state.hidden.contains(path) {
            return true;
        }
        if let Some(inode) = state.writing.get(path).copied() {
            if inode.is_none_or(|inode| path.symlink_metadata().is_ok_and(|found| found.ino() == inode)) {
                // It may be about to move with its folder.
                if access == Access::Remove {
                    self.remember(&mut state, path, inode);
                }
                return false;
            }
            state.writing.remove(path);
        }
        !state.is_blind && self.is_secret(path, &state) && state.hidden.insert(path.into())
    }

    fn note_write(&self, path: &Path) {
        if !self.hides(path, Access::Write) {
            self.state().writing.insert(path.into(), None);
        }
    }
}

/// The regular file that is at a path, or that a link there leads to unless it is a template.
fn regular_file_at(path: &Path) -> Option<PathBuf> {
    let found = path.symlink_metadata().ok()?;
    if !found.is_symlink() {
        return found.is_file().then(|| path.into());
    }
    let real = fs::canonicalize(path).ok().filter(|real| real.is_file())?;
    (!is_template(&real.file_name()?.to_string_lossy())).then_some(real)
}

/// Through no link, since a command could have one lead to a file that it cannot read.
fn open(path: &Path) -> Option<File> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    open_plain(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK, ResolveFlags::empty()).ok().map(File::from)
}

/// A regular file's inode, and its content up to one byte more than [`LARGEST`].
pub(crate) fn read(path: &Path) -> Option<(u64, Vec<u8>)> {
    let (file, mut content) = (open(path)?, Vec::new());
    let inode = file.metadata().ok().filter(fs::Metadata::is_file)?.ino();
    file.take(LARGEST as u64 + 1).read_to_end(&mut content).ok().map(|_| (inode, content))
}
