//! A head as a store keeps it: with what the next writer must know, under a seal.

use std::io::Write;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Digest, Draft, Entry, FORMAT, Head, LEDGER, Purpose, SecretKey};

const SEAL_FIELD: &str = r#","seal":""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// Being entered in the ledger or struck from it, so the ledger may say either.
    Unlisted,
    Open,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredHead {
    pub(crate) head: Head,
    /// The length of the log up to the head's record.
    pub(crate) bytes: u64,
    pub(crate) state: State,
    /// The records up to this number were sealed with an earlier key. Only the head's hash vouches for them now.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) inherited: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

pub(crate) enum Found {
    Absent,
    Forged,
    Authentic(Box<StoredHead>),
}

impl Found {
    /// `None` if the head is sealed, but in a later format. The seal covers the signature too, so whoever has
    /// the secret key need not pay for checking that.
    ///
    /// During a rotation, a head of the retiring key is returned as the new key would store it.
    pub(crate) fn read(text: &[u8], chain: &str, key: &SecretKey) -> Option<Self> {
        let text = text.trim_ascii_end();
        if text.is_empty() {
            return Some(Self::Absent);
        }
        let is_current = is_sealed(text, key);
        if !is_current && !key.retiring().is_some_and(|retiring| is_sealed(text, retiring)) {
            return Some(Self::Forged);
        }
        let mut stored =
            serde_json::from_slice::<StoredHead>(text).ok().filter(|stored| stored.head.v == FORMAT)?;
        if !is_current {
            stored.inherited = stored.head.seq;
            if stored.head.signature.take().is_some() {
                stored.head.sign(key);
            }
        }
        Some(if stored.head.session_id == chain { Self::Authentic(Box::new(stored)) } else { Self::Forged })
    }

    pub(crate) fn authentic(&self) -> Option<&StoredHead> {
        match self {
            Self::Authentic(stored) => Some(stored),
            _ => None,
        }
    }
}

impl StoredHead {
    /// The head of a new chain, whose log is `bytes` long already.
    pub(crate) fn begin(chain: &str, origin: Digest, now: Timestamp, bytes: u64) -> Self {
        Self { head: Head::at_origin(chain, origin, now), bytes, state: State::Unlisted, inherited: 0 }
    }

    /// What the ledger must hold before this chain gets a record, unless it does.
    pub(crate) fn opening(&self) -> Option<Entry> {
        let Head { session_id, origin, .. } = &self.head;
        (self.state == State::Unlisted && session_id != LEDGER)
            .then(|| Entry::Opened { session: session_id.clone(), origin: *origin })
    }

    /// Chains the records on, and moves the head past them. Returns each one's number and line.
    pub(crate) fn extend<'a>(
        &mut self,
        drafts: impl IntoIterator<Item = &'a Draft>,
        state: State,
        now: Timestamp,
        key: &SecretKey,
    ) -> Vec<(u64, String)> {
        let (mut link, mut lines) = (self.head.link(), Vec::new());
        let mut stays_ended = self.state == State::Ended;
        for draft in drafts {
            let mut line = String::new();
            link = draft.write(link, now, key, &mut line);
            self.bytes += line.len() as u64;
            stays_ended &= !draft.resumes;
            lines.push((link.seq, line));
        }
        self.head.advance(link, now);
        self.state = if stays_ended { State::Ended } else { state };
        // A new session would pay for two signatures. The ledger's head is signed when it leaves the machine.
        if self.head.session_id != LEDGER {
            self.head.sign(key);
        }
        lines
    }

    pub(crate) fn sealed(&self, key: &SecretKey) -> String {
        let mut text = Vec::with_capacity(1 << 10);
        // These fields always serialise, and writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut text, self);
        text.pop();
        let seal = key.seal(Purpose::Head, &Digest::of(&text));
        let _ = write!(text, "{SEAL_FIELD}{seal}\"}}");
        String::from_utf8(text).unwrap_or_default()
    }
}

fn is_sealed(text: &[u8], key: &SecretKey) -> bool {
    let parts = || {
        let (before, seal) = text.strip_suffix(b"\"}")?.split_last_chunk::<64>()?;
        Some((before.strip_suffix(SEAL_FIELD.as_bytes())?, Digest::from_hex(seal)?))
    };
    parts().is_some_and(|(content, seal)| key.has_sealed(Purpose::Head, &Digest::of(content), &seal))
}
