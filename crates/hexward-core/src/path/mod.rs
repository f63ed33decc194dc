//! Paths as they are judged: in every spelling that leads to the file.

mod folders;
pub(crate) mod skills;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Component, Path, PathBuf};

pub use folders::Folders;
use serde::{Deserialize, Serialize};

use crate::facts::{Entry, Facts};

/// The kernel gives up after as many links.
const MAX_LINKS: usize = 40;

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// Its name or metadata is seen, not its content.
    List,
    /// Its content is read.
    Read,
    /// An empty folder is made there.
    MakeFolder,
    /// It is created, changed or replaced.
    Write,
    /// It is deleted or moved away, with all below it.
    Remove,
}

impl Access {
    /// Whether the file system is different afterwards.
    pub fn changes(self) -> bool {
        !matches!(self, Self::List | Self::Read)
    }

    /// The word with which a sentence about it begins.
    pub fn title(self) -> &'static str {
        match self {
            Self::List => "Listing",
            Self::Read => "Reading",
            Self::MakeFolder => "Creating",
            Self::Write => "Writing",
            Self::Remove => "Removing",
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title().to_ascii_lowercase())
    }
}

/// An absolute path, as it was written and as the kernel would resolve it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolvedPath {
    written: PathBuf,
    real: PathBuf,
    /// The other names passed on the way, link by link. Only a deny or an ask looks at them.
    passed: Vec<PathBuf>,
}

impl ResolvedPath {
    /// Resolves an absolute path: links first, also dangling ones, then `..`.
    pub fn new(path: &Path, facts: &dyn Facts) -> Self {
        Self::already_real("/").join(path, facts)
    }

    /// A path that is known to be absolute and free of links, such as an entry of a resolved folder.
    pub fn already_real(path: impl Into<PathBuf>) -> Self {
        let real: PathBuf = path.into();
        let real = if is_tidy(&real) { real } else { real.components().collect() };
        Self { written: real.clone(), real, passed: Vec::new() }
    }

    /// Resolves `path` as a process whose working folder is `self` would.
    pub fn join(&self, path: impl AsRef<Path>, facts: &dyn Facts) -> Self {
        self.resolve(path.as_ref(), true, facts)
    }

    /// As [`join`](Self::join), but a link at the end is the thing meant, as for `rm` and `mv`.
    pub(crate) fn join_entry(&self, path: impl AsRef<Path>, facts: &dyn Facts) -> Self {
        self.resolve(path.as_ref(), false, facts)
    }

    /// As [`join`](Self::join), with a leading `~` standing for `home`.
    pub fn join_with_home(&self, path: &str, home: &Self, facts: &dyn Facts) -> Self {
        match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => home.join(rest.trim_start_matches('/'), facts),
            None => self.join(path, facts),
        }
    }

    /// The path as written, made absolute and without `.` and `..`.
    pub fn written(&self) -> &Path {
        &self.written
    }

    /// The path with no link in it.
    pub fn real(&self) -> &Path {
        &self.real
    }

    /// Every name that leads to the file. A deny or an ask applies if any of them matches.
    pub fn spellings(&self) -> impl Iterator<Item = &Path> {
        let real = (self.real != self.written).then_some(self.real.as_path());
        std::iter::once(self.written.as_path()).chain(real).chain(self.passed.iter().map(PathBuf::as_path))
    }

    /// Whether both spellings lie in `folder`, as an allow needs.
    pub(crate) fn is_within(&self, folder: &Self) -> bool {
        is_below(&self.real, &folder.real)
            && (is_below(&self.written, &folder.real) || is_below(&self.written, &folder.written))
    }

    fn resolve(&self, path: &Path, follow_last: bool, facts: &dyn Facts) -> Self {
        let mut passed = Vec::new();
        let mut written = tidied(&self.real, path);
        if self.written != self.real {
            // A working folder that was reached through a link stands for its target.
            let through_link = tidied(&self.written, path);
            if path.is_absolute() {
                written = self.without_linked_prefix(&written).unwrap_or(written);
            }
            passed.extend((through_link != written).then_some(through_link));
        }
        let real = follow_links(&self.real, path, follow_last, facts, &mut passed);
        passed.retain(|name| *name != written && *name != real);
        Self { written, real, passed }
    }

    fn without_linked_prefix(&self, path: &Path) -> Option<PathBuf> {
        let (mut written, mut real) = (self.written.as_path(), self.real.as_path());
        while written.file_name().is_some() && written.file_name() == real.file_name() {
            (written, real) = (written.parent()?, real.parent()?);
        }
        Some(tidied(real, path.strip_prefix(written).ok()?))
    }
}

