//! What several calls have done to each path, taken together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::disk::{self, content};
use crate::record::{Change, Kept, Record, saved_file};
use crate::state::{FileState, State};

/// Where a file's old content is now.
#[derive(Clone, Debug)]
pub(super) enum Source {
    /// In the store.
    Saved(PathBuf),
    /// At this path, if that is still as the calls left it.
    Live(PathBuf, FileState),
}

impl Source {
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Saved(path) | Self::Live(path, _) => path,
        }
    }

    pub(super) fn holder(&self) -> Option<&Path> {
        matches!(self, Self::Live(..)).then(|| self.path())
    }

    pub(super) fn is_intact(&self) -> bool {
        match (self, disk::state(self.path())) {
            (Self::Saved(_), Ok(State::File(_))) => true,
            (Self::Live(path, left), Ok(State::File(found))) => content::holds(path, &found, left),
            _ => false,
        }
    }

    /// Whether the file at `path` has this content.
    pub(super) fn is_at(&self, path: &Path, found: &FileState) -> bool {
        match self {
            Self::Saved(saved) => content::are_equal(saved, path),
            Self::Live(_, left) if left.digest.is_none() => found.is_untouched(left),
            Self::Live(_, left) => content::holds(path, found, left),
        }
    }
}

/// What was at a path at some time.
#[derive(Clone, Debug)]
pub(super) struct Version {
    pub(super) state: State,
    pub(super) source: Option<Source>,
}

pub(super) struct Net {
    /// The earliest version to which it can go back without passing over somebody else's edit.
    pub(super) before: Version,
    /// If there is such an edit, the version before the first call.
    pub(super) before_edit: Option<Version>,
    pub(super) after: State,
    /// It lies in a rebuildable folder that one of the calls made.
    pub(super) is_built: bool,
}

type Link<'a> = (&'a Record, &'a Change);

/// For each path, its changes in the order in which they were made.
pub(super) struct Chains<'a>(BTreeMap<&'a Path, Vec<Link<'a>>>);

impl<'a> Chains<'a> {
    pub(super) fn of(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut chains: BTreeMap<&Path, Vec<Link>> = BTreeMap::new();
        for record in records {
            record
                .changes
                .iter()
                .for_each(|change| chains.entry(&change.path).or_default().push((record, change)));
        }
        chains.values_mut().for_each(|chain| chain.sort_by_key(|(_, change)| change.time));
        Self(chains)
    }

    pub(super) fn nets(&self) -> BTreeMap<PathBuf, Net> {
        let version =
            |link: &Link<'a>| Version { state: link.1.before.clone(), source: self.source_before(*link) };
        let nets = self.0.iter().filter_map(|(path, chain)| {
            let (first, last) = (chain.first()?, chain.last()?);
            let pairs = chain.iter().zip(chain.iter().skip(1));
            let after_edit =
                pairs.rev().find(|(earlier, later)| !follows(earlier.1, later)).map(|(_, later)| later);
            let net = Net {
                before: version(after_edit.unwrap_or(first)),
                before_edit: after_edit.map(|_| version(first)),
                after: last.1.after.clone(),
                is_built: first.0.built_around(path).is_some(),
            };
            Some((path.to_path_buf(), net))
        });
        nets.collect()
    }

    /// Where the content is that a change found.
    fn source_before(&self, mut link: Link<'a>) -> Option<Source> {
        // Each round leads to a later change. The bound is for records whose times are in disorder.
        for _ in 0..10_000 {
            let holder = match link.1.kept.as_ref()? {
                Kept::Saved(number) => return Some(Source::Saved(saved_file(&link.0.folder, *number))),
                Kept::At(holder) => holder,
            };
            match self.next(link.0, holder)? {
                (left, None) => return Some(Source::Live(holder.clone(), left.after.file()?.clone())),
                (left, Some(next)) => link = Some(next).filter(|next| follows(left, next))?,
            }
        }
        None
    }

    /// Where the content is that a record left at a path.
    pub(super) fn source_after(&self, record: &Record, path: &Path) -> Option<Source> {
        match self.next(record, path)? {
            (left, None) => Some(Source::Live(path.into(), left.after.file()?.clone())),
            (left, Some(next)) => self.source_before(next).filter(|_| follows(left, &next)),
        }
    }

    /// A record's change at a path, and the one after it.
    fn next(&self, record: &Record, path: &Path) -> Option<(&'a Change, Option<Link<'a>>)> {
        let mut rest = self.0.get(path)?.iter().skip_while(|(other, _)| other.folder != record.folder);
        Some((rest.next()?.1, rest.next().copied()))
    }
}

/// Whether the later change found what the earlier left.
fn follows(earlier: &Change, (record, later): &Link) -> bool {
    earlier.after.is_like(&later.before, |left, found| match &later.kept {
        Some(Kept::Saved(number)) => content::holds(&saved_file(&record.folder, *number), found, left),
        Some(Kept::At(holder)) if !found.has_size_and_time_of(left) => {
            let moved = record.change_at(holder).and_then(|change| change.after.file());
            left.digest.is_some() && moved.is_some_and(|moved| moved.digest == left.digest)
        }
        _ => found.has_size_and_time_of(left),
    })
}
