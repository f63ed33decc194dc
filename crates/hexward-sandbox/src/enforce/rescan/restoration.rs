//! Undoing what a command has done at guarded names.

use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use hexward_core::path::Access;
use hexward_env::files::{make_private_folder, remove_tree};
use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;

use super::inventory::{EntryState, Inventory, unlock};
use crate::enforce::write_policy::WritePolicy;
use crate::plan::survey::{Repository, SearchRecord};
use crate::report::Reporter;
use crate::tree;
use crate::tree::{Place, content_of};

pub(super) struct Restoration<'a> {
    pub(super) write_policy: &'a WritePolicy,
    pub(super) before: &'a Inventory,
    /// For a command whose hexward was killed, the seconds in which it ran. Later changes are a person's.
    pub(super) during: Option<RangeInclusive<i64>>,
    pub(super) quarantine: &'a Path,
    pub(super) reporter: &'a Reporter,
}

impl Restoration<'_> {
    /// Returns the first path at which something had to be done.
    pub(super) fn carry_out(&self, search_record: &SearchRecord) -> Option<std::path::PathBuf> {
        let mut first = None;
        let after = self.before.after(self.write_policy, search_record);
        let mut repository = self.write_policy.repository.clone();
        let checkouts = after.0.keys().filter(|path| path.ends_with(".git")).filter_map(|path| path.parent());
        checkouts.for_each(|top| repository.add_checkout(top));
        let changed = after.0.iter().filter(|(path, thing)| self.before.0.get(*path) != Some(thing));
        // Without its `HEAD` a folder is no repository, and what lies beside that is not guarded.
        let (heads, others): (Vec<_>, Vec<_>) = changed.partition(|(_, thing)| **thing == EntryState::Head);
        for (path, thing) in heads.into_iter().chain(others).filter(|(path, _)| self.is_commands(path)) {
            let Some(place) = self.place(path).filter(|place| place.found.is_some()) else { continue };
            if let Some(grounds) = self.offence(&place, thing, &repository) {
                first.get_or_insert_with(|| path.clone());
                let outcome = match self.move_aside(&place) {
                    Ok(()) => "It has been moved to the folder `quarantine` of hexward's state".to_owned(),
                    Err(error) => format!("It could not be moved aside ({error}), so remove it yourself"),
                };
                let restored = if self.put_back(&place) { ", and the earlier one is back" } else { "" };
                self.reporter.alert(format!(
                    "{} was written while a command ran in the sandbox, against {grounds}. {outcome}{restored}.",
                    path.display()
                ));
            }
        }
        let gone = self.before.0.iter().filter(|(path, thing)| match thing {
            _ if after.0.contains_key(*path) => false,
            EntryState::Link(_) => true,
            _ => self.write_policy.repository.owns(path),
        });
        for (path, _) in gone.filter(|(path, _)| path.parent().is_some_and(|folder| self.is_commands(folder)))
        {
            let Some(place) = self.place(path) else { continue };
            if (place.found.is_none() || self.move_aside(&place).is_ok()) && self.put_back(&place) {
                first.get_or_insert_with(|| path.clone());
                self.reporter.alert(format!(
                    "the protected {} was removed while a command ran in the sandbox, and has been put back.",
                    path.display()
                ));
            }
        }
        first
    }

    fn place(&self, path: &Path) -> Option<Place> {
        self.write_policy.tree.at(path.into()).ok()
    }

    fn is_commands(&self, path: &Path) -> bool {
        let Some(during) = &self.during else { return true };
        let changed = |path: &Path| path.symlink_metadata().map_or(0, |found| found.ctime());
        // A renamed folder gets a new change time, and what is in it does not.
        changed(path) <= *during.end() && path.ancestors().take(2).any(|path| during.contains(&changed(path)))
    }

    /// The rule that a new or changed thing breaks, if any.
    fn offence(&self, place: &Place, thing: &EntryState, repository: &Repository) -> Option<String> {
        let (write_policy, path) = (self.write_policy, place.path.as_path());
        let obstacle = || write_policy.obstacle(path, Access::Write);
        let original = || {
            let original = repository.counterpart_in_worktree(path)?;
            write_policy.obstacle(&original, Access::Write).and_then(|_| self.place(&original))
        };
        let obstacle = match thing {
            EntryState::Mounted(_) => {
                self.reporter.warn(format!(
                    "{} was replaced from outside the sandbox, and was not guarded for the rest of the command",
                    path.display()
                ));
                None
            }
            EntryState::Head => write_policy.obstacle_to_repository(path.parent()?),
            EntryState::Link(_) => obstacle().or_else(|| write_policy.obstacle_to_symlink(path)),
            EntryState::Folder
                if original().and_then(|original| original.kind()) == Some(FileType::Directory) =>
            {
                None
            }
            EntryState::Folder => write_policy.obstacle(path, Access::MakeFolder),
            EntryState::GitsOwn(content) => {
                let old = match self.before.0.get(path) {
                    Some(EntryState::GitsOwn(old)) => old.as_slice(),
                    _ => b"",
                };
                let vetted = match path.ends_with(".git") || path.ends_with("commondir") {
                    true => write_policy.vet_pointer(path, content, old),
                    false => write_policy.vet_config(path, content, old),
                };
                Some(obstacle()?.because(&vetted.err()?))
            }
            EntryState::File(inode) if self.has_moved_with_its_folder(path, *inode) => None,
            // A clone in the worktree gets copies of the worktree's own protected files.
            EntryState::File(_)
                if original()
                    .and_then(|original| content_of(&original))
                    .is_some_and(|content| Some(content) == content_of(place)) =>
            {
                None
            }
            EntryState::File(_) => obstacle(),
        };
        obstacle.map(|obstacle| obstacle.grounds)
    }

    fn has_moved_with_its_folder(&self, path: &Path, inode: u64) -> bool {
        let is_it = |(old, thing): (&std::path::PathBuf, &EntryState)| {
            *thing == EntryState::Mounted(inode)
                && old.file_name() == path.file_name()
                && old.symlink_metadata().is_err()
        };
        self.before.0.iter().any(is_it)
    }

    fn move_aside(&self, place: &Place) -> io::Result<()> {
        make_private_folder(self.quarantine)?;
        let folder = tempfile::Builder::new().prefix("moved-").tempdir_in(self.quarantine)?.keep();
        let kept = folder.join(place.name());
        place.path.ancestors().take(2).for_each(|folder| _ = unlock(self.write_policy, folder));
        match rustix::fs::renameat(&place.folder, place.name(), CWD, &kept) {
            Err(Errno::XDEV) => {}
            moved => return Ok(moved?),
        }
        // The state is on another file system. To be rid of the thing matters more than to keep all of it.
        self.copy(place, &kept, 0);
        match place.kind() {
            Some(FileType::Directory) => remove_tree(&place.path),
            _ => Ok(rustix::fs::unlinkat(&place.folder, place.name(), rustix::fs::AtFlags::empty())?),
        }
    }

    fn copy(&self, place: &Place, to: &Path, depth: usize) {
        if let Some(content) = content_of(place) {
            let _ = fs::write(to, content);
        } else if place.kind() == Some(FileType::Directory) && depth < 16 && fs::create_dir(to).is_ok() {
            let inside = fs::read_dir(&place.path).into_iter().flatten().flatten();
            for inner in inside.filter_map(|entry| self.place(&entry.path())) {
                self.copy(&inner, &to.join(inner.name()), depth + 1);
            }
        }
    }

    /// False if nothing that can be made again was there before.
    fn put_back(&self, place: &Place) -> bool {
        match self.before.0.get(&place.path) {
            Some(EntryState::Link(target)) => {
                rustix::fs::symlinkat(target, &place.folder, place.name()).is_ok()
            }
            Some(EntryState::GitsOwn(content)) => {
                tree::replace(place, &mut content.as_slice(), Mode::RUSR | Mode::WUSR).is_ok()
            }
            _ => false,
        }
    }
}
