//! What is at a path.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970.
pub(crate) type Time = i64;

pub(crate) fn time_of(time: SystemTime) -> Time {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| Time::try_from(since.as_nanos()).unwrap_or(Time::MAX))
}

pub(crate) fn system_time(time: Time) -> SystemTime {
    let distance = Duration::from_nanos(time.unsigned_abs());
    if time < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
}

pub(crate) fn now() -> Time {
    time_of(SystemTime::now())
}

/// A device and an inode.
pub(crate) type Identity = (u64, u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Absent,
    Folder {
        mode: u32,
    },
    File(FileState),
    Link(#[serde(with = "crate::path_text")] PathBuf),
    Pipe {
        mode: u32,
    },
    /// A socket or a device. It means nothing without its program, and is not made again.
    Special,
    /// The call was killed, and somebody may have changed the file since.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileState {
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) modified: Time,
    pub(crate) identity: Identity,
    pub(crate) names: u64,
    pub(crate) owner: (u32, u32),
    /// Only of what a call left, and not of large files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<String>,
    /// When the inode last changed.
    #[serde(skip)]
    pub(crate) changed: Time,
    /// The bytes that it takes on the disk, if that is less than its size.
    #[serde(skip)]
    pub(crate) occupied: u64,
}

/// What kind of thing has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A pipe, a socket or a device.
    Special,
}

impl State {
    pub(crate) fn kind(&self) -> Option<FileKind> {
        match self {
            Self::Absent => None,
            Self::Folder { .. } => Some(FileKind::Folder),
            Self::File(_) | Self::Unknown => Some(FileKind::File),
            Self::Link(_) => Some(FileKind::Link),
            Self::Pipe { .. } | Self::Special => Some(FileKind::Special),
        }
    }

    pub(crate) fn file(&self) -> Option<&FileState> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    pub(crate) fn is_absent(&self) -> bool {
        *self == Self::Absent
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        match self {
            Self::Folder { mode } | Self::Pipe { mode } | Self::File(FileState { mode, .. }) => Some(*mode),
            _ => None,
        }
    }

    /// Whether both are the same but for their modes. For two files, `same_content` decides.
    pub(crate) fn is_like(
        &self,
        other: &Self,
        same_content: impl FnOnce(&FileState, &FileState) -> bool,
    ) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => same_content(one, other),
            (Self::Folder { .. }, Self::Folder { .. }) | (Self::Pipe { .. }, Self::Pipe { .. }) => true,
            (Self::Unknown, _) => false,
            _ => self == other,
        }
    }
}

impl FileState {
    pub(crate) fn has_size_and_time_of(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }

    /// Whether it is the same inode, and shows no sign of a write.
    pub(crate) fn is_untouched(&self, other: &Self) -> bool {
        self.identity == other.identity && self.has_size_and_time_of(other)
    }
}
