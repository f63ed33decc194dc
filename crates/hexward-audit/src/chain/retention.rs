//! What retention does with a session, wherever it is stored.

use jiff::{SignedDuration, Timestamp};

use super::{Entry, Head, LEDGER, SecretKey, State, StoredHead};

/// Hosts do not always end a session. One that has been silent for so long is ended for them.
const ABANDONED_AFTER_DAYS: u32 = 7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    Current,
    Abandoned,
    Expired,
}

/// `audit.retentionDays`, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub(crate) days: u32,
    pub(crate) now: Timestamp,
}

impl Retention {
    pub(crate) fn age_of(self, stored: &StoredHead) -> Age {
        let (days, age) = match stored.state {
            _ if stored.head.session_id == LEDGER => return Age::Current,
            State::Open => (ABANDONED_AFTER_DAYS, Age::Abandoned),
            State::Ended => (self.days, Age::Expired),
            // This is also the state of a session that is just beginning.
            State::Unlisted => (self.days.max(1), Age::Expired),
        };
        let limit = SignedDuration::from_hours(24 * i64::from(days));
        if stored.head.time().is_some_and(|time| self.now.duration_since(time) >= limit) {
            age
        } else {
            Age::Current
        }
    }

    /// The signed note that an expired session leaves in the ledger.
    pub(crate) fn note(self, head: &Head, key: &SecretKey) -> Entry {
        let reason = format!("ended more than {} days ago", self.days);
        Entry::pruned(&head.session_id, Some(head), reason, self.now, key)
    }
}
