//! The specifier of a `Read(...)` or `Edit(...)` rule: a gitignore-style pattern below an anchor.

use std::path::{Component, Path, PathBuf};

use super::Source;
use crate::facts::Facts;
use crate::glob::{Case, name_matches};
use crate::path::ResolvedPath;
use crate::secret_files::{DEPENDENCY_FOLDERS, holds_only_packages};

/// The states of a match are the bits of one word.
const MAX_SEGMENTS: usize = 62;
const ANY_DEPTH: &str = "**";
/// What people write for the project's folder.
const PROJECT_VARIABLES: &[&str] = &["$PWD/", "${PWD}/", "$CLAUDE_PROJECT_DIR/", "${CLAUDE_PROJECT_DIR}/"];

/// A pattern for paths. Matching a folder covers all below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PathPattern {
    roots: Vec<PathBuf>,
    segments: Vec<String>,
    case: Case,
    /// Where the pattern's literal start leads, if that is a link, and how many segments that start has.
    linked: Option<(PathBuf, usize)>,
}

impl PathPattern {
    /// A deny or ask (`generous`) ignores case, and its short patterns match at any depth.
    pub(crate) fn parse(specifier: &str, source: &Source, generous: bool) -> Result<Self, String> {
        let root = [ResolvedPath::already_real("/")];
        let in_project = PROJECT_VARIABLES.iter().find_map(|project| specifier.strip_prefix(project));
        let home_relative = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| specifier.strip_prefix(home));
        let (anchors, rest, anchored): (&[ResolvedPath], _, _) =
            if let Some(rest) = specifier.strip_prefix("//") {
                (&root, rest, true)
            } else if let Some(rest) = home_relative.or((specifier == "~").then_some("")) {
                (std::slice::from_ref(&source.home), rest, true)
            } else if let Some(rest) = in_project.filter(|_| generous) {
                (&source.working, rest, true)
            } else if generous && source.is_in_home(specifier) {
                // One slash starts at the anchor, where no such folder will be.
                (&root, specifier, true)
            } else if let Some(rest) = specifier.strip_prefix('/') {
                (std::slice::from_ref(source.anchor()), rest, true)
            } else if generous {
                (&source.working, specifier, false)
            } else {
                (source.working.get(..1).unwrap_or_default(), specifier, specifier.starts_with("./"))
            };
        let mut roots: Vec<PathBuf> =
            anchors.iter().flat_map(|a| [a.real(), a.written()]).map(Path::to_path_buf).collect();
        roots.dedup();
        let mut segments: Vec<String> = Vec::new();
        let mut climbs = false;
        for segment in rest.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
            if segment != ".." {
                segments.push(segment.to_owned());
            } else if segments.pop().is_none() {
                climbs = true;
                for root in &mut roots {
                    root.pop();
                }
            }
        }
        let floats = !anchored
            && !climbs
            && (segments.len() == 1 || (generous && segments.get(1..) == Some(&[ANY_DEPTH.to_owned()])));
        while segments.pop_if(|last| last == ANY_DEPTH).is_some() {}
        if floats && !segments.is_empty() {
            segments.insert(0, ANY_DEPTH.to_owned());
        }
        if segments.len() > MAX_SEGMENTS {
            return Err(format!("a path pattern has at most {MAX_SEGMENTS} parts"));
        }
        Ok(Self { roots, segments, case: if generous { Case::Ignored } else { Case::Exact }, linked: None })
    }

    pub(crate) fn exact(self) -> Self {
        Self { case: Case::Exact, ..self }
    }

    /// Makes a pattern that starts at a linked folder also match under the folder's real name.
    pub(crate) fn follow_link(&mut self, facts: &dyn Facts) {
        let literal = self.literal_start();
        let Some(root) = self.roots.first().filter(|_| !literal.is_empty()) else { return };
        let start = ResolvedPath::already_real(root).join(literal.iter().collect::<PathBuf>(), facts);
        if start.real() != start.written() {
            self.linked = Some((start.real().to_path_buf(), literal.len()));
        }
    }

    pub(crate) fn matches(&self, path: &Path) -> bool {
        self.forms().any(|(root, segments)| {
            path.strip_prefix(root)
                .is_ok_and(|below| states_after(segments, below, self.case) & (1 << segments.len()) != 0)
        })
    }

    /// False only if the pattern matches neither the folder nor anything in it.
    pub(crate) fn may_match_within(&self, folder: &Path) -> bool {
        self.forms().any(|(root, segments)| {
            root.starts_with(folder)
                || folder.strip_prefix(root).is_ok_and(|below| states_after(segments, below, self.case) != 0)
        })
    }

    /// A name or an extension that the last part of the pattern needs, so that every matching path has it.
    pub(crate) fn keyword(&self) -> Option<&str> {
        let last = self.segments.last().filter(|_| self.linked.is_none())?;
        let extension = || last.rsplit_once('.').map(|(_, extension)| extension);
        let word = if is_literal(last) { last } else { extension()? };
        // A dot inside a class or among choices begins no extension.
        (word.is_ascii() && is_literal(word) && !word.contains([']', '}'])).then_some(word)
    }

    /// Each literal place at or below which the pattern matches, and whether wildcards follow.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = (PathBuf, bool)> {
        self.forms().map(|(root, segments)| {
            let literal = segments.iter().take_while(|segment| is_literal(segment));
            (root.join(literal.collect::<PathBuf>()), !segments.iter().all(|segment| is_literal(segment)))
        })
    }

    /// Whether the path lies in a dependency folder that the pattern reaches only by looking at any depth.
    pub(crate) fn floats_into_dependency(&self, path: &Path, source: &Source) -> bool {
        let projects = || source.working.iter().map(ResolvedPath::real);
        let is_dependency = |folder: &&Path| {
            let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            // Outside the project, `vendor` may well be the user's own.
            DEPENDENCY_FOLDERS.contains(&name)
                && (holds_only_packages(name) || projects().any(|top| folder.starts_with(top)))
                && !projects().any(|top| top.starts_with(folder))
        };
        let is_meant =
            |folder| self.matches(folder) || self.anchors().any(|(start, _)| start.starts_with(folder));
        let names_one =
            |segment: &String| DEPENDENCY_FOLDERS.iter().any(|name| name.eq_ignore_ascii_case(segment));
        self.segments.iter().any(|segment| segment == ANY_DEPTH)
            && !self.segments.iter().any(names_one)
            && path.ancestors().skip(1).filter(is_dependency).any(|folder| !is_meant(folder))
    }

    /// Whether a file of this name can be the highest that matches.
    pub(crate) fn may_name(&self, name: &str) -> bool {
        self.forms().any(|(root, segments)| match segments.last() {
            Some(last) => segment_matches(last, name, self.case),
            None => root.file_name().is_some_and(|last| last == name),
        })
    }

    /// Whether this matches everything that `other` does, as far as that is plain to see.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        (self.roots.first() == other.roots.first() && self.segments == other.segments)
            || other.anchors().all(|(start, _)| self.matches(&start))
    }

    fn forms(&self) -> impl Iterator<Item = (&Path, &[String])> {
        let linked = self
            .linked
            .iter()
            .filter_map(|(real, skipped)| Some((real.as_path(), self.segments.get(*skipped..)?)));
        self.roots.iter().map(|root| (root.as_path(), self.segments.as_slice())).chain(linked)
    }

    fn literal_start(&self) -> &[String] {
        let length = self.segments.iter().take_while(|segment| is_literal(segment)).count();
        self.segments.get(..length).unwrap_or_default()
    }
}

