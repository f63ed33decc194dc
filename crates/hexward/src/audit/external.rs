//! Chains kept by the embedding program, such as in a database, with the same records and the same verifier.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use jiff::Timestamp;

use super::chain::{Checker, Draft, Entry, Found, Head, LEDGER, Roster, SecretKey, State, StoredHead};
use super::{Actor, Archive, AuditError, Event, Fault, Finding, PublicKey, Verification, key_file};

pub(super) const PAGE: usize = 1000;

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
        let verify = || {
            self.verify_these(&self.storage.chains()?.into_iter().filter(|chain| chain != LEDGER).collect())
        };
        verify().map_err(AuditError::Storage)
    }

    pub(super) fn faults_of(&self, sessions: &BTreeSet<String>) -> Result<Vec<Finding>, AuditError> {
        let mut findings = self.verify_these(sessions).map_err(AuditError::Storage)?.findings;
        findings.retain(|finding| finding.session.as_ref().is_some_and(|session| sessions.contains(session)));
        Ok(findings)
    }

    pub(super) fn key(&self) -> &SecretKey {
        &self.key
    }

    /// Each authentic head, with its text. What is wrong with the others is for verification to say.
    pub(super) fn heads(&self, archive: &dyn Archive) -> Result<Vec<(StoredHead, String)>, AuditError> {
        let authentic = |(chain, text): (String, String)| {
            Some((self.found(&chain, Some(&text)).ok()?.authentic()?.clone(), text))
        };
        Ok(archive.heads().map_err(AuditError::Storage)?.into_iter().filter_map(authentic).collect())
    }

    /// Each with its line break, as in a file.
    pub(super) fn lines(&self, chain: &str, after: u64, most: usize) -> io::Result<Vec<(u64, String)>> {
        Ok(self
            .storage
            .lines(chain, after, most)?
            .into_iter()
            .map(|(seq, line)| (seq, line + "\n"))
            .collect())
    }

    pub(super) fn note_in_ledger(&self, actor: &Actor, event: &Event) -> Result<(), AuditError> {
        self.append(LEDGER, actor, &[&Draft::new(LEDGER, actor, event)], State::Open)
    }

    /// What adds one record to an open chain whose head is `text`.
    pub(super) fn extension(&self, chain: &str, text: Option<&str>, draft: &Draft) -> io::Result<Extension> {
        let mut stored = self.head_to_extend(chain, text)?;
        let lines = self.extend(&mut stored, &[draft], State::Open);
        Ok(Extension { head: stored.sealed(&self.key), lines })
    }

    pub(super) fn has_chain(&self, chain: &str) -> Result<bool, AuditError> {
        Ok(self.storage.head(chain).map_err(AuditError::Storage)?.is_some())
    }

    /// A new session takes three steps, as in files: its head, its entry in the ledger, its records.
    pub(super) fn append(
        &self,
        chain: &str,
        actor: &Actor,
        drafts: &[&Draft],
        state: State,
    ) -> Result<(), AuditError> {
        let mut is_listed = chain == LEDGER;
        loop {
            let mut unlisted = None;
            let mut extend = |text: Option<&str>| {
                let mut stored = self.head_to_extend(chain, text)?;
                unlisted = (stored.state == State::Unlisted && !is_listed).then_some(stored.head.origin);
                let lines =
                    if unlisted.is_some() { Vec::new() } else { self.extend(&mut stored, drafts, state) };
                Ok(Extension { head: stored.sealed(&self.key), lines })
            };
            self.storage.append(chain, &mut extend).map_err(AuditError::Storage)?;
            let Some(origin) = unlisted else { return Ok(()) };
            self.note_in_ledger(actor, &Entry::Opened { session: chain.to_owned(), origin }.event())?;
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
            Found::Absent => {
                let head = Head::at_origin(chain, key_file::random()?, Timestamp::now());
                Ok(StoredHead { head, bytes: 0, state: State::Unlisted })
            }
        }
    }

    fn extend(&self, stored: &mut StoredHead, drafts: &[&Draft], state: State) -> Vec<(u64, String)> {
        let (now, mut link, mut lines) = (Timestamp::now(), stored.head.link(), Vec::new());
        for draft in drafts {
            let mut line = String::new();
            link = draft.write(link, now, &self.key, &mut line);
            stored.bytes += line.len() as u64;
            line.pop();
            lines.push((link.seq, line));
        }
        stored.head.advance(link, now);
        stored.head.sign(&self.key);
        stored.state = state;
        lines
    }

    /// The ledger comes last, so that it lists every session that was found to be under way.
    fn verify_these(&self, sessions: &BTreeSet<String>) -> io::Result<Verification> {
        let (mut outcome, mut roster, mut sound) = (Verification::default(), Roster::default(), Vec::new());
        for session in sessions {
            sound.extend(
                self.check(session, &mut outcome, |_| {})?.filter(|stored| stored.state != State::Unlisted),
            );
        }
        let faults_before = outcome.findings.len();
        self.check(LEDGER, &mut outcome, |line| {
            Entry::from_line(line).into_iter().for_each(|entry| roster.note(entry))
        })?;
        let ledger_is_whole = outcome.findings.len() == faults_before;
        let mut find =
            |session: &str, fault| outcome.findings.push(Finding::of_chain(session, session, None, fault));
        for StoredHead { head, .. } in &sound {
            if let Some(fault) =
                roster.objection(head).filter(|fault| ledger_is_whole || *fault != Fault::Unlisted)
            {
                find(&head.session_id, fault);
            }
        }
        for (session, _) in roster.sessions().filter(|(session, _)| !sessions.contains(*session)) {
            if self.storage.head(session)?.is_none() {
                find(session, Fault::Deleted);
            }
        }
        // A session that was pruned meanwhile is neither in the ledger nor anywhere else.
        let mut findings = Vec::new();
        for finding in std::mem::take(&mut outcome.findings) {
            let chain = finding.session.as_deref().unwrap_or(LEDGER);
            let is_stored =
                self.storage.head(chain)?.is_some() || !self.storage.lines(chain, 0, 1)?.is_empty();
            findings.extend((is_stored || chain == LEDGER || roster.lists(chain)).then_some(finding));
        }
        outcome.findings = findings;
        Ok(outcome)
    }

    /// Returns the head of a chain that is sound in itself.
    fn check(
        &self,
        chain: &str,
        outcome: &mut Verification,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<Option<StoredHead>> {
        let has_lines = !self.storage.lines(chain, 0, 1)?.is_empty();
        let (line, fault) = match self.found(chain, self.storage.head(chain)?.as_deref())? {
            Found::Absent if !has_lines => return Ok(None),
            Found::Absent => (None, Fault::HeadMissing),
            Found::Forged => (None, Fault::HeadForged),
            Found::Authentic(stored) => {
                let (mut checker, mut after) = (Checker::new(&stored.head, Some(&self.key)), 0);
                loop {
                    let page = self.lines(chain, after, PAGE)?;
                    let is_last = page.len() < PAGE;
                    for (seq, line) in page {
                        if checker.feed(line.as_bytes()) {
                            visit(line.as_bytes());
                        }
                        after = seq;
                    }
                    if is_last {
                        break;
                    }
                }
                let Some((line, fault)) = outcome.count(chain, checker.finish()) else {
                    return Ok(Some(*stored));
                };
                (Some(line), fault)
            }
        };
        outcome.findings.push(Finding::of_chain(chain, chain, line, fault));
        Ok(None)
    }
}

impl fmt::Debug for External {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("External").finish_non_exhaustive()
    }
}
