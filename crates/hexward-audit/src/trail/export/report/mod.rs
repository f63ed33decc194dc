//! One HTML page that needs no script, no network and no other file.

mod answers;
mod entry;
mod group;
mod html;
mod page;
mod tally;

use std::io::Write;

use crate::chain::LEDGER;
use crate::{AuditError, Filter, Finding, Trail, Verify};

impl Trail {
    /// Verifies the trail and writes a page about the records that the filter admits: counts, a timeline, alerts,
    /// and the latest records with each decision's chain. Returns the files that could not be read in full.
    pub fn report(&self, filter: Filter, mut out: impl Write) -> Result<Vec<Finding>, AuditError> {
        // An answer may lie outside the filter, and comes later than the row that names it.
        let mut answers = answers::Answers::default();
        self.reader(Filter { sessions: filter.sessions.clone(), ..Filter::default() }).read(|record| {
            answers.add(record);
            Ok(())
        })?;
        let mut tally = tally::Tally::default();
        let skipped = self.reader(filter.clone()).read(|record| {
            tally.add(record, group::Group::of(record, answers.part(record)));
            Ok(())
        })?;
        // Afterwards, so that it covers what was written during the reading.
        let sessions = filter.sessions.iter().filter(|session| *session != LEDGER).cloned().collect();
        let verification = self.verify(&Verify { sessions, ..Verify::default() })?;

        let key = self.chains().secret_key().ok().flatten().map(|key| key.public());
        let page = page::Page {
            tally: &tally,
            answers: &answers,
            verification: &verification,
            skipped: &skipped,
            filter: &filter,
            key,
        };
        page.write(&mut out).and_then(|()| out.flush()).map_err(AuditError::Output)?;
        Ok(skipped)
    }
}
