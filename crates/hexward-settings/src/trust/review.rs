//! What `hexward trust` shows, and then pins.

use std::path::{Path, PathBuf};

use hexward_env::Places;
use serde::Serialize;
use serde_json::Value;

use super::pins::{FolderPins, Pin, Pins, is_personal};
use super::programs::PinnedProgram;
use super::told;
use crate::document::Document;
use crate::keys::Role;
use crate::{Notice, Settings, SettingsError, location, read, writable};

/// The settings files as they are now, ready to be pinned exactly as they were shown.
pub struct Review {
    whole: Settings,
    files: Vec<Pending>,
}

/// Which files a [`Review`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The project's, those named on the command line, and any others that were pinned on request.
    Project,
    /// The user's and the administrator's, to pin them.
    PinUser,
    /// The same, to drop their pins.
    UnpinUser,
}

/// One file of a [`Review`].
#[derive(Debug, Serialize)]
pub struct Pending {
    file: PathBuf,
    standing: Standing,
    changes: Vec<String>,
    #[serde(skip)]
    pin: Option<Pin>,
}

/// How a file stands to its pin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Standing {
    /// It has no pin.
    New,
    /// It and its hook programs are as they were pinned.
    Trusted,
    /// It or one of its hook programs differs from its pin.
    Changed,
    /// Only its pin is left.
    Vanished,
    /// Its pin will be dropped, and it applies without one.
    Released,
}

impl Review {
    /// Reads every file that applies, and compares those in `scope` with their pins.
    pub fn of(places: &Places, extra: &[PathBuf], scope: Scope) -> Result<Self, SettingsError> {
        let mut review = Self { whole: Settings::empty(places, extra), files: Vec::new() };
        let pins = Pins::of(places);
        for location in location::all(places, &review.whole.extra) {
            // Pinning afresh is the remedy for a damaged pin.
            let pinned =
                pins.in_folder(&location.folder).unwrap_or_else(|_| FolderPins::none(&location.folder));
            for (name, kind) in pinned.files_of(&location) {
                let source = review.whole.source(&location, &name, kind);
                let file = location.folder.join(&name);
                let parse = |text, notices: &mut _| Document::parse(&source, location.dialect, text, notices);
                let current =
                    read(&file, kind)?.map(|text| parse(text, &mut review.whole.notices)).transpose()?;
                let old_pin = pinned.file(&name);
                let is_wanted = match scope {
                    Scope::Project => !is_personal(kind) || old_pin.is_some_and(|pin| pin.on_request),
                    Scope::PinUser => is_personal(kind),
                    Scope::UnpinUser => false,
                };
                if is_wanted {
                    let old_pin = old_pin.filter(|pin| pin.binds(kind));
                    let old = old_pin.and_then(|pin| parse(pin.content.clone(), &mut Vec::new()).ok());
                    review.files.extend(Pending::of(file, current.as_ref(), old.as_ref(), old_pin, places));
                } else if is_personal(kind) && old_pin.is_some() {
                    review.files.push(Pending {
                        file,
                        standing: Standing::Released,
                        changes: Vec::new(),
                        pin: None,
                    });
                }
                review.whole.documents.extend(current);
            }
        }
        let named = review.whole.documents.iter().flat_map(|document| writable::named_in(document, places));
        review.whole.places = places.granting(&named.collect::<Vec<_>>());
        Ok(review)
    }

    /// The settings as they will be once they are pinned.
    pub fn settings(&self) -> &Settings {
        &self.whole
    }

    /// Each file in its scope that exists or has a pin.
    pub fn files(&self) -> &[Pending] {
        &self.files
    }

    /// Tries the settings as they will be once they are pinned, so that a fault shows before it takes effect.
    pub fn check(&self) -> Result<Vec<Notice>, SettingsError> {
        self.whole.policy(None).map(|(_, notices)| notices)
    }

    /// Pins the files and their hook programs, and drops the pins of files that have vanished.
    pub fn pin(&self) -> Result<(), SettingsError> {
        let places = &self.whole.places;
        let pins = Pins::of(places);
        for location in location::all(places, &self.whole.extra) {
            let before = pins.in_folder(&location.folder);
            let here: Vec<&Pending> =
                self.files.iter().filter(|pending| pending.file.parent() == Some(&location.folder)).collect();
            if here.is_empty() && before.is_ok() {
                continue;
            }
            let mut pinned = before.unwrap_or_else(|_| FolderPins::none(&location.folder));
            for pending in here {
                let name = pending.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                pinned.files.remove(&name);
                if let Some(pin) = &pending.pin {
                    pin.programs.iter().try_for_each(|program| program.save_copy(places))?;
                    pinned.files.insert(name, pin.clone());
                }
            }
            pins.save(&location.folder, &pinned)?;
        }
        told::forget(places);
        Ok(())
    }
}

impl Pending {
    fn of(
        file: PathBuf,
        current: Option<&Document>,
        old: Option<&Document>,
        old_pin: Option<&Pin>,
        places: &Places,
    ) -> Option<Self> {
        let pin = current.map(|document| Pin {
            sha256: hexward_env::sha256(document.text.as_bytes()),
            content: document.text.clone(),
            programs: PinnedProgram::all_of(document, places),
            on_request: !document.source.kind().is_project(),
        });
        let (now, before) = (lines(current, pin.as_ref()), lines(old, old_pin));
        let removed = before.iter().filter(|line| !now.contains(line)).map(|(_, line)| format!("- {line}"));
        let added = now.iter().filter(|line| !before.contains(line) && (old_pin.is_some() || line.0));
        let changes: Vec<String> = removed.chain(added.map(|(_, line)| format!("+ {line}"))).collect();
        let standing = match (&pin, old_pin) {
            (None, None) => return None,
            (None, Some(_)) => Standing::Vanished,
            (Some(_), None) => Standing::New,
            (Some(now), Some(before)) if now.sha256 == before.sha256 && changes.is_empty() => {
                Standing::Trusted
            }
            (Some(_), Some(_)) => Standing::Changed,
        };
        Some(Self { file, standing, changes, pin })
    }

    /// The file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// How it stands to its pin.
    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// What pinning it puts in force (`+`) and takes out (`-`), a line each.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }
}

/// Each setting of a version on a line of its own, with whether it needs trust.
fn lines(document: Option<&Document>, pin: Option<&Pin>) -> Vec<(bool, String)> {
    let settings = document.into_iter().flat_map(|document| &document.entries).flat_map(|entry| {
        let values = entry.value.as_array().map_or(std::slice::from_ref(&entry.value), Vec::as_slice);
        values.iter().map(|value: &Value| {
            (entry.key.role != Role::Restriction, format!("{}: {value}", entry.key.path))
        })
    });
    let programs = pin.into_iter().flat_map(|pin| &pin.programs);
    let programs = programs.map(|program| {
        (true, format!("hook program {} (SHA-256 {})", program.path.display(), program.sha256))
    });
    settings.chain(programs).collect()
}
