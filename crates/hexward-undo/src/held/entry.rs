//! What is held for one path.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_env::Sha256;
use serde::{Deserialize, Serialize};

use super::PLACEHOLDER;
use crate::disk;
use crate::state::{State, Time, now};

/// What stands at a path. As for git, all that counts of a mode is whether a file is executable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    /// Nothing.
    Absent,
    /// A folder.
    Folder,
    /// A symbolic link to this.
    Link(#[serde(with = "crate::path_text")] PathBuf),
    /// A regular file.
    File {
        /// Of its content, by SHA-256.
        digest: String,
        /// In bytes.
        size: u64,
        /// By its owner.
        is_executable: bool,
    },
    /// A pipe, a socket or a device, which is never held.
    Special,
}

impl Version {
    /// What the host has. No link is followed, and a placeholder for a file counts as nothing.
    pub fn on_host(path: &Path) -> io::Result<Self> {
        Ok(match disk::state(path)? {
            State::Link(target) if target != Path::new(PLACEHOLDER) => Self::Link(target),
            State::Absent | State::Link(_) => Self::Absent,
            State::Folder { .. } => Self::Folder,
            State::File(_) => Self::of_file(disk::read(path)?)?,
            State::Pipe { .. } | State::Special | State::Unknown => Self::Special,
        })
    }

    /// A file with this content.
    pub fn of(content: &[u8], is_executable: bool) -> Self {
        Self::File { digest: hexward_env::sha256(content), size: content.len() as u64, is_executable }
    }

    fn of_file(mut file: File) -> io::Result<Self> {
        let (mut hasher, mut size, mut buffer) = (Sha256::starting_with(""), 0, vec![0; 1 << 16]);
        while let length @ 1.. = io::Read::read(&mut file, &mut buffer)? {
            hasher.update(buffer.get(..length).unwrap_or_default());
            size += length as u64;
        }
        let is_executable = file.metadata()?.mode() & 0o100 != 0;
        Ok(Self::File { digest: hex::encode(hasher.finish()), size, is_executable })
    }

    /// Whether it is a file that can be run.
    pub fn is_executable(&self) -> bool {
        matches!(self, Self::File { is_executable: true, .. })
    }

    /// A file's size, and otherwise 0.
    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        if let Self::File { digest, .. } = self { Some(digest) } else { None }
    }
}

/// One held change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// What the host had when the change was made.
    pub base: Version,
    /// What commands see.
    pub held: Version,
    /// For a hidden file, the stand-in that commands saw before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<Version>,
    /// It is a configuration of git's, whose held keys stay when the host's others change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_git_config: bool,
    /// The command that made it. Secrets in it are redacted.
    pub command: String,
    pub(super) time: Time,
}

impl Entry {
    /// A change that is made now.
    pub fn new(base: Version, held: Version, command: String) -> Self {
        Self { base, held, stand_in: None, is_git_config: false, command, time: now() }
    }

    /// Stays the same when a configuration follows the host's.
    pub(super) fn identity(&self) -> Time {
        self.time
    }
}

/// What a call has done to the entry of one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Absolute.
    #[serde(with = "crate::path_text")]
    pub path: PathBuf,
    /// The entry that there was.
    pub before: Option<Entry>,
    /// The entry that there is.
    pub after: Option<Entry>,
}

impl Change {
    /// Whether it is about a folder alone, which the changes in it stand for.
    pub fn is_of_folder(&self) -> bool {
        let versions = self.before.iter().chain(&self.after).flat_map(|entry| [&entry.base, &entry.held]);
        versions.into_iter().all(|version| matches!(version, Version::Folder | Version::Absent))
    }
}

/// What changes, given oldest first, come to for each path.
pub(crate) fn merge<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<Change> {
    let mut net: BTreeMap<&Path, Change> = BTreeMap::new();
    for change in changes {
        net.entry(&change.path).or_insert_with(|| change.clone()).after.clone_from(&change.after);
    }
    net.into_values().filter(|change| change.before != change.after).collect()
}
