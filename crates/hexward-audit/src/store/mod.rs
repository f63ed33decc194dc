//! Chains as files. `audit/` holds the sessions' logs and nothing else; what vouches for them lies beside it in
//! `audit-state/`, so that emptying the one folder does not take the evidence along.

mod append_only;
pub(crate) mod archive;
pub(crate) mod external;
mod head_file;
mod key_file;
pub(crate) mod key_ring;
mod keys;
mod lines;
mod reader;
mod removal;
pub(crate) mod storage;
mod writer;

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(super) use head_file::HeadFile;
use hexward_env::Places;
pub(super) use lines::Lines;
pub(super) use reader::Snapshot;
pub(super) use writer::Appended;

use crate::chain::{LEDGER, SecretKey};
use crate::{Actor, AuditError};

#[derive(Clone)]
pub(super) struct Store {
    logs: PathBuf,
    state: PathBuf,
    pub(super) append_only: bool,
    /// Whom the ledger's records name.
    actor: Actor,
    /// The key as it was last read, unless a rotation was under way then.
    key: Arc<Mutex<Option<Arc<SecretKey>>>>,
}

impl Store {
    /// Touches no file.
    pub(super) fn new(places: &Places, actor: Actor) -> Self {
        let state = places.state_dir().join("audit-state");
        Self { logs: places.audit_dir(), state, append_only: false, actor, key: Arc::default() }
    }

    pub(super) fn actor(&self) -> &Actor {
        &self.actor
    }

    pub(super) fn log_path(&self, chain: &str) -> PathBuf {
        if chain == LEDGER {
            self.state.join("ledger.jsonl")
        } else {
            file_in(&self.logs, ["/", chain, ".jsonl"])
        }
    }

    pub(super) fn head_path(&self, chain: &str) -> PathBuf {
        file_in(&self.state, ["/heads/", chain, ".json"])
    }

    pub(super) fn state_path(&self, name: &str) -> PathBuf {
        self.state.join(name)
    }

    /// A small file of the state folder, made if need be and locked until it is dropped.
    pub(super) fn lock_state_file(&self, name: &str) -> Result<Locked, AuditError> {
        let path = self.state_path(name);
        create(&path, options().write(true)).and_then(Locked::exclusive).map_err(AuditError::writing(&path))
    }

    /// Waits until the chain, and the ledger that lists it, are on the disk.
    pub(super) fn sync(&self, chain: &str) -> Result<(), AuditError> {
        let files = [LEDGER, chain].map(|chain| [self.log_path(chain), self.head_path(chain)]);
        for path in files.iter().flatten().chain([&self.logs, &self.state_path("heads")]) {
            if let Some(file) = if_present(options().open(path)).map_err(AuditError::writing(path))? {
                file.sync_all().map_err(AuditError::writing(path))?;
            }
        }
        Ok(())
    }
}

/// Allocates once, since every write needs two of these.
fn file_in(folder: &Path, rest: [&str; 3]) -> PathBuf {
    let mut path =
        OsString::with_capacity(folder.as_os_str().len() + rest.map(str::len).iter().sum::<usize>());
    path.push(folder);
    rest.iter().for_each(|part| path.push(part));
    path.into()
}

/// A file whose lock is given up explicitly, since a child forked meanwhile would otherwise keep it.
pub(super) struct Locked(pub(super) File);

impl Locked {
    pub(super) fn exclusive(file: File) -> io::Result<Self> {
        uninterrupted(|| file.lock()).map(|()| Self(file))
    }

    pub(super) fn shared(file: File) -> io::Result<Self> {
        uninterrupted(|| file.lock_shared()).map(|()| Self(file))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn uninterrupted(call: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Opens for reading. A link or a pipe in a file's place neither misleads nor stalls the caller.
pub(super) fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

/// Makes the file's folder only once the first try has shown it to be missing.
pub(super) fn create(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    if let Some(file) = if_present(options.create(true).open(path))? {
        return Ok(file);
    }
    hexward_env::files::make_private_folder(path.parent().unwrap_or(path))?;
    options.open(path)
}

pub(super) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn length_of_regular(file: &File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok(metadata.len()) } else { Err(io::Error::other("it is not a regular file")) }
}
