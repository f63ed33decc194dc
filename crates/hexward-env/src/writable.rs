//! The folders in which a sandboxed command can have left a program.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::Access;

use crate::files;

const FORMAT: &str = "hexward writable 1";
/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// Those that this project's commands can write, and those that any earlier command of this user could.
///
/// The second kind counts because `PATH` outlives a project: a virtual environment stays active in the next one.
#[derive(Clone, Debug, Default)]
pub struct WritableFolders {
    /// With no link in them.
    granted: Vec<PathBuf>,
    /// Holds a file for each folder that was ever granted.
    register: PathBuf,
}

impl WritableFolders {
    pub(crate) fn new(register: PathBuf) -> Self {
        Self { granted: Vec::new(), register }
    }

    /// What [`into_parts`](Self::into_parts) gave in another process.
    pub fn from_parts(granted: Vec<PathBuf>, register: PathBuf) -> Self {
        Self { granted, register }
    }

    /// This session's folders, and the folder that lists those of earlier sessions.
    pub fn into_parts(self) -> (Vec<PathBuf>, PathBuf) {
        (self.granted, self.register)
    }

    /// Adds a folder, which need not exist.
    #[must_use]
    pub fn with(mut self, folder: &Path) -> Self {
        self.granted.extend(entries_on_way_to(folder).and_then(|mut entries| entries.pop()));
        self
    }

    /// Notes for all later sessions that commands can write `folder`. Call it before one starts.
    pub fn register(&self, folder: &Path) -> io::Result<()> {
        let entry = self.entry_for(folder);
        if entry.exists() {
            return Ok(());
        }
        files::replace(&entry, format!("{FORMAT}\n{}\n", folder.display()).as_bytes())
    }

    /// The file whose removal makes hexward forget that `folder` was granted.
    pub fn entry_for(&self, folder: &Path) -> PathBuf {
        self.register.join(crate::sha256(folder.as_os_str().as_encoded_bytes()))
    }

    /// The writable folder that holds an absolute path, or a link on the way to it.
    pub fn holder_of(&self, path: &Path) -> Option<PathBuf> {
        let Some(entries) = entries_on_way_to(path) else { return Some(path.into()) };
        let is_granted = |folder: &&Path| {
            self.granted.iter().any(|granted| granted == folder) || self.entry_for(folder).exists()
        };
        entries.iter().find_map(|entry| {
            let folder = entry.ancestors().find(is_granted)?;
            let mut way = entry.ancestors().take_while(|step| step.starts_with(folder));
            way.any(may_change).then(|| folder.to_owned())
        })
    }
}

/// A grant gives a command no more than its user has.
fn may_change(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw())
        || rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

/// The real place of each link on the way, of each folder that `..` leaves, and last of the path itself.
fn entries_on_way_to(path: &Path) -> Option<Vec<PathBuf>> {
    let (mut entries, mut real, mut rest) = (Vec::new(), PathBuf::new(), path.to_owned());
    while entries.len() <= MOST_LINKS {
        let mut components = rest.components();
        let Some(next) = components.next() else {
            entries.push(real);
            return Some(entries);
        };
        let mut after = components.as_path().to_owned();
        match next {
            Component::CurDir => {}
            Component::ParentDir => {
                entries.push(real.clone());
                real.pop();
            }
            name => {
                real.push(name);
                if let Ok(target) = real.read_link() {
                    entries.push(real.clone());
                    real.pop();
                    after = target.join(after);
                }
            }
        }
        rest = after;
    }
    None
}
