//! Verifying the trail where it lies.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use hexward_core::redact::Redactor;
use hexward_env::files;

use super::Trail;
use crate::alert::broken_chain;
use crate::chain::{Digest, LEDGER};
use crate::store::Lines;
use crate::verifier::{Verifier, chosen, unreadable};
use crate::{Alert, AlertKind, AuditError, Fault, Finding, KeyHistory, PublicKey, RetiredKey, Verification};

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
    /// Earlier keys whose heads count there, beside those that the trail itself names.
    pub retired_keys: Vec<RetiredKey>,
}

impl Trail {
    /// Checks every record, head and session, in bounded memory. It changes nothing, and others may write meanwhile.
    pub fn verify(&self, what: &Verify) -> Result<Verification, AuditError> {
        if let Some(external) = &self.external {
            return external.verify_only(&what.sessions);
        }
        let _held = self.hold_off_pruning();
        // Listed before the ledger is read, since a session enters the ledger before it has a log.
        let listing = self.store.list_all()?;
        let has_records = !listing.sessions.is_empty() || self.store.length(LEDGER) > 0;
        let mut verifier = Verifier::new(&self.store);
        if let Some(fault) = self.key_fault(what.key, has_records) {
            verifier.outcome.findings.push(Finding::of_file(self.store.state_path("key"), fault));
            return Ok(verifier.outcome);
        }
        if let Some(path) = &what.heads {
            let mut keys = self.key_history()?;
            keys.retired.extend(&what.retired_keys);
            hear_witnesses(&mut verifier, path, &keys)?;
        }
        self.check(&mut verifier, &[LEDGER.to_owned()])?;

        let mut sessions = listing.sessions;
        sessions.extend(verifier.roster.sessions().map(|(session, _)| session.to_owned()));
        sessions.extend(verifier.witnesses.sessions().filter(|name| *name != LEDGER).map(str::to_owned));
        let sessions = chosen(sessions, &what.sessions)?;
        self.check(&mut verifier, &sessions)?;
        verifier.outcome.strangers =
            listing.strangers.into_iter().map(|path| Finding::of_file(path, Fault::Foreign)).collect();
        Ok(verifier.outcome)
    }

    /// Records an alert in the ledger for each broken chain that has not had one, and returns those alerts.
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

    /// Checks these chains, and reports progress.
    pub(super) fn check(&self, verifier: &mut Verifier<'_>, chains: &[String]) -> Result<(), AuditError> {
        let mut meter = self.meter_over(chains);
        chains.iter().try_for_each(|chain| verifier.check(chain, &mut |bytes| meter.advance(bytes)))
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

fn hear_witnesses(verifier: &mut Verifier<'_>, path: &Path, keys: &KeyHistory) -> Result<(), AuditError> {
    let mut lines = Lines::new(File::open(path).map_err(AuditError::reading(path))?, u64::MAX);
    while let Some(line) = lines.next().map_err(AuditError::reading(path))? {
        verifier.witnesses.collect(&String::from_utf8_lossy(line), keys);
    }
    verifier.outcome.heads = verifier.witnesses.count();
    if verifier.outcome.heads == 0 {
        let cause = "it holds no head signed with this trail's key".to_owned();
        verifier.outcome.findings.push(Finding::of_file(path, Fault::Unreadable { cause }));
    }
    Ok(())
}
