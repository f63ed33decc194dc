//! Pins, and what applies of a file that has none or no longer fits its own.

pub(super) mod answers;
mod pins;
mod programs;
mod review;
mod told;
mod tracked;

use std::path::PathBuf;
use std::sync::Arc;

use answers::Answers;
use hexward_core::permission::Source;
use hexward_env::Places;
use pins::Pin;
pub(super) use pins::Pins;
pub use review::{Pending, Review, Scope, Standing};
use serde_json::Value;
pub(super) use tracked::is_untracked;

use crate::document::{Document, Entry};
use crate::keys::Role;
use crate::keys::permissions::ALLOW;
use crate::keys::sandbox::ALLOW_WRITE;
use crate::location::Dialect;
use crate::{Notice, NoticeKind, SettingsError};

/// A file as it is now, and as it was pinned.
pub(super) struct Versions {
    current: Document,
    has_vanished: bool,
    pin: Option<Pin>,
    /// The pinned content, if it differs.
    pinned: Option<Document>,
}

impl Versions {
    pub(super) fn parse(
        source: &Arc<Source>,
        dialect: Dialect,
        text: Option<String>,
        pin: Option<&Pin>,
        notices: &mut Vec<Notice>,
    ) -> Result<Self, SettingsError> {
        let (pin, lapsed) = match pin {
            Some(pin) if !pin.binds(source.kind()) => (None, Some(pin)),
            _ => (pin, None),
        };
        let differing = pin.filter(|pin| text.as_ref() != Some(&pin.content));
        let pinned =
            differing.map(|pin| Document::parse(source, dialect, pin.content.clone(), &mut Vec::new()));
        let has_vanished = text.is_none();
        let current = Document::parse(source, dialect, text.unwrap_or_default(), notices)?;
        notices.extend(lapsed.and_then(|pin| about_lapsed(pin, &current)));
        Ok(Self { has_vanished, current, pin: pin.cloned(), pinned: pinned.transpose()? })
    }

    /// The folders that a person has picked for writing in a local file, which need no trust.
    pub(super) fn picked_folders(&self, places: &Places) -> Vec<PathBuf> {
        let has_any = self.current.entries.iter().any(|entry| entry.key.path == ALLOW_WRITE.path);
        let answers = has_any.then(|| answers::of(&self.current, self.pin.is_some(), places));
        let folders = answers.iter().flat_map(|answers| answers.under(ALLOW_WRITE.path));
        folders.filter_map(Value::as_str).map(PathBuf::from).collect()
    }

    /// The version beyond whose folders none is granted.
    pub(super) fn trusted(&self) -> Option<&Document> {
        let is_trusted = self.pin.is_some() || !self.current.source.kind().is_project();
        self.pinned.as_ref().or(is_trusted.then_some(&self.current))
    }

    /// The file as far as it applies, and after it what only its pinned version still adds.
    pub(super) fn in_force(self, places: &Places, notices: &mut Vec<Notice>) -> Vec<Document> {
        let Self { mut current, has_vanished: vanished, pin, pinned } = self;
        let answers = answers::of(&current, pin.is_some(), places);
        let Some(pin) = pin else {
            if current.source.kind().is_project() {
                let waiting = hold_back(&mut current, None, &answers, places);
                if !waiting.is_empty() {
                    let message = format!(
                        "this project file is not trusted yet, so {} must wait. Look at it, then run `hexward trust`.",
                        waiting.join(", ")
                    );
                    notices.push(about(&current, NoticeKind::Untrusted, message));
                }
            }
            return vec![current];
        };
        let mut documents = if let Some(mut pinned) = pinned {
            // A host rewrites its files for a theme or a "don't ask again", which is nobody's concern.
            let differs = |one: &Document, other: &Document| {
                let is_answered = |path| path == ALLOW.path || !answers.under(path).is_empty();
                let mut entries = one.entries.iter().filter(|entry| !is_answered(entry.key.path));
                entries.any(|entry| other.value(entry.key) != Some(&entry.value))
            };
            let matters = vanished || differs(&current, &pinned) || differs(&pinned, &current);
            let waiting = hold_back(&mut current, Some(&pinned), &answers, places);
            keep_what_was_dropped(&mut pinned, &current);
            if matters || !waiting.is_empty() {
                let what = if vanished { "has vanished" } else { "has changed" };
                let message = format!(
                    "this file {what} since it was trusted. The restrictions of both versions hold, and only the grants that both have. \
                     If the change is yours, run `hexward trust`."
                );
                notices.push(about(&current, NoticeKind::Changed, message));
            }
            vec![current, pinned]
        } else {
            vec![current]
        };
        programs::fall_back_to_copies(&mut documents, &pin, places, notices);
        documents
    }
}

fn about(document: &Document, kind: NoticeKind, message: String) -> Notice {
    Notice {
        occasion: hexward_env::sha256(document.text.as_bytes()),
        ..Notice::new(kind, document.file(), None, message)
    }
}

