//! Verifying the trail where it lies.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use hexward_core::redact::Redactor;

use super::{Finding, Meter, Trail, Verification};
use crate::audit::chain::{Checker, Digest, Entry, Found, LEDGER, Line, Roster, State, Witnesses};
use crate::audit::log::broken_chain;
use crate::audit::store::{Lines, Snapshot};
use crate::audit::{Alert, AlertKind, AuditError, Fault, PublicKey};
use crate::files;

/// Beyond these, one alert speaks for the rest.
const MOST_ALERTS: usize = 10;

/// What to verify, and against what. The default is the whole trail against its own key.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verify {
    /// Only these sessions, and the ledger.
    pub sessions: Vec<String>,
    /// The key that the trail must have been written with.
    pub key: Option<PublicKey>,
    /// An export from a SIEM. Every chain must pass through the heads found in it.
    pub heads: Option<PathBuf>,
}

/// One walk over the chains, the ledger first.
pub(super) struct Walk<'a> {
    trail: &'a Trail,
    pub(super) roster: Roster,
    witnesses: Witnesses,
    ledger_is_whole: bool,
    pub(super) outcome: Verification,
}

impl Trail {
    /// Checks every record, head and session, in bounded memory. It changes nothing, and others may write meanwhile.
    pub fn verify(&self, what: &Verify) -> Result<Verification, AuditError> {
        let _held = self.hold_off_pruning();
        // Listed before the ledger is read, since a session enters the ledger before it has a log.
        let listing = self.store.list_all()?;
        let has_records = !listing.sessions.is_empty() || self.store.length(LEDGER) > 0;
        let mut walk = Walk::new(self);
        if let Some(fault) = self.key_fault(what.key, has_records) {
            walk.outcome.findings.push(Finding::of_file(self.store.state_path("key"), fault));
            return Ok(walk.outcome);
        }
        if let Some(path) = &what.heads {
            walk.hear_witnesses(path, what.key.map_or_else(|| self.public_key(), Ok)?)?;
        }
        walk.check(LEDGER, &mut self.meter(|| self.store.length(LEDGER)));

        let mut sessions = listing.sessions;
        sessions.extend(walk.roster.sessions().map(|(session, _)| session.to_owned()));
        sessions.extend(walk.witnesses.sessions().filter(|name| *name != LEDGER).map(str::to_owned));
        let sessions = chosen(sessions, &what.sessions)?;
        let mut meter = self.meter_over(&sessions);
        sessions.iter().for_each(|session| walk.check(session, &mut meter));
        walk.outcome.strangers =
            listing.strangers.into_iter().map(|path| Finding::of_file(path, Fault::Foreign)).collect();
        Ok(walk.outcome)
    }

    /// Records an alert in the ledger for each broken chain that has not had one, and returns those alerts.
    #[doc(hidden)]
    pub fn alert_on(&self, verification: &Verification) -> Result<Vec<Alert>, AuditError> {
        if verification.is_whole() || !matches!(self.store.existing_key(), Ok(Some(_))) {
            return Ok(Vec::new());
        }
        let path = self.store.state_path("alerted");
        let mut known: BTreeSet<String> =
            files::read_text(&path).iter().flat_map(|text| text.lines()).map(str::to_owned).collect();
        let of_chain = |finding: &Finding| {
            let alert = broken_chain(finding.session.as_deref()?, &finding.fault);
            Some(Alert::new(alert.kind(), Redactor::new().text(alert.message())))
        };
        let mut alerts: Vec<Alert> = verification.findings.iter().filter_map(of_chain).collect();
        alerts.retain(|alert| known.insert(Digest::of(alert.message().as_bytes()).to_string()));
        if alerts.len() > MOST_ALERTS {
            let more = alerts.drain(MOST_ALERTS..).count();
            alerts.push(Alert::new(
                AlertKind::BrokenChain,
                format!("{more} more logs are broken; `hexward audit verify` names them"),
            ));
        }
        for alert in &alerts {
            self.store.note_in_ledger(&alert.event())?;
        }
        if !alerts.is_empty() {
            files::replace(&path, Vec::from_iter(known).join("\n").as_bytes())
                .map_err(AuditError::writing(&path))?;
            self.after_alert();
        }
        Ok(alerts)
    }

    fn key_fault(&self, expected: Option<PublicKey>, has_records: bool) -> Option<Fault> {
        match self.store.existing_key() {
            Ok(Some(key)) => expected.filter(|expected| *expected != key.public()).map(|_| Fault::WrongKey),
            Ok(None) if !has_records && expected.is_none() => None,
            Ok(None) => {
                Some(Fault::Unreadable { cause: "the key is missing, so no log can be verified".to_owned() })
            }
            Err(error) => Some(unreadable(error)),
        }
    }
}

/// Those that were asked for, or all.
pub(super) fn chosen(known: BTreeSet<String>, wanted: &[String]) -> Result<Vec<String>, AuditError> {
    if let Some(unknown) = wanted.iter().find(|session| !known.contains(*session)) {
        return Err(AuditError::NoSuchSession(unknown.clone()));
    }
    Ok(known.into_iter().filter(|session| wanted.is_empty() || wanted.contains(session)).collect())
}

