//! What hexward and its WebAssembly runner say to each other.

#![allow(missing_docs, reason = "the two programs' own business; the names say it")]

mod channel;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::num::NonZeroU64;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use serde::{Deserialize, Serialize};

pub use self::channel::{Channel, file_holding};

pub const VERSION: u32 = 1;

const NANOSECONDS: u64 = 1_000_000_000;

/// The first message. It comes with the module's file and its three streams.
#[derive(Default, Serialize, Deserialize)]
pub struct Order {
    pub version: u32,
    pub arguments: Vec<Text>,
    /// Each as `NAME=value`.
    pub environment: Vec<Text>,
    /// The names of the preopened folders.
    pub folders: Vec<Text>,
    /// Where compiled modules are kept.
    pub cache: Option<Text>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Limits {
    pub fuel: Option<NonZeroU64>,
    pub memory_mb: Option<NonZeroU64>,
    pub cpu_seconds: Option<NonZeroU64>,
}

/// From the runner. hexward trusts none of it.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The only one that is answered.
    Call(Call),
    MemoryRefused,
    Ended(Ending),
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    Open { name: Name, flags: u32 },
    Status { name: Name, follow: bool },
    SetTimes { name: Name, follow: bool, times: [Time; 2] },
    List(Name),
    ReadLink(Name),
    MakeFolder(Name),
    Remove { name: Name, is_folder: bool },
    Symlink { target: Text, name: Name },
    Link { old: Name, new: Name, follow: bool },
    Rename { old: Name, new: Name },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// With the system's error number.
    Failed(i32),
    /// Comes with its descriptor.
    File(Text),
    Folder(Text),
    /// One of the module's own three streams.
    Stream(u8),
    Status(Status),
    Listing(Vec<Listed>),
    Target(Text),
    Moved {
        from: Text,
        to: Text,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Name {
    /// The folder at which the path starts. `None` stands for both `/` and the working folder.
    pub from: Option<Text>,
    pub path: Text,
}

impl Name {
    /// A final slash insists on a folder.
    pub fn wants_folder(&self) -> bool {
        self.path.as_bytes().ends_with(b"/")
    }

    /// Whether it ends in `.` or `..`, and so names no entry that could be moved or removed.
    pub fn names_no_entry(&self) -> bool {
        let last = self.path.as_bytes().rsplit(|byte| *byte == b'/').find(|name| !name.is_empty());
        matches!(last, None | Some(b"." | b".."))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Status {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    pub links: u64,
    pub size: u64,
    /// Accessed, modified and changed, in nanoseconds.
    pub times: [u64; 3],
}

impl From<Stat> for Status {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ among processors")]
    fn from(found: Stat) -> Self {
        let times = [
            (found.st_atime, found.st_atime_nsec),
            (found.st_mtime, found.st_mtime_nsec),
            (found.st_ctime, found.st_ctime_nsec),
        ];
        Self {
            device: found.st_dev,
            inode: found.st_ino,
            mode: found.st_mode,
            links: found.st_nlink as u64,
            size: found.st_size as u64,
            times: times.map(|(seconds, rest)| {
                (seconds.max(0) as u64).saturating_mul(NANOSECONDS).saturating_add(rest as u64)
            }),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub name: Text,
    pub inode: u64,
    pub mode: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Time {
    Keep,
    Now,
    At(u64),
}

impl Time {
    pub fn stamps(times: [Self; 2]) -> Timestamps {
        let [last_access, last_modification] = times.map(|time| match time {
            Self::Keep => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            Self::Now => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
            Self::At(at) => Timespec { tv_sec: (at / NANOSECONDS) as _, tv_nsec: (at % NANOSECONDS) as _ },
        });
        Timestamps { last_access, last_modification }
    }
}

/// How a module ended. It displays as a clause about "it".
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Trapped(String),
    OutOfFuel,
    /// It needs more memory to start than it may have.
    OutOfMemory,
    BrokenPipe,
    /// Something about the module keeps it from running.
    Unfit(String),
    /// The fault is the runner's.
    Failed(String),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "it ended with exit status {status}"),
            Self::Trapped(how) => write!(f, "it crashed: {how}"),
            Self::OutOfFuel => f.write_str("it ran out of fuel"),
            Self::OutOfMemory => f.write_str("it needs more memory to start than it may have"),
            Self::BrokenPipe => f.write_str("its output was closed"),
            Self::Unfit(why) => f.write_str(why),
            Self::Failed(why) => write!(f, "its runner failed: {why}"),
        }
    }
}

/// A path, an argument or a variable: nearly always UTF-8, but not always.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Text {
    Plain(String),
    Raw(Vec<u8>),
}

impl Text {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Plain(text) => text.as_bytes(),
            Self::Raw(bytes) => bytes,
        }
    }
}

impl AsRef<Path> for Text {
    fn as_ref(&self) -> &Path {
        OsStr::from_bytes(self.as_bytes()).as_ref()
    }
}

impl<T: AsRef<OsStr> + ?Sized> From<&T> for Text {
    fn from(text: &T) -> Self {
        let text = text.as_ref();
        text.to_str().map_or_else(|| Self::Raw(text.as_bytes().into()), |text| Self::Plain(text.into()))
    }
}

impl From<PathBuf> for Text {
    fn from(path: PathBuf) -> Self {
        Self::from(&path)
    }
}

impl From<Text> for PathBuf {
    fn from(text: Text) -> Self {
        OsString::from_vec(text.as_bytes().into()).into()
    }
}
