//! A record as it is read back.

use std::borrow::Cow;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::Actor;

/// One line of a log. Reading it does not verify it, and its text may come from an agent.
#[derive(Clone, Debug, Deserialize)]
pub struct Record {
    seq: u64,
    timestamp: String,
    session_id: String,
    layer: String,
    decision: String,
    actor: Actor,
    context: Value,
    hash: String,
    #[serde(skip)]
    pub(crate) time: Timestamp,
    #[serde(skip)]
    json: String,
}

impl Record {
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        let json = str::from_utf8(line).ok()?.trim_end();
        let record: Self = serde_json::from_str(json).ok()?;
        Some(Self { time: record.timestamp.parse().ok()?, json: json.to_owned(), ..record })
    }

    /// Its number in its session, from 1.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// When it was written: RFC 3339, in UTC.
    pub fn timestamp(&self) -> &str {
        &self.timestamp
    }

    /// The session's name; `@ledger` for a record about the trail as a whole.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// The layer that spoke.
    pub fn layer(&self) -> &str {
        &self.layer
    }

    /// What it said, such as `allow`, `ask` or `deny`.
    pub fn decision(&self) -> &str {
        &self.decision
    }

    /// On whose behalf.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// The details.
    pub fn context(&self) -> &Value {
        &self.context
    }

    /// The context's `kind`, such as `decision`, `result` or `alert`.
    pub fn kind(&self) -> &str {
        self.text("kind").unwrap_or_default()
    }

    /// The tool of the call that it is about.
    pub fn tool(&self) -> Option<&str> {
        self.text("tool")
    }

    /// The line itself, without its line break.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// What it is about, in short: a command, a path, a host.
    pub fn subject(&self) -> Cow<'_, str> {
        const OF_INPUT: [&str; 7] =
            ["command", "file_path", "notebook_path", "url", "pattern", "path", "query"];
        const OF_CONTEXT: [&str; 7] = ["message", "command", "path", "name", "file", "session", "event"];
        if let Some(call) = self.text("call").filter(|_| self.decision == "changed") {
            return format!("call {call}").into();
        }
        let input = self.context.get("input").filter(|input| !input.is_null());
        if let Some(input) = input {
            let main = OF_INPUT.iter().find_map(|name| input.get(name)?.as_str()).or(input.as_str());
            return main.map_or_else(|| input.to_string().into(), Cow::Borrowed);
        }
        let named = OF_CONTEXT.iter().find_map(|name| self.text(name)).filter(|text| *text != self.decision);
        let host = self.text("host").map(|host| match self.number("port") {
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        });
        match (named, host) {
            (Some(name), Some(host)) if self.kind() == "credential" => format!("{name} to {host}").into(),
            (_, Some(host)) => host.into(),
            (named, None) => named.unwrap_or_default().into(),
        }
    }

    /// If it is the record of what a call changed, a line for each file, as in `deleted   /app/notes`.
    pub fn changed_files(&self) -> Vec<String> {
        let files =
            self.context.get("files").and_then(Value::as_array).filter(|_| self.decision == "changed");
        let lines = files.into_iter().flatten().filter_map(|file| {
            let (change, path) = (file.get("change")?.as_str()?, file.get("path")?.as_str()?);
            let inside = file.get("inside").and_then(Value::as_u64).filter(|count| *count > 0);
            Some(format!(
                "{change:9} {path}{}",
                inside.map(|count| format!(" ({count} inside)")).unwrap_or_default()
            ))
        });
        let more = self.number("more_files").filter(|count| *count > 0);
        lines.chain(more.map(|count| format!("and {count} more"))).collect()
    }

    /// Who or what settled it and how it went, in short: the approver, the level and rule, the exit status.
    pub fn grounds(&self) -> String {
        let words = |name: &str| name.replace('_', " ");
        // A rule, a mode and the classifier are named in the rule's place already.
        let approver = self
            .approver()
            .filter(|who| self.rule().is_none() || !matches!(*who, "rule" | "mode" | "classifier"));
        let confidence = self.context.get("confidence").and_then(Value::as_f64);
        let parts = [
            approver.map(|approver| format!("by {}", words(approver))),
            self.answerer().filter(|_| self.decision == "refused").map(|user| format!("by {user}")),
            self.text("refused_by")
                .map(|who| if who == "person" { "by person".to_owned() } else { words(who) }),
            self.number("level").map(|level| format!("level {level}")),
            self.rule().or_else(|| self.text("reason")).map(str::to_owned),
            confidence.map(|confidence| format!("confidence {confidence:.2}")),
            self.number("exit_code").map(|status| format!("exit {status}")),
            self.number("duration_ms").map(|duration| format!("{duration} ms")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn hash(&self) -> &str {
        &self.hash
    }

    pub(crate) fn approver(&self) -> Option<&str> {
        let has_approved = matches!(self.decision(), "approved" | "used");
        self.answerer()
            .filter(|_| has_approved)
            .or_else(|| self.text("approved_by"))
            .or_else(|| self.text("approver"))
    }

    /// The user who answered an ask that waited, with a yes or a no.
    pub(crate) fn answerer(&self) -> Option<&str> {
        self.context.pointer("/answered_by/user").and_then(Value::as_str).or_else(|| self.text("approved_by"))
    }

    pub(crate) fn rule(&self) -> Option<&str> {
        self.text("matched_rule")
    }

    pub(crate) fn is_alert(&self) -> bool {
        self.layer == "audit" && self.decision == "alert"
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.context.get(name)?.as_str()
    }

    pub(crate) fn number(&self, name: &str) -> Option<i64> {
        self.context.get(name)?.as_i64()
    }
}

/// Which records to read. A record must meet every condition, and one of the values given for each.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Names of sessions.
    pub sessions: Vec<String>,
    /// Not before this moment.
    pub since: Option<SystemTime>,
    /// Before this moment.
    pub until: Option<SystemTime>,
    /// Tools, in any case of letters.
    pub tools: Vec<String>,
    /// Decisions.
    pub decisions: Vec<String>,
    /// Layers.
    pub layers: Vec<String>,
}

impl Filter {
    pub(crate) fn admits(&self, record: &Record) -> bool {
        let among = |values: &[String], value: &str| {
            values.is_empty() || values.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
        };
        let time = SystemTime::try_from(record.time).unwrap_or(SystemTime::UNIX_EPOCH);
        self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time < until)
            && among(&self.tools, record.tool().unwrap_or_default())
            && among(&self.decisions, &record.decision)
            && among(&self.layers, &record.layer)
    }
}
