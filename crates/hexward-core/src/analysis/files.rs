//! The files that a step names, and those that it reaches without naming them.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use crate::facts::{Entry, Facts};
use crate::glob::{Case, name_matches};
use crate::path::{Access, ResolvedPath};

/// A walk that skips ignored files asks git for them once it has seen this many names, or has a hit.
const NAMES_BEFORE_ASKING_GIT: usize = 2000;

/// A file that a step names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileUse {
    /// What is done to it.
    pub access: Access,
    /// Which file.
    pub target: Target,
    /// Whether the shell opens it, not the program.
    pub redirect: bool,
    /// Which files of a tree are meant, if not all.
    pub(crate) filter: Option<Arc<Filter>>,
    /// Git changes it as part of a checkout or merge. Only the built-in denies look at that.
    pub(crate) by_checkout: bool,
}

/// Which files are meant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Target {
    /// This one.
    Path(ResolvedPath),
    /// This one and all below it.
    Tree(ResolvedPath),
    /// What a glob matches now, below its literal folder.
    Glob(ResolvedPath, Vec<ResolvedPath>),
    /// Those at or below this one that a search picks.
    Found(ResolvedPath),
    /// Not known before it runs; the source text.
    Hidden(String),
}

/// What a search leaves out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// If there are any, a name must match one of them.
    pub(crate) names: Vec<(String, Case)>,
    pub(crate) excluded: Vec<String>,
    pub(crate) excluded_folders: Vec<String>,
    pub(crate) max_depth: Option<usize>,
    pub(crate) only_folders: bool,
    pub(crate) only_empty: bool,
    pub(crate) skips_hidden: bool,
    pub(crate) skips_ignored: bool,
    pub(crate) follows_links: bool,
    /// Folders left out only at the top.
    pub(crate) excluded_top: Vec<String>,
    /// The search has further conditions, so it may pick fewer files than this says.
    pub(crate) is_rough: bool,
}

/// The result of looking through the files that a use reaches.
pub(crate) enum Reached<T> {
    Nothing,
    Hit(T),
    /// There are too many to look at.
    TooMany,
}

impl Filter {
    /// What a host's search tool looks at, given its `glob`.
    pub(crate) fn of_search_tool(glob: Option<&str>) -> Self {
        let names = glob.and_then(names_of_glob).unwrap_or_default();
        let names: Vec<_> = names.into_iter().map(|name| (name, Case::Ignored)).collect();
        Self { skips_ignored: glob.is_none() || !names.is_empty(), names, ..Self::default() }
    }

    fn picks(&self, name: &str, is_folder: bool) -> bool {
        (is_folder || !self.only_folders)
            && (self.names.is_empty()
                || self.names.iter().any(|(pattern, case)| name_matches(pattern, name, *case)))
            && !self.excluded.iter().any(|pattern| name_matches(pattern, name, Case::Exact))
    }

    fn skips(&self, name: &str, is_folder: bool) -> bool {
        // What skips ignored files skips git's own too. Naming a pattern makes a search look at hidden files that match it.
        self.skips_ignored && name == ".git"
            || self.skips_hidden
                && name.starts_with('.')
                && (self.names.is_empty() || !self.picks(name, is_folder))
            || is_folder
                && self.excluded_folders.iter().any(|pattern| name_matches(pattern, name, Case::Exact))
    }
}

/// The patterns for a file's name in a glob such as `src/*.{ts,tsx}`. `None` if it may pick any name.
fn names_of_glob(glob: &str) -> Option<Vec<String>> {
    let choices = glob.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
    let globs: Vec<String> = match choices {
        Some((start, (choices, end))) => {
            choices.split(',').map(|choice| [start, choice, end].concat()).collect()
        }
        None => vec![glob.to_owned()],
    };
    let name = |glob: &String| {
        let name = glob.rsplit('/').next().filter(|name| !name.is_empty())?;
        (!glob.contains(['{', '!', ',', ' '])).then(|| name.to_owned())
    };
    globs.iter().map(name).collect()
}

impl FileUse {
    pub(crate) fn new(access: Access, target: Target) -> Self {
        Self { access, target, redirect: false, filter: None, by_checkout: false }
    }

