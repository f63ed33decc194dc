//! What a finished call has changed.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hexward_core::path::is_below;
use hexward_env::files::read_if_present;
use serde::{Deserialize, Serialize};

use crate::held;
use crate::state::{FileKind, State, Time, system_time};

const FILE: &str = "record";
/// Beside the record, if the call has changed what is held.
const HELD_FILE: &str = "held";
/// As many lines of the overview stand in the summary.
const OUTLINED: usize = 50;

/// Who makes the changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// Eight hexadecimal digits.
    pub id: String,
    /// The session's name.
    pub session: String,
    /// The command, or the tool and its file. Secrets in it are redacted.
    pub command: String,
    /// The worktree.
    #[serde(with = "crate::path_text")]
    pub project: PathBuf,
    /// The folders in which it could write.
    #[serde(with = "crate::path_text::list")]
    pub folders: Vec<PathBuf>,
    /// The changes are those of jobs that outlived the command.
    pub in_background: bool,
    /// If it is an undo, the calls that it takes back.
    pub undoes: Vec<String>,
    /// If it is an undo of single paths, those.
    #[serde(with = "crate::path_text::list")]
    pub(crate) only: Vec<PathBuf>,
}

impl Call {
    /// A call that can write in the project. It gets its id with its first change.
    pub fn new(session: impl Into<String>, command: impl Into<String>, project: impl Into<PathBuf>) -> Self {
        let project = project.into();
        Self {
            id: String::new(),
            session: session.into(),
            command: command.into(),
            folders: vec![project.clone()],
            project,
            in_background: false,
            undoes: Vec::new(),
            only: Vec::new(),
        }
    }
}

/// What happened at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// Nothing was there before.
    Created,
    /// Its content, mode or kind has changed.
    Modified,
    /// Nothing is there now.
    Deleted,
    /// Something has changed in this folder, which can be built again and is not saved.
    Rebuildable,
    /// The file is protected, and as it was. What is held for it has changed.
    Held,
}

impl ChangeKind {
    pub(crate) fn between(before: &State, after: &State) -> Self {
        match (before, after) {
            (State::Absent, _) => Self::Created,
            (_, State::Absent) => Self::Deleted,
            _ => Self::Modified,
        }
    }

    /// The word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Rebuildable => "rebuildable",
            Self::Held => "held",
        }
    }
}

/// One line in a list of changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// Absolute.
    #[serde(with = "crate::path_text")]
    pub path: PathBuf,
    /// What happened.
    pub change: ChangeKind,
    /// What is there, or else what was.
    pub kind: FileKind,
    /// For a folder that stands for the changes in it, how many those are.
    pub inside: usize,
}

/// A call that has changed files, in brief.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The call.
    pub call: Call,
    pub(crate) ended: Time,
    /// It was killed, or it is an undo that could not do all that it had planned.
    pub was_interrupted: bool,
    /// How many paths it created.
    pub created: usize,
    /// How many it modified.
    pub modified: usize,
    /// How many it deleted.
    pub deleted: usize,
    /// For how many others it changed what is held.
    #[serde(default)]
    pub held: usize,
    /// The first lines of an overview, in which a folder that was made or removed whole is one line, as is `.git`.
    pub outline: Vec<ChangedFile>,
    /// How many further lines that overview has.
    pub more: usize,
    /// The rebuildable folders in which it changed something.
    #[serde(with = "crate::path_text::list")]
    pub rebuildable: Vec<PathBuf>,
    /// The rebuildable folders that it made.
    #[serde(with = "crate::path_text::list")]
    pub(crate) built: Vec<PathBuf>,
}

impl Summary {
    /// When the call ended.
    pub fn time(&self) -> SystemTime {
        system_time(self.ended)
    }

    /// The rebuildable folders that it made or changed.
    pub fn rebuildable_folders(&self) -> impl Iterator<Item = &Path> {
        self.built.iter().chain(&self.rebuildable).map(PathBuf::as_path)
    }

    /// As in "1 deleted, 2 created".
    pub fn counts(&self) -> String {
        let all = [
            (self.deleted, "deleted"),
            (self.modified, "modified"),
            (self.created, "created"),
            (self.held, "held"),
        ];
        let some: Vec<_> = all
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        if some.is_empty() { "only rebuildable folders".into() } else { some.join(", ") }
    }

    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let mut line = String::new();
        BufReader::new(File::open(folder.join(FILE))?).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// Where the content is that a file had before the call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    /// In the file of this number, beside the record.
    Saved(u32),
    /// The call left it whole, under this name.
    At(#[serde(with = "crate::path_text")] PathBuf),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    #[serde(with = "crate::path_text")]
    pub(crate) path: PathBuf,
    /// When the call first touched it.
    pub(crate) time: Time,
    pub(crate) before: State,
    pub(crate) after: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kept: Option<Kept>,
}

/// A call with all its changes.
#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) summary: Summary,
    /// Sorted by path.
    pub(crate) changes: Vec<Change>,
    pub(crate) held: Vec<held::Change>,
    /// Its place in the store.
    pub(crate) folder: PathBuf,
}