fn is_literal(segment: &str) -> bool {
    !segment.contains(['*', '?', '[', '\\', '{'])
}

/// A deny or ask, which ignores case, also takes `*.{pem,key}` for its choices.
fn segment_matches(segment: &str, name: &str, case: Case) -> bool {
    let choices = || segment.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
    name_matches(segment, name, case)
        || choices().filter(|(_, (choices, _))| case == Case::Ignored && choices.contains(',')).is_some_and(
            |(start, (choices, end))| {
                choices
                    .split(',')
                    .any(|choice| name_matches(&[start, choice.trim(), end].concat(), name, case))
            },
        )
}

/// How far the segments match the path. Bit `n` means that `n` are matched; all, if the path or an ancestor matches.
fn states_after(segments: &[String], path: &Path, case: Case) -> u64 {
    let skip_any_depth = |mut states: u64| {
        for (at, segment) in segments.iter().enumerate() {
            if segment == ANY_DEPTH && states & (1 << at) != 0 {
                states |= 2 << at;
            }
        }
        states
    };
    let done = 1 << segments.len();
    let mut states = skip_any_depth(1);
    for name in path.components().map(Component::as_os_str) {
        if states == 0 || states & done != 0 {
            break;
        }
        let name = name.to_string_lossy();
        let mut next = 0;
        for (at, segment) in segments.iter().enumerate().filter(|(at, _)| states & (1 << at) != 0) {
            if segment == ANY_DEPTH {
                next |= 1 << at;
            } else if *segment == name || segment_matches(segment, &name, case) {
                next |= 2 << at;
            }
        }
        states = skip_any_depth(next);
    }
    states
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::Folders;

    fn matches(specifier: &str, generous: bool, path: &str) -> bool {
        let folders = Folders::new(ResolvedPath::already_real("/h"), ResolvedPath::already_real("/p/w"));
        PathPattern::parse(specifier, &Source::program(&folders), generous).unwrap().matches(Path::new(path))
    }

    #[test]
    fn patterns_match_as_a_deny_and_as_an_allow() {
        for (specifier, path, as_deny, as_allow) in [
            (".env", "/p/w/a/b/.env", true, true),
            (".env", "/h/.env", false, false),
            (".env", "/p/w/.ENV", true, false),
            ("./dot.txt", "/p/w/a/dot.txt", true, false),
            ("./dot.txt", "/p/w/dot.txt", true, true),
            ("secrets/**", "/p/w/a/secrets/k", true, false),
            ("secrets/**", "/p/w/secrets/a/k", true, true),
            ("a/b/**", "/p/w/x/a/b/c", false, false),
            ("dir", "/p/w/dir/a/b", true, true),
            ("star/*", "/p/w/star/a/b", true, true),
            ("/docs/*.md", "/p/w/docs/api/a.md", false, false),
            ("/a/**/z", "/p/w/a/z", true, true),
            ("/a/**/z", "/p/w/a/b/c/z", true, true),
            ("**/.env*", "/p/w/app.environment.ts", false, false),
            ("//data/**", "/p/w/data/a", false, false),
            ("//data/**", "/data/a", true, true),
            ("~/notes/**", "/h/notes/a", true, true),
            ("../shared/**", "/p/shared/a", true, true),
            ("../shared/**", "/p/x/shared/a", false, false),
            ("./**", "/p/w/a", true, true),
            ("**", "/p/other", false, false),
            ("*.{pem,crt}", "/p/w/a/b.crt", true, false),
            ("/{a,b}/c", "/p/w/b/c", true, false),
            ("$CLAUDE_PROJECT_DIR/a", "/p/w/a", true, false),
            ("/app/[id]/page.tsx", "/p/w/app/[id]/page.tsx", true, true),
        ] {
            assert_eq!(matches(specifier, true, path), as_deny, "deny {specifier} on {path}");
            assert_eq!(matches(specifier, false, path), as_allow, "allow {specifier} on {path}");
        }
    }
}