    /// Whether the files are picked by a search that does not say, by their names, which ones it means.
    pub(crate) fn is_vague(&self) -> bool {
        let (is_rough, has_names) =
            self.filter.as_ref().map_or((false, false), |filter| (filter.is_rough, !filter.names.is_empty()));
        is_rough || matches!(self.target, Target::Found(_)) && !has_names
    }

    /// The path that the call spells out, which a deny rule refuses outright.
    pub fn named(&self) -> Option<&ResolvedPath> {
        match &self.target {
            Target::Path(path) | Target::Tree(path) => Some(path),
            Target::Glob(..) | Target::Found(_) | Target::Hidden(_) => None,
        }
    }

    /// The paths that must all be allowed for the use to be. None for a hidden file.
    pub fn roots(&self) -> impl Iterator<Item = &ResolvedPath> {
        let (root, matches) = match &self.target {
            Target::Path(path) | Target::Tree(path) | Target::Found(path) => (Some(path), &[][..]),
            Target::Glob(folder, matches) => (matches.is_empty().then_some(folder), matches.as_slice()),
            Target::Hidden(_) => (None, &[][..]),
        };
        root.into_iter().chain(matches)
    }

    /// The first answer of `test` for a file that is reached without being named. Each name uses up `budget`.
    pub(crate) fn reached<T>(
        &self,
        facts: &dyn Facts,
        budget: &mut usize,
        test: &mut dyn FnMut(&ResolvedPath) -> Option<T>,
    ) -> Reached<T> {
        let everything = Filter::default();
        let filter = self.filter.as_deref().unwrap_or(&everything);
        let root = match &self.target {
            Target::Glob(_, matches) => {
                return matches.iter().find_map(test).map_or(Reached::Nothing, Reached::Hit);
            }
            Target::Tree(root) | Target::Found(root) => root,
            Target::Path(_) | Target::Hidden(_) => return Reached::Nothing,
        };
        if matches!(self.target, Target::Found(_)) && facts.entry(root.real()) == Entry::File {
            return test(root).map_or(Reached::Nothing, Reached::Hit);
        }
        let mut ignored: Option<HashSet<_>> = None;
        let mut seen = 0;
        let mut entered = HashSet::new();
        // Breadth first, since what is protected mostly lies near the top.
        let mut folders = VecDeque::from([(root.real().to_path_buf(), 1)]);
        while let Some((folder, depth)) = folders.pop_front() {
            for (name, entry) in facts.list(&folder) {
                let Some(left) = budget.checked_sub(1) else { return Reached::TooMany };
                (*budget, seen) = (left, seen + 1);
                let path = match entry {
                    Entry::Link(_) if filter.follows_links => {
                        ResolvedPath::already_real(&folder).join(&name, facts)
                    }
                    _ => ResolvedPath::already_real(folder.join(&name)),
                };
                let is_folder = entry == Entry::Folder
                    || path.real() != path.written() && facts.entry(path.real()) == Entry::Folder;
                let name = name.to_string_lossy();
                if filter.skips(&name, is_folder)
                    || depth == 1 && filter.excluded_top.iter().any(|top| *top == name)
                {
                    continue;
                }
                // Reading passes through folders, and opens only files.
                let counts = filter.picks(&name, is_folder) && !(is_folder && self.access == Access::Read);
                let hit = counts.then(|| test(&path)).flatten();
                if filter.skips_ignored && (hit.is_some() || seen > NAMES_BEFORE_ASKING_GIT) {
                    let ignored =
                        ignored.get_or_insert_with(|| facts.ignored_below(root.real()).into_iter().collect());
                    let mut upward = path.written().ancestors().take(depth);
                    if upward.any(|part| ignored.contains(part)) && (is_folder || filter.names.is_empty()) {
                        continue;
                    }
                }
                if let Some(hit) = hit {
                    return Reached::Hit(hit);
                }
                let is_new = path.real() == path.written() || entered.insert(path.real().to_path_buf());
                if is_folder && is_new && filter.max_depth.is_none_or(|most| depth < most) {
                    folders.push_back((path.real().to_path_buf(), depth + 1));
                }
            }
        }
        Reached::Nothing
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) | Self::Tree(path) => path.fmt(f),
            Self::Glob(folder, _) | Self::Found(folder) => write!(f, "files in {folder}"),
            Self::Hidden(text) => write!(f, "`{}`", crate::text::shortened(text, 80)),
        }
    }
}