fn unreadable(error: AuditError) -> Fault {
    match error {
        AuditError::Read { source, .. } => Fault::Unreadable { cause: source.to_string() },
        other => Fault::Unreadable { cause: other.to_string() },
    }
}

impl<'a> Walk<'a> {
    pub(super) fn new(trail: &'a Trail) -> Self {
        let outcome = Verification::default();
        Self {
            trail,
            roster: Roster::default(),
            witnesses: Witnesses::default(),
            ledger_is_whole: true,
            outcome,
        }
    }

    fn hear_witnesses(&mut self, path: &Path, key: PublicKey) -> Result<(), AuditError> {
        let mut lines = Lines::new(File::open(path).map_err(AuditError::reading(path))?, u64::MAX);
        while let Some(line) = lines.next().map_err(AuditError::reading(path))? {
            self.witnesses.collect(&String::from_utf8_lossy(line), &key);
        }
        self.outcome.heads = self.witnesses.count();
        if self.outcome.heads == 0 {
            let cause = "it holds no head signed with this trail's key".to_owned();
            self.outcome.findings.push(Finding::of_file(path, Fault::Unreadable { cause }));
        }
        Ok(())
    }

    /// Adds the chain's first fault, if it has one, to the findings.
    pub(super) fn check(&mut self, chain: &str, meter: &mut Meter<'_>) {
        let store = &self.trail.store;
        let fault = store.snapshot(chain).and_then(|snapshot| self.judge(chain, &snapshot, meter));
        if let Some((line, fault)) = fault.unwrap_or_else(|error| Some((None, unreadable(error)))) {
            self.ledger_is_whole &= chain != LEDGER;
            let path = store.log_path(chain);
            self.outcome.findings.push(match fault {
                Fault::Foreign => Finding::of_file(path, fault),
                _ => Finding::of_chain(chain, path, line, fault),
            });
        }
    }

    fn judge(
        &mut self,
        chain: &str,
        snapshot: &Snapshot,
        meter: &mut Meter<'_>,
    ) -> Result<Option<(Option<u64>, Fault)>, AuditError> {
        let store = &self.trail.store;
        let failed = |source| AuditError::Read { path: store.log_path(chain), source };
        let is_expected = self.roster.lists(chain) || self.witnesses.knows(chain);
        let Some(stored) = snapshot.found.authentic() else {
            return Ok(headless(snapshot, is_expected).map_err(failed)?.map(|fault| (None, fault)));
        };
        let (head, is_listed) = (&stored.head, stored.state != State::Unlisted);
        if snapshot.log.is_none() && head.seq > 0 {
            return Ok((is_listed || is_expected).then_some((None, Fault::Deleted)));
        }

        let mut checker = Checker::new(head, store.existing_key()?).witnessed_by(self.witnesses.links(head));
        let mut lines = snapshot.lines(0, u64::MAX).map_err(failed)?;
        while let Some(line) = lines.next().map_err(failed)? {
            meter.advance(line.len());
            if checker.feed(line)
                && chain == LEDGER
                && let Some(entry) = Entry::from_line(line)
            {
                self.witnesses.release(&entry);
                self.roster.note(entry);
            }
        }
        if let Some((line, fault)) = self.outcome.count(chain, checker.finish()) {
            return Ok(Some((Some(line), fault)));
        }
        let by_ledger = match self.roster.objection(head) {
            Some(Fault::Unlisted) if chain == LEDGER || !is_listed || !self.ledger_is_whole => None,
            Some(Fault::Unlisted) if self.was_listed_since(chain)? => None,
            objection => objection,
        };
        Ok(by_ledger.or_else(|| self.witnesses.objection(head)).map(|fault| (None, fault)))
    }

    /// A session's head is made a moment before its entry in the ledger, which was perhaps read in between.
    fn was_listed_since(&mut self, session: &str) -> Result<bool, AuditError> {
        if self.outcome.findings.iter().any(|finding| finding.fault == Fault::Unlisted) {
            return Ok(false);
        }
        let mut again = Walk::new(self.trail);
        again.check(LEDGER, &mut self.trail.meter(|| 0));
        self.roster = again.roster;
        Ok(self.roster.lists(session))
    }
}

/// What to make of a chain that has no authentic head.
fn headless(snapshot: &Snapshot, is_expected: bool) -> io::Result<Option<Fault>> {
    let holds_records = snapshot.lines(0, u64::MAX)?.next()?.and_then(Line::parse).is_some();
    Ok(match snapshot.found {
        Found::Forged => Some(Fault::HeadForged),
        _ if is_expected && snapshot.length == 0 => Some(Fault::Deleted),
        _ if is_expected || holds_records => Some(Fault::HeadMissing),
        _ => snapshot.log.is_some().then_some(Fault::Foreign),
    })
}