pub(crate) fn saved_file(folder: &Path, number: u32) -> PathBuf {
    folder.join(number.to_string())
}

impl Record {
    /// The call in brief.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Every path that it changed. A rebuildable folder is one line.
    pub fn files(&self) -> Vec<ChangedFile> {
        self.lines(|change| self.built_around(&change.path))
    }

    pub(crate) fn change_at(&self, path: &Path) -> Option<&Change> {
        self.changes.get(self.changes.binary_search_by(|change| change.path.as_path().cmp(path)).ok()?)
    }

    pub(crate) fn built_around(&self, path: &Path) -> Option<&Path> {
        self.summary.built.iter().map(PathBuf::as_path).find(|folder| path.starts_with(folder))
    }

    /// Fills in the summary's counts and overview.
    pub(crate) fn summarize(&mut self) {
        let kind = |change: &Change| ChangeKind::between(&change.before, &change.after);
        let count = |wanted| self.changes.iter().filter(|change| kind(change) == wanted).count();
        let counts = [ChangeKind::Created, ChangeKind::Modified, ChangeKind::Deleted].map(count);
        let whole: HashMap<&Path, ChangeKind> =
            self.changes.iter().map(|change| (change.path.as_path(), kind(change))).collect();
        let stands_for_all = |folder: &&Path| {
            folder.ends_with(".git") || whole.get(folder).is_some_and(|kind| *kind != ChangeKind::Modified)
        };
        let mut outline = self.lines(|change| change.path.ancestors().filter(stands_for_all).last());
        // What was lost matters most, and git's own files least.
        outline.sort_by_key(|line| match line.change {
            ChangeKind::Deleted => 0,
            _ if line.path.ends_with(".git") => 3,
            ChangeKind::Modified | ChangeKind::Held => 1,
            ChangeKind::Created => 2,
            ChangeKind::Rebuildable => 4,
        });
        let held = self.held_lines().count();
        let summary = &mut self.summary;
        summary.held = held;
        [summary.created, summary.modified, summary.deleted] = counts;
        summary.more = outline.len().saturating_sub(OUTLINED);
        outline.truncate(OUTLINED);
        summary.outline = outline;
    }

    /// A line for each change, or for the folder that `group` gives.
    fn lines<'a>(&'a self, group: impl Fn(&'a Change) -> Option<&'a Path>) -> Vec<ChangedFile> {
        let folder = |path: &Path, change| ChangedFile {
            path: path.into(),
            change,
            kind: FileKind::Folder,
            inside: 0,
        };
        let (mut lines, mut last_group) = (BTreeMap::new(), None::<&Path>);
        for change in &self.changes {
            // They are sorted, so a folder's changes come together.
            last_group = last_group.filter(|folder| is_below(&change.path, folder)).or_else(|| group(change));
            let path = last_group.unwrap_or(&change.path);
            let line = lines.entry(path).or_insert_with(|| folder(path, ChangeKind::Modified));
            if path == change.path {
                line.change = ChangeKind::between(&change.before, &change.after);
                line.kind = change.after.kind().or(change.before.kind()).unwrap_or(FileKind::File);
            } else {
                line.inside += 1;
            }
        }
        let rebuildable = self.summary.rebuildable.iter().map(|path| folder(path, ChangeKind::Rebuildable));
        lines.into_values().chain(self.held_lines()).chain(rebuildable).collect()
    }

    /// A folder is listed only if nothing else is.
    fn held_lines(&self) -> impl Iterator<Item = ChangedFile> {
        let has_files = self.held.iter().any(|change| !change.is_of_folder());
        let listed = self.held.iter().filter(move |change| change.is_of_folder() != has_files);
        listed.filter(|change| self.change_at(&change.path).is_none()).map(|change| ChangedFile {
            path: change.path.clone(),
            change: ChangeKind::Held,
            kind: if change.is_of_folder() { FileKind::Folder } else { FileKind::File },
            inside: 0,
        })
    }

    /// The summary is the first line, so that a listing reads no further. Returns the file's size.
    pub(crate) fn write(&self) -> io::Result<u64> {
        if !self.held.is_empty() {
            fs::write(self.folder.join(HELD_FILE), serde_json::to_vec(&self.held)?)?;
        }
        let draft = self.folder.join("record.part");
        let mut file = BufWriter::new(File::create(&draft)?);
        serde_json::to_writer(&mut file, &self.summary)?;
        for change in &self.changes {
            file.write_all(b"\n")?;
            serde_json::to_writer(&mut file, change)?;
        }
        file.write_all(b"\n")?;
        let size = file.into_inner()?.metadata()?.len();
        fs::rename(draft, self.folder.join(FILE)).map(|()| size)
    }

    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(folder.join(FILE))?;
        let mut lines = text.lines();
        let summary = serde_json::from_str(lines.next().unwrap_or_default())?;
        let changes = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
        let held = read_if_present(&folder.join(HELD_FILE))?.map(|text| serde_json::from_slice(&text));
        Ok(Self { summary, changes, held: held.transpose()?.unwrap_or_default(), folder: folder.into() })
    }
}
