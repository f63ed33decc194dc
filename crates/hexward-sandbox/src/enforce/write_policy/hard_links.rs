//! Whether a file with several names may be changed in place.
//!
//! It may if the command could change it under every one of them. Another name may be a protected one, or lie in
//! a package cache of the host's. A file does not know its names, so the writable folders are searched for them:
//! only when such a file is about to change, and mostly once.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use hexward_core::path::Access;
use hexward_core::sandbox::Exposure;
use rustix::fs::{Dir, FileType, Mode, OFlags, Stat};

use super::WritePolicy;
use crate::tree::{Place, open_regular, replace};

/// A device and an inode.
type Identity = (u64, u64);

#[derive(Default)]
pub(crate) struct HardLinks {
    /// The files whose names were all writable, with how many they had. No command can give one another kind.
    writable: HashMap<Identity, u64>,
    /// The files that are known to have a name which no command can write.
    out_of_reach: HashSet<Identity>,
    /// The second before the last search began.
    searched: Option<i64>,
}

impl HardLinks {
    /// For a file that was found under a writable name.
    pub(crate) fn are_writable(&mut self, write_policy: &WritePolicy, file: &Stat) -> bool {
        if names_of(file) <= 1 || !FileType::from_raw_mode(file.st_mode).is_file() {
            return true;
        } else if self.out_of_reach.contains(&identity(file)) {
            return false;
        }
        // A file's change time moves whenever it gains or loses a name.
        if !self.knows(file) && self.searched.is_none_or(|searched| file.st_ctime >= searched) {
            self.search(write_policy, file);
        }
        self.knows(file)
    }

    /// For a file that has lost the name by which it was opened.
    pub(crate) fn are_writable_elsewhere(&mut self, write_policy: &WritePolicy, file: &Stat) -> bool {
        if !self.knows(file) {
            self.search(write_policy, file);
        }
        self.knows(file)
    }

    /// The command has given one more name to a file, which was like this before.
    pub(crate) fn note_link(&mut self, before: &Stat) {
        if names_of(before) == 1 || self.knows(before) {
            self.writable.insert(identity(before), names_of(before) + 1);
        }
    }

    pub(crate) fn note_out_of_reach(&mut self, file: &Stat) {
        self.out_of_reach.insert(identity(file));
    }

    fn knows(&self, file: &Stat) -> bool {
        names_of(file) <= self.writable.get(&identity(file)).copied().unwrap_or(0)
    }

    /// Finds `wanted`, and every file with several names.
    fn search(&mut self, write_policy: &WritePolicy, wanted: &Stat) {
        self.searched = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|now| now.as_secs() as i64 - 1);
        let (folders, mut entries) = list_writable_folders(write_policy);
        entries.sort_unstable_by_key(|entry| entry.inode);
        self.writable.clear();
        for alike in entries.chunk_by(|one, other| one.inode == other.inode) {
            let is_of_interest = |entry: &&Entry| alike.len() > 1 || entry.inode == wanted.st_ino;
            let mut counts: HashMap<Identity, u64> = HashMap::new();
            for entry in alike.iter().filter(is_of_interest) {
                let path = folders.get(entry.folder).map(|folder| folder.join(&entry.name));
                let path = path.filter(|path| {
                    write_policy.is_allowed(path) && write_policy.obstacle(path, Access::Write).is_none()
                });
                let Some(found) = path.and_then(|path| write_policy.tree.at(path).ok()?.found) else {
                    continue;
                };
                let count = counts.entry(identity(&found)).or_default();
                *count += 1;
                if *count == names_of(&found) {
                    self.writable.insert(identity(&found), *count);
                }
            }
        }
    }
}

/// Gives a place a copy of its own, so that the file's other names see no change.
pub(crate) fn part(place: &Place, found: &Stat) -> rustix::io::Result<()> {
    replace(place, &mut open_regular(place)?, Mode::from_raw_mode(found.st_mode & 0o777))
}

struct Entry {
    inode: u64,
    /// A position in the list of folders.
    folder: usize,
    name: OsString,
}

/// Each folder once, however many ways lead to it, and all that is in them but folders.
fn list_writable_folders(write_policy: &WritePolicy) -> (Vec<PathBuf>, Vec<Entry>) {
    let tops = write_policy.policy.grants().filter(|(_, grant)| grant.exposure == Exposure::Write);
    let mut pending: Vec<PathBuf> = tops.map(|(top, _)| top.into()).collect();
    let (mut folders, mut entries, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    while let Some(folder) = pending.pop() {
        let Ok(listing) = write_policy.tree.open(&folder, OFlags::DIRECTORY).and_then(Dir::new) else {
            continue;
        };
        if !listing.stat().is_ok_and(|found| seen.insert(identity(&found))) {
            continue;
        }
        for entry in listing.map_while(Result::ok) {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = entry.file_type();
            if name != "." && name != ".." && matches!(kind, FileType::Directory | FileType::Unknown) {
                pending.push(folder.join(name));
            }
            if !kind.is_dir() {
                entries.push(Entry { inode: entry.ino(), folder: folders.len(), name: name.into() });
            }
        }
        folders.push(folder);
    }
    (folders, entries)
}

fn identity(file: &Stat) -> Identity {
    (file.st_dev, file.st_ino)
}

#[allow(clippy::useless_conversion, reason = "the count is narrower on arm64")]
fn names_of(file: &Stat) -> u64 {
    file.st_nlink.into()
}
