//! A held change as it is listed.

use std::path::PathBuf;
use std::time::SystemTime;

use super::{Entry, Version};
use crate::state::system_time;

/// Why applying a change would lose something that its command never saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// The host's file has changed since. Commands see the host's again.
    Edited,
    /// The folder that it was in has gone.
    FolderGone,
    /// The host's file is hidden, and differs from what commands were shown.
    Unseen,
}

/// A held change, with what the host had when it was listed.
#[derive(Clone, Debug)]
pub struct Waiting {
    /// Absolute.
    pub path: PathBuf,
    /// The change.
    pub entry: Entry,
    /// What applying it replaces.
    pub host: Version,
    /// Why that may be unwanted.
    pub doubt: Option<Doubt>,
}

impl Waiting {
    /// Whether commands no longer see it.
    pub fn is_outdated(&self) -> bool {
        matches!(self.doubt, Some(Doubt::Edited | Doubt::FolderGone))
    }

    /// Whether it only makes or removes a folder.
    pub fn is_of_folder(&self) -> bool {
        [&self.host, &self.entry.held].iter().all(|side| matches!(side, Version::Folder | Version::Absent))
    }

    /// When it was held.
    pub fn time(&self) -> SystemTime {
        system_time(self.entry.time)
    }

    /// Names this change of this file, and no other version of either.
    pub fn fingerprint(&self) -> String {
        hexward_env::sha256(format!("{:?} {:?} {:?}", self.path, self.host, self.entry.held))
    }
}
