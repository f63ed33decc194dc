//! What the guest has, as far as the host knows. It lasts as long as the guest.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_env::Sha256;
use hexward_protocol::vm::scan::Stamp;

use crate::backends::guest::instance::Lock;

const LEDGER: &str = "ledger";

/// Stands for one state of one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StateHash([u8; 16]);

impl StateHash {
    /// The guest has something that the host does not, which the next command's start puts right.
    pub(super) const STALE: Self = Self([0; 16]);
    pub(super) const WAY: Self = Self([1; 16]);

    pub(super) fn new(description: &[u8], is_sealed: bool) -> Self {
        let digest = Sha256::digest([&[is_sealed.into()], description].concat());
        Self(digest.first_chunk().copied().unwrap_or_default())
    }

    pub(super) fn of(stamp: Stamp, is_sealed: bool) -> Self {
        Self::new(&stamp.to_bytes(), is_sealed)
    }
}

/// Held by one exchange at a time, whichever process makes it.
pub(crate) struct SyncState {
    pub(super) hashes: BTreeMap<PathBuf, StateHash>,
    /// The last exchange broke off, so the marks say nothing.
    pub(super) is_void: bool,
    file: PathBuf,
    /// Has a length while an exchange is under way.
    lock: Lock,
}

impl SyncState {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let (file, (lock, is_void)) = (folder.join(LEDGER), lock(folder)?);
        let stored = if is_void || !file.exists() { Vec::new() } else { fs::read(&file)? };
        let mut rest = stored.as_slice();
        let hashes = std::iter::from_fn(|| {
            let (hash, after) = rest.split_first_chunk()?;
            let (path, after) = after.split_at(memchr::memchr(0, after)?);
            rest = after.get(1..)?;
            Some((OsStr::from_bytes(path).into(), StateHash(*hash)))
        });
        Ok(Self { hashes: hashes.collect(), is_void, file, lock })
    }

    /// The ledger in a guest's folder, for another host of that guest. `None` if it is void.
    pub(crate) fn export(folder: &Path) -> io::Result<Option<Vec<u8>>> {
        let (_lock, is_void) = lock(folder)?;
        let file = folder.join(LEDGER);
        (!is_void && file.exists()).then(|| fs::read(file)).transpose()
    }

    /// Replaces it with what another host exported.
    pub(crate) fn import(folder: &Path, ledger: Option<&[u8]>) -> io::Result<()> {
        let (lock, _) = lock(folder)?;
        lock.0.set_len(1)?;
        ledger
            .map_or(Ok(()), |ledger| fs::write(folder.join(LEDGER), ledger).and_then(|()| lock.0.set_len(0)))
    }

    /// Until [`commit`](Self::commit), the ledger is void to everybody else.
    pub(super) fn begin(&self) -> io::Result<()> {
        self.lock.0.set_len(1)
    }

    pub(super) fn commit(self, has_changed: bool) -> io::Result<()> {
        if has_changed || self.is_void {
            let entries =
                self.hashes.iter().flat_map(|(path, hash)| [&hash.0, path.as_os_str().as_bytes(), b"\0"]);
            fs::write(&self.file, entries.collect::<Vec<_>>().concat())?;
        }
        self.lock.0.set_len(0)
    }
}

/// Also says whether the ledger is void.
fn lock(folder: &Path) -> io::Result<(Lock, bool)> {
    let lock = Lock::on(File::options().create(true).append(true).open(folder.join("ledger.lock"))?)?;
    let is_void = lock.0.metadata()?.len() > 0;
    Ok((lock, is_void))
}
