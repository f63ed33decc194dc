//! Showing held changes, and applying or discarding them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::disk::{self, DRAFT};
use crate::held::{Change, Held, Version, Waiting, on_host};
use crate::record::ChangeKind;
use crate::recording::{Intent, Recording};
use crate::state::State;
use crate::undo::{Content, LARGEST_SHOWN};

impl Waiting {
    /// What applying it does.
    pub fn change(&self) -> ChangeKind {
        match (&self.host, &self.entry.held) {
            (Version::Absent, _) => ChangeKind::Created,
            (_, Version::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}

/// What has come of applying or discarding.
#[derive(Debug, Default)]
pub struct Reviewed {
    /// The paths at which it was done.
    pub done: Vec<PathBuf>,
    /// The others, each with the reason. Their changes stay held.
    pub left: Vec<(PathBuf, String)>,
}

impl Held {
    /// Reads the host's side of a change, and the held one.
    pub fn contents(&self, waiting: &Waiting) -> [Content; 2] {
        let hosts = || {
            let mut bytes = Vec::new();
            disk::read(&waiting.path).ok()?.take(LARGEST_SHOWN).read_to_end(&mut bytes).ok()?;
            (Version::of(&bytes, waiting.host.is_executable()) == waiting.host).then_some(bytes)
        };
        let held = &waiting.entry.held;
        [content(&waiting.host, hosts), content(held, || self.content(held).ok())]
    }

    /// Gives the host the listed versions, except where either side has changed since the listing.
    pub fn apply(&self, changes: &[Waiting], recording: &mut Recording) -> io::Result<Reviewed> {
        let placeholders = self.placeholders();
        self.conclude(changes, recording, |waiting, recording| {
            let Waiting { path, entry, host, .. } = waiting;
            match on_host(path, &placeholders)? {
                // A change inside may have made it.
                now if now == entry.held => Ok(()),
                now if now != *host => Err(io::Error::other("it was changed after it was shown")),
                _ => self.put(path, &entry.held, &placeholders, recording),
            }
        })
    }

    /// Forgets the listed changes, except where another is held by now.
    pub fn discard(&self, changes: &[Waiting], recording: &mut Recording) -> io::Result<Reviewed> {
        self.conclude(changes, recording, |_, _| Ok(()))
    }

    fn conclude(
        &self,
        changes: &[Waiting],
        recording: &mut Recording,
        mut act: impl FnMut(&Waiting, &mut Recording) -> io::Result<()>,
    ) -> io::Result<Reviewed> {
        let (deletions, others): (Vec<_>, Vec<_>) =
            changes.iter().partition(|waiting| waiting.entry.held == Version::Absent);
        let (mut reviewed, mut dropped) = (Reviewed::default(), Vec::<Change>::new());
        self.with_index(|index| {
            for waiting in deletions.into_iter().rev().chain(others) {
                let path = waiting.path.clone();
                let done = match index.entries.get(&path) {
                    Some(entry) if entry.held == waiting.entry.held => act(waiting, recording),
                    _ => Err(io::Error::other("a command has changed it again since it was shown")),
                };
                match done {
                    Ok(()) => {
                        dropped.extend(index.set(path.clone(), None));
                        reviewed.done.push(path);
                    }
                    Err(error) => reviewed.left.push((path, error.to_string())),
                }
            }
            Ok(())
        })?;
        recording.note_held(dropped).map_err(io::Error::other)?;
        Ok(reviewed)
    }

    /// Never follows a link, at the path or on the way to it.
    fn put(
        &self,
        path: &Path,
        version: &Version,
        placeholders: &BTreeSet<PathBuf>,
        recording: &mut Recording,
    ) -> io::Result<()> {
        let content = if version.digest().is_some() { self.content(version)? } else { Vec::new() };
        // Undo is to find that nothing was there.
        path.ancestors().filter(|step| placeholders.contains(*step)).for_each(|step| self.vacate(step));
        let found = disk::state(path)?;
        let is_in_the_way = match version {
            Version::Absent | Version::Folder => !found.is_absent(),
            _ => found.is_folder(),
        };
        if is_in_the_way && !(found.is_folder() && *version == Version::Folder) {
            let flags = if found.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            change(recording, Intent::Remove(path), |folder, name| {
                rustix::fs::unlinkat(folder, name, flags)
            })?;
        }
        let above = path.parent().unwrap_or(path);
        let draft = above.join(format!("{DRAFT}{:08x}", getrandom::u32().map_err(io::Error::other)?));
        let drafted = match version {
            Version::Absent | Version::Special => return Ok(()),
            Version::Folder => return make_folders(path, recording),
            Version::Link(target) => make_folders(above, recording).and_then(|()| {
                change(recording, Intent::Create(&draft), |folder, name| {
                    rustix::fs::symlinkat(target, folder, name)
                })
            }),
            Version::File { is_executable, .. } => make_folders(above, recording)
                .and_then(|()| write(&draft, &content, &found, *is_executable, recording)),
        };
        let placed = drafted.and_then(|()| {
            recording.before(Intent::Move(&draft, path)).map_err(io::Error::other)?;
            disk::rename(&draft, path).inspect_err(|_| recording.cancel())
        });
        placed.inspect_err(|_| {
            _ = disk::at(&draft, |folder, name| rustix::fs::unlinkat(folder, name, AtFlags::empty()))
        })
    }
}

fn content(version: &Version, read: impl FnOnce() -> Option<Vec<u8>>) -> Content {
    match version {
        Version::Absent => Content::Absent,
        Version::Folder => Content::Folder,
        Version::Link(target) => Content::Link(target.clone()),
        Version::File { size, .. } if *size > LARGEST_SHOWN => Content::Large(*size),
        Version::File { .. } => read().map_or(Content::Unavailable, Content::Bytes),
        Version::Special => Content::Special,
    }
}

/// The file keeps the permissions and the owner of the one that it will replace.
fn write(
    draft: &Path,
    content: &[u8],
    old: &State,
    is_executable: bool,
    recording: &mut Recording,
) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let plain = old.file().map_or(0o666, |old| old.mode & 0o666);
    let mode = disk::as_mode(if is_executable { plain | (plain & 0o444) >> 2 | 0o100 } else { plain });
    let create = |folder: &_, name: &_| rustix::fs::openat(folder, name, flags, mode);
    let mut file = File::from(change(recording, Intent::Create(draft), create)?);
    if let Some(old) = old.file() {
        // Only root can give a file away.
        let _ = std::os::unix::fs::fchown(&file, Some(old.owner.0), Some(old.owner.1));
        rustix::fs::fchmod(&file, mode)?;
    }
    file.write_all(content)
}

fn make_folders(path: &Path, recording: &mut Recording) -> io::Result<()> {
    match disk::state(path)? {
        State::Folder { .. } => Ok(()),
        State::Absent => {
            make_folders(path.parent().ok_or(io::ErrorKind::NotFound)?, recording)?;
            let mode = Mode::from_raw_mode(0o777);
            change(recording, Intent::Create(path), |folder, name| rustix::fs::mkdirat(folder, name, mode))
        }
        _ => Err(io::Error::other(format!("{} is not a folder", path.display()))),
    }
}

fn change<T>(
    recording: &mut Recording,
    intent: Intent,
    make: impl Fn(&std::os::fd::OwnedFd, &std::ffi::OsStr) -> rustix::io::Result<T>,
) -> io::Result<T> {
    recording.before(intent).map_err(io::Error::other)?;
    Ok(disk::at(intent.path(), make).inspect_err(|_| recording.cancel())?)
}
