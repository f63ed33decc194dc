//! What came of each ask. One call that asks leaves several records, and may be decided again while it waits.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::Record;
use crate::chain::Digest;

/// How an ask ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Outcome {
    Approved,
    Refused,
    #[default]
    Unanswered,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) outcome: Outcome,
    /// Such as "approved by ann". Empty while nothing is known.
    words: String,
    pub(super) comment: Option<String>,
}

/// What a record is to the ask that it belongs to.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    /// The decision that raised the ask.
    Ask(&'a Answer),
    /// The same call decided again, or the record of the answer.
    FollowUp,
}

/// Takes all records of each session in their order, and keeps a few words for each ask.
#[derive(Default)]
pub(super) struct Answers {
    /// By session and number. `None` for a follow-up.
    parts: HashMap<String, HashMap<u64, Option<Answer>>>,
    session: String,
    /// Of this session.
    calls: HashMap<String, Call>,
    /// The call and the number of its decision, by the id under which an ask waits.
    tickets: HashMap<String, (String, u64)>,
}

/// The asks of calls with one tool and input.
#[derive(Default)]
struct Call {
    /// Decisions that have neither been settled nor got an id, the latest last, and whether each is a follow-up.
    open: Vec<(u64, bool)>,
    /// How many have got an id, and have not been seen through. The call may come back for those.
    waiting: usize,
    /// How many of those have had their last step, so that the record that settles the call ends them.
    closed: usize,
    was_prompted: bool,
    /// Whether its latest decision needs no result to tell how it went.
    is_settled: bool,
}

impl Answer {
    pub(super) fn words(&self) -> &str {
        if self.words.is_empty() { "no answer on record" } else { &self.words }
    }

    fn new(outcome: Outcome, words: impl Into<String>) -> Self {
        Self { outcome, words: words.into(), comment: None }
    }

    /// From a step of an ask that waits under an id.
    fn of_step(record: &Record) -> Option<Self> {
        let by = record.answerer().unwrap_or(record.actor().user());
        let answer = match record.decision() {
            "approved" | "used" => Self::new(Outcome::Approved, format!("approved by {by}")),
            "refused" | "declined" => Self::new(Outcome::Refused, format!("refused by {by}")),
            end @ ("expired" | "withdrawn") if record.answerer().is_some() => {
                Self::new(Outcome::Approved, format!("approved by {by}, but {end} unused"))
            }
            end @ ("expired" | "withdrawn") => Self::new(Outcome::Unanswered, format!("{end} unanswered")),
            _ => return None,
        };
        let comment = record.context().pointer("/answered_by/comment").and_then(Value::as_str);
        Some(Self { comment: comment.map(str::to_owned), ..answer })
    }

    /// From the record that settles a call. Only a session on the person's own machine tells who that person was.
    fn of_settlement(record: &Record) -> Self {
        let person = record.actor().uid().map_or("a person", |_| record.actor().user());
        match (record.approver(), record.text("refused_by")) {
            (Some("person"), _) => Self::new(Outcome::Approved, format!("approved by {person}")),
            (Some("host"), _) => Self::new(Outcome::Approved, "approved by the agent's client"),
            (Some(other), _) => Self::new(Outcome::Approved, format!("approved by {other}")),
            (None, Some("person")) => Self::new(Outcome::Refused, format!("refused by {person}")),
            (None, _) => Self::new(Outcome::Unanswered, "nobody answered"),
        }
    }
}

