//! The part of one settings file that a layer asks for.

use hexward_core::permission::Source;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::document::Document;
use crate::json::Part;
use crate::{SettingsError, json};

/// The value of one key in one file, after trust has been applied.
#[derive(Debug)]
pub struct Section<'a, T> {
    /// The value.
    pub value: T,
    path: &'a str,
    trusted: bool,
    rank: usize,
    pub(super) document: &'a Document,
}

impl<'a, T: DeserializeOwned> Section<'a, T> {
    pub(super) fn of(
        document: &'a Document,
        rank: usize,
        path: &'a str,
    ) -> Result<Option<Self>, SettingsError> {
        let entries = || document.entries.iter().filter(|entry| entry.key.path == path);
        let Some(found) = entries().next_back() else { return Ok(None) };
        let trusted = entries().all(|entry| entry.trusted);
        let value = serde_path_to_error::deserialize(&found.value).map_err(|error| {
            let below = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } => Some(Part::Key(key)),
                Segment::Seq { index } => Some(Part::Index(*index)),
                _ => None,
            });
            let inner = error.path().to_string();
            let dot = if inner.starts_with(['[', '.']) { "" } else { "." };
            let name = format!("{path}{dot}{}", inner.trim_start_matches('.'));
            let problem = error.inner().to_string().replace("a sequence", "a list in square brackets");
            document.error(
                json::keys(path).chain(below),
                format!("`{name}` cannot be used: {problem}; correct or remove it"),
            )
        })?;
        Ok(Some(Self { value, path, trusted, rank, document }))
    }
}

impl<'a, T> Section<'a, T> {
    /// The file's place among those in force, lowest first. It orders the sections of different keys.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The same section with another value.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Section<'a, U> {
        let Self { value, path, trusted, rank, document } = self;
        Section { value: convert(value), path, trusted, rank, document }
    }

    /// The file, with its kind and anchor.
    pub fn source(&self) -> &Source {
        &self.document.source
    }

    /// False if the value is not vouched for, and so may only tighten.
    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// Whether the file no longer holds this, though its pinned version does. It may only tighten.
    pub fn is_superseded(&self) -> bool {
        self.document.superseded
    }

    /// An error at the key `below` this one (dotted, or empty). The message says what to do.
    pub fn error(&self, below: &str, message: impl Into<String>) -> SettingsError {
        self.document.error(json::keys(self.path).chain(json::keys(below)), message)
    }
}
