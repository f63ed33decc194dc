//! Files of the machine's own `/tmp` that a command names, as when a person has pasted the path of a screenshot.

use std::path::{Path, PathBuf};

use crate::analysis::Step;
use crate::facts::{Entry, Facts};
use crate::path::Folders;

/// Those that the steps only read, and that the session's `/tmp` neither has nor is `shown`.
pub(super) fn named(steps: &[Step], shown: &[PathBuf], folders: &Folders, facts: &dyn Facts) -> Vec<PathBuf> {
    let named =
        || steps.iter().flat_map(|step| &step.files).filter_map(|file| Some((file.named()?, file.access)));
    let is_made = |path: &Path| {
        let mut changed = named().filter(|(_, access)| access.changes()).map(|(changed, _)| changed.real());
        changed.any(|changed| {
            changed.starts_with(path) || (path.starts_with(changed) && changed != Path::new("/tmp"))
        })
    };
    let is_hosts = |path: &&Path| {
        folders.in_session_tmp(path).is_some()
            && *path != Path::new("/tmp")
            && facts.entry(path) == Entry::Missing
            && facts.is_in_hosts_tmp(path)
            && !shown.iter().any(|shown| path.starts_with(shown))
            && !is_made(path)
    };
    named().map(|(path, _)| path.real()).filter(is_hosts).map(Into::into).collect()
}
