//! The log by calls: each decision, together with the later records that say what came of it.

use std::collections::VecDeque;
use std::io;

use hexward::audit::Record;
use jiff::Timestamp;
use serde_json::Value;

/// How many entries wait for their later records. A call that lasts longer is passed on as it stands.
const MOST_OPEN: usize = 1024;

pub enum Entry {
    Call(Call),
    /// A record that matters by itself, or of which it is not certain whose it is.
    Other(Record),
}

pub struct Call {
    pub decision: Record,
    pub exit_code: Option<i64>,
    /// What it changed, and what the sandbox and the proxy did to it.
    pub incidents: Vec<Incident>,
    approval: Option<Box<Record>>,
    was_prompted: bool,
    /// By `hexward approve --no`, after it had been refused for want of a person.
    was_declined: bool,
    /// When its command started in the sandbox, in milliseconds.
    started: Option<i64>,
    is_running: bool,
    has_result: bool,
}

/// The first record of its kind, and how many more followed.
pub struct Incident {
    pub first: Record,
    pub more: usize,
}

/// What came of an ask.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    /// A person said yes.
    Person,
    /// The host let it through, and the log does not show that it asked a person.
    Host,
    /// A person said no.
    Refused,
    /// There was nobody to ask.
    Nobody,
    /// It has not run. A host does not report a person's no, so this is how one shows.
    Silence,
}

impl Call {
    /// `None` unless it was asked about.
    pub fn reply(&self) -> Option<Reply> {
        let said = |name| text(self.approval.as_deref()?, name);
        // Claude Code puts every ask of level 2 to a person, and earlier releases did not record its prompts.
        let was_forced =
            self.decision.actor().agent() == Some("claude") && number(&self.decision, "level") == Some(2);
        let reply = match (said("approver"), said("refused_by")) {
            _ if self.was_declined => Reply::Refused,
            (_, Some("person")) => Reply::Refused,
            (_, Some(_)) => Reply::Nobody,
            _ if self.decision.decision() != "ask" => return None,
            (Some("person"), _) => Reply::Person,
            (Some(_), _) => Reply::Host,
            _ if !self.has_result => Reply::Silence,
            _ if self.was_prompted || was_forced => Reply::Person,
            _ => Reply::Host,
        };
        Some(reply)
    }

    fn new(decision: Record) -> Self {
        Self {
            decision,
            exit_code: None,
            incidents: Vec::new(),
            approval: None,
            was_prompted: false,
            was_declined: false,
            started: None,
            is_running: false,
            has_result: false,
        }
    }

    fn is_open(&self) -> bool {
        !self.has_result
            && ![Some(&self.decision), self.approval.as_deref()].into_iter().flatten().any(is_deny)
    }

    fn is_named_by(&self, record: &Record) -> bool {
        self.decision.tool() == record.tool() && self.decision.subject() == record.subject()
    }

    fn note(&mut self, record: Record) {
        match self.incidents.iter_mut().find(|known| known.first.decision() == record.decision()) {
            Some(known) => known.more += 1,
            None => self.incidents.push(Incident { first: record, more: 0 }),
        }
    }
}

/// Takes records in the order in which they are read, and passes entries on in that order.
#[derive(Default)]
pub struct Calls {
    session: String,
    open: VecDeque<Entry>,
    /// Changes are written just before the end of their call, and do not name it.
    changes: Option<Record>,
}

impl Calls {
    pub fn add(&mut self, record: &Record, mut each: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        if self.session != record.session_id() {
            self.flush(&mut each)?;
            record.session_id().clone_into(&mut self.session);
        }
        if record.kind() == "decision" {
            self.open.push_back(Entry::Call(Call::new(record.clone())));
        } else if !self.absorb(record) {
            self.open.push_back(Entry::Other(record.clone()));
        }
        self.open.drain(..self.open.len().saturating_sub(MOST_OPEN)).try_for_each(each)
    }

    pub fn flush(&mut self, each: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        self.open.drain(..).chain(self.changes.take().map(Entry::Other)).try_for_each(each)
    }