impl Answers {
    pub(super) fn part(&self, record: &Record) -> Option<Part<'_>> {
        let part = self.parts.get(record.session_id())?.get(&record.seq())?;
        Some(part.as_ref().map_or(Part::FollowUp, Part::Ask))
    }

    pub(super) fn add(&mut self, record: &Record) {
        if record.session_id() != self.session {
            record.session_id().clone_into(&mut self.session);
            self.calls.clear();
            self.tickets.clear();
        }
        match (record.kind(), record.decision()) {
            ("decision", "ask") => self.decided(record),
            ("decision", _) if !self.calls.is_empty() => {
                self.calls.entry(key(record)).and_modify(|call| call.is_settled = true);
            }
            ("ask", "waiting") => self.raised(record),
            ("ask", _) => self.stepped(record),
            ("approval", _) => self.settled(record),
            ("prompt", _) => self.prompted(record),
            ("result", _) if !self.calls.is_empty() => self.ran(record),
            _ => {}
        }
    }

    /// While the same call waits under an id, this is that call again, unless it goes on to get an id of its own.
    fn decided(&mut self, record: &Record) {
        let call = self.calls.entry(key(record)).or_default();
        call.open.push((record.seq(), call.waiting > 0));
        (call.was_prompted, call.is_settled) = (false, false);
        let part = (call.waiting == 0).then(Answer::default);
        self.set(record.seq(), part);
    }

    fn raised(&mut self, record: &Record) {
        let key = key(record);
        let Some(id) = ticket(record).filter(|id| !self.tickets.contains_key(*id)) else { return };
        let Some(call) = self.calls.get_mut(&key) else { return };
        let Some((seq, _)) = call.open.pop() else { return };
        call.waiting += 1;
        self.tickets.insert(id.to_owned(), (key, seq));
        self.set(seq, Some(Answer::default()));
    }

    fn stepped(&mut self, record: &Record) {
        let Some(id) = ticket(record) else { return };
        let Some((key, seq)) = self.tickets.get(id).cloned() else { return };
        if record.decision() != "approved" {
            self.tickets.remove(id);
            self.calls.entry(key).or_default().closed += 1;
        }
        if let Some(answer) = Answer::of_step(record) {
            self.set(seq, Some(answer));
        }
    }

    fn settled(&mut self, record: &Record) {
        let Some(call) = self.calls.get_mut(&key(record)) else { return };
        let open = call.open.pop();
        call.is_settled = true;
        if call.waiting > 0 {
            // The steps under its id say more than this record does.
            let ended = call.closed.min(1);
            (call.waiting, call.closed) = (call.waiting - ended, call.closed - ended);
            call.open.retain(|(_, is_follow_up)| call.waiting > 0 || !is_follow_up);
        } else if let Some((seq, _)) = open {
            self.set(seq, Some(Answer::of_settlement(record)));
        } else {
            return;
        }
        self.set(record.seq(), None);
    }

    fn prompted(&mut self, record: &Record) {
        // One client does not say which call it prompts for.
        let key = record.tool().map(|_| key(record));
        let calls = self.calls.iter_mut().filter(|(other, _)| key.as_ref().is_none_or(|key| key == *other));
        calls.for_each(|(_, call)| call.was_prompted = true);
    }

    /// A client that asks by itself reports no answer, but the call runs only after a yes.
    fn ran(&mut self, record: &Record) {
        let Some(call) = self.calls.get_mut(&key(record)) else { return };
        if call.waiting > 0 || std::mem::replace(&mut call.is_settled, true) {
            return;
        }
        let Some((seq, _)) = call.open.pop() else { return };
        let answer = match (call.was_prompted, record.actor().agent()) {
            (true, _) => Answer::new(
                Outcome::Approved,
                format!("approved by {}, in the agent's client", record.actor().user()),
            ),
            (false, Some(_)) => Answer::new(Outcome::Approved, "approved by the agent's client"),
            (false, None) => Answer::new(Outcome::Unanswered, "it ran, with no answer on record"),
        };
        self.set(seq, Some(answer));
    }

    fn set(&mut self, seq: u64, part: Option<Answer>) {
        self.parts.entry(self.session.clone()).or_default().insert(seq, part);
    }
}

fn key(record: &Record) -> String {
    Digest::of(json!([record.tool(), record.context().get("input")]).to_string().as_bytes()).to_string()
}

/// The service's name for it, or that of `hexward approve`.
fn ticket(record: &Record) -> Option<&str> {
    record.text("approval").or_else(|| record.text("id"))
}
