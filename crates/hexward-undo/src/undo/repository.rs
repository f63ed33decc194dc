//! Git repositories that have been used since the calls.
//!
//! A later commit needs the objects that a call added, though it changes none of them. Removing those would break it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::disk;
use crate::state::Time;

/// The repositories from whose `objects` one of these paths would be removed.
pub(super) fn losing_objects<'a>(removed: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let stores = removed.filter_map(|path| path.ancestors().find(|folder| folder.ends_with("objects")));
    let folders: BTreeSet<&Path> = stores.filter_map(Path::parent).collect();
    let is_repository =
        |folder: &&Path| disk::state(&folder.join("HEAD")).is_ok_and(|head| head.file().is_some());
    folders.into_iter().filter(is_repository).map(Path::to_owned).collect()
}

/// Whether a reference, a log or an index that the undo does not know has been written after `ended`.
pub(super) fn is_used_since(repository: &Path, ended: Time, is_known: impl Fn(&Path) -> bool) -> bool {
    let is_later = |path: &Path| {
        disk::state(path).is_ok_and(|found| found.file().is_some_and(|file| file.modified > ended))
    };
    let objects = repository.join("objects");
    disk::search(&[repository.into()], &objects).any(|child| !is_known(&child.path) && is_later(&child.path))
}
