//! The folders that a settings file lets commands write.

use std::path::PathBuf;

use hexward_env::Places;

use crate::document::Document;
use crate::keys::permissions::ADDITIONAL_DIRECTORIES;
use crate::keys::sandbox::ALLOW_WRITE;

const KEYS: [&str; 2] = [ADDITIONAL_DIRECTORIES.path, ALLOW_WRITE.path];

/// A relative path is taken from both places where it can start, since one too many does no harm.
pub(super) fn named_in(document: &Document, places: &Places) -> Vec<PathBuf> {
    let lists = document.entries.iter().filter(|entry| KEYS.contains(&entry.key.path));
    let paths = lists.filter_map(|entry| entry.value.as_array()).flatten().filter_map(|path| path.as_str());
    paths
        .map(|path| path.trim_end_matches("/**"))
        .flat_map(|path| match path.strip_prefix('~') {
            Some(below) => vec![places.home().join(below.trim_start_matches('/'))],
            None => vec![places.worktree().join(path), document.source.anchor().real().join(path)],
        })
        .collect()
}
