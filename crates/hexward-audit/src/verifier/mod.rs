//! Checking chains against their heads and the ledger, wherever they are stored.

pub(crate) mod finding;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::chain::{Checker, Entry, Found, LEDGER, Line, Roster, SecretKey, State, Witnesses};
use crate::{AuditError, Fault, Finding, Verification};

/// A store of chains, to read.
pub(crate) trait Chains {
    fn secret_key(&self) -> Result<Option<Arc<SecretKey>>, AuditError>;

    /// Those that have a head or a log, without the ledger.
    fn sessions(&self) -> Result<BTreeSet<String>, AuditError>;

    /// What a finding names.
    fn place_of(&self, chain: &str) -> PathBuf;

    fn read(&self, chain: &str) -> Result<Box<dyn Chain + '_>, AuditError>;
}

/// One chain, from the moment at which its head was read.
pub(crate) trait Chain {
    fn head(&self) -> &Found;

    /// Whether its log is there, even if empty.
    fn exists(&self) -> bool;

    /// Each with its line break.
    fn for_each_line(&self, visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>) -> Result<(), AuditError>;
}

/// One pass over the chains. Check the ledger first.
pub(crate) struct Verifier<'a> {
    chains: &'a dyn Chains,
    pub(crate) roster: Roster,
    pub(crate) witnesses: Witnesses,
    ledger_is_whole: bool,
    pub(crate) outcome: Verification,
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(chains: &'a dyn Chains) -> Self {
        Self {
            chains,
            roster: Roster::default(),
            witnesses: Witnesses::default(),
            ledger_is_whole: true,
            outcome: Verification::default(),
        }
    }

    /// The sessions that the ledger lists now.
    pub(crate) fn roster_of(chains: &'a dyn Chains) -> Result<Roster, AuditError> {
        let mut verifier = Self::new(chains);
        verifier.check(LEDGER, &mut |_| {}).map(|()| verifier.roster)
    }

    /// Adds the chain's first fault, if it has one, to the findings. `progress` hears the length of each line.
    ///
    /// A file that cannot be read is a finding. A database that does not answer is an error, and says nothing of its chains.
    pub(crate) fn check(&mut self, chain: &str, progress: &mut dyn FnMut(usize)) -> Result<(), AuditError> {
        let fault = match self.first_fault(chain, progress) {
            Err(error @ AuditError::Storage(_)) => return Err(error),
            Err(error) => Some((None, unreadable(error))),
            Ok(fault) => fault,
        };
        if let Some((line, fault)) = fault {
            self.ledger_is_whole &= chain != LEDGER;
            let place = self.chains.place_of(chain);
            self.outcome.findings.push(match fault {
                Fault::Foreign => Finding::of_file(place, fault),
                _ => Finding::of_chain(chain, place, line, fault),
            });
        }
        Ok(())
    }

    fn first_fault(
        &mut self,
        name: &str,
        progress: &mut dyn FnMut(usize),
    ) -> Result<Option<(Option<u64>, Fault)>, AuditError> {
        let chain = self.chains.read(name)?;
        let is_expected = self.roster.lists(name) || self.witnesses.knows(name);
        let Some(stored) = chain.head().authentic() else {
            return Ok(without_head(&*chain, is_expected)?.map(|fault| (None, fault)));
        };
        let (head, is_listed) = (&stored.head, stored.state != State::Unlisted);
        if !chain.exists() && head.seq > 0 {
            return Ok((is_listed || is_expected).then_some((None, Fault::Deleted)));
        }
        let key = self.chains.secret_key()?;
        let mut checker = Checker::new(head, key.as_deref())
            .inheriting(stored.inherited)
            .witnessed_by(self.witnesses.links(head));
        chain.for_each_line(&mut |line| {
            progress(line.len());
            if checker.feed(line)
                && name == LEDGER
                && let Some(entry) = Entry::from_line(line)
            {
                self.witnesses.release(&entry);
                self.roster.note(entry);
            }
            ControlFlow::Continue(())
        })?;
        if let Some((line, fault)) = self.outcome.count(name, checker.finish()) {
            return Ok(Some((Some(line), fault)));
        }
        let by_ledger = match self.roster.objection(head) {
            Some(Fault::Unlisted) if name == LEDGER || !is_listed || !self.ledger_is_whole => None,
            Some(Fault::Unlisted) if self.was_listed_since(name)? => None,
            objection => objection,
        };
        Ok(by_ledger.or_else(|| self.witnesses.objection(head)).map(|fault| (None, fault)))
    }

    /// A session's head is made a moment before its entry in the ledger, which was perhaps read in between.
    fn was_listed_since(&mut self, session: &str) -> Result<bool, AuditError> {
        if self.outcome.findings.iter().any(|finding| finding.fault == Fault::Unlisted) {
            return Ok(false);
        }
        self.roster = Self::roster_of(self.chains)?;
        Ok(self.roster.lists(session))
    }
}

/// Those that were asked for, or all.
pub(crate) fn chosen(known: BTreeSet<String>, wanted: &[String]) -> Result<Vec<String>, AuditError> {
    if let Some(unknown) = wanted.iter().find(|session| !known.contains(*session)) {
        return Err(AuditError::NoSuchSession(unknown.clone()));
    }
    Ok(known.into_iter().filter(|session| wanted.is_empty() || wanted.contains(session)).collect())
}

pub(crate) fn unreadable(error: AuditError) -> Fault {
    match error {
        AuditError::Read { source, .. } => Fault::Unreadable { cause: source.to_string() },
        other => Fault::Unreadable { cause: other.to_string() },
    }
}

/// What to make of a chain that has no authentic head.
fn without_head(chain: &dyn Chain, is_expected: bool) -> Result<Option<Fault>, AuditError> {
    let mut begins_with_record = None;
    chain.for_each_line(&mut |line| {
        begins_with_record = Some(Line::parse(line).is_some());
        ControlFlow::Break(())
    })?;
    Ok(match (chain.head(), begins_with_record) {
        (Found::Forged, _) => Some(Fault::HeadForged),
        (_, None) if is_expected => Some(Fault::Deleted),
        (_, Some(is_record)) if is_expected || is_record => Some(Fault::HeadMissing),
        _ => chain.exists().then_some(Fault::Foreign),
    })
}
