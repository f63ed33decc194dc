//! Chains kept by the embedding program, such as in a database, with the same records and the same verifier.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use jiff::Timestamp;

use super::key_file;
use crate::chain::{Draft, Found, LEDGER, SecretKey, State, StoredHead, rotation_event};
use crate::verifier::{Chain, Chains, Verifier, chosen};
use crate::{
    Actor, Archive, AuditError, Event, Extension, Fault, Finding, KeyRing, KeysInUse, Storage, Verification,
};

pub(crate) const PAGE: usize = 1000;

/// A trail in a [`Storage`]. Cheap to clone.
///
/// It reads with the keys that were in use when it was made, and writes with those that are in use then.
#[derive(Clone)]
pub struct External {
    storage: Arc<dyn Storage>,
    ring: Arc<KeyRing>,
    keys: KeysInUse,
    key: Arc<SecretKey>,
}

impl External {
    /// Fails unless the ring holds the keys that the storage has in use.
    pub fn new(storage: Arc<dyn Storage>, ring: Arc<KeyRing>) -> Result<Self, AuditError> {
        let keys = storage.keys().map_err(AuditError::Storage)?;
        Ok(Self { key: ring.key_for(&keys)?, storage, ring, keys })
    }

    /// Checks every chain against its head and the ledger. Others may write meanwhile. A finding's path is the
    /// chain's name.
    pub fn verify(&self) -> Result<Verification, AuditError> {
        self.verify_only(&[])
    }

    /// The same for the ledger and these sessions, or with none named for all.
    pub(crate) fn verify_only(&self, wanted: &[String]) -> Result<Verification, AuditError> {
        let mut sessions = self.sessions()?;
        if !wanted.is_empty() {
            sessions.extend(Verifier::roster_of(self)?.sessions().map(|(session, _)| session.to_owned()));
            sessions = chosen(sessions, wanted)?.into_iter().collect();
        }
        let outcome = self.verify_these(sessions, wanted.is_empty())?;
        if self.is_outdated()? {
            return Self::new(Arc::clone(&self.storage), Arc::clone(&self.ring))?.verify_only(wanted);
        }
        Ok(outcome)
    }

    /// During a rotation: has the new key take over every head of the retiring one, and notes that in the ledger.
    /// A head that neither key has sealed stays as it is, for verification to find.
    pub fn take_over_heads(&self, actor: &Actor) -> Result<(), AuditError> {
        let Some(retired) = self.keys.retiring else { return Ok(()) };
        let mut has_ledger = false;
        for chain in self.storage.chains().map_err(AuditError::Storage)? {
            let mut is_authentic = true;
            let outcome = self.storage.append(&chain, &mut |text, _| {
                let found = found(&chain, text, &self.key)?;
                is_authentic = found.authentic().is_some();
                let stored = found.authentic().ok_or(io::ErrorKind::InvalidData)?;
                Ok(Extension { head: stored.sealed(&self.key), lines: Vec::new() })
            });
            if is_authentic {
                outcome.map_err(AuditError::Storage)?;
                has_ledger |= chain == LEDGER;
            }
        }
        if has_ledger {
            self.note_in_ledger(actor, &rotation_event(retired, self.keys.current))
        } else {
            Ok(())
        }
    }

    /// Whether a rotation has begun or ended since this was made.
    pub(crate) fn is_outdated(&self) -> Result<bool, AuditError> {
        Ok(self.storage.keys().map_err(AuditError::Storage)? != self.keys)
    }

    pub(crate) fn faults_of(&self, sessions: &BTreeSet<String>) -> Result<Vec<Finding>, AuditError> {
        let mut findings = self.verify_these(sessions.clone(), false)?.findings;
        findings.retain(|finding| finding.session.as_ref().is_some_and(|session| sessions.contains(session)));
        Ok(findings)
    }

    pub(crate) fn key(&self) -> &SecretKey {
        &self.key
    }

    /// Each authentic head, with its text. What is wrong with the others is for verification to say.
    pub(crate) fn heads(&self, archive: &dyn Archive) -> Result<Vec<(StoredHead, String)>, AuditError> {
        let authentic = |(chain, text): (String, String)| {
            Some((found(&chain, Some(&text), &self.key).ok()?.authentic()?.clone(), text))
        };
        Ok(archive.heads().map_err(AuditError::Storage)?.into_iter().filter_map(authentic).collect())
    }

    /// Each with its line break, as in a file.
    pub(crate) fn lines(&self, chain: &str, after: u64, most: usize) -> io::Result<Vec<(u64, String)>> {
        Ok(self
            .storage
            .lines(chain, after, most)?
            .into_iter()
            .map(|(seq, line)| (seq, line + "\n"))
            .collect())
    }

    pub(crate) fn note_in_ledger(&self, actor: &Actor, event: &Event) -> Result<(), AuditError> {
        self.append(LEDGER, actor, &[&Draft::new(LEDGER, actor, event)], State::Open)
    }

    /// What adds one record to an open chain whose head is `text`.
    pub(crate) fn extension(
        &self,
        chain: &str,
        text: Option<&str>,
        keys: &KeysInUse,
        draft: &Draft,
    ) -> io::Result<Extension> {
        let key = self.key_for(keys)?;
        Ok(extend(head_to_extend(chain, text, &key)?, &[draft], State::Open, &key))
    }

