//! Bringing what the layers show into the store, and letting through what needs no review.

use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hexward_core::builtin::BuiltinDeny::GitConfig;
use hexward_core::path::Access;
use hexward_undo::held::{Entry, Version, Waiting};
use rustix::fs::{FileType, Mode};
use rustix::io::Errno;

use super::super::Broker;
use super::layers::{Layer, read_whole};
use crate::enforce::hiding::checkout_around;
use crate::tree::{self, Place};

/// So soon after a change, commands that start see it, and a kill no longer loses it.
const DELAY: Duration = Duration::from_millis(200);

/// Collecting takes at most one part in this many of the time.
const SHARE: u32 = 10;

/// A path at which the command has asked for a change that is held.
pub(super) struct Touched {
    /// As in an [`Entry`].
    base: Version,
    stand_in: Option<Version>,
    is_git_config: bool,
    /// What the command saw at the last collection, or at first.
    last: Version,
    /// What earlier commands left there has been in a layer, and does not belong in another.
    pub(super) has_had_layer: bool,
}

impl Broker {
    /// Notes what the host has at a path that is about to change. Whatever it has later is a person's edit.
    pub(super) fn touch(&mut self, path: &Path) -> io::Result<()> {
        self.held
            .collect_at
            .get_or_insert_with(|| Instant::now() + DELAY.max(self.held.collecting_takes * SHARE));
        if self.held.touched.contains_key(path) {
            // With its layer gone, the command has seen the host's own again.
            let is_hosts = !self.held.covers(path) && !self.held.spared.contains(path);
            return if is_hosts { self.note_new_base(path) } else { Ok(()) };
        }
        let obstacle = self.write_policy.obstacle(path, Access::Write);
        let is_git_config = obstacle.is_some_and(|obstacle| obstacle.builtin == Some(GitConfig));
        let (base, stand_in, last) = match self.held.earlier.get(path) {
            Some(entry) => (entry.base.clone(), entry.stand_in.clone(), entry.held.clone()),
            None => {
                let base = self.base_of(path, is_git_config)?;
                let stand_in =
                    self.stand_in(path).map(|(content, is_executable)| Version::of(content, is_executable));
                let stand_in =
                    stand_in.filter(|shown| matches!(base, Version::File { .. }) && *shown != base);
                (base.clone(), stand_in.clone(), stand_in.unwrap_or(base))
            }
        };
        self.held
            .touched
            .insert(path.into(), Touched { base, stand_in, is_git_config, last, has_had_layer: false });
        Ok(())
    }

    /// The host has something else at a touched path, and that is no person's edit.
    pub(in super::super) fn note_new_base(&mut self, path: &Path) -> io::Result<()> {
        let base =
            self.base_of(path, self.held.touched.get(path).is_some_and(|touched| touched.is_git_config))?;
        if let Some(touched) = self.held.touched.get_mut(path) {
            // Nothing is ever seen as that, so the entry is made anew.
            (touched.base, touched.last) = (base, Version::Special);
        }
        Ok(())
    }

    /// The content of a configuration is kept, to tell later which keys are the held ones.
    fn base_of(&self, path: &Path, is_git_config: bool) -> io::Result<Version> {
        match Version::on_host(path)? {
            Version::File { is_executable, .. } if is_git_config => self
                .held
                .store
                .keep(&read_whole(tree::open_regular(&Place::on_host(path.into())?)?)?, is_executable),
            other => Ok(other),
        }
    }

    pub(in super::super) fn collect_if_due(&mut self) {
        if self.held.collect_at.is_some_and(|due| due <= Instant::now()) {
            let began = Instant::now();
            self.collect();
            self.held.collecting_takes = began.elapsed();
        }
    }

    /// To be called when the command has ended, and again after its jobs.
    pub(in super::super) fn settle_held(&mut self) {
        if !self.held.touched.is_empty() {
            self.let_through(Path::new("/"));
        }
        let untold = std::mem::take(&mut self.held.untold);
        if self.held.has_failed {
            // The placeholders must not be in the way of the undo.
            self.held.lease = None;
        } else if !untold.is_empty() {
            self.recorder.announce_held(&Vec::from_iter(untold));
        }
    }

    fn collect(&mut self) {
        self.held.collect_at = None;
        let paths: Vec<PathBuf> =
            self.held.touched.keys().filter(|_| !self.held.has_failed).cloned().collect();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for path in paths {
            match self.news_at(&path, &mut bytes) {
                Ok(news) => entries.extend(news.map(|entry| (path, entry))),
                Err(cause) => return drop(self.cannot_hold(&path, &cause)),
            }
        }
        let Some((first, _)) = entries.first().cloned() else { return };
        let stored = self.held.store.update(entries).and_then(|changes| {
            for change in changes.iter().filter(|change| !change.is_of_folder()) {
                match (&change.before, &change.after) {
                    (Some(before), Some(after)) if self.held.store.holds_same_keys(before, after) => continue,
                    (_, Some(_)) => self.held.untold.insert(change.path.clone()),
                    (_, None) => self.held.untold.remove(&change.path),
                };
            }
            self.recorder.with(|recording| recording.note_held(changes)).map_err(io::Error::other)
        });
        stored.unwrap_or_else(|cause| drop(self.cannot_hold(&first, &cause)));
    }

