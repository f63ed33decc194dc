//! Finds the path that a location of the table stands for.

use std::path::{Path, PathBuf};

use crate::facts::Entry;
use crate::sandbox::scrub;
use crate::sandbox::view::{View, XDG_FOLDERS};

/// The variable and the path below it, in an alternative that begins with one.
pub(super) fn variable_in(alternative: &str) -> Option<(&str, &str)> {
    let rest = alternative.strip_prefix('$')?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

pub(super) struct Locator<'a> {
    pub(super) view: View<'a>,
    pub(super) worktree: &'a Path,
    /// The location of the tool's home, and the text of its settings.
    pub(super) home: &'a str,
    pub(super) settings: &'a str,
}

impl Locator<'_> {
    pub(super) fn find(&self, location: &str) -> Option<PathBuf> {
        let mut alternatives = location.split_whitespace();
        let (first, path) = alternatives.find_map(|one| Some((one, self.expand(one)?)))?;
        let others: Vec<PathBuf> =
            alternatives.filter(|_| first.starts_with('~')).filter_map(|one| self.expand(one)).collect();
        if others.is_empty() || self.exists(&path) {
            return Some(path);
        }
        others.into_iter().find(|other| self.exists(other)).or(Some(path))
    }

    /// Whether a variable of the tool's own names the location.
    pub(super) fn is_moved(&self, location: &str) -> bool {
        let mut variables = location.split_whitespace().filter_map(variable_in);
        variables
            .any(|(name, _)| name != "HOME" && !name.starts_with("XDG_") && self.view.path_in(name).is_some())
            || location.starts_with('.') && self.is_moved(self.home)
    }

    /// What one alternative stands for, if it applies.
    pub(super) fn expand(&self, alternative: &str) -> Option<PathBuf> {
        let below = |folder: PathBuf, rest: &str| if rest.is_empty() { folder } else { folder.join(rest) };
        match alternative.split_at_checked(1)? {
            ("$", _) => match variable_in(alternative)? {
                ("HOME", rest) => Some(self.view.home().real().join(rest)),
                (name, rest) => Some(below(self.view.path_in(name)?, rest)),
            },
            ("@", key) => self.view.absolute(scrub::value_of(self.settings, key)?),
            ("^", name) => {
                self.worktree.ancestors().map(|folder| folder.join(name)).find(|it| self.exists(it))
            }
            (".", rest) => Some(below(self.find(self.home)?, rest.trim_start_matches('/'))),
            ("~", rest) => {
                let rest = rest.trim_start_matches('/');
                let moved = XDG_FOLDERS.iter().find_map(|(usual, variable)| {
                    let inside = Path::new(rest).strip_prefix(usual).ok()?.to_str()?;
                    Some(below(self.view.path_in(variable)?, inside))
                });
                moved.or_else(|| Some(self.view.home().real().join(rest)))
            }
            _ => Some(alternative.into()),
        }
    }

    fn exists(&self, path: &Path) -> bool {
        self.view.entry(&self.view.resolved(path)) != Entry::Missing
    }
}
