//! The file that lists the held changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use hexward_env::files::replace;
use serde::{Deserialize, Serialize};

use super::{Change, Entry, Held, MOST_BYTES, is_in};

const FORMAT: u32 = 1;
const MOST_ENTRIES: usize = 20_000;

/// All that a command reads if nothing is held in its folders.
#[derive(Serialize, Deserialize)]
struct Heading {
    format: u32,
    /// The outermost folders of the entries.
    #[serde(default, with = "crate::path_text::list")]
    folders: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Line(#[serde(with = "crate::path_text")] PathBuf, Entry);

#[derive(Default)]
pub(crate) struct Index {
    pub(crate) entries: BTreeMap<PathBuf, Entry>,
    /// The entries that have been replaced or dropped since it was read.
    former: Vec<Entry>,
    is_changed: bool,
}

impl Index {
    pub(super) fn may_have_any_in(held: &Held, folders: &[&Path]) -> io::Result<bool> {
        let overlaps = |own: &PathBuf| is_in(own, folders) || folders.iter().any(|top| top.starts_with(own));
        Ok(open(held)?.is_some_and(|(heading, _)| heading.folders.iter().any(overlaps)))
    }

    pub(super) fn read(held: &Held) -> io::Result<Self> {
        let mut index = Self::default();
        for line in open(held)?.into_iter().flat_map(|(_, rest)| rest.lines()) {
            let Line(path, entry) = serde_json::from_str(&line?)?;
            index.entries.insert(path, entry);
        }
        Ok(index)
    }

    /// `None` if that changes nothing.
    pub(crate) fn set(&mut self, path: PathBuf, after: Option<Entry>) -> Option<Change> {
        let before = match after.clone() {
            Some(entry) => self.entries.insert(path.clone(), entry),
            None => self.entries.remove(&path),
        };
        self.is_changed |= before != after;
        self.former.extend(before.clone());
        (before != after).then_some(Change { path, before, after })
    }

    pub(super) fn require_room(&self) -> io::Result<()> {
        let bytes: u64 = self.entries.values().map(|entry| entry.held.size()).sum();
        if self.entries.len() <= MOST_ENTRIES && bytes <= MOST_BYTES {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "more than {MOST_ENTRIES} changes or {} MB would wait for `hexward review`",
            MOST_BYTES >> 20
        )))
    }

    pub(super) fn write(self, held: &Held) -> io::Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let folders: BTreeSet<&Path> = self.entries.keys().filter_map(|path| path.parent()).collect();
        let mut folders: Vec<PathBuf> = folders.into_iter().map(Path::to_owned).collect();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let mut text = serde_json::to_vec(&Heading { format: FORMAT, folders })?;
        for (path, entry) in &self.entries {
            text.push(b'\n');
            serde_json::to_writer(&mut text, &Line(path.clone(), entry.clone()))?;
        }
        text.push(b'\n');
        let file = held.folder.join("index");
        if self.entries.is_empty() {
            fs::remove_file(file).or_else(unless_missing)
        } else {
            replace(&file, &text)
        }?;
        held.sweep(&self.former, self.entries.values());
        Ok(())
    }
}

fn open(held: &Held) -> io::Result<Option<(Heading, BufReader<File>)>> {
    let mut reader = match File::open(held.folder.join("index")) {
        Ok(file) => BufReader::new(file),
        Err(error) => return unless_missing(error).map(|()| None),
    };
    let mut line = String::new();
    reader.read_line(&mut line)?;
    match serde_json::from_str::<Heading>(&line)? {
        heading if heading.format == FORMAT => Ok(Some((heading, reader))),
        _ => Err(io::Error::other("the held changes have a format that only a later hexward knows")),
    }
}

pub(super) fn unless_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
