//! Copying and comparing what files hold.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use hexward_env::Sha256;
use rustix::fs::{SeekFrom, XattrFlags};
use rustix::io::Errno;

use super::git_index;
use crate::state::{FileState, State};

/// Of a larger file only the size and the time are compared.
pub(crate) const LARGEST_DIGESTED: u64 = 16 << 20;

/// Fills an empty file: by a clone where the file system has those, and else by a copy that keeps holes.
pub(crate) fn copy(from: &File, mut to: &File) -> io::Result<()> {
    copy_attributes(from, to);
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    let (length, mut position) = (from.metadata()?.len(), 0);
    while position < length {
        let start = match rustix::fs::seek(from, SeekFrom::Data(position)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        position = rustix::fs::seek(from, SeekFrom::Hole(start))?;
        rustix::fs::seek(from, SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut from.take(position.saturating_sub(start)), &mut to)?;
    }
    to.set_len(length)
}

/// Extended attributes and access lists, as far as the other file system and the user's rights allow.
fn copy_attributes(from: &File, to: &File) {
    let mut names = [0_u8; 4096];
    let length = rustix::fs::flistxattr(from, &mut names).unwrap_or(0);
    for name in
        names.get(..length).unwrap_or_default().split(|byte| *byte == 0).filter(|name| !name.is_empty())
    {
        let mut value = vec![0_u8; 64 << 10];
        if let Ok(length) = rustix::fs::fgetxattr(from, name, value.as_mut_slice()) {
            let _ =
                rustix::fs::fsetxattr(to, name, value.get(..length).unwrap_or_default(), XattrFlags::empty());
        }
    }
}

/// Whether two files hold the same bytes. What cannot be read counts as different.
pub(crate) fn are_equal(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (one, other) = (super::read(one)?, super::read(other)?);
        if one.metadata()?.len() != other.metadata()?.len() {
            return Ok(false);
        }
        let (mut one, mut other) =
            (BufReader::with_capacity(1 << 16, one), BufReader::with_capacity(1 << 16, other));
        loop {
            let (left, right) = (one.fill_buf()?, other.fill_buf()?);
            let length = left.len().min(right.len());
            if length == 0 || left.get(..length) != right.get(..length) {
                return Ok(left.is_empty() && right.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
    };
    compare().unwrap_or(false)
}

pub(crate) fn digest_of(file: &File) -> Option<String> {
    let length =
        file.metadata().ok().map(|found| found.len()).filter(|length| *length <= LARGEST_DIGESTED)?;
    let mut content = Vec::with_capacity(length as usize + 1);
    file.take(LARGEST_DIGESTED + 1).read_to_end(&mut content).ok()?;
    Some(hex::encode(Sha256::digest(git_index::without_cache(&content).unwrap_or(content))))
}

pub(crate) fn digest(path: &Path) -> Option<String> {
    digest_of(&super::read(path).ok()?)
}

/// Whether the file at `path`, which is like `found`, holds what a call left.
pub(crate) fn holds(path: &Path, found: &FileState, left: &FileState) -> bool {
    match &left.digest {
        Some(known) => digest(path).as_ref() == Some(known),
        None => found.has_size_and_time_of(left),
    }
}

/// Whether what is at `path` is what a call left, but for its mode.
pub(crate) fn is_as_left(path: &Path, found: &State, left: &State) -> bool {
    found.is_like(left, |found, left| holds(path, found, left))
}
