//! The secret key on disk.

use std::fs::File;
use std::io;
use std::path::Path;

use hexward_env::files;

use crate::AuditError;
use crate::chain::{Digest, SecretKey};

const LABEL: &str = "hexward-audit-secret-1 ";
/// How the label of every format starts.
const FAMILY: &str = "hexward-audit-secret-";

pub(crate) fn read(path: &Path) -> Result<Option<SecretKey>, AuditError> {
    let Some(text) = files::read_if_present(path).map_err(AuditError::reading(path))? else {
        return Ok(None);
    };
    if text.starts_with(FAMILY.as_bytes()) && !text.starts_with(LABEL.as_bytes()) {
        return Err(AuditError::LaterFormat(path.to_owned()));
    }
    let seed = text.trim_ascii_end().strip_prefix(LABEL.as_bytes()).and_then(Digest::from_hex);
    seed.and_then(|seed| SecretKey::from_seed(seed.0))
        .map(Some)
        .ok_or_else(|| AuditError::Key(path.to_owned()))
}

pub(crate) fn read_or_make(path: &Path) -> Result<SecretKey, AuditError> {
    match read(path) {
        Ok(Some(key)) => return Ok(key),
        Ok(None) => make(path).map_err(AuditError::writing(path))?,
        Err(AuditError::Read { path, source }) => return Err(AuditError::Write { path, source }),
        Err(error) => return Err(error),
    }
    read(path)?.ok_or_else(|| AuditError::Key(path.to_owned()))
}

/// The one wait for the disk in a trail's life: a key lost to a power cut would void every record.
fn make(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    files::make_private_folder(folder)?;
    match files::Draft::create_new(path, 0o600, format!("{LABEL}{}\n", random()?).as_bytes()) {
        Ok(()) => File::open(folder)?.sync_all(),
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