    pub(crate) fn has_chain(&self, chain: &str) -> Result<bool, AuditError> {
        Ok(self.storage.head(chain).map_err(AuditError::Storage)?.is_some())
    }

    /// A new session takes three steps, as in files: its head, its entry in the ledger, its records.
    pub(crate) fn append(
        &self,
        chain: &str,
        actor: &Actor,
        drafts: &[&Draft],
        state: State,
    ) -> Result<(), AuditError> {
        let mut is_listed = false;
        loop {
            let mut opening = None;
            let appended = self.storage.append(chain, &mut |text, keys| {
                let key = self.key_for(keys)?;
                let stored = head_to_extend(chain, text, &key)?;
                opening = stored.opening().filter(|_| !is_listed);
                Ok(match opening {
                    Some(_) => Extension { head: stored.sealed(&key), lines: Vec::new() },
                    None => extend(stored, drafts, state, &key),
                })
            });
            appended.map_err(AuditError::Storage)?;
            let Some(entry) = opening else { return Ok(()) };
            self.note_in_ledger(actor, &entry.event())?;
            is_listed = true;
        }
    }

    fn key_for(&self, keys: &KeysInUse) -> io::Result<Arc<SecretKey>> {
        self.ring.key_for(keys).map_err(io::Error::other)
    }

    /// Checks the ledger and these sessions. With `all_listed`, also every other that the ledger lists.
    fn verify_these(
        &self,
        mut sessions: BTreeSet<String>,
        all_listed: bool,
    ) -> Result<Verification, AuditError> {
        let mut verifier = Verifier::new(self);
        verifier.check(LEDGER, &mut |_| {})?;
        sessions
            .extend(verifier.roster.sessions().filter(|_| all_listed).map(|(session, _)| session.to_owned()));
        sessions.iter().try_for_each(|session| verifier.check(session, &mut |_| {}))?;
        let mut outcome = verifier.outcome;
        if outcome.findings.is_empty() {
            return Ok(outcome);
        }
        // Nothing holds pruning off here. A session that went meanwhile is neither in the ledger nor anywhere else.
        let roster = Verifier::roster_of(self)?;
        for finding in std::mem::take(&mut outcome.findings) {
            let chain = finding.session.as_deref().unwrap_or(LEDGER);
            if chain == LEDGER || roster.lists(chain) || self.read(chain)?.exists() {
                outcome.findings.push(finding);
            }
        }
        Ok(outcome)
    }
}

fn found(chain: &str, text: Option<&str>, key: &SecretKey) -> io::Result<Found> {
    Found::read(text.unwrap_or_default().as_bytes(), chain, key)
        .ok_or_else(|| io::Error::other(format!("{chain} was written by a later hexward; upgrade this one")))
}

fn head_to_extend(chain: &str, text: Option<&str>, key: &SecretKey) -> io::Result<StoredHead> {
    match found(chain, text, key)? {
        Found::Authentic(stored) => Ok(*stored),
        Found::Forged => Err(io::Error::other(format!("{chain}: {}", Fault::HeadForged))),
        Found::Absent => Ok(StoredHead::begin(chain, key_file::random()?, Timestamp::now(), 0)),
    }
}

fn extend(mut stored: StoredHead, drafts: &[&Draft], state: State, key: &SecretKey) -> Extension {
    let mut lines = stored.extend(drafts.iter().copied(), state, Timestamp::now(), key);
    lines.iter_mut().for_each(|(_, line)| line.truncate(line.trim_end().len()));
    Extension { head: stored.sealed(key), lines }
}

impl Chains for External {
    fn secret_key(&self) -> Result<Option<Arc<SecretKey>>, AuditError> {
        Ok(Some(Arc::clone(&self.key)))
    }

    fn sessions(&self) -> Result<BTreeSet<String>, AuditError> {
        let chains = self.storage.chains().map_err(AuditError::Storage)?;
        Ok(chains.into_iter().filter(|chain| chain != LEDGER).collect())
    }

    fn place_of(&self, chain: &str) -> PathBuf {
        chain.into()
    }

    fn read(&self, chain: &str) -> Result<Box<dyn Chain + '_>, AuditError> {
        let read = || {
            // Lines first: a head is never stored after them.
            let has_lines = !self.storage.lines(chain, 0, 1)?.is_empty();
            let found = found(chain, self.storage.head(chain)?.as_deref(), &self.key)?;
            Ok(StoredChain { external: self, name: chain.to_owned(), found, has_lines })
        };
        Ok(Box::new(read().map_err(AuditError::Storage)?))
    }
}

struct StoredChain<'a> {
    external: &'a External,
    name: String,
    found: Found,
    has_lines: bool,
}

impl Chain for StoredChain<'_> {
    fn head(&self) -> &Found {
        &self.found
    }

    fn exists(&self) -> bool {
        self.has_lines || !matches!(self.found, Found::Absent)
    }

    fn for_each_line(&self, visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>) -> Result<(), AuditError> {
        let (mut after, mut has_more) = (0, self.exists());
        while has_more {
            let page = self.external.lines(&self.name, after, PAGE).map_err(AuditError::Storage)?;
            after = page.last().map_or(after, |(seq, _)| *seq);
            has_more =
                page.iter().all(|(_, line)| visit(line.as_bytes()).is_continue()) && page.len() == PAGE;
        }
        Ok(())
    }
}

impl fmt::Debug for External {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("External").finish_non_exhaustive()
    }
}
