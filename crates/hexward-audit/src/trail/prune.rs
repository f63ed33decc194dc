//! Retention: sessions go whole, and each leaves a signed note in the ledger.

use std::sync::Arc;

use hexward_core::call::SessionId;
use jiff::Timestamp;
use serde::Serialize;

use super::forward::Cursors;
use super::{PRUNING_LOCK, Trail};
use crate::chain::event::end_event;
use crate::chain::{Age, Draft, Entry, Head, LEDGER, Retention, SecretKey, State};
use crate::store::{HeadFile, Locked};
use crate::verifier::Verifier;
use crate::{AuditError, Finding};

/// So many sessions share one wait for the disk.
const AT_ONCE: usize = 64;

/// What pruning did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pruning {
    /// The retention that applied.
    pub retention_days: u32,
    /// The sessions that were removed.
    pub pruned: Vec<String>,
    /// The sessions that were ended because they had long been silent. Their retention starts now.
    pub abandoned: Vec<String>,
    /// Expired sessions that stay until every destination has had them.
    pub unforwarded: Vec<String>,
    /// Expired sessions that stay as evidence.
    pub damaged: Vec<Finding>,
}

impl Trail {
    /// Removes the sessions that ended more than `audit.retentionDays` ago. A dry run changes nothing.
    pub fn prune(&self, dry_run: bool) -> Result<Pruning, AuditError> {
        self.prune_at(Timestamp::now(), dry_run)
    }

    pub(super) fn prune_at(&self, now: Timestamp, dry_run: bool) -> Result<Pruning, AuditError> {
        let mut pruning = Pruning { retention_days: self.config.retention_days, ..Pruning::default() };
        let Some((_held, key)) = self.key_for_pruning()? else { return Ok(pruning) };
        let key = &*key;
        let retention = Retention { days: self.config.retention_days, now };
        let cursors: Vec<_> = self.receivers_of_every_record().map(|to| Cursors::load(self, to)).collect();
        let mut expired = Vec::new();
        for session in self.store.list_all()?.sessions {
            let Ok(snapshot) = self.store.snapshot(&session) else { continue };
            let Some(stored) = snapshot.found.authentic() else { continue };
            let is_forwarded = || cursors.iter().all(|cursors| cursors.have_passed(&stored.head));
            match retention.age_of(stored) {
                Age::Abandoned if dry_run || self.abandon(&stored.head, key)? => {
                    pruning.abandoned.push(session)
                }
                Age::Current | Age::Abandoned => {}
                Age::Expired if snapshot.log.is_none() || is_forwarded() => expired.push(stored.head.clone()),
                Age::Expired => pruning.unforwarded.push(session),
            }
        }

        let names: Vec<String> = expired.iter().map(|head| head.session_id.clone()).collect();
        pruning.damaged = self.faults_of(&names)?.outcome.findings;
        pruning.damaged.retain(|finding| finding.session.as_deref() != Some(LEDGER));
        expired.retain(|head| {
            !pruning.damaged.iter().any(|finding| finding.session.as_ref() == Some(&head.session_id))
        });
        for heads in expired.chunks(AT_ONCE) {
            if dry_run {
                pruning.pruned.extend(heads.iter().map(|head| head.session_id.clone()));
            } else {
                pruning.pruned.extend(self.remove_expired(heads, retention, key)?);
            }
        }
        Ok(pruning)
    }