    /// False if the record needs an entry of its own.
    fn absorb(&mut self, record: &Record) -> bool {
        match (record.kind(), record.decision()) {
            ("approval", _) => {
                let call = self.about(record, |call| call.approval.is_none());
                return call.map(|call| call.approval = Some(record.clone().into())).is_some();
            }
            ("ask", "declined") => {
                let call = self.latest().find(|call| call.is_named_by(record));
                return call.map(|call| call.was_declined = true).is_some();
            }
            ("prompt", _) => self.note_prompt(record),
            ("result", _) => self.note_result(record),
            ("sandbox", "start") if text(record, "in_place_of").is_none() => {
                let is_it = |call: &&mut Call| {
                    call.is_open() && call.started.is_none() && call.decision.subject() == record.subject()
                };
                if let Some(call) = self.latest().find(is_it) {
                    (call.started, call.is_running) = (milliseconds(record), true);
                }
            }
            ("sandbox", "exit") => self.note_exit(record),
            ("sandbox", "changed") => {
                let unclaimed = self.changes.replace(record.clone());
                self.open.extend(unclaimed.map(Entry::Other));
            }
            ("sandbox", "undo") => return false,
            ("sandbox" | "network" | "credential", "allow" | "start" | "ignored" | "warn") => {}
            ("sandbox" | "network" | "credential", _) => {
                let mut running = self.latest().filter(|call| call.is_running);
                let (Some(call), None) = (running.next(), running.next()) else { return false };
                call.is_running = text(record, "event") != Some("error");
                call.note(record.clone());
            }
            ("hook", word) => return word != "error",
            ("ask" | "recheck" | "classifier" | "end" | "opened", _) => {}
            _ => return false,
        }
        true
    }

    /// Not every host repeats the call as it was decided. Then it is asking about its latest.
    fn note_prompt(&mut self, record: &Record) {
        if let Some(call) = self.about(record, |call| !call.was_prompted) {
            call.was_prompted = true;
        } else if let Some(call) = self.latest().next().filter(|call| call.is_open()) {
            call.was_prompted = true;
        }
    }

    fn note_result(&mut self, record: &Record) {
        let mut changes = self.changes.take();
        if let Some(call) = self.about(record, |_| true) {
            call.has_result = true;
            call.exit_code =
                record.context().pointer("/output/exit_code").and_then(Value::as_i64).or(call.exit_code);
            changes.take().into_iter().for_each(|changes| call.note(changes));
        }
        self.changes = changes;
    }

    /// Of several commands that run at once, it is the one that started as long ago as this one took.
    fn note_exit(&mut self, record: &Record) {
        let start = milliseconds(record)
            .zip(number(record, "duration_ms"))
            .map(|(end, took)| end.saturating_sub(took));
        let distance = |call: &&mut Call| call.started.zip(start).map(|(one, other)| one.abs_diff(other));
        let mut changes = self.changes.take();
        if let Some(call) = self.latest().filter(|call| call.is_running).min_by_key(distance) {
            (call.is_running, call.exit_code) = (false, number(record, "exit_code"));
            changes.take().into_iter().for_each(|changes| call.note(changes));
        }
        self.changes = changes;
    }

    /// The latest open call that the record names.
    fn about(&mut self, record: &Record, fits: impl Fn(&Call) -> bool) -> Option<&mut Call> {
        self.latest().find(|call| call.is_open() && fits(call) && call.is_named_by(record))
    }

    fn latest(&mut self) -> impl Iterator<Item = &mut Call> {
        self.open.iter_mut().rev().filter_map(|entry| match entry {
            Entry::Call(call) => Some(call),
            Entry::Other(_) => None,
        })
    }
}

pub fn text<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    record.context().get(name)?.as_str()
}

fn number(record: &Record, name: &str) -> Option<i64> {
    record.context().get(name)?.as_i64()
}

fn is_deny(record: &Record) -> bool {
    record.decision() == "deny"
}

fn milliseconds(record: &Record) -> Option<i64> {
    record.timestamp().parse().ok().map(Timestamp::as_millisecond)
}
