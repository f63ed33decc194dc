//! Settings files, and how far each is trusted.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

mod always;
mod document;
mod grant;
pub mod hook_programs;
mod json;
pub mod keys;
mod location;
mod managed;
mod permissions;
mod problem;
mod protection;
mod section;
mod tools;
mod trust;
mod writable;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use always::{save_allow_rules, save_grants};
use document::Document;
pub use grant::Grant;
use hexward_core::facts::Facts;
use hexward_core::path::{Folders, ResolvedPath};
use hexward_core::permission::{Source, SourceKind};
use hexward_env::Places;
use hexward_env::facts::HostFacts;
pub use json::SYNTAX as JSON_SYNTAX;
use keys::Key;
use location::Location;
pub use problem::{Notice, NoticeKind, SettingsError};
pub use section::Section;
use serde::de::DeserializeOwned;
pub use trust::{Pending, Review, Scope as TrustScope, Standing};
use trust::{Pins, Versions};

/// Every settings file that applies, with what may not apply yet taken out.
#[derive(Debug)]
pub struct Settings {
    places: Places,
    folders: Folders,
    extra: Vec<PathBuf>,
    documents: Vec<Document>,
    notices: Vec<Notice>,
}

impl Settings {
    /// Reads the user's, the project's and the administrator's files, and those in `extra`, which must exist.
    pub fn load(places: &Places, extra: &[PathBuf]) -> Result<Self, SettingsError> {
        let mut settings = Self::empty(places, extra);
        let (pins, mut files) = (Pins::of(places), Vec::new());
        for location in location::all(places, &settings.extra) {
            let pinned = pins.in_folder(&location.folder)?;
            for (name, kind) in pinned.files_of(&location) {
                let file = location.folder.join(&name);
                let (text, pin) = (read(&file, kind)?, pinned.file(&name));
                if text.is_some() || pin.is_some() {
                    let source = settings.source(&location, &name, kind);
                    files.push(Versions::parse(&source, location.dialect, text, pin, &mut settings.notices)?);
                } else if kind == SourceKind::Local {
                    trust::answers::note_absent(&file, places);
                }
            }
        }
        // First, because judging a file's trust can start git.
        let trusted = files.iter().filter_map(Versions::trusted);
        let named = trusted.flat_map(|document| writable::named_in(document, places));
        let picked = files.iter().flat_map(|versions| versions.picked_folders(places));
        settings.places = places.granting(&named.chain(picked).collect::<Vec<_>>());
        for versions in files {
            settings.documents.extend(versions.in_force(&settings.places, &mut settings.notices));
        }
        settings.documents.sort_by_key(|document| document.source.kind());
        managed::drop_overruled_grants(&mut settings.documents, &mut settings.notices);
        Ok(settings)
    }

    /// The key's value in every file that has it, lowest rank first.
    pub fn sections<T: DeserializeOwned>(&self, key: Key<T>) -> Result<Vec<Section<'_, T>>, SettingsError> {
        let documents = self.documents.iter().enumerate();
        documents.filter_map(|(rank, document)| Section::of(document, rank, key.path).transpose()).collect()
    }

    /// The key's values alone, in the order of [`sections`](Self::sections).
    pub fn values<T: DeserializeOwned>(
        &self,
        key: Key<T>,
    ) -> Result<impl DoubleEndedIterator<Item = T>, SettingsError> {
        Ok(self.sections(key)?.into_iter().map(|section| section.value))
    }

    /// The folders and the environment for which the files were read.
    pub fn places(&self) -> &Places {
        &self.places
    }

    /// The files that were named beyond the usual ones.
    pub fn extra_files(&self) -> &[PathBuf] {
        &self.extra
    }

    /// The files that are in force, lowest rank first.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.documents.iter().filter(|document| !document.superseded).map(Document::file)
    }

    /// What reading the files and checking their pins brought up.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    fn empty(places: &Places, extra: &[PathBuf]) -> Self {
        let home = ResolvedPath::new(places.home(), &HostFacts::new(places));
        Self {
            places: places.clone(),
            folders: Folders::new(home, ResolvedPath::already_real(places.worktree())),
            extra: extra
                .iter()
                .map(|file| std::path::absolute(file).unwrap_or_else(|_| file.clone()))
                .collect(),
            documents: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Resolves an absolute path, without looking again at the way to the home folder.
    fn resolved(&self, path: &Path, facts: &dyn Facts) -> ResolvedPath {
        ResolvedPath::already_real(self.folders.home().real()).join(path, facts)
    }

    fn source(&self, location: &Location, name: &str, kind: SourceKind) -> Arc<Source> {
        let anchor = self.resolved(&location.anchor, &HostFacts::new(&self.places));
        let start = ResolvedPath::already_real(self.places.cwd());
        Arc::new(Source::file_at(kind, location.folder.join(name), anchor, &start, &self.folders))
    }
}

fn read(file: &Path, kind: SourceKind) -> Result<Option<String>, SettingsError> {
    match hexward_env::files::read_if_present(file) {
        Ok(Some(bytes)) => json::decode(file, &bytes).map(Some),
        Ok(None) if kind == SourceKind::CommandLine => {
            Err(SettingsError::new(file, None, "there is no such settings file; check its name"))
        }
        Ok(None) => Ok(None),
        Err(error) => Err(SettingsError::new(
            file,
            None,
            format!("it cannot be read: {error}; make it a readable file, or remove it"),
        )),
    }
}
