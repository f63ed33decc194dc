//! How values look in a module's memory.

use hexward_protocol::wasm::{Ending, Status};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

/// A function's arguments, widened. Those that it does not have are zero.
pub(super) type Args = [u64; 9];

pub(super) type Outcome<T = ()> = Result<T, Stop>;

pub(super) enum Stop {
    /// The call fails, and the module goes on.
    Fail(Errno),
    Halt(Ending),
}

impl From<Errno> for Stop {
    fn from(error: Errno) -> Self {
        Self::Fail(error)
    }
}

pub(super) struct Memory<'a>(pub(super) &'a mut [u8]);

impl Memory<'_> {
    pub(super) fn bytes(&self, at: u64, length: u64) -> Outcome<&[u8]> {
        Ok(self.0.get(span(at, length)?).ok_or(Errno::FAULT)?)
    }

    pub(super) fn bytes_mut(&mut self, at: u64, length: u64) -> Outcome<&mut [u8]> {
        Ok(self.0.get_mut(span(at, length)?).ok_or(Errno::FAULT)?)
    }

    /// The number of `size` bytes at an address.
    pub(super) fn number(&self, at: u64, size: u64) -> Outcome<u64> {
        Ok(self.bytes(at, size)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub(super) fn put(&mut self, at: u64, bytes: &[u8]) -> Outcome {
        self.bytes_mut(at, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn put_size(&mut self, at: u64, size: usize) -> Outcome {
        self.put(at, &u32::try_from(size).map_err(|_| Errno::OVERFLOW)?.to_le_bytes())
    }

    /// Writes a record. Padding makes most of WASI's a row of 64-bit words.
    pub(super) fn put_words(&mut self, at: u64, words: &[u64]) -> Outcome {
        (at..).step_by(8).zip(words).try_for_each(|(at, word)| self.put(at, &word.to_le_bytes()))
    }

    pub(super) fn put_status(&mut self, at: u64, status: Status) -> Outcome {
        let Status { device, inode, mode, links, size, times: [accessed, modified, changed] } = status;
        self.put_words(at, &[device, inode, file_type(mode), links, size, accessed, modified, changed])
    }
}

fn span(at: u64, length: u64) -> Result<std::ops::Range<usize>, Errno> {
    let index = |number: u64| usize::try_from(number).map_err(|_| Errno::FAULT);
    Ok(index(at)?..index(at.saturating_add(length))?)
}

pub(super) fn file_type(mode: u32) -> u64 {
    match FileType::from_raw_mode(mode) {
        FileType::BlockDevice => 1,
        FileType::CharacterDevice => 2,
        FileType::Directory => 3,
        FileType::RegularFile => 4,
        FileType::Socket => 6,
        FileType::Symlink => 7,
        FileType::Fifo | FileType::Unknown => 0,
    }
}

pub(super) mod rights {
    pub(in crate::wasi) const READ: u64 = 1 << 1;
    pub(in crate::wasi) const SEEK_AND_TELL: u64 = 1 << 2 | 1 << 5;
    pub(in crate::wasi) const WRITE: u64 = 1 << 6;
    pub(in crate::wasi) const LIST: u64 = 1 << 14;
    pub(in crate::wasi) const ALL: u64 = (1 << 28) - 1;
}

/// The bits of `fdflags`, lowest first.
pub(super) const DESCRIPTOR_FLAGS: [OFlags; 5] =
    [OFlags::APPEND, OFlags::DSYNC, OFlags::NONBLOCK, OFlags::RSYNC, OFlags::SYNC];

/// The bits of `oflags`, lowest first.
pub(super) const OPEN_FLAGS: [OFlags; 4] = [OFlags::CREATE, OFlags::DIRECTORY, OFlags::EXCL, OFlags::TRUNC];

pub(super) fn flags(bits: u64, meanings: &[OFlags]) -> OFlags {
    let set = meanings.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    set.fold(OFlags::empty(), |flags, (_, flag)| flags | *flag)
}

pub(super) fn error_code(error: Errno) -> u16 {
    match error {
        Errno::TOOBIG => 1,
        Errno::ACCESS => 2,
        Errno::AGAIN => 6,
        Errno::BADF => 8,
        Errno::BUSY => 10,
        Errno::CONNRESET => 15,
        Errno::DQUOT => 19,
        Errno::EXIST => 20,
        Errno::FAULT => 21,
        Errno::FBIG => 22,
        Errno::ILSEQ => 25,
        Errno::INTR => 27,
        Errno::INVAL => 28,
        Errno::ISDIR => 31,
        Errno::LOOP => 32,
        Errno::MFILE => 33,
        Errno::MLINK => 34,
        Errno::NAMETOOLONG => 37,
        Errno::NFILE => 41,
        Errno::NODEV => 43,
        Errno::NOENT => 44,
        Errno::NOMEM => 48,
        Errno::NOSPC => 51,
        Errno::NOSYS => 52,
        Errno::NOTDIR => 54,
        Errno::NOTEMPTY => 55,
        Errno::NOTSOCK => 57,
        Errno::NOTSUP => 58,
        Errno::NXIO => 60,
        Errno::OVERFLOW => 61,
        Errno::PERM => 63,
        Errno::PIPE => 64,
        Errno::ROFS => 69,
        Errno::SPIPE => 70,
        Errno::STALE => 72,
        Errno::TXTBSY => 74,
        Errno::XDEV => 75,
        // "Input/output error" stands for the rest.
        _ => 29,
    }
}
