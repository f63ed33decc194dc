//! Folders that come or go with what is in them, and so are not reviewed on their own. `all` is sorted by path.

use super::{Version, Waiting};

/// Leaves out the folders that come or go with what is in them.
pub fn without_implied(changes: &[Waiting], all: &[Waiting]) -> Vec<Waiting> {
    let is_implied = |waiting: &Waiting| waiting.is_of_folder() && inside(waiting, all).next().is_some();
    changes.iter().filter(|waiting| !is_implied(waiting)).cloned().collect()
}

fn inside<'a>(folder: &'a Waiting, all: &'a [Waiting]) -> impl Iterator<Item = &'a Waiting> {
    let after = all.iter().skip(all.partition_point(|other| other.path <= folder.path));
    after.take_while(|other| other.path.starts_with(&folder.path))
}

/// Adds the folders that come with any of the chosen changes, or go with the last one.
pub fn with_implied(mut chosen: Vec<Waiting>, all: &[Waiting], applies: bool) -> Vec<Waiting> {
    let is_chosen = |waiting: &Waiting| chosen.binary_search_by(|one| one.path.cmp(&waiting.path)).is_ok();
    let is_implied = |folder: &&Waiting| {
        let mut shown =
            inside(folder, all).filter(|inner| !inner.is_of_folder() || inside(inner, all).next().is_none());
        let follows_any = applies == (folder.entry.held == Version::Folder);
        folder.is_of_folder()
            && inside(folder, all).next().is_some()
            && if follows_any { shown.any(is_chosen) } else { shown.all(is_chosen) }
    };
    let implied: Vec<Waiting> = all.iter().filter(is_implied).cloned().collect();
    chosen.extend(implied);
    chosen.sort_by(|one, other| one.path.cmp(&other.path));
    chosen
}
