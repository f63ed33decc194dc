//! The digests of the secret files that a project's commands wrote themselves.
//!
//! Going by content, such a file stays open wherever it is moved, and is hidden once anybody else has changed it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use hexward_env::files::{make_private_folder, replace};

const FORMAT: &[u8] = b"hexward own secret files 1\n";
const MOST_KEPT: usize = 2000;

pub(crate) type Digest = [u8; 32];

#[derive(Debug)]
pub(crate) struct Ledger(pub(crate) PathBuf);

impl Ledger {
    pub(crate) fn digests(&self) -> Vec<Digest> {
        let stored = fs::read(&self.0).unwrap_or_default();
        stored.strip_prefix(FORMAT).unwrap_or_default().as_chunks().0.to_vec()
    }

    pub(crate) fn add(&self, digest: Digest) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        make_private_folder(folder)?;
        let lock = File::open(folder)?;
        rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive)?;
        let mut digests = self.digests();
        digests.retain(|known| *known != digest);
        digests.push(digest);
        let kept = digests.get(digests.len().saturating_sub(MOST_KEPT)..).unwrap_or_default();
        replace(&self.0, &[FORMAT, kept.as_flattened()].concat())
    }
}
