//! Keeps the inventory on disk while a command runs. If its hexward is killed, the next does the rescan.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::inventory::{EntryState, Inventory};

const VERSION: u32 = 1;
const PREFIX: &str = "journal-";
/// The file's time says when hexward last lived.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a sandbox may outlive that.
const AFTERLIFE_SECONDS: i64 = 5;

#[derive(Serialize, Deserialize)]
struct Content {
    version: u32,
    began: i64,
    things: Vec<(OsString, EntryState)>,
}

/// Locked while its command runs.
pub(super) struct Journal {
    path: PathBuf,
    _life: Sender<()>,
}

impl Journal {
    pub(super) fn open(folder: &Path, before: &Inventory) -> io::Result<Self> {
        let (mut file, path) = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?.keep()?;
        // Before it has content, without which nobody takes it for abandoned.
        file.lock()?;
        let things = before.0.iter().map(|(path, thing)| (path.into(), thing.clone())).collect();
        file.write_all(&serde_json::to_vec(&Content {
            version: VERSION,
            began: file.metadata()?.ctime(),
            things,
        })?)?;
        let (life, ended) = mpsc::channel();
        let journal = Self { path, _life: life };
        std::thread::Builder::new().spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
            }
        })?;
        Ok(journal)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Takes the inventories of killed commands, each with the seconds in which its command ran.
pub(super) fn abandoned(folder: &Path) -> Vec<(Inventory, RangeInclusive<i64>)> {
    let take = |path: PathBuf| {
        let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
        let content = serde_json::from_reader::<_, Content>(io::BufReader::new(&file)).ok();
        let content = content.filter(|content| content.version == VERSION)?;
        let during = content.began..=file.metadata().ok()?.mtime() + AFTERLIFE_SECONDS;
        fs::remove_file(path).ok()?;
        Some((
            Inventory(content.things.into_iter().map(|(path, thing)| (path.into(), thing)).collect()),
            during,
        ))
    };
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let journals = files.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    journals.filter_map(|entry| take(entry.path())).collect()
}
