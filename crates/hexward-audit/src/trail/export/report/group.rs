//! The groups of rows. Each record is in exactly one, and every count on the page is the size of some of them.

use super::answers::{Outcome, Part};
use crate::Record;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Group {
    Allowed,
    Approved,
    Refused,
    Unanswered,
    Denied,
    /// By the sandbox, the network or credentials, inside a call that was let through.
    Blocked,
    Alert,
    /// No call, but worth seeing among them, as what a call has changed.
    Notable,
    Routine,
}

use Group::{Alert, Allowed, Approved, Blocked, Denied, Notable, Refused, Routine, Unanswered};

impl Group {
    pub(super) const ASKED: &[Self] = &[Approved, Refused, Unanswered];
    pub(super) const CALLS: &[Self] = &[Allowed, Approved, Refused, Unanswered, Denied];
    pub(super) const MAIN: &[Self] =
        &[Allowed, Approved, Refused, Unanswered, Denied, Blocked, Alert, Notable];
    pub(super) const ALL: &[Self] =
        &[Allowed, Approved, Refused, Unanswered, Denied, Blocked, Alert, Notable, Routine];

    pub(super) fn of(record: &Record, part: Option<Part<'_>>) -> Self {
        let is_inside = matches!(record.layer(), "sandbox" | "network" | "credential");
        match (part, record.kind(), record.decision()) {
            (Some(Part::FollowUp), ..) => Routine,
            (Some(Part::Ask(answer)), ..) => match answer.outcome {
                Outcome::Approved => Approved,
                Outcome::Refused => Refused,
                Outcome::Unanswered => Unanswered,
            },
            (None, "decision", "allow") => Allowed,
            (None, "decision", "ask") => Unanswered,
            (None, "decision", "deny") => Denied,
            (None, _, "deny" | "hide") if is_inside => Blocked,
            _ if record.is_alert() => Alert,
            (None, "decision" | "approval", _) | (None, _, "deny" | "changed" | "undo" | "killed") => Notable,
            _ => Routine,
        }
    }

    /// Its class in the style sheet.
    pub(super) fn name(self) -> &'static str {
        match self {
            Allowed => "allowed",
            Approved => "approved",
            Refused => "refused",
            Unanswered => "unanswered",
            Denied => "denied",
            Blocked => "blocked",
            Alert => "alert",
            Notable => "notable",
            Routine => "routine",
        }
    }

    pub(super) fn tone(self) -> &'static str {
        match self {
            Allowed => "allow",
            Approved | Refused | Unanswered => "ask",
            Denied | Blocked => "deny",
            Alert => "alert",
            Notable | Routine => "plain",
        }
    }
}
