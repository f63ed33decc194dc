//! The calls that rely on a copy. Each has a file, which is locked while its process lives.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use hexward_env::files::make_private_folder;
use serde::{Deserialize, Serialize};

use crate::record::{Call, Record};
use crate::state::{Time, time_of};
use crate::store::{BaselineFolder, names_in};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Call(Call),
    /// Only its jobs still run.
    Background,
    /// Another process has recorded some of its changes, in the folder of this name.
    Recorded(String),
}

/// This process's own.
pub(super) struct Watcher {
    path: PathBuf,
    file: Arc<File>,
    records_taken: usize,
}

impl Watcher {
    pub(super) fn create(folder: &BaselineFolder, call: &Call) -> io::Result<Self> {
        let watchers = BaselineFolder::watchers(folder.path());
        make_private_folder(&watchers)?;
        let path = watchers.join(&call.id);
        let file = File::options().append(true).create_new(true).open(&path)?;
        let begun = file.lock().and_then(|()| append(&file, &Line::Call(call.clone())));
        begun.inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(Self { path, file: file.into(), records_taken: 0 })
    }

    pub(super) fn heartbeat(&self) -> impl Fn() + Send + use<> {
        let file = Arc::downgrade(&self.file);
        move || drop(file.upgrade().map(|file| file.set_modified(SystemTime::now())))
    }

    pub(super) fn go_to_background(&self) -> io::Result<()> {
        append(&self.file, &Line::Background)
    }

    /// The records that others have made for this call since it last asked.
    pub(super) fn take_records(&mut self) -> io::Result<Vec<String>> {
        let lines = lines_of(&File::open(&self.path)?)?.into_iter();
        let names = lines.filter_map(|line| if let Line::Recorded(name) = line { Some(name) } else { None });
        let new: Vec<String> = names.skip(self.records_taken).collect();
        self.records_taken += new.len();
        Ok(new)
    }

    /// If that fails, the next look takes the call for a killed one, and loses nothing.
    pub(super) fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Any, as its file shows it.
pub(super) struct Other {
    path: PathBuf,
    pub(super) call: Call,
    pub(super) is_alive: bool,
    pub(super) last_alive: Time,
}

impl Other {
    pub(super) fn all_in(folder: &BaselineFolder) -> io::Result<Vec<Self>> {
        Self::all_at(folder.path())
    }

    /// Without the folder's lock, the answer may be out of date at once.
    pub(super) fn all_at(folder: &Path) -> io::Result<Vec<Self>> {
        let watchers = BaselineFolder::watchers(folder);
        names_in(&watchers)?
            .into_iter()
            .filter_map(|name| Self::at(watchers.join(name)).transpose())
            .collect()
    }

    fn at(path: PathBuf) -> io::Result<Option<Self>> {
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        // The content comes first, since its writer takes the lock before it writes.
        let mut lines = lines_of(&file)?.into_iter();
        let Some(Line::Call(mut call)) = lines.next() else { return Ok(None) };
        call.in_background = lines.any(|line| matches!(line, Line::Background));
        // Shared, so that two who look at once do not take each other for its writer.
        let is_alive = match file.try_lock_shared() {
            Err(TryLockError::Error(error)) => return Err(error),
            locked => locked.is_err(),
        };
        let last_alive = time_of(file.metadata()?.modified()?);
        Ok(path.exists().then_some(Self { path, call, is_alive, last_alive }))
    }

    /// Its own process then writes the record to its log.
    pub(super) fn tell_of(&self, record: &Record) -> io::Result<()> {
        let name = record.folder.file_name().unwrap_or_default().to_string_lossy();
        match File::options().append(true).open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => append(&file?, &Line::Recorded(name.into())),
        }
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}

fn append(mut file: &File, line: &Line) -> io::Result<()> {
    file.write_all(&[serde_json::to_vec(line)?.as_slice(), b"\n"].concat())
}

fn lines_of(mut file: &File) -> io::Result<Vec<Line>> {
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    Ok(text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
