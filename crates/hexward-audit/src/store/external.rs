//! Chains kept by the embedding program, such as in a database, with the same records and the same verifier.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use jiff::Timestamp;

use super::key_file;
use crate::chain::{Draft, Found, LEDGER, SecretKey, State, StoredHead};
use crate::verifier::{Chain, Chains, Verifier};
use crate::{Actor, Archive, AuditError, Event, Fault, Finding, PublicKey, Verification};

pub(crate) const PAGE: usize = 1000;

/// A place for one trail's chains. Lines and heads are opaque text to it. The chain `@ledger` lists the others.
pub trait Storage: Send + Sync {
    /// In one step that either happens or does not: locks `chain` against other writers, hands its head to
    /// `extend` (`None` if the chain is new), and stores what that returns. `extend` never calls the storage.
    fn append(
        &self,
        chain: &str,
        extend: &mut dyn FnMut(Option<&str>) -> io::Result<Extension>,
    ) -> io::Result<()>;

    /// Every chain that has a head or a line.
    fn chains(&self) -> io::Result<Vec<String>>;

    /// The head that was stored last.
    fn head(&self, chain: &str) -> io::Result<Option<String>>;

    /// At most `most` lines whose number is above `after_seq`, in order, each with its number.
    fn lines(&self, chain: &str, after_seq: u64, most: usize) -> io::Result<Vec<(u64, String)>>;
}

/// What to add to a chain.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extension {
    /// Replaces the chain's head.
    pub head: String,
    /// Records with their numbers and without line breaks. There may be none.
    pub lines: Vec<(u64, String)>,
}

/// A trail in a [`Storage`]. Cheap to clone.
#[derive(Clone)]
pub struct External {
    storage: Arc<dyn Storage>,
    key: Arc<SecretKey>,
}

impl External {
    /// The key is made if the file does not exist. Every writer of the storage needs the same one.
    pub fn new(storage: Arc<dyn Storage>, key_file: &Path) -> Result<Self, AuditError> {
        Ok(Self { storage, key: Arc::new(key_file::read_or_make(key_file)?) })
    }

    /// The key that checks this trail's heads.
    pub fn public_key(&self) -> PublicKey {
        self.key.public()
    }

    /// Checks every chain against its head and the ledger. Others may write meanwhile. A finding's path is the
    /// chain's name.
    pub fn verify(&self) -> Result<Verification, AuditError> {
        let chains = self.storage.chains().map_err(AuditError::Storage)?;
        self.verify_these(chains.into_iter().filter(|chain| chain != LEDGER).collect(), true)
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
            Some((self.found(&chain, Some(&text)).ok()?.authentic()?.clone(), text))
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
    pub(crate) fn extension(&self, chain: &str, text: Option<&str>, draft: &Draft) -> io::Result<Extension> {
        Ok(self.extend(self.head_to_extend(chain, text)?, &[draft], State::Open))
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
            let mut extend = |text: Option<&str>| {
                let stored = self.head_to_extend(chain, text)?;
                opening = stored.opening().filter(|_| !is_listed);
                Ok(match opening {
                    Some(_) => Extension { head: stored.sealed(&self.key), lines: Vec::new() },
                    None => self.extend(stored, drafts, state),
                })
            };
            self.storage.append(chain, &mut extend).map_err(AuditError::Storage)?;
            let Some(entry) = opening else { return Ok(()) };
            self.note_in_ledger(actor, &entry.event())?;
            is_listed = true;
        }
    }

    fn found(&self, chain: &str, text: Option<&str>) -> io::Result<Found> {
        Found::read(text.unwrap_or_default().as_bytes(), chain, &self.key).ok_or_else(|| {
            io::Error::other(format!("{chain} was written by a later hexward; upgrade this one"))
        })
    }

    fn head_to_extend(&self, chain: &str, text: Option<&str>) -> io::Result<StoredHead> {
        match self.found(chain, text)? {
            Found::Authentic(stored) => Ok(*stored),
            Found::Forged => Err(io::Error::other(format!(
                "{chain}: {}; every writer needs the same key",
                Fault::HeadForged
            ))),
            Found::Absent => Ok(StoredHead::begin(chain, key_file::random()?, Timestamp::now(), 0)),
        }
    }

    fn extend(&self, mut stored: StoredHead, drafts: &[&Draft], state: State) -> Extension {
        let mut lines = stored.extend(drafts.iter().copied(), state, Timestamp::now(), &self.key);
        lines.iter_mut().for_each(|(_, line)| line.truncate(line.trim_end().len()));
        Extension { head: stored.sealed(&self.key), lines }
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

impl Chains for External {
    fn secret_key(&self) -> Result<Option<&SecretKey>, AuditError> {
        Ok(Some(&self.key))
    }

    fn place_of(&self, chain: &str) -> PathBuf {
        chain.into()
    }

    fn read(&self, chain: &str) -> Result<Box<dyn Chain + '_>, AuditError> {
        let read = || {
            // Lines first: a head is never stored after them.
            let has_lines = !self.storage.lines(chain, 0, 1)?.is_empty();
            let found = self.found(chain, self.storage.head(chain)?.as_deref())?;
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
