//! How far one destination has taken each chain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use hexward_env::files;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reply::LONGEST_PAUSE;
use crate::chain::{Digest, FORMAT, Head, Link};
use crate::config::Destination;
use crate::{Archive, AuditError, Trail};

/// A new webhook is spared the alerts that were older than this when it was first used.
const NEWS_SECONDS: i64 = 60 * 60;
/// A forwarder that is killed sends again what it sent in this time.
const SAVE_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) origin: Digest,
    pub(super) seq: u64,
    pub(super) hash: Digest,
    pub(super) bytes: u64,
}

impl Mark {
    pub(super) fn start(head: &Head) -> Self {
        Self { origin: head.origin, seq: 0, hash: head.origin, bytes: 0 }
    }

    pub(super) fn link(&self) -> Link {
        Link { seq: self.seq, hash: self.hash }
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    v: u32,
    first_used: i64,
    marks: BTreeMap<String, Mark>,
    /// The second until which the destination has asked to be sent nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    paused_until: Option<i64>,
}

type Keep<'a> = Box<dyn Fn(&str) -> Result<(), AuditError> + 'a>;

pub(crate) struct Cursors<'a> {
    keep: Keep<'a>,
    saved: Saved,
    is_changed: bool,
    saved_at: Instant,
}

impl<'a> Cursors<'a> {
    pub(super) fn name(destination: &Destination) -> String {
        let digest =
            Digest::of(serde_json::json!([destination.protocol, destination.url]).to_string().as_bytes());
        format!("cursors/{:.16}", digest.to_string())
    }

    pub(crate) fn load(trail: &Trail, destination: &Destination) -> Self {
        let path = trail.store.state_path(&format!("{}.json", Self::name(destination)));
        let text = std::fs::read(&path).unwrap_or_default();
        Self::new(
            &text,
            Box::new(move |text| files::replace(&path, text.as_bytes()).map_err(AuditError::writing(&path))),
        )
    }

    pub(crate) fn load_external(
        archive: &'a dyn Archive,
        destination: &Destination,
    ) -> Result<Self, AuditError> {
        let name = Self::name(destination);
        let text = archive.cursors(&name).map_err(AuditError::Storage)?;
        Ok(Self::new(
            text.as_bytes(),
            Box::new(move |text| archive.save_cursors(&name, text).map_err(AuditError::Storage)),
        ))
    }

    /// Text that is lost or spoilt means only that everything is sent again.
    fn new(text: &[u8], keep: Keep<'a>) -> Self {
        let saved = serde_json::from_slice(text).ok().filter(|saved: &Saved| saved.v == FORMAT);
        let is_changed = saved.is_none();
        let fresh = || Saved {
            v: FORMAT,
            first_used: Timestamp::now().as_second(),
            marks: BTreeMap::new(),
            paused_until: None,
        };
        Self { saved: saved.unwrap_or_else(fresh), keep, is_changed, saved_at: Instant::now() }
    }

    pub(crate) fn have_passed(&self, head: &Head) -> bool {
        self.get(&head.session_id).is_some_and(|mark| mark.link() == head.link())
    }

    pub(super) fn is_news(&self, time: Timestamp) -> bool {
        time.as_second() >= self.saved.first_used.saturating_sub(NEWS_SECONDS)
    }

    pub(super) fn pause_until(&mut self, time: Timestamp) {
        self.saved.paused_until = Some(time.as_second() + 1);
        self.is_changed = true;
    }

    /// A time that is too far off was noted under a wrong clock.
    pub(super) fn paused_until(&self) -> Option<Timestamp> {
        let until = Timestamp::from_second(self.saved.paused_until?).ok()?;
        let left = Timestamp::now().duration_until(until);
        (left.is_positive() && left < LONGEST_PAUSE * 2).then_some(until)
    }

    pub(super) fn get(&self, chain: &str) -> Option<Mark> {
        self.saved.marks.get(chain).copied()
    }

    pub(super) fn set(&mut self, chain: String, mark: Mark) {
        self.saved.marks.insert(chain, mark);
        self.is_changed = true;
    }

    pub(super) fn keep_only(&mut self, chains: &BTreeSet<String>) {
        let before = self.saved.marks.len();
        self.saved.marks.retain(|chain, _| chains.contains(chain));
        self.is_changed |= self.saved.marks.len() != before;
    }

    pub(super) fn save_now_and_then(&mut self) -> Result<(), AuditError> {
        if self.saved_at.elapsed() >= SAVE_EVERY { self.save() } else { Ok(()) }
    }

    pub(super) fn save(&mut self) -> Result<(), AuditError> {
        if self.is_changed {
            // These fields always serialise.
            (self.keep)(&serde_json::to_string(&self.saved).unwrap_or_default())?;
        }
        (self.is_changed, self.saved_at) = (false, Instant::now());
        Ok(())
    }
}