impl fmt::Display for ResolvedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.written.display())?;
        if self.real != self.written {
            write!(f, " (which is {})", self.real.display())?;
        }
        Ok(())
    }
}

/// `Path::starts_with` for tidy paths. It runs many times for each file, so it compares bytes.
pub fn is_below(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/") || folder == b"/")
}

/// Whether the path has no doubled or final slash and no `.`, on which [`is_below`] relies.
fn is_tidy(path: &Path) -> bool {
    path.as_os_str()
        .as_encoded_bytes()
        .split(|byte| *byte == b'/')
        .skip(1)
        .all(|name| !matches!(name, b"" | b"."))
}

/// `path` from `base`, with `.` and `..` taken by their text alone.
pub fn tidied(base: &Path, path: &Path) -> PathBuf {
    let mut result = base.to_path_buf();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                result.pop();
            }
            other => result.push(other),
        }
    }
    result
}

fn follow_links(
    base: &Path,
    path: &Path,
    follow_last: bool,
    facts: &dyn Facts,
    passed: &mut Vec<PathBuf>,
) -> PathBuf {
    let mut real = base.to_path_buf();
    let mut pending: Vec<OsString> = names_last_first(path).collect();
    let mut links = 0;
    // Below a missing name there is nothing to look up.
    let mut missing_depth = 0usize;
    while let Some(name) = pending.pop() {
        if name == ".." {
            real.pop();
            missing_depth = missing_depth.saturating_sub(1);
            continue;
        }
        real.push(&name);
        if missing_depth > 0 {
            missing_depth += 1;
        } else if name != "/" && !is_below(base, &real) && (follow_last || !pending.is_empty()) {
            match facts.entry(&real) {
                Entry::Link(target) if links < MAX_LINKS => {
                    links += 1;
                    passed.push(tidied(&real, &pending.iter().rev().collect::<PathBuf>()));
                    real.pop();
                    pending.extend(names_last_first(&target));
                }
                Entry::Missing => missing_depth = 1,
                _ => {}
            }
        }
    }
    real
}

fn names_last_first(path: &Path) -> impl Iterator<Item = OsString> {
    path.components()
        .rev()
        .filter(|part| *part != Component::CurDir)
        .map(Component::as_os_str)
        .map(OsStr::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) struct Links(pub(super) &'static [(&'static str, &'static str)]);

    impl Facts for Links {
        fn entry(&self, path: &Path) -> Entry {
            let link = self.0.iter().find(|(name, _)| Path::new(name) == path);
            link.map_or(Entry::Folder, |(_, target)| Entry::Link(target.into()))
        }

        fn list(&self, _: &Path) -> Vec<(OsString, Entry)> {
            Vec::new()
        }
    }

    #[test]
    fn dot_dot_applies_after_the_link() {
        let path = ResolvedPath::new(Path::new("/w/sub/../a"), &Links(&[("/w/sub", "/h/area/inner")]));
        assert_eq!((path.written(), path.real()), (Path::new("/w/a"), Path::new("/h/area/a")));
    }

    #[test]
    fn every_name_in_a_chain_of_links_is_kept() {
        let path = ResolvedPath::new(Path::new("/w/a"), &Links(&[("/w/a", ".env"), ("/w/.env", "conf/x")]));
        assert_eq!(path.spellings().collect::<Vec<_>>(), ["/w/a", "/w/conf/x", "/w/.env"].map(Path::new));
    }

    #[test]
    fn a_loop_of_links_ends() {
        assert_eq!(ResolvedPath::new(Path::new("/a"), &Links(&[("/a", "/a")])).real(), Path::new("/a"));
    }

    #[test]
    fn removing_means_the_link_itself() {
        let path = ResolvedPath::already_real("/w").join_entry("a", &Links(&[("/w/a", "/etc/x")]));
        assert_eq!(path.real(), Path::new("/w/a"));
    }
}
