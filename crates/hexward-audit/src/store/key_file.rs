//! The secret key on disk. A file that has seen a rotation has a line for each key.

use std::fs::File;
use std::io;
use std::path::Path;

use hexward_env::files;

use crate::chain::{Digest, SecretKey};
use crate::{AuditError, PublicKey, RetiredKey};

const LABEL: &str = "hexward-audit-secret-1 ";
/// Stops a release that knows no rotation, which would take the records of a retired key for forgeries.
const LABEL_AFTER_ROTATION: &str = "hexward-audit-secret-2 ";
/// How the label of every format starts.
const FAMILY: &str = "hexward-audit-secret-";

pub(crate) struct KeyFile {
    /// Each with its seed, the oldest first.
    earlier: Vec<(Digest, SecretKey)>,
    newest: (Digest, SecretKey),
    pub(crate) retired: Vec<RetiredKey>,
}

impl KeyFile {
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, AuditError> {
        let Some(bytes) = files::read_if_present(path).map_err(AuditError::reading(path))? else {
            return Ok(None);
        };
        let no_key = || AuditError::Key(path.to_owned());
        let (mut earlier, mut retired) = (Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&bytes).lines().map(str::trim).filter(|line| !line.is_empty()) {
            match line.strip_prefix(LABEL).or_else(|| line.strip_prefix(LABEL_AFTER_ROTATION)) {
                Some(seed) => {
                    earlier.push(Digest::from_hex(seed.as_bytes()).and_then(secret).ok_or_else(no_key)?)
                }
                None if line.starts_with(FAMILY) => return Err(AuditError::LaterFormat(path.to_owned())),
                None => retired.push(line.parse().map_err(|_| no_key())?),
            }
        }
        let newest = earlier.pop().ok_or_else(no_key)?;
        Ok(Some(Self { earlier, newest, retired }))
    }

    pub(crate) fn read_or_make(path: &Path) -> Result<Self, AuditError> {
        match Self::read(path) {
            Ok(Some(file)) => return Ok(file),
            Ok(None) => make(path).map_err(AuditError::writing(path))?,
            Err(AuditError::Read { path, source }) => return Err(AuditError::Write { path, source }),
            Err(error) => return Err(error),
        }
        Self::read(path)?.ok_or_else(|| AuditError::Key(path.to_owned()))
    }

    /// The oldest first.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &SecretKey> {
        self.earlier.iter().chain([&self.newest]).map(|(_, key)| key)
    }

    /// For a trail in files, where a second secret means that a rotation is under way.
    pub(crate) fn key(&self) -> SecretKey {
        self.newest.1.clone().replacing(self.earlier.last().map(|(_, key)| key.clone()))
    }

    pub(crate) fn add_secret(&mut self) -> io::Result<()> {
        let new = secret(random()?).ok_or_else(|| io::Error::other("no key could be made"))?;
        self.earlier.push(std::mem::replace(&mut self.newest, new));
        Ok(())
    }

    /// The newest stays in any case.
    pub(crate) fn forget_secret(&mut self, public: PublicKey) {
        self.earlier.retain(|(_, key)| key.public() != public);
    }

    /// Waits for the disk.
    pub(crate) fn write(&self, path: &Path) -> Result<(), AuditError> {
        let secrets = self.earlier.iter().chain([&self.newest]);
        let mut text: String = secrets.map(|(seed, _)| format!("{LABEL_AFTER_ROTATION}{seed}\n")).collect();
        text.extend(self.retired.iter().map(|old| format!("{old}\n")));
        let write = || {
            files::Draft::of(path, 0o600)?.commit_with(text.as_bytes())?;
            File::open(folder_of(path))?.sync_all()
        };
        write().map_err(AuditError::writing(path))
    }
}

fn secret(seed: Digest) -> Option<(Digest, SecretKey)> {
    Some((seed, SecretKey::from_seed(seed.0)?))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The one wait for the disk in a writer's life: a key lost to a power cut would void every record.
fn make(path: &Path) -> io::Result<()> {
    files::make_private_folder(folder_of(path))?;
    match files::Draft::create_new(path, 0o600, format!("{LABEL}{}\n", random()?).as_bytes()) {
        Ok(()) => File::open(folder_of(path))?.sync_all(),
        // Another process was first, and its key holds.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

pub(crate) fn random() -> io::Result<Digest> {
    let mut value = Digest::default();
    getrandom::fill(&mut value.0).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(value)
}
