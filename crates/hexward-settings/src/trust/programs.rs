//! Pins of hook programs. One that has changed is not run: its pinned copy runs in its place.

use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hexward_env::{Places, files};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pins::{Pin, store_of};
use crate::document::Document;
use crate::{Notice, NoticeKind, SettingsError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PinnedProgram {
    pub(super) path: PathBuf,
    pub(super) sha256: String,
    /// While this is the same, so is the content, and a large program need not be hashed on every call.
    stamp: String,
}

/// What changes whenever a file does. No program can set the change time back.
pub(super) fn stamp(file: &Metadata) -> String {
    format!("{}:{}:{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl PinnedProgram {
    /// The programs that a file's hooks run, as they are now.
    pub(super) fn all_of(document: &Document, places: &Places) -> Vec<Self> {
        let hooks = document.entries.iter().filter(|entry| entry.key.path == "hooks");
        let pinned = |path: PathBuf| {
            Some(Self {
                stamp: stamp(&fs::metadata(&path).ok()?),
                sha256: hexward_env::sha256(&fs::read(&path).ok()?),
                path,
            })
        };
        hooks
            .flat_map(|entry| crate::hook_programs::programs(&entry.value, places))
            .filter_map(pinned)
            .collect()
    }

    pub(super) fn save_copy(&self, places: &Places) -> Result<(), SettingsError> {
        let copy = self.copy(places);
        let saved = fs::read(&self.path).and_then(|content| {
            if hexward_env::sha256(&content) != self.sha256 {
                return Err(std::io::Error::other("it changed while it was being pinned"));
            }
            files::replace(&copy, &content)?;
            fs::set_permissions(&copy, fs::Permissions::from_mode(0o500))
        });
        saved.map_err(|error| {
            SettingsError::new(
                &self.path,
                None,
                format!("no copy of this hook program can be kept: {error}; try again"),
            )
        })
    }

    /// What the program is now, if that is not what was pinned.
    pub(super) fn change(&self) -> Option<String> {
        let Ok(now) = fs::metadata(&self.path) else { return Some(String::new()) };
        let read = || fs::read(&self.path).map(|content| hexward_env::sha256(&content)).unwrap_or_default();
        (stamp(&now) != self.stamp).then(read).filter(|sha256| *sha256 != self.sha256)
    }

    fn copy(&self, places: &Places) -> PathBuf {
        store_of(places).join("programs").join(&self.sha256).join(self.path.file_name().unwrap_or_default())
    }
}

pub(super) fn fall_back_to_copies(
    documents: &mut [Document],
    pin: &Pin,
    places: &Places,
    notices: &mut Vec<Notice>,
) {
    for program in &pin.programs {
        let Some(occasion) = program.change() else { continue };
        let message = "this hook program has changed or vanished since it was trusted, so its trusted copy runs. \
                       If the change is yours, run `hexward trust`.";
        notices.push(Notice { occasion, ..Notice::new(NoticeKind::Changed, &program.path, None, message) });
        let entries = documents.iter_mut().flat_map(|document| &mut document.entries);
        for entry in entries.filter(|entry| entry.key.path == "hooks") {
            handlers(&mut entry.value)
                .for_each(|handler| redirect(handler, &program.path, &program.copy(places), places));
        }
    }
}

fn handlers(hooks: &mut Value) -> impl Iterator<Item = &mut Value> {
    let groups = hooks
        .as_object_mut()
        .into_iter()
        .flat_map(|events| events.values_mut())
        .filter_map(Value::as_array_mut)
        .flatten();
    groups.filter_map(|group| group.get_mut("hooks")?.as_array_mut()).flatten()
}

fn redirect(handler: &mut Value, program: &Path, copy: &Path, places: &Places) {
    let runs_it = |handler: &Value| {
        crate::hook_programs::programs(&json!({ "PreToolUse": [{ "hooks": [handler] }] }), places)
            .iter()
            .any(|path| path == program)
    };
    if !runs_it(handler) {
        return;
    }
    let names_it = |word: &str| runs_it(&json!({ "type": "command", "command": word }));
    let copy = copy.to_string_lossy();
    if let Some(module) = handler.get_mut("module") {
        *module = copy.as_ref().into();
        return;
    }
    let in_shell = if handler.get("args").is_some() {
        copy.to_string()
    } else {
        hexward_shell::quote(&copy).into_owned()
    };
    if let Some(Value::String(command)) = handler.get_mut("command") {
        *command = command
            .split(' ')
            .map(|word| if names_it(word) { &in_shell } else { word })
            .collect::<Vec<_>>()
            .join(" ");
    }
    for argument in handler.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten() {
        if argument.as_str().is_some_and(names_it) {
            *argument = Value::from(copy.as_ref());
        }
    }
    // The command names the program in a way that cannot be redirected, and a guard must not just fall away.
    if let (true, Some(handler)) = (runs_it(handler), handler.as_object_mut()) {
        handler.remove("args");
        handler.insert(
            "command".to_owned(),
            "echo 'Its program has changed. Ask a person to run: hexward trust' >&2; exit 2".into(),
        );
    }
}
