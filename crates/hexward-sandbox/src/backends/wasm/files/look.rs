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

use super::resolve::{DEVICES, Node, Resolved, STREAMS};
use super::{Files, Outcome};

impl Files {
    pub(super) fn status(&self, name: &Name, follow: bool) -> Outcome<Status> {
        self.status_of(&self.find(name, follow || name.wants_folder(), Access::List)?)
    }

    fn status_of(&self, resolved: &Resolved) -> Outcome<Status> {
        let mode = resolved.kind().ok_or(Errno::NOENT)?.as_raw_mode();
        let size = match &resolved.node {
            // Of a hidden file, not even the size or the times are shown.
            Node::Host(place) if !self.is_hidden(&resolved.path) => {
                return Ok(place.found.ok_or(Errno::NOENT)?.into());
            }
            Node::Text(content) => content.len(),
            Node::Link(target) => target.as_os_str().len(),
            _ => 0,
        };
        // Programs that walk a tree tell folders apart by their numbers.
        let mut hasher = DefaultHasher::new();
        resolved.path.hash(&mut hasher);
        Ok(Status { inode: hasher.finish(), mode, links: 1, size: size as u64, ..Status::default() })
    }

    pub(super) fn read_link(&self, name: &Name) -> Outcome<PathBuf> {
        let resolved = self.find(name, name.wants_folder(), Access::List)?;
        match resolved.kind().ok_or(Errno::NOENT)? {
            FileType::Symlink => self.target_of(&resolved),
            _ => Err(Errno::INVAL.into()),
        }
    }

    pub(super) fn list(&self, name: &Name) -> Outcome<Vec<Listed>> {
        let resolved = self.find(name, true, Access::Read)?;
        let mut entries: BTreeMap<OsString, (u64, u32)> = BTreeMap::new();
        match &resolved.node {
            Node::Host(place) if !self.is_hidden(&resolved.path) => {
                let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                for entry in Dir::new(rustix::fs::openat(&place.folder, place.name(), flags, Mode::empty())?)?
                {
                    let entry = entry?;
                    let name = OsStr::from_bytes(entry.file_name().to_bytes());
                    entries.insert(name.into(), (entry.ino(), entry.file_type().as_raw_mode()));
                }
            }
            Node::Host(_) if !self.policy().has_grant_within(&resolved.path) => {
                self.require_readable(&resolved.path)?
            }
            _ => {}
        }
        for name in self.provided_in(&resolved.path) {
            if let Ok(status) =
                self.resolved_at(resolved.path.join(name)).and_then(|resolved| self.status_of(&resolved))
            {
                entries.insert(name.into(), (status.inode, status.mode));
            }
        }
        let own = (self.status_of(&resolved)?.inode, FileType::Directory.as_raw_mode());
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
