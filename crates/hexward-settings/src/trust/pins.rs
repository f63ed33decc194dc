//! The store of pins: one file for each folder of settings, in hexward's state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hexward_core::permission::SourceKind;
use hexward_env::{Places, files};
use serde::{Deserialize, Serialize};

use super::programs::PinnedProgram;
use crate::SettingsError;
use crate::location::Location;

const FORMAT: u32 = 1;

pub(crate) struct Pins {
    store: PathBuf,
    exists: bool,
}

/// The pins of the settings files in one folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct FolderPins {
    version: u32,
    folder: String,
    pub(super) files: BTreeMap<String, Pin>,
}

/// A file as it was trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub(super) sha256: String,
    pub(super) content: String,
    pub(super) programs: Vec<PinnedProgram>,
    /// The first release pinned the user's and the administrator's files whenever a project was trusted, and
    /// did not write this.
    #[serde(default)]
    pub(super) on_request: bool,
}

impl Pin {
    /// Whether it holds a file of this kind to what was pinned.
    pub(super) fn binds(&self, kind: SourceKind) -> bool {
        self.on_request || !is_personal(kind)
    }
}

/// Whether it is the user's or the administrator's file, which is pinned only on request.
pub(super) fn is_personal(kind: SourceKind) -> bool {
    matches!(kind, SourceKind::User | SourceKind::Managed)
}

pub(super) fn store_of(places: &Places) -> PathBuf {
    places.owner().state_dir().join("trust")
}

impl Pins {
    pub(crate) fn of(places: &Places) -> Self {
        let store = store_of(places).join("pins");
        Self { exists: store.try_exists().unwrap_or(true), store }
    }

    pub(crate) fn in_folder(&self, folder: &Path) -> Result<FolderPins, SettingsError> {
        if !self.exists {
            return Ok(FolderPins::none(folder));
        }
        let file = self.file_for(folder);
        let fault = |what: String| {
            let message = format!(
                "the pins of {} {what}; look at its settings, then run `hexward trust`",
                folder.display()
            );
            SettingsError::new(&file, None, message)
        };
        let Some(bytes) =
            files::read_if_present(&file).map_err(|error| fault(format!("cannot be read ({error})")))?
        else {
            return Ok(FolderPins::none(folder));
        };
        let pins = match serde_json::from_slice::<FolderPins>(&bytes) {
            Ok(pins) if pins.version == FORMAT => pins,
            other => {
                refuse_later_format(&file, &bytes)?;
                let why =
                    other.err().map_or_else(|| "no known version".to_owned(), |error| error.to_string());
                return Err(fault(format!("are damaged ({why})")));
            }
        };
        if pins.files.values().any(|pin| pin.sha256 != hexward_env::sha256(pin.content.as_bytes())) {
            return Err(fault("do not fit their hashes".to_owned()));
        }
        Ok(pins)
    }

    pub(super) fn save(&self, folder: &Path, pins: &FolderPins) -> Result<(), SettingsError> {
        let file = self.file_for(folder);
        if let Ok(Some(before)) = files::read_if_present(&file) {
            refuse_later_format(&file, &before)?;
        }
        let saved = serde_json::to_vec_pretty(pins)
            .map_err(Into::into)
            .and_then(|bytes| files::replace(&file, &bytes));
        saved.map_err(|error| {
            SettingsError::new(
                &file,
                None,
                format!("the pin cannot be saved: {error}; make room or mend the folder's permissions"),
            )
        })
    }

    fn file_for(&self, folder: &Path) -> PathBuf {
        self.store.join(hexward_env::sha256(folder.as_os_str().as_encoded_bytes()) + ".json")
    }
}

/// A later format may have any shape, and is neither read nor replaced.
fn refuse_later_format(file: &Path, bytes: &[u8]) -> Result<(), SettingsError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice(bytes) {
        Ok(Versioned { version }) if version > FORMAT => {
            let message = "a later hexward wrote these pins; upgrade hexward, or remove this file and run `hexward trust`";
            Err(SettingsError::new(file, None, message))
        }
        _ => Ok(()),
    }
}

impl FolderPins {
    pub(super) fn none(folder: &Path) -> Self {
        Self { version: FORMAT, folder: folder.to_string_lossy().into_owned(), files: BTreeMap::new() }
    }

    pub(crate) fn file(&self, name: &str) -> Option<&Pin> {
        self.files.get(name)
    }

    /// The files to look for: those that the location names, and drop-ins that were pinned and may be gone.
    pub(crate) fn files_of(&self, location: &Location) -> Vec<(String, SourceKind)> {
        let mut files = location.files.clone();
        if location.is_drop_in {
            files.extend(self.files.keys().map(|name| (name.clone(), SourceKind::Managed)));
            files.sort();
            files.dedup();
        }
        files
    }
}
