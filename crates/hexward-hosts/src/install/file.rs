//! Replaces a user's file in one step, and remembers what it held so that an uninstall can restore it.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use hexward::Places;
use hexward_env::files::Draft;
use serde::{Deserialize, Serialize};

use crate::error::Error;

const RECEIPTS: &str = "installs";
const RECEIPT_VERSION: u32 = 1;

/// What an install found and left.
#[derive(Serialize, Deserialize)]
struct Receipt {
    version: u32,
    /// `None` if there was no file.
    before: Option<String>,
    after_sha256: String,
    made_folder: bool,
}

/// A host's file, as it is now.
pub(crate) struct HostFile {
    path: PathBuf,
    text: Option<String>,
    receipt_path: PathBuf,
    receipt: Option<Receipt>,
}

impl HostFile {
    pub fn open(path: &Path, places: &Places) -> Result<Self, Error> {
        let text = match fs::read_to_string(path) {
            Ok(text) => Some(text),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(Error::unusable(path, error)),
        };
        let name = format!("{RECEIPTS}/{}.json", hexward_env::sha256(path.as_os_str().as_bytes()));
        let receipt_path = places.state_dir().join(name);
        let receipt =
            fs::read(&receipt_path).ok().and_then(|bytes| serde_json::from_slice::<Receipt>(&bytes).ok());
        let receipt = receipt.filter(|receipt| receipt.version == RECEIPT_VERSION);
        Ok(Self { path: path.to_owned(), text, receipt_path, receipt })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    /// Names this file in a complaint about its content.
    pub fn in_context<T>(&self, result: Result<T, String>) -> Result<T, Error> {
        result.map_err(|problem| Error::unusable(&self.path, problem))
    }

    /// The file without hexward's entries: the very bytes from before the install if it has not changed
    /// since, else what `remove` makes of its text, given the text from before the install.
    pub fn bare(
        &self,
        remove: impl FnOnce(&str, &str) -> Result<String, String>,
    ) -> Result<Option<String>, Error> {
        let Some(text) = &self.text else { return Ok(None) };
        match &self.receipt {
            Some(receipt) if receipt.after_sha256 == hexward_env::sha256(text.as_bytes()) => {
                Ok(receipt.before.clone())
            }
            receipt => {
                let before = receipt.as_ref().and_then(|receipt| receipt.before.as_deref());
                self.in_context(remove(text, before.unwrap_or_default())).map(Some)
            }
        }
    }

    /// Writes `text`, which is `bare` with hexward's entries. Returns whether the file changed.
    pub(super) fn install(&self, bare: Option<String>, text: &str) -> Result<bool, Error> {
        if self.text() == text {
            return Ok(false);
        }
        let folder = self.path.parent().unwrap_or(&self.path);
        let made_folder =
            !folder.exists() || self.receipt.as_ref().is_some_and(|receipt| receipt.made_folder);
        let receipt = Receipt {
            version: RECEIPT_VERSION,
            before: bare,
            after_sha256: hexward_env::sha256(text.as_bytes()),
            made_folder,
        };
        serde_json::to_vec(&receipt)
            .map_err(io::Error::from)
            .and_then(|bytes| replace(&self.receipt_path, &bytes, 0o700))
            .map_err(|error| Error::unwritable(&self.receipt_path, error))?;
        replace(&self.path, text.as_bytes(), 0o755).map_err(|error| Error::unwritable(&self.path, error))?;
        Ok(true)
    }

    /// Puts `bare` back. Returns whether the file changed.
    pub(super) fn uninstall(&self, bare: Option<String>) -> Result<bool, Error> {
        let changed = self.text != bare;
        if changed {
            match bare {
                Some(text) => replace(&self.path, text.as_bytes(), 0o755),
                None => fs::remove_file(target(&self.path)),
            }
            .map_err(|error| Error::unwritable(&self.path, error))?;
        }
        if let Some(receipt) = &self.receipt {
            let _ = fs::remove_file(&self.receipt_path);
            if let (true, Some(folder)) = (receipt.made_folder, self.path.parent()) {
                // Fails, rightly, once the host keeps other files there.
                let _ = fs::remove_dir(folder);
            }
        }
        Ok(changed)
    }
}

/// Whether any install of this user's has not been taken out again.
pub(super) fn has_receipts(places: &Places) -> bool {
    places.state_dir().join(RECEIPTS).read_dir().is_ok_and(|mut receipts| receipts.next().is_some())
}

/// Points the link at `program`, or removes it. Returns the link if that changed anything.
pub(crate) fn set_link(link: PathBuf, program: Option<&str>) -> Result<Option<PathBuf>, Error> {
    let old = link.read_link().ok();
    if old.as_deref() == program.map(Path::new) {
        return Ok(None);
    }
    let set = match (program, old) {
        (None, _) => fs::remove_file(&link),
        (Some(program), None) => symlink(program, &link),
        // A host that finds no shell there, even for a moment, may take bash.
        (Some(program), Some(_)) => {
            let draft = link.with_extension(std::process::id().to_string());
            symlink(program, &draft).and_then(|()| fs::rename(&draft, &link))
        }
    };
    set.map_err(|error| Error::unwritable(&link, error))?;
    Ok(Some(link))
}

/// Where the bytes are: settings are often links into a repository of dotfiles.
fn target(path: &Path) -> PathBuf {
    let dangling = || Some(path.parent()?.join(path.read_link().ok()?));
    path.canonicalize().ok().or_else(dangling).unwrap_or_else(|| path.to_owned())
}

/// An existing file keeps its mode and owner. A new one is as open as `folder_mode`.
fn replace(path: &Path, bytes: &[u8], folder_mode: u32) -> io::Result<()> {
    let path = target(path);
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(folder_mode).create(folder)?;
    Draft::of(&path, folder_mode & 0o666)?.commit_with(bytes)
}
