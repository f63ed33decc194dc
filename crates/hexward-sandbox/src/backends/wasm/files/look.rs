//! Looking at files and into folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::path::Access;
use hexward_protocol::wasm::{Listed, Name, Status};
use rustix::fs::{Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::resolve::{DEVICES, Node, STREAMS, Spot};
use super::{Files, Outcome};

impl Files {
    pub(super) fn status(&self, name: &Name, follow: bool) -> Outcome<Status> {
        self.status_of(&self.find(name, follow || name.wants_folder(), Access::List)?)
    }

    fn status_of(&self, spot: &Spot) -> Outcome<Status> {
        let mode = spot.kind().ok_or(Errno::NOENT)?.as_raw_mode();
        let size = match &spot.node {
            // Of a hidden file, not even the size or the times are shown.
            Node::Host(place) if !self.is_hidden(&spot.path) => {
                return Ok(place.found.ok_or(Errno::NOENT)?.into());
            }
            Node::Text(content) => content.len(),
            Node::Link(target) => target.as_os_str().len(),
            _ => 0,
        };
        // Programs that walk a tree tell folders apart by their numbers.
        let mut hasher = DefaultHasher::new();
        spot.path.hash(&mut hasher);
        Ok(Status { inode: hasher.finish(), mode, links: 1, size: size as u64, ..Status::default() })
    }

    pub(super) fn read_link(&self, name: &Name) -> Outcome<PathBuf> {
        let spot = self.find(name, name.wants_folder(), Access::List)?;
        match spot.kind().ok_or(Errno::NOENT)? {
            FileType::Symlink => self.target_of(&spot),
            _ => Err(Errno::INVAL.into()),
        }
    }

    pub(super) fn list(&self, name: &Name) -> Outcome<Vec<Listed>> {
        let spot = self.find(name, true, Access::Read)?;
        let mut entries: BTreeMap<OsString, (u64, u32)> = BTreeMap::new();
        match &spot.node {
            Node::Host(place) if !self.is_hidden(&spot.path) => {
                let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                for entry in Dir::new(rustix::fs::openat(&place.folder, place.name(), flags, Mode::empty())?)?
                {
                    let entry = entry?;
                    let name = OsStr::from_bytes(entry.file_name().to_bytes());
                    entries.insert(name.into(), (entry.ino(), entry.file_type().as_raw_mode()));
                }
            }
            Node::Host(_) if !self.policy().has_grant_within(&spot.path) => {
                self.require_readable(&spot.path)?
            }
            _ => {}
        }
        for name in self.provided_in(&spot.path) {
            if let Ok(status) = self.spot_at(spot.path.join(name)).and_then(|spot| self.status_of(&spot)) {
                entries.insert(name.into(), (status.inode, status.mode));
            }
        }
        let own = (self.status_of(&spot)?.inode, FileType::Directory.as_raw_mode());
        for name in [".", ".."] {
            entries.entry(name.into()).or_insert(own);
        }
        Ok(entries
            .iter()
            .map(|(name, (inode, mode))| Listed { name: name.into(), inode: *inode, mode: *mode })
            .collect())
    }

    /// The names that a folder has because of the sandbox, whatever the host has there.
    fn provided_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a OsStr> {
        let granted = self.policy().grants().map(|(path, _)| path).chain([Path::new("/dev")]);
        let devices = DEVICES.into_iter().chain(STREAMS).filter(move |_| folder == Path::new("/dev"));
        granted
            .filter_map(move |path| path.strip_prefix(folder).ok()?.iter().next())
            .chain(devices.map(OsStr::new))
    }
}
