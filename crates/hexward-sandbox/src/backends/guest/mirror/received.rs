//! The guest's changes, read to their end before any is judged. Nothing in them is trusted.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_protocol::vm::wire;
use hexward_protocol::vm::wire::{Change, Kind, OVERHEAD};

pub(super) struct ReceivedChange {
    pub(super) change: Change,
    pub(super) length: u64,
    offset: u64,
}

pub(super) struct ReceivedChanges {
    /// Folders come before what is in them.
    pub(super) by_path: BTreeMap<PathBuf, ReceivedChange>,
    /// All contents, one after another, in a file without a name.
    spool: File,
}

impl ReceivedChanges {
    pub(super) fn receive(from: &mut impl Read, spool: File, most_bytes: u64) -> io::Result<Self> {
        let (mut by_path, mut writer, mut offset) = (BTreeMap::new(), BufWriter::new(&spool), 0);
        let mut left = most_bytes;
        let mut spend = |bytes: u64| {
            left = left.checked_sub(bytes).ok_or(io::ErrorKind::FileTooLarge)?;
            io::Result::Ok(())
        };
        while let Some(mut change) = Change::receive(from)? {
            if !is_plain(&change.path) || change.kind == Kind::Way {
                let path = hexward_core::text::shortened(&change.path.to_string_lossy(), 200).into_owned();
                return Err(io::Error::other(format!("the guest sent the impossible path {path}")));
            }
            spend(OVERHEAD + change.path.as_os_str().len() as u64)?;
            let mut length = 0;
            wire::receive_content(from, |chunk| {
                length += chunk.len() as u64;
                spend(chunk.len() as u64).and_then(|()| writer.write_all(chunk))
            })?;
            change.mode &= 0o777;
            by_path.insert(change.path.clone(), ReceivedChange { change, length, offset });
            offset += length;
        }
        writer.flush()?;
        drop(writer);
        Ok(Self { by_path, spool })
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.by_path.values().map(|incoming| incoming.length).sum()
    }

    /// To be read before the next is asked for.
    pub(super) fn content(&self, incoming: &ReceivedChange) -> io::Result<impl Read + use<'_>> {
        (&self.spool).seek(SeekFrom::Start(incoming.offset))?;
        Ok((&self.spool).take(incoming.length))
    }

    /// The whole content, unless it is longer than `most`.
    pub(super) fn bytes(&self, incoming: &ReceivedChange, most: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.content(incoming).ok().filter(|_| incoming.length <= most)?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}

/// Absolute, and in the one spelling by which the policy knows it.
fn is_plain(path: &Path) -> bool {
    let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
    let below_root = path.as_os_str().as_bytes().strip_prefix(b"/");
    below_root.is_some_and(|names| names.split(|byte| *byte == b'/').all(is_name))
}