    /// Takes a session that fails verification out of the trail, whatever its age, and notes its fault in the
    /// ledger. What is left of its log is kept at the returned path. `@ledger` starts a new ledger.
    pub fn remove_damaged(&self, chain: &str) -> Result<std::path::PathBuf, AuditError> {
        if chain != LEDGER && chain.parse::<SessionId>().is_err() {
            return Err(AuditError::NoSuchSession(chain.to_owned()));
        }
        let (_held, key) =
            self.key_for_pruning()?.ok_or_else(|| AuditError::NoSuchSession(chain.to_owned()))?;
        let key = &*key;
        let verifier = self.faults_of(&[chain.to_owned()])?;
        let path = self.store.log_path(chain);
        let Some(finding) = verifier.outcome.findings.iter().find(|finding| finding.path == path) else {
            let name = chain.to_owned();
            return Err(if path.exists() {
                AuditError::NotDamaged(name)
            } else {
                AuditError::NoSuchSession(name)
            });
        };
        let (now, folder) = (Timestamp::now(), self.store.state_path("damaged"));
        hexward_env::files::make_private_folder(&folder).map_err(AuditError::writing(&folder))?;
        let kept = folder.join(format!("{chain}.{}.jsonl", now.as_millisecond()));

        let lock = self.store.lock(chain)?;
        let found = lock.read(key)?;
        let head = found.authentic().map(|stored| &stored.head);
        let note = Entry::pruned(chain, head, format!("removed as damaged: {}", finding.fault), now, key);
        self.store.strike(&lock, key)?;
        if chain != LEDGER {
            self.enter(&[note])?;
            self.store.remove(lock, Some(&kept))?;
            return Ok(kept);
        }
        self.store.remove(lock, Some(&kept))?;
        // What the old ledger knew is carried over, so that a deletion does not vanish with it.
        let mut entries = vec![note];
        let opened = |(session, origin): (&str, _)| Entry::Opened { session: session.to_owned(), origin };
        entries.extend(verifier.roster.sessions().map(opened));
        for session in
            self.store.list_all()?.sessions.iter().filter(|session| !verifier.roster.lists(session))
        {
            let origin =
                self.store.snapshot(session).ok().and_then(|now| Some(now.found.authentic()?.head.origin));
            entries.extend(origin.map(|origin| opened((session, origin))));
        }
        self.enter(&entries).map(|()| kept)
    }

    /// Read again under the lock, which a rotation may have held. Where there is no trail, no lock is made.
    fn key_for_pruning(&self) -> Result<Option<(Locked, Arc<SecretKey>)>, AuditError> {
        if self.store.existing_key()?.is_none() {
            return Ok(None);
        }
        let held = self.store.lock_state_file(PRUNING_LOCK)?;
        Ok(self.store.existing_key()?.map(|key| (held, key)))
    }

    fn faults_of(&self, chains: &[String]) -> Result<Verifier<'_>, AuditError> {
        let mut verifier = Verifier::new(&self.store);
        if !chains.is_empty() {
            let sessions = chains.iter().filter(|chain| *chain != LEDGER).cloned();
            self.check(&mut verifier, &[LEDGER.to_owned()].into_iter().chain(sessions).collect::<Vec<_>>())?;
        }
        Ok(verifier)
    }

    /// The session's lock, unless it was resumed since its head was read.
    fn lock_unchanged(&self, head: &Head, key: &SecretKey) -> Result<Option<HeadFile>, AuditError> {
        let lock = self.store.lock(&head.session_id)?;
        let is_unchanged = lock.read(key)?.authentic().is_some_and(|stored| stored.head == *head);
        Ok(is_unchanged.then_some(lock))
    }

    fn abandon(&self, head: &Head, key: &SecretKey) -> Result<bool, AuditError> {
        // Writing to a log that was deleted would turn that finding into a lesser one.
        let lock = self.lock_unchanged(head, key)?.filter(|_| self.store.length(&head.session_id) > 0);
        let Some(lock) = lock else { return Ok(false) };
        let draft = Draft::new(&head.session_id, self.store.actor(), &end_event("abandoned"));
        self.store.append_locked(&lock, (lock.read(key)?, key), [&draft], State::Ended).map(|_| true)
    }

    fn remove_expired(
        &self,
        heads: &[Head],
        retention: Retention,
        key: &SecretKey,
    ) -> Result<Vec<String>, AuditError> {
        let (mut locks, mut notes, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for head in heads {
            let Some(lock) = self.lock_unchanged(head, key)? else { continue };
            self.store.strike(&lock, key)?;
            notes.push(retention.note(head, key));
            names.push(head.session_id.clone());
            locks.push(lock);
        }
        self.enter(&notes)?;
        locks.into_iter().try_for_each(|lock| self.store.remove(lock, None))?;
        Ok(names)
    }

    /// On the disk before anything is removed, or a power cut could leave a deletion without its note.
    fn enter(&self, entries: &[Entry]) -> Result<(), AuditError> {
        let drafts: Vec<Draft> =
            entries.iter().map(|entry| self.store.ledger_draft(&entry.event())).collect();
        self.store.append(LEDGER, &drafts, State::Open)?;
        self.store.sync(LEDGER)
    }
}