/// A pin that nobody asked for holds nothing back. But its owner may have counted on it, so they hear once of a change.
fn about_lapsed(pin: &Pin, current: &Document) -> Option<Notice> {
    let has_same_entries = || {
        Document::parse(&current.source, current.dialect, pin.content.clone(), &mut Vec::new()).is_ok_and(
            |old| {
                old.entries.len() == current.entries.len()
                    && old.entries.iter().all(|entry| current.value(entry.key) == Some(&entry.value))
            },
        )
    };
    let is_same = (pin.content == current.text || has_same_entries())
        && pin.programs.iter().all(|program| program.change().is_none());
    let message = "this file or one of its hook programs differs from what an earlier hexward pinned along with a \
                   project. It applies as it is now. `hexward trust` drops that pin, and `hexward trust --pin-user` \
                   makes one that holds.";
    (!is_same).then(|| Notice::new(NoticeKind::Odd, current.file(), None, message))
}

/// Takes out the grants that `pinned` does not have too, and names their keys. A person's `answers` stay.
fn hold_back(
    current: &mut Document,
    pinned: Option<&Document>,
    answers: &Answers,
    places: &Places,
) -> Vec<&'static str> {
    let (mut waiting, mut kept) = (Vec::new(), Vec::new());
    for entry in std::mem::take(&mut current.entries) {
        let before = pinned.and_then(|pinned| pinned.value(entry.key));
        let with_answers;
        let before = match answers.under(entry.key.path) {
            answers @ [_, ..] if before != Some(&entry.value) && is_untracked(current.file(), places) => {
                let pinned = before.and_then(Value::as_array).into_iter().flatten();
                with_answers = pinned.chain(answers).cloned().collect();
                Some(&with_answers)
            }
            _ => before,
        };
        if entry.key.role == Role::Restriction || before == Some(&entry.value) || is_empty(&entry.value) {
            kept.push(entry);
        } else if entry.key.role == Role::Ranked {
            let loosens = !["plan", "dontAsk", "dont_ask", "default"].iter().any(|mode| entry.value == *mode);
            waiting.extend(loosens.then_some(entry.key.path));
            kept.push(Entry { trusted: false, ..entry });
        } else {
            let (shared, new) = split(&entry.value, before, entry.key.path == "hooks");
            waiting.extend(new.map(|_| entry.key.path));
            kept.extend(shared.map(|value| Entry { value, ..entry }));
        }
    }
    current.entries = kept;
    waiting
}

/// Leaves in the pinned version only what tightens and is no longer in force through the current one.
fn keep_what_was_dropped(pinned: &mut Document, current: &Document) {
    pinned.superseded = true;
    pinned.entries.retain_mut(|entry| {
        let now = current.value(entry.key);
        let dropped = match entry.key.role {
            _ if now == Some(&entry.value) => None,
            Role::Grant | Role::Ignored => None,
            // An exemption acts on its own list alone, so lists that have one are kept whole.
            Role::Restriction if now.is_some_and(has_exemption) || has_exemption(&entry.value) => {
                Some(entry.value.take())
            }
            Role::Restriction | Role::Guard | Role::Ranked => {
                split(&entry.value, now, entry.key.path == "hooks").1
            }
        };
        entry.trusted = entry.key.role == Role::Guard;
        dropped.map(|value| entry.value = value).is_some()
    });
}

/// The part of `value` that `other` has too, and the rest. Lists divide by element and other values are whole,
/// but for an object whose members are `independent`.
fn split(value: &Value, other: Option<&Value>, independent: bool) -> (Option<Value>, Option<Value>) {
    let (shared, rest) = match (value, other) {
        (_, Some(other)) if value == other => return (Some(value.clone()), None),
        (Value::Array(list), Some(Value::Array(others))) => {
            let (shared, rest) = list.iter().cloned().partition(|element| others.contains(element));
            (Value::Array(shared), Value::Array(rest))
        }
        (Value::Object(object), Some(Value::Object(others))) if independent => {
            let (mut shared, mut rest) = (serde_json::Map::new(), serde_json::Map::new());
            for (name, member) in object {
                let parts = split(member, others.get(name), false);
                shared.extend(parts.0.map(|part| (name.clone(), part)));
                rest.extend(parts.1.map(|part| (name.clone(), part)));
            }
            (Value::Object(shared), Value::Object(rest))
        }
        _ => return (None, Some(value.clone())),
    };
    ((!is_empty(&shared)).then_some(shared), (!is_empty(&rest)).then_some(rest))
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(serde_json::Map::is_empty)
}

fn has_exemption(list: &Value) -> bool {
    let text = |rule: &Value| rule.get("rule").unwrap_or(rule).as_str().map(str::to_owned);
    list.as_array().into_iter().flatten().filter_map(text).any(|rule| rule.contains('!'))
}
