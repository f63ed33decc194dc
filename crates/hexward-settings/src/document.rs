//! One version of one settings file, as the keys that hexward knows.

use std::path::Path;
use std::sync::Arc;

use hexward_core::permission::Source;
use serde_json::{Map, Value};

use crate::json::Part;
use crate::keys::{Key, Role};
use crate::location::Dialect;
use crate::{Notice, NoticeKind, SettingsError, json, keys};

/// What a file without a `version` has. Only a change that an older release would misread raises it.
const FORMAT: u64 = 1;

#[derive(Debug)]
pub(super) struct Document {
    pub(super) source: Arc<Source>,
    pub(super) dialect: Dialect,
    pub(super) text: String,
    pub(super) entries: Vec<Entry>,
    /// The hooks that Claude Code runs itself. Their programs are guarded too.
    pub(super) host_hooks: Option<Value>,
    /// Whether this is the pinned version of a file that has changed since.
    pub(super) superseded: bool,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: &'static Key,
    pub(super) value: Value,
    pub(super) trusted: bool,
}

impl Document {
    pub(super) fn parse(
        source: &Arc<Source>,
        dialect: Dialect,
        text: String,
        notices: &mut Vec<Notice>,
    ) -> Result<Self, SettingsError> {
        let source = Arc::clone(source);
        let mut document =
            Self { source, dialect, text, entries: Vec::new(), host_hooks: None, superseded: false };
        let mut top = json::parse(document.file(), &document.text)?;
        if dialect == Dialect::Claude {
            document.host_hooks = top.shift_remove("hooks");
        } else if let Some(version) = top.get("version").filter(|version| **version != FORMAT) {
            let message = format!(
                "this hexward reads settings of version {FORMAT}, not {version}; upgrade it, or correct `version`"
            );
            return Err(document.error(json::keys("version"), message));
        }
        document.take_keys("", top, notices)?;
        Ok(document)
    }

    pub(super) fn file(&self) -> &Path {
        self.source.file().unwrap_or(Path::new(""))
    }

    pub(super) fn value(&self, key: &Key) -> Option<&Value> {
        self.entries.iter().find(|entry| entry.key.path == key.path).map(|entry| &entry.value)
    }

    pub(super) fn error<'a>(
        &self,
        path: impl IntoIterator<Item = Part<'a>>,
        message: impl Into<String>,
    ) -> SettingsError {
        SettingsError::new(self.file(), json::line_of(&self.text, path), message)
    }

    pub(super) fn notice<'a>(
        &self,
        kind: NoticeKind,
        path: impl IntoIterator<Item = Part<'a>>,
        message: String,
    ) -> Notice {
        Notice::new(kind, self.file(), json::line_of(&self.text, path), message)
    }

    fn take_keys(
        &mut self,
        parent: &str,
        object: Map<String, Value>,
        notices: &mut Vec<Notice>,
    ) -> Result<(), SettingsError> {
        for (name, value) in object.into_iter().filter(|(_, value)| !value.is_null()) {
            let path = format!("{parent}{name}");
            match (keys::find(&path), value) {
                (Some(key), value) => self.take(key, value, notices),
                (None, _) if !keys::names_below(parent).any(|known| known == name) => {
                    self.unknown(parent, &name, notices)?
                }
                (None, Value::Object(below)) => self.take_keys(&format!("{path}."), below, notices)?,
                (None, _) if self.reads(&path) => {
                    return Err(self.error(
                        json::keys(&path),
                        format!("`{path}` must be an object; put its keys in braces"),
                    ));
                }
                (None, _) => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, key: &'static Key, value: Value, notices: &mut Vec<Notice>) {
        if key.role == Role::Ignored || (self.dialect == Dialect::Claude && !key.in_claude_files) {
            return;
        }
        if key.personal && self.source.kind().is_project() {
            let message =
                format!("`{}` has no effect in a project's file; move it to your own settings", key.path);
            notices.push(self.notice(NoticeKind::Odd, json::keys(key.path), message));
        } else {
            self.entries.push(Entry { key, value, trusted: true });
        }
    }

    /// Claude Code's files hold much that is not hexward's business.
    fn reads(&self, path: &str) -> bool {
        self.dialect == Dialect::Hexward || path.starts_with("permissions") || path.starts_with("sandbox")
    }

    fn unknown(&self, parent: &str, name: &str, notices: &mut Vec<Notice>) -> Result<(), SettingsError> {
        let place =
            || json::keys(parent).filter(|part| !matches!(part, Part::Key(""))).chain([Part::Key(name)]);
        let misplaced = || {
            keys::find(&format!("permissions.{name}"))
                .filter(|_| parent.is_empty())
                .map(|key| key.path.to_owned())
        };
        let meant = keys::closest(parent, name).map(|known| format!("{parent}{known}")).or_else(misplaced);
        match (meant.filter(|meant| self.reads(meant)), self.dialect) {
            (Some(meant), dialect) => {
                let message = format!("there is no key `{parent}{name}`; did you mean `{meant}`?");
                // A host's file may have a new key that only looks like a slip.
                if dialect == Dialect::Hexward {
                    return Err(self.error(place(), message));
                }
                notices.push(self.notice(NoticeKind::NotEnforced, place(), message));
            }
            (None, Dialect::Hexward) if !name.starts_with(['/', '_', '$', '#']) => {
                let message = format!(
                    "this version of hexward has no key `{parent}{name}`, so it has no effect; remove it or upgrade"
                );
                notices.push(self.notice(NoticeKind::Odd, place(), message));
            }
            (None, _) => {}
        }
        Ok(())
    }
}
