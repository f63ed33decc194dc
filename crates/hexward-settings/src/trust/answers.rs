//! Which allow rules of a local settings file are a person's "don't ask again", and which came with the project.
//!
//! The rules that the file has when hexward first looks for it are noted. Only later ones can be answers.
//! A grant under another key is an answer only if hexward itself saved it for the person.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hexward_core::permission::SourceKind;
use hexward_env::{Places, files};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pins::store_of;
use crate::Grant;
use crate::document::Document;
use crate::keys::permissions::ALLOW;

const FORMAT: u32 = 1;
/// A file's times come from a coarser clock, and some file systems round them to two seconds.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct FirstSight {
    version: u32,
    /// Tells the project's folder from a later one of the same name.
    folder: (u64, Option<SystemTime>),
    time: SystemTime,
    /// The allow rules that came with the project.
    brought: Vec<Value>,
    /// The other grants that a person has picked, by their keys.
    #[serde(default)]
    picked: BTreeMap<String, Vec<Value>>,
}

/// The grants of a local file that apply without trust, by their keys.
#[derive(Default)]
pub(super) struct Answers(BTreeMap<String, Vec<Value>>);

impl Answers {
    pub(super) fn under(&self, key: &str) -> &[Value] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    fn with_rules(mut self, rules: Vec<Value>) -> Self {
        self.0.insert(ALLOW.path.to_owned(), rules);
        self
    }
}

impl FirstSight {
    fn now(file: &Path, brought: Vec<Value>) -> Self {
        let (folder, time) = (project_identity(file), SystemTime::now());
        Self { version: FORMAT, folder, time, brought, picked: BTreeMap::new() }
    }

    fn read(file: &Path, places: &Places) -> Option<Self> {
        let stored: Self = serde_json::from_str(&files::read_text(&note_for(file, places))?).ok()?;
        (stored.version == FORMAT && stored.folder == project_identity(file)).then_some(stored)
    }

    fn save(&self, file: &Path, places: &Places) -> std::io::Result<()> {
        files::replace(&note_for(file, places), &serde_json::to_vec(self)?)
    }
}

/// Notes that a local file does not exist, so that all of its rules will have come later.
pub(crate) fn note_absent(file: &Path, places: &Places) {
    if !places.is_hosted() && FirstSight::read(file, places).is_none() {
        // Without the note, its rules only wait for trust.
        let _ = FirstSight::now(file, Vec::new()).save(file, places);
    }
}

/// Counts `grants` as answers, although the file may have come with the same.
pub(crate) fn accept(file: &Path, grants: &[Grant], places: &Places) -> std::io::Result<()> {
    let Some(mut sight) = FirstSight::read(file, places) else { return Ok(()) };
    for grant in grants {
        if grant.key() == ALLOW.path {
            sight.brought.retain(|brought| *brought != grant.value());
        } else {
            sight.picked.entry(grant.key().to_owned()).or_default().push(grant.value());
        }
    }
    sight.save(file, places)
}

/// The allow rules that were added to a local file since hexward first saw it, and what a person has picked.
pub(super) fn of(document: &Document, is_pinned: bool, places: &Places) -> Answers {
    if document.source.kind() != SourceKind::Local || places.is_hosted() {
        return Answers::default();
    }
    let file = document.file();
    let list = document.entries.iter().find(|entry| entry.key.path == ALLOW.path);
    let rules = list.and_then(|entry| entry.value.as_array()).map_or(&[][..], Vec::as_slice);
    let Some(mut sight) = FirstSight::read(file, places) else {
        // A pin with no note at all shows that the file was seen, and the person has read all that it had then.
        let was_seen = is_pinned && !note_for(file, places).exists();
        let _ = FirstSight::now(file, if was_seen { Vec::new() } else { rules.into() }).save(file, places);
        return Answers::default().with_rules(if was_seen { rules.into() } else { Vec::new() });
    };
    let added: Vec<Value> = rules.iter().filter(|rule| !sight.brought.contains(rule)).cloned().collect();
    // An archive that is unpacked over the project brings its files' old times along.
    let modified = fs::metadata(file).and_then(|found| found.modified());
    if !added.is_empty() && !is_pinned && modified.is_ok_and(|time| time + CLOCK_SLACK < sight.time) {
        sight.brought.extend(added);
        let _ = sight.save(file, places);
        return Answers(sight.picked);
    }
    Answers(sight.picked).with_rules(added)
}

fn project_identity(file: &Path) -> (u64, Option<SystemTime>) {
    let found = file.ancestors().nth(2).and_then(|folder| folder.metadata().ok());
    found.map_or((0, None), |found| (found.ino(), found.created().ok()))
}

fn note_for(file: &Path, places: &Places) -> PathBuf {
    store_of(places)
        .join("first-seen")
        .join(hexward_env::sha256(file.as_os_str().as_encoded_bytes()) + ".json")
}
