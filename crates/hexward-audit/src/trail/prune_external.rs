//! Retention in a shared storage.

use jiff::Timestamp;

use super::Pruning;
use super::forward::Cursors;
use crate::chain::event::end_event;
use crate::chain::{Age, Draft, LEDGER, Retention, State};
use crate::{Archive, AuditError, External, KeysInUse, Trail};

impl Trail {
    /// As [`prune`](Self::prune), for the chains in `external`. `archive` is of the same storage.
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
            let mut extend =
                |ledger: Option<&str>, keys: &KeysInUse| external.extension(LEDGER, ledger, keys, &note);
            if dry_run || archive.remove(session, &text, LEDGER, &mut extend).map_err(AuditError::Storage)? {
                pruning.pruned.push(head.session_id);
            }
        }
        Ok(pruning)
    }
}
