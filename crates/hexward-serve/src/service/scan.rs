//! Searching a whole file for secrets before any of it is sent, since a range could cut one in two.
//!
//! The search leaves a digest of each block, and only a block that still has its digest is sent.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex};

use hexward_core::redact::Redactor;
use hexward_env::Sha256;

use crate::locked;

const BLOCK: u64 = 128 << 10;
/// A smaller file is searched again for each range.
const SMALLEST_REMEMBERED: u64 = 8 << 20;
const MOST_REMEMBERED: usize = 16;

#[derive(Default)]
pub(crate) struct Scan {
    digests: Vec<[u8; 32]>,
    size: u64,
    pub(crate) redacted_size: u64,
    pub(crate) has_secret: bool,
    /// As for git, that is if it holds a NUL byte.
    pub(crate) is_binary: bool,
}

impl Scan {
    /// Of its first `size` bytes. It stops early at a secret in binary data, and fails once it is not `is_wanted`.
    pub(crate) fn of(
        file: &File,
        size: u64,
        redactor: &Redactor,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Self> {
        let (mut scan, mut redacting, mut held) =
            (Self { size, ..Self::default() }, redactor.stream(), Vec::new());
        for number in 0..size.div_ceil(BLOCK) {
            if !is_wanted() {
                return Err(io::Error::other("the client hung up"));
            }
            let block = scan.read(file, number)?;
            scan.digests.push(Sha256::digest(&block));
            scan.is_binary |= memchr::memchr(0, &block).is_some();
            held.extend_from_slice(&block);
            scan.compare(&mut held, &redacting.push(&block));
            if scan.is_binary && scan.has_secret {
                return Ok(scan);
            }
        }
        scan.compare(&mut held, &redacting.finish());
        scan.has_secret |= !held.is_empty();
        Ok(scan)
    }

    /// Passes on a range of the redacted content, until `send` returns false.
    pub(crate) fn send(
        &self,
        file: &File,
        redactor: &Redactor,
        range: Range<u64>,
        send: impl Fn(Vec<u8>) -> bool,
    ) -> io::Result<()> {
        // A replacement moves all that follows it, so only an unchanged file can be entered in the middle.
        let mut redacting = self.has_secret.then(|| redactor.stream());
        let first = if self.has_secret { 0 } else { range.start / BLOCK };
        let mut offset = first * BLOCK;
        for (number, digest) in (0..).zip(&self.digests).skip(first as usize) {
            let mut block = self.read(file, number)?;
            if Sha256::digest(&block) != *digest {
                return Err(io::Error::other("it has changed while it was sent"));
            }
            if let Some(redacting) = &mut redacting {
                block = redacting.push(&block);
                block.extend(if (number + 1) * BLOCK >= self.size { redacting.finish() } else { Vec::new() });
            }
            let size = block.len() as u64;
            let [start, end] =
                [range.start, range.end].map(|at| at.saturating_sub(offset).min(size) as usize);
            block.truncate(end);
            block.drain(..start);
            offset += size;
            if (!block.is_empty() && !send(block)) || offset >= range.end {
                break;
            }
        }
        Ok(())
    }

    fn read(&self, file: &File, number: u64) -> io::Result<Vec<u8>> {
        let mut block = vec![0; (self.size - number * BLOCK).min(BLOCK) as usize];
        file.read_exact_at(&mut block, number * BLOCK).map(|()| block)
    }

    /// `held` is what went into the redactor and has not come out yet.
    fn compare(&mut self, held: &mut Vec<u8>, released: &[u8]) {
        self.redacted_size += released.len() as u64;
        self.has_secret |= !held.starts_with(released);
        held.drain(..if self.has_secret { held.len() } else { released.len() });
    }
}

/// Changes whenever the file does, and tells nothing of its content.
pub(crate) fn version(file: &Metadata) -> String {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    hexward_env::sha256(format!("{} {} {times:?}", file.ino(), file.len())).chars().take(32).collect()
}

/// The scans of the large files that were sent last, for their further ranges.
#[derive(Default)]
pub(crate) struct Scans(Mutex<VecDeque<(String, Arc<Scan>)>>);

impl Scans {
    pub(crate) fn get_or_make(
        &self,
        name: &str,
        make: impl FnOnce() -> io::Result<Scan>,
    ) -> io::Result<Arc<Scan>> {
        if let Some((_, scan)) = locked(&self.0).iter().find(|(known, _)| known == name) {
            return Ok(Arc::clone(scan));
        }
        let scan = Arc::new(make()?);
        if scan.size >= SMALLEST_REMEMBERED {
            let mut scans = locked(&self.0);
            scans.push_front((name.to_owned(), Arc::clone(&scan)));
            scans.truncate(MOST_REMEMBERED);
        }
        Ok(scan)
    }

    pub(crate) fn forget(&self, name: &str) {
        locked(&self.0).retain(|(known, _)| known != name);
    }
}
