//! How files travel between the host and a virtual machine.
//!
//! The host dials and sends a [`Request`]. The side that has the files then sends a list of [`Change`]s, each
//! with its content, and the guest ends with a [`Reply`]. Every length has a bound, since the host reads this too.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The kernel's bound on a path, and on a link's target.
pub const LONGEST_PATH: usize = 4095;
const LARGEST_NOTE: usize = 1 << 20;
const CHUNK: usize = 32 << 10;
const END: u8 = 0;

/// What the host wants.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The host's changes follow.
    Take {
        /// The host's clock, in seconds and nanoseconds.
        now: (i64, i64),
        /// All that came before is to be removed first.
        afresh: bool,
    },
    /// The guest is to send what has changed since the last exchange.
    Give(Scope),
}

/// Against the bound on size, each change counts for this much besides its path and content.
pub const OVERHEAD: u64 = 1024;

/// Where the guest looks for changes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// These files and folders.
    pub roots: Vec<OsString>,
    /// But not in these.
    pub skipped: Vec<OsString>,
    /// Nor in folders of these names.
    pub unshared: Vec<String>,
    /// The most that the changes may weigh, each with its path and [`OVERHEAD`].
    pub most_bytes: u64,
}

/// The guest's last word.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    /// The first thing that went wrong.
    pub error: Option<String>,
    /// Some of the paths at which the host's change replaced one that the guest had not sent yet.
    pub displaced: Vec<String>,
    /// The list was broken off, because the changes weigh too much.
    pub is_too_large: bool,
}

/// What is at a path now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing.
    Gone = 1,
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link. The content is its target.
    Link,
    /// A folder that only leads to something. If the image has it, it stays as it is.
    Way,
}

/// The new state of one path. Its content follows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// As commands see it.
    pub path: PathBuf,
    /// What is there.
    pub kind: Kind,
    /// Its permission bits.
    pub mode: u32,
    /// Whether it belongs to root in the guest, so that a command's write fails at once.
    pub is_sealed: bool,
    /// When it was last modified, in seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Change {
    /// A change without mode or time.
    pub fn plain(path: impl Into<PathBuf>, kind: Kind) -> Self {
        Self { path: path.into(), kind, mode: 0, is_sealed: false, modified: (0, 0) }
    }

    /// Sends the change, and `content` to its end.
    pub fn send(&self, content: &mut dyn Read, to: &mut impl Write) -> io::Result<()> {
        to.write_all(&[self.kind as u8, self.is_sealed.into()])?;
        to.write_all(&self.mode.to_le_bytes())?;
        to.write_all(&self.modified.0.to_le_bytes())?;
        to.write_all(&self.modified.1.to_le_bytes())?;
        send_bytes(self.path.as_os_str().as_bytes(), to)?;
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            content.take(CHUNK as u64).read_to_end(&mut chunk)?;
            send_bytes(&chunk, to)?;
            if chunk.is_empty() {
                return Ok(());
            }
        }
    }

    /// Ends a list of changes.
    pub fn send_end(to: &mut impl Write) -> io::Result<()> {
        to.write_all(&[END])
    }

    /// The next change of a list. Call [`receive_content`] after each.
    pub fn receive(from: &mut impl Read) -> io::Result<Option<Self>> {
        let [tag] = array(from)?;
        if tag == END {
            return Ok(None);
        }
        let kinds = [Kind::Gone, Kind::File, Kind::Folder, Kind::Link, Kind::Way];
        Ok(Some(Self {
            kind: kinds.into_iter().find(|kind| *kind as u8 == tag).ok_or_else(|| malformed("kind"))?,
            is_sealed: array(from)? != [0],
            mode: u32::from_le_bytes(array(from)?),
            modified: (i64::from_le_bytes(array(from)?), i64::from_le_bytes(array(from)?)),
            path: OsString::from_vec(receive_bytes(from, LONGEST_PATH)?).into(),
        }))
    }
}

/// Hands a change's content to `keep`, piece by piece.
pub fn receive_content(
    from: &mut impl Read,
    mut keep: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        match receive_bytes(from, CHUNK)?.as_slice() {
            [] => return Ok(()),
            chunk => keep(chunk)?,
        }
    }
}

/// Sends a request or a reply.
pub fn send_note(note: &impl Serialize, to: &mut impl Write) -> io::Result<()> {
    send_bytes(&serde_json::to_vec(note)?, to)
}

/// Receives a request or a reply.
pub fn receive_note<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    serde_json::from_slice(&receive_bytes(from, LARGEST_NOTE)?).map_err(|_| malformed("message"))
}

fn send_bytes(bytes: &[u8], to: &mut impl Write) -> io::Result<()> {
    to.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    to.write_all(bytes)
}

fn receive_bytes(from: &mut impl Read, most: usize) -> io::Result<Vec<u8>> {
    let length = u32::from_le_bytes(array(from)?) as usize;
    let mut bytes = vec![0; (length <= most).then_some(length).ok_or_else(|| malformed("length"))?];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the other side sent an impossible {what}"))
}
