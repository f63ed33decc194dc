//! Retention in a shared storage, and what that and forwarding need of it.

use std::io;

use jiff::Timestamp;

use super::chain::{Age, Draft, LEDGER, Retention, State};
use super::external::Extension;
use super::forward::Cursors;
use super::log::end_event;
use super::trail::Pruning;
use super::{AuditError, External, Trail};

/// The upkeep of a [`Storage`](super::external::Storage). Cursors, like heads, are opaque text to it.
pub trait Archive: Sync {
    /// Each chain that has a head, with that head.
    fn heads(&self) -> io::Result<Vec<(String, String)>>;

    /// How far a destination has taken the chains, or nothing.
    fn cursors(&self, destination: &str) -> io::Result<String>;

    /// False while another process forwards to this destination. The turn of one that has died runs out.
    fn take_turn(&self, destination: &str) -> io::Result<bool>;

    /// Prolongs the turn, and fails if it has passed to another.
    fn save_cursors(&self, destination: &str, cursors: &str) -> io::Result<()>;

    /// Lets the next one forward.
    fn end_turn(&self, destination: &str) -> io::Result<()>;

    /// In one step: removes a chain whole, and extends `ledger` as `Storage::append` does.
    /// False, with nothing done, if the chain's head is no longer `head`.
    fn remove(
        &self,
        chain: &str,
        head: &str,
        ledger: &str,
        extend: &mut dyn FnMut(Option<&str>) -> io::Result<Extension>,
    ) -> io::Result<bool>;
}

impl Trail {
    /// As [`prune`](Self::prune), for the chains in `external`. `archive` is of the same storage.
    #[doc(hidden)]
    pub fn prune_external(
        &self,
        external: &External,
        archive: &dyn Archive,
        dry_run: bool,
    ) -> Result<Pruning, AuditError> {
        let retention = Retention { days: self.config.retention_days, now: Timestamp::now() };
        let actor = self.store.actor();
        let mut pruning = Pruning { retention_days: retention.days, ..Pruning::default() };
        let cursors = self.receivers_of_every_record().map(|to| Cursors::load_external(archive, to));
        let (cursors, mut expired) = (cursors.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for (stored, text) in external.heads(archive)? {
            let (head, session) = (&stored.head, stored.head.session_id.clone());
            match retention.age_of(&stored) {
                Age::Abandoned => {
                    if !dry_run {
                        let end = Draft::new(&session, actor, &end_event("abandoned"));
                        external.append(&session, actor, &[&end], State::Ended)?;
                    }
                    pruning.abandoned.push(session);
                }
                Age::Expired => {
                    match head.seq == 0 || cursors.iter().all(|cursors| cursors.have_passed(head)) {
                        true => expired.push((stored.head, text)),
                        false => pruning.unforwarded.push(session),
                    }
                }
                Age::Current => {}
            }
        }
        if expired.is_empty() {
            return Ok(pruning);
        }
        let sessions = expired.iter().map(|(head, _)| head.session_id.clone()).collect();
        pruning.damaged = external.faults_of(&sessions)?;
        for (head, text) in expired {
            let session = head.session_id.as_str();
            if pruning.damaged.iter().any(|finding| finding.session.as_deref() == Some(session)) {
                continue;
            }
            let note = Draft::new(LEDGER, actor, &retention.note(&head, external.key()).event());
            let mut extend = |ledger: Option<&str>| external.extension(LEDGER, ledger, &note);
            if dry_run || archive.remove(session, &text, LEDGER, &mut extend).map_err(AuditError::Storage)? {
                pruning.pruned.push(head.session_id);
            }
        }
        Ok(pruning)
    }
}