    /// The path's entry, or that it has none, if the command has changed it since the last collection.
    fn news_at(&mut self, path: &Path, bytes: &mut u64) -> io::Result<Option<Option<Entry>>> {
        let shown = self.shown_at(path)?;
        let Some(touched) = self.held.touched.get_mut(path) else { return Ok(None) };
        let (now, content) = shown.unwrap_or_else(|| (touched.base.clone(), Vec::new()));
        if std::mem::replace(&mut touched.last, now.clone()) == now {
            return Ok(None);
        }
        // Python leaves one beside each script that it imports, and nobody can review it.
        let is_cache = touched.base == Version::Absent && path.iter().any(|name| name == "__pycache__");
        if is_cache || now == touched.base || Some(&now) == touched.stand_in.as_ref() {
            return Ok(Some(None));
        }
        *bytes += now.size();
        if *bytes > hexward_undo::held::MOST_BYTES {
            return Err(io::Error::other("too much would wait for `hexward review`"));
        } else if matches!(now, Version::File { .. }) {
            self.held.store.keep(&content, now.is_executable())?;
        }
        let mut entry = Entry::new(touched.base.clone(), now, self.recorder.command());
        (entry.stand_in, entry.is_git_config) = (touched.stand_in.clone(), touched.is_git_config);
        if let Some(earlier) =
            self.held.earlier.get(path).filter(|it| self.held.store.holds_same_keys(it, &entry))
        {
            entry.command.clone_from(&earlier.command);
        }
        Ok(Some(Some(entry)))
    }

    /// What the command sees, with a file's content. `None` if that is the host's own.
    fn shown_at(&self, path: &Path) -> io::Result<Option<(Version, Vec<u8>)>> {
        let place = match self.held.layer_over(path) {
            _ if self.held.spared.contains(path) => Err(Errno::NOENT),
            None => return Ok(None),
            Some((top, Layer::Folder(_))) if top == path => return Ok(Some((Version::Folder, Vec::new()))),
            Some(_) => self.held.place(path),
        };
        let place = match place {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                return Ok(Some((Version::Absent, Vec::new())));
            }
            place => place?,
        };
        let version = match place.kind() {
            Some(FileType::RegularFile) => {
                let content = read_whole(tree::open_regular(&place)?)?;
                return Ok(Some((
                    Version::of(&content, tree::mode_of(&place).contains(Mode::XUSR)),
                    content,
                )));
            }
            Some(FileType::Symlink) => {
                let target = rustix::fs::readlinkat(&place.folder, place.name(), Vec::new())?;
                Version::Link(std::ffi::OsString::from_vec(target.into_bytes()).into())
            }
            Some(FileType::Directory) => Version::Folder,
            _ => Version::Absent,
        };
        Ok(Some((version, Vec::new())))
    }

    /// Gives the host those of the command's changes in a folder that need no review.
    pub(super) fn let_through(&mut self, folder: &Path) {
        self.collect();
        let grants = self.write_policy.policy.grants().filter(|(_, grant)| grant.exposure.writes_through());
        let mut tops: Vec<&Path> = grants.map(|(top, _)| top).filter(|top| top.starts_with(folder)).collect();
        tops.extend(self.write_policy.is_allowed(folder).then_some(folder));
        // After any failure they stay held.
        let mut changes =
            self.held.store.waiting(if self.held.has_failed { &[] } else { &tops }).unwrap_or_default();
        let is_waiting = |path: &PathBuf| changes.binary_search_by(|waiting| waiting.path.cmp(path)).is_ok();
        self.held.untold.retain(|path| !path.starts_with(folder) || is_waiting(path));
        let checkouts = changes.iter().filter_map(|waiting| checkout_around(&waiting.path));
        checkouts.for_each(|top| self.write_policy.repository.add_checkout(top));
        changes.retain(|waiting| self.needs_no_review(waiting));
        let mut done = Vec::new();
        if !changes.is_empty() {
            let _ = self.recorder.with(|recording| {
                done = self.held.store.apply(&changes, recording).unwrap_or_default().done;
                Ok(())
            });
        }
        for path in done {
            self.held.untold.remove(&path);
            self.held.spared.remove(&path);
            self.held.layers.remove(&path);
            self.held.touched.remove(&path);
            self.held.earlier.remove(&path);
        }
    }

    /// A change may have gone to a layer only for its neighbours' sake. And a nested checkout may get the worktree's
    /// own protected files, and take them along when it goes.
    fn needs_no_review(&self, Waiting { path, entry, host, doubt }: &Waiting) -> bool {
        let write_policy = &self.write_policy;
        let is_own = self.held.touched.get(path).is_some_and(|touched| touched.last == entry.held);
        let is_copy = |version: &Version| {
            write_policy
                .original_of(path)
                .is_some_and(|original| Version::on_host(&original).is_ok_and(|own| own == *version))
        };
        let is_open = || write_policy.obstacle(path, Access::Write).is_none() && !path.ends_with("HEAD");
        is_own
            && match (host, &entry.held) {
                (_, Version::Absent) if entry.base == *host => {
                    let kind =
                        if *host == Version::Folder { FileType::Directory } else { FileType::RegularFile };
                    let goes = |top: &Path| {
                        self.held.spared.contains(top) && write_policy.repository.is_checkout(top)
                    };
                    write_policy.obstacle_to_removing(path, kind, false).is_none()
                        || (path.ancestors().any(goes) && (kind.is_dir() || is_copy(host)))
                }
                _ if doubt.is_some() => false,
                (Version::Absent, held @ Version::File { .. }) if is_copy(held) => true,
                // An approved call may have built on held content, which nobody has seen.
                (_, Version::File { .. }) => is_open() && !self.held.earlier.contains_key(path),
                _ => false,
            }
    }
}
