//! The content of held files. Each is named by its hash, so what a person was shown cannot change afterwards.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use hexward_env::files::replace;

use super::{Entry, Held, Version};

/// The most that may wait. As much again is kept of former versions, for undo.
pub const MOST_BYTES: u64 = 256 << 20;
/// Content is kept before its entry is written, and must outlast that.
const GRACE: Duration = Duration::from_secs(60);

impl Held {
    /// Stores a file's content.
    pub fn keep(&self, content: &[u8], is_executable: bool) -> io::Result<Version> {
        let version = Version::of(content, is_executable);
        self.renew(&version).or_else(|_| replace(&self.file_of(&version)?, content))?;
        Ok(version)
    }

    /// The content of a file that has been [kept](Self::keep).
    pub fn content(&self, version: &Version) -> io::Result<Vec<u8>> {
        let content = fs::read(self.file_of(version)?)?;
        let is_whole = Version::of(&content, version.is_executable()) == *version;
        is_whole.then_some(content).ok_or_else(|| io::Error::other("its held content is damaged"))
    }

    pub(super) fn has(&self, version: &Version) -> bool {
        self.file_of(version).map_or(true, |file| file.exists())
    }

    /// Removes the content that no entry has, once it is too old or there is too much of it.
    pub(super) fn sweep<'a>(&self, former: &[Entry], entries: impl Iterator<Item = &'a Entry>) {
        // Its age counts from when it was last needed.
        former.iter().flat_map(versions).for_each(|version| drop(self.renew(version)));
        let needed: HashSet<&str> = entries.flat_map(versions).filter_map(Version::digest).collect();
        let files = fs::read_dir(self.folder.join("content")).into_iter().flatten().flatten();
        let spare = files.filter(|file| !needed.contains(&*file.file_name().to_string_lossy()));
        let mut spare: Vec<(Duration, u64, PathBuf)> = spare
            .filter_map(|file| {
                let found = file.metadata().ok()?;
                Some((found.modified().ok()?.elapsed().unwrap_or_default(), found.len(), file.path()))
            })
            .collect();
        spare.sort_unstable();
        let mut total = 0;
        for (age, size, file) in spare {
            total += size;
            if age > GRACE && (age > self.config.retention || total > MOST_BYTES) {
                // The next sweep tries again.
                let _ = fs::remove_file(file);
            }
        }
    }

    fn renew(&self, version: &Version) -> io::Result<()> {
        File::open(self.file_of(version)?)?.set_modified(SystemTime::now())
    }

    fn file_of(&self, version: &Version) -> io::Result<PathBuf> {
        Ok(self.folder.join("content").join(version.digest().ok_or(ErrorKind::InvalidInput)?))
    }
}

fn versions(entry: &Entry) -> [&Version; 2] {
    [&entry.held, &entry.base]
}
