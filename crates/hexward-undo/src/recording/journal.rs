//! What is known of a running call. Each line is written before the change that it is about.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::held;
use crate::record::Call;
use crate::state::{State, Time, system_time, time_of};

const FILE: &str = "journal";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Call(Call),
    /// The path is about to change for the first time.
    Before(#[serde(with = "crate::path_text")] PathBuf, Seen),
    /// The call has left the path like this.
    After(#[serde(with = "crate::path_text")] PathBuf, State),
    /// It is about to change once more.
    Again(#[serde(with = "crate::path_text")] PathBuf),
    Rebuildable(#[serde(with = "crate::path_text")] PathBuf),
    /// The call is about to fill this new, empty folder with packages.
    Install(#[serde(with = "crate::path_text")] PathBuf),
    /// The call has changed what is held for a path.
    Held(Box<held::Change>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) time: Time,
    pub(super) before: State,
    /// For a file, the number under which its content is saved, if it ever is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) number: Option<u32>,
    /// It lay in a rebuildable folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_rebuildable: bool,
    #[serde(skip)]
    pub(super) after: Option<State>,
}

/// The sum of a journal's lines.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) seen: HashMap<PathBuf, Seen>,
    pub(super) rebuildable: BTreeSet<PathBuf>,
    pub(super) installs: Vec<PathBuf>,
    pub(super) held: Vec<held::Change>,
}

impl Notes {
    /// Whether the call has found nothing at the path.
    pub(super) fn is_new(&self, path: &Path) -> bool {
        self.seen.get(path).is_some_and(|seen| seen.before.is_absent())
    }

    pub(super) fn add(&mut self, line: Line) {
        let (path, after) = match line {
            Line::Call(_) => return,
            Line::Before(path, seen) => return drop(self.seen.insert(path, seen)),
            Line::Rebuildable(folder) => return self.rebuildable.extend([folder]),
            Line::Install(folder) => return self.installs.push(folder),
            Line::Held(change) => return self.held.push(*change),
            Line::After(path, state) => (path, Some(state)),
            Line::Again(path) => (path, None),
        };
        if let Some(seen) = self.seen.get_mut(&path) {
            seen.after = after;
        }
    }
}

/// The file is locked while its writer lives.
pub(super) struct Journal {
    pub(super) folder: PathBuf,
    file: File,
    /// The last write failed, and may have left half a line.
    is_torn: bool,
}

pub(super) enum Found {
    Abandoned(Journal, Box<Call>, Notes),
    /// Its writer lives.
    Running(Box<Call>),
    /// It is just being made or finished, or was killed before its first line.
    Blank,
}

impl Journal {
    pub(super) fn create(folder: PathBuf, call: &Call) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(&folder)?;
        let begin = || {
            let file = File::options().append(true).create_new(true).open(folder.join(FILE))?;
            file.lock()?;
            let mut journal = Self { folder: folder.clone(), file, is_torn: false };
            journal.write(&Line::Call(call.clone())).map(|()| journal)
        };
        begin().inspect_err(|_| drop(fs::remove_dir_all(&folder)))
    }

    pub(super) fn find(folder: &Path) -> io::Result<Found> {
        let mut file = match File::options().read(true).append(true).open(folder.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Blank),
            file => file?,
        };
        let is_running = match file.try_lock() {
            Err(TryLockError::Error(error)) => return Err(error),
            locked => locked.is_err(),
        };
        let mut text = Vec::new();
        (&mut file).take(if is_running { 1 << 16 } else { u64::MAX }).read_to_end(&mut text)?;
        let mut lines =
            text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        // Its writer may have finished it between the opening and the locking.
        let Some(Line::Call(call)) = lines.next().filter(|_| folder.exists()) else {
            return Ok(Found::Blank);
        };
        if is_running {
            return Ok(Found::Running(call.into()));
        }
        let mut notes = Notes::default();
        lines.for_each(|line| notes.add(line));
        Ok(Found::Abandoned(Self { folder: folder.into(), file, is_torn: true }, call.into(), notes))
    }

    pub(super) fn write(&mut self, line: &Line) -> io::Result<()> {
        let mut text = if self.is_torn { vec![b'\n'] } else { Vec::with_capacity(256) };
        serde_json::to_writer(&mut text, line)?;
        text.push(b'\n');
        let written = self.file.write_all(&text);
        self.is_torn = written.is_err();
        written
    }

    /// Notes that the call is still running.
    pub(super) fn touch(&self) -> io::Result<()> {
        self.file.set_modified(SystemTime::now())
    }

    /// Notes when the call last ran, for one that another process records.
    pub(super) fn date(&self, time: Time) -> io::Result<()> {
        self.file.set_modified(system_time(time))
    }

    pub(super) fn last_alive(&self) -> io::Result<Time> {
        self.file.metadata()?.modified().map(time_of)
    }

    /// Gives the folder, which now holds the record, its final name.
    pub(super) fn close_as(self, finished: &Path) -> io::Result<()> {
        fs::rename(&self.folder, finished)?;
        fs::remove_file(finished.join(FILE))
    }

    pub(super) fn discard(self) -> io::Result<()> {
        fs::remove_file(self.folder.join(FILE))?;
        fs::remove_dir_all(&self.folder)
    }
}
