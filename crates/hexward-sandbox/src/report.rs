//! Saying what the sandbox refused, on the command's standard error and in the log.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hexward_audit::{Alert, AlertKind, AuditLog, Event, Layer};
use hexward_core::path::Access;
use hexward_core::redact::Redactor;
use hexward_core::sandbox::Obstacle;
use hexward_core::text::{printable, shortened};
use serde_json::{Value, json};

/// A command that runs into a wall in a loop must drown neither its own output nor the log.
const MOST_TOLD: usize = 20;
const MOST_RECORDED: usize = 500;

/// Tools try these in passing and carry on. They are recorded, and not told.
const INCIDENTAL: &[&str] = &[
    "/.config/go/",
    "/.config/configstore/",
    "_history/",
    "/.lesshst/",
    "/.viminfo/",
    "/.viminfo.tmp/",
    "/.wget-hsts/",
];
/// The same beside a program's source, whichever rule guards that.
const CACHES: &[&str] = &["/__pycache__/", "/.pytest_cache/", "/.ruff_cache/"];

pub(crate) struct Reporter {
    log: AuditLog,
    /// In a session of many commands, the file that lists the hidden files that were told.
    told_hidden: Option<PathBuf>,
    state: Mutex<State>,
}

struct State {
    /// The command's standard error, until the command has gone.
    errors: Option<File>,
    seen: HashSet<String>,
    told: usize,
    unrecorded: usize,
    closed_file: Option<PathBuf>,
    /// The keys of the limits in whose place a tenant's quota stands.
    quotas: Vec<(&'static str, QuotaNotice)>,
    /// What the session has heard before, and hears again if the command fails. `None` once it has.
    reminders: Option<Vec<String>>,
}

/// A quota's name, and what the command that runs into it is told.
pub(crate) type QuotaNotice = (&'static str, String);

pub(crate) fn strict_refusal(what: &str) -> String {
    format!(
        "the sandbox refused {what}, by the profile `strict`, which runs one program in one process. \
         Run each program by itself, or ask a person to change sandbox.profile."
    )
}

impl Reporter {
    /// `session` is the session's folder, unless the command is alone.
    pub(crate) fn new(log: AuditLog, errors: File, session: Option<&Path>) -> Self {
        Self {
            log,
            told_hidden: session.map(|folder| folder.join("hidden-files")),
            state: Mutex::new(State {
                errors: Some(errors),
                seen: HashSet::new(),
                told: 0,
                unrecorded: 0,
                closed_file: None,
                quotas: Vec::new(),
                reminders: Some(Vec::new()),
            }),
        }
    }

    pub(crate) fn refuse_file(&self, path: &Path, access: Access, obstacle: &Obstacle) {
        let path = path.to_string_lossy();
        let Obstacle { rule, grounds, remedy, builtin, .. } = obstacle;
        let message =
            format!("the sandbox refused {access} {}, by {grounds}. {remedy}", shortened(&path, 300));
        let is_among = |parts: &[&str]| parts.iter().any(|part| format!("{path}/").contains(part));
        let is_bookkeeping =
            rule.starts_with("sandbox:") && (path.ends_with("/.config") || is_among(INCIDENTAL));
        let is_incidental = access.changes() && (is_bookkeeping || is_among(CACHES));
        let mut context = json!({"event": "file", "path": path, "access": access, "matched_rule": rule});
        if let (Some(_), Value::Object(fields)) = (builtin, &mut context) {
            fields.insert("level".into(), 0.into());
        }
        self.report(if is_incidental { "ignored" } else { "deny" }, message, context, !is_incidental);
    }

    /// The command has read what stands in for a hidden file.
    pub(crate) fn note_stand_in(&self, path: &Path, obstacle: &Obstacle) {
        let (path, Obstacle { rule, grounds, remedy, .. }) = (path.to_string_lossy(), obstacle);
        let message = format!(
            "the sandbox showed an empty file in place of {}, by {grounds}. {remedy}",
            shortened(&path, 300)
        );
        if self.state().seen.contains(&message) {
            return;
        }
        let is_told = self.is_news_to_session(&path) || !self.keep_reminder(&message);
        self.report("hide", message, json!({"event": "hidden", "path": path, "matched_rule": rule}), is_told);
    }

    /// Whether the session has yet to hear of this hidden file. From now on it has.
    fn is_news_to_session(&self, path: &str) -> bool {
        let Some(file) = &self.told_hidden else { return true };
        let entry = format!("{path:?}\n");
        let is_new =
            !fs::read_to_string(file).is_ok_and(|told| told.split_inclusive('\n').any(|line| line == entry));
        if is_new {
            // If this fails, it is told again.
            let _ = File::options()
                .create(true)
                .append(true)
                .open(file)
                .and_then(|mut file| file.write_all(entry.as_bytes()));
        }
        is_new
    }

    /// False if the command has failed already.
    fn keep_reminder(&self, message: &str) -> bool {
        let mut state = self.state();
        let Some(reminders) = &mut state.reminders else { return false };
        reminders.extend((reminders.len() < MOST_TOLD).then(|| message.to_owned()));
        true
    }

    /// The command has failed, perhaps for lack of a hidden file that the session has heard of before.
    pub(crate) fn remind(&self) {
        let reminders = self.state().reminders.take();
        reminders.into_iter().flatten().for_each(|message| self.tell(&format!("hexward: {message}")));
    }

    /// The command is being killed, because a hidden file has come to lie open.
    pub(crate) fn end_for_exposure(&self, path: &Path, why: &str) {
        self.insist(format!(
            "the command was ended: the hidden {} was made or replaced while it ran, and {why}. Run it again.",
            path.display()
        ));
    }

    /// The command has complained that it cannot change this protected file.
    pub(crate) fn note_closed_file(&self, path: &Path) {
        self.state().closed_file.get_or_insert_with(|| path.into());
    }

    /// The first of those.
    pub(crate) fn closed_file(&self) -> Option<PathBuf> {
        self.state().closed_file.clone()
    }

    /// Whether a refusal at this path has been explained already.
    pub(crate) fn has_refused(&self, path: &Path) -> bool {
        let named = format!(" {}, by ", path.display());
        self.state().seen.iter().any(|message| message.contains(&named))
    }

    pub(crate) fn refuse_in_strict(&self, what: &str) {
        self.report(
            "deny",
            strict_refusal(what),
            json!({"event": "process", "matched_rule": "sandbox.profile"}),
            true,
        );
    }

    pub(crate) fn reach_limit(&self, key: &str) {
        let quota = self.state().quotas.iter().find(|(replaced, _)| *replaced == key).cloned();
        match quota {
            Some((_, notice)) => self.reach_quota(notice),
            None => self.reach_limit_of(&format!("sandbox.limits.{key}")),
        }
    }

    pub(crate) fn replace_limit(&self, key: &'static str, by: QuotaNotice) {
        self.state().quotas.push((key, by));
    }

    pub(crate) fn reach_quota(&self, (name, message): QuotaNotice) {
        self.report(
            "deny",
            message,
            json!({"event": "limit", "matched_rule": format!("quotas.{name}")}),
            true,
        );
    }

    pub(crate) fn reach_limit_of(&self, rule: &str) {
        let message = format!(
            "the command ran into the sandbox's limit {rule}. Make it need less, or ask a person to raise that."
        );
        self.report("deny", message, json!({"event": "limit", "matched_rule": rule}), true);
    }

    /// Something is not as the policy or the command would have it.
    pub(crate) fn warn(&self, message: impl Into<String>) {
        self.report("warn", message.into(), json!({"event": "warning"}), true);
    }

    /// As [`warn`](Self::warn), for what must be said however much came before.
    pub(crate) fn insist(&self, message: String) {
        self.record("warn", json!({"event": "warning", "reason": message}));
        self.tell(&format!("hexward: {message}"));
    }

    /// The user has accepted that this is not enforced, and so need not be told.
    pub(crate) fn weaken(&self, backend: &str, guarantee: crate::Guarantee, why: &str) {
        let context = json!({"event": "weaker", "backend": backend, "guarantee": guarantee});
        self.report("warn", format!("`{guarantee}` is not enforced, as accepted: {why}"), context, false);
    }

    pub(crate) fn note_parted_link(&self, path: &Path) {
        self.warn(format!(
            "{} was a hard link; the sandbox changed the file under this name only",
            path.display()
        ));
    }

    /// A protected file was made where no broker could prevent it.
    pub(crate) fn alert(&self, message: String) {
        let _ = self.log.alert(Alert::new(AlertKind::ProtectedFileCreated, &message));
        self.tell(&format!("hexward: {message}"));
    }

    /// The command's changes to these protected files wait for review.
    pub(crate) fn note_held(&self, files: &[PathBuf], notice: &str) {
        let paths: Value = files.iter().take(MOST_RECORDED).map(|path| path.to_string_lossy()).collect();
        self.record("held", json!({"event": "held", "paths": paths, "count": files.len(), "reason": notice}));
        self.tell(&format!("hexward: {notice}"));
    }

    /// Records what the command has changed, and says if that has destroyed work.
    pub(crate) fn note_changes(&self, context: Value, loss: Option<String>) {
        self.record("changed", context);
        if let Some(loss) = loss {
            self.record("warn", json!({"event": "destroyed", "reason": loss}));
            self.tell(&format!("hexward: {loss}"));
        }
    }

    /// Writes a line to the command's standard error.
    pub(crate) fn tell(&self, line: &str) {
        if let Some(mut errors) = self.state().errors.as_ref() {
            let is_raw = rustix::termios::tcgetattr(errors)
                .is_ok_and(|modes| !modes.output_modes.contains(rustix::termios::OutputModes::OPOST));
            let end = if is_raw { "\r\n" } else { "\n" };
            // If that is closed, the log still has it.
            let _ = errors.write_all(format!("{}{end}", printable(&Redactor::new().text(line))).as_bytes());
        }
    }

    /// Says how much was left out.
    pub(crate) fn sum_up(&self) {
        let (untold, unrecorded) = {
            let mut state = self.state();
            (std::mem::take(&mut state.told).saturating_sub(MOST_TOLD), std::mem::take(&mut state.unrecorded))
        };
        if untold + unrecorded > 0 {
            self.tell(&format!(
                "hexward: the sandbox refused {} more; `hexward audit show` has details",
                untold + unrecorded
            ));
        }
        if unrecorded > 0 {
            self.record("deny", json!({"event": "more", "count": unrecorded}));
        }
    }

    /// Lets go of the command's standard error, so that its reader sees the end.
    pub(crate) fn close(&self) {
        self.state().errors = None;
    }

    fn report(&self, decision: &'static str, message: String, mut context: Value, is_told: bool) {
        let mut state = self.state();
        if state.seen.contains(&message) {
            return;
        }
        if state.seen.len() >= MOST_RECORDED {
            state.unrecorded += usize::from(is_told);
            return;
        }
        state.seen.insert(message.clone());
        state.told += usize::from(is_told);
        let is_told = is_told && state.told <= MOST_TOLD;
        drop(state);
        if is_told {
            self.tell(&format!("hexward: {message}"));
        }
        if let Value::Object(fields) = &mut context {
            fields.insert("reason".into(), message.into());
        }
        self.record(decision, context);
    }

    fn record(&self, decision: &'static str, context: Value) {
        // The refusal stands either way, and the record of the command's end reports a log that has failed.
        let _ = self.log.append_outcome(event(decision, context));
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A record of the sandbox's layer.
pub(crate) fn event(decision: &'static str, mut context: Value) -> Event {
    if let Value::Object(fields) = &mut context {
        fields.shift_insert(0, "kind".into(), "sandbox".into());
    }
    Event::new(Layer::Sandbox, decision, context)
}
