//! The embedded storage: one small file for each object, shared safely by the server and `hexward tenant`.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hexward_env::files::Draft;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Backend, Key, Row};
use crate::{Error, locked};

const FORMAT: u32 = 1;
/// Bounds the cache, and how long a writer that was killed before it could count its change goes unnoticed.
const CACHE_TTL: Duration = Duration::from_secs(1);
/// Losing one of these to a power cut would bring back a revoked token, a used approval or a spent key.
const SYNCED: [&str; 5] = ["tenants", "tokens", "operators", "approvals", "spent_keys"];

pub(crate) struct Files {
    root: PathBuf,
    /// Its length counts the changes, so one `fstat` tells whether the cache holds. Writers lock it.
    changes: File,
    writing: Mutex<()>,
    cache: Mutex<Cache>,
}

struct Cache {
    changes: u64,
    since: Instant,
    rows: HashMap<String, Row>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    revision: i64,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Files {
    pub(crate) fn open(root: PathBuf) -> Result<Self, Error> {
        private_folder(&root)?;
        let marker = root.join("format");
        match if_present(fs::read_to_string(&marker)).map_err(Error::file(&marker))? {
            None => write_file(&marker, &format!("{FORMAT}\n"), true)?,
            Some(text) if text.trim().parse() == Ok(FORMAT) => {}
            Some(text) => {
                let (root, found) = (root.display(), text.trim());
                return Err(Error::Format(format!(
                    "{root} has format {found:?}, and this hexward knows format {FORMAT}; upgrade hexward"
                )));
            }
        }
        let path = root.join("changes");
        let changes = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let cache = Cache { changes: 0, since: Instant::now(), rows: HashMap::new() };
        Ok(Self {
            changes: changes.map_err(Error::file(&path))?,
            root,
            writing: Mutex::new(()),
            cache: cache.into(),
        })
    }

    fn count_of_changes(&self) -> io::Result<u64> {
        Ok(self.changes.metadata()?.len())
    }

    fn change<T>(&self, change: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let _turn = locked(&self.writing);
        self.changes.lock().map_err(Error::file(&self.root))?;
        let outcome = change();
        let counted = self.count_of_changes().and_then(|count| self.changes.set_len(count + 1));
        counted.and(self.changes.unlock()).map_err(Error::file(&self.root))?;
        outcome
    }
}

impl Backend for Files {
    fn get(&self, key: Key<'_>) -> Result<Option<Row>, Error> {
        let (name, changes) = (name_of(key), self.count_of_changes().map_err(Error::file(&self.root))?);
        {
            let mut cache = locked(&self.cache);
            if cache.changes != changes || cache.since.elapsed() > CACHE_TTL {
                *cache = Cache { changes, since: Instant::now(), rows: HashMap::new() };
            } else if let Some(row) = cache.rows.get(&name) {
                return Ok(Some(row.clone()));
            }
        }
        let row = read(&self.root.join(&name))?;
        let mut cache = locked(&self.cache);
        if let Some(row) = row.as_ref().filter(|_| cache.changes == changes) {
            cache.rows.insert(name, row.clone());
        }
        Ok(row)
    }

    fn put(&self, key: Key<'_>, over: i64, body: &str) -> Result<bool, Error> {
        let path = self.root.join(name_of(key));
        self.change(|| {
            if read(&path)?.map_or(0, |row| row.revision) != over {
                return Ok(false);
            }
            let text = format!("{{\"revision\":{},\"object\":{body}}}\n", over + 1);
            write_file(&path, &text, SYNCED.contains(&key.kind)).map(|()| true)
        })
    }

    fn remove(&self, key: Key<'_>) -> Result<(), Error> {
        let path = self.root.join(name_of(key));
        self.change(|| if_present(fs::remove_file(&path)).map(drop).map_err(Error::file(&path)))
    }

    fn list(&self, kind: &'static str, tenant: &str) -> Result<Vec<Row>, Error> {
        let folder = self.root.join("objects").join(tenant).join(kind);
        let names = names_in(&folder)?.into_iter().filter(|name| name.ends_with(".json"));
        names.filter_map(|name| read(&folder.join(name)).transpose()).collect()
    }

    fn trim(&self, kind: &'static str, tenant: &str, age: Duration, bytes: u64) -> Result<(), Error> {
        let folder = self.root.join("objects").join(tenant).join(kind);
        let age_and_size = |path: &Path| {
            let found = fs::metadata(path).ok()?;
            Some((found.modified().ok()?.elapsed().unwrap_or_default(), found.len()))
        };
        let paths = names_in(&folder)?
            .into_iter()
            .filter(|name| name.ends_with(".json"))
            .map(|name| folder.join(name));
        let mut files: Vec<_> = paths.filter_map(|path| Some((age_and_size(&path)?, path))).collect();
        files.sort();
        let mut total = 0;
        for ((old, size), path) in files {
            total += size;
            if old > age || total > bytes {
                self.change(|| match age_and_size(&path) {
                    Some((now, _)) if now >= old => fs::remove_file(&path).map_err(Error::file(&path)),
                    // It has been written again since.
                    _ => Ok(()),
                })?;
            }
        }
        Ok(())
    }

    fn tenant_names(&self) -> Result<Vec<String>, Error> {
        names_in(&self.root.join("objects"))
    }

    fn ping(&self) -> Result<(), Error> {
        fs::metadata(self.root.join("format")).map(drop).map_err(Error::file(&self.root))
    }
}

fn name_of(Key { kind, tenant, id }: Key<'_>) -> String {
    ["objects/", tenant, "/", kind, "/", id, ".json"].concat()
}

/// An empty file is what a power cut leaves of an object that was not synced.
fn read(path: &Path) -> Result<Option<Row>, Error> {
    let text = if_present(fs::read_to_string(path)).map_err(Error::file(path))?;
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    let envelope: Envelope<'_> =
        serde_json::from_str(&text).map_err(|error| Error::file(path)(error.into()))?;
    Ok(Some(Row::new(envelope.revision, envelope.object.get())))
}

fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = if_present(fs::read_dir(folder)).map_err(Error::file(folder))?;
    let mut names: Vec<String> = entries
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    Ok(names)
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome
        .map(Some)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

pub(crate) fn private_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::file(path))
}

/// Replaces a file in one step.
pub(crate) fn write_file(path: &Path, text: &str, synced: bool) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    private_folder(folder)?;
    let write = || {
        let draft = Draft::of_own(path)?;
        (if synced { draft.durable() } else { draft }).commit_with(text.as_bytes())?;
        if synced { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().map_err(Error::file(path))
}
