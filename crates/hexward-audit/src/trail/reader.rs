//! Reading records, once or as they arrive.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::verify::chosen;
use super::{Meter, Trail};
use crate::chain::{LEDGER, TORN_MARK};
use crate::store::Lines;
use crate::{AuditError, Fault, Filter, Finding, Record};

/// Reads the records that a filter admits, and remembers how far it has come.
#[derive(Debug)]
pub struct Reader<'a> {
    trail: &'a Trail,
    filter: Filter,
    positions: HashMap<String, Position>,
    named: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Position {
    bytes: u64,
    lines: u64,
}

/// Why a log was not read to its end.
enum Stop {
    Log(io::Error),
    Visitor(io::Error),
}

impl Trail {
    /// A reader from the first record on.
    pub fn reader(&self, filter: Filter) -> Reader<'_> {
        Reader { trail: self, filter, positions: HashMap::new(), named: BTreeSet::new() }
    }
}

impl Reader<'_> {
    /// Visits the records written since the last call, session by session, the oldest session first. It returns
    /// the files that could not be read in full, each once; the rest is read all the same.
    pub fn read(
        &mut self,
        mut visit: impl FnMut(&Record) -> io::Result<()>,
    ) -> Result<Vec<Finding>, AuditError> {
        let (trail, listing) = (self.trail, self.trail.store.list_logs()?);
        let mut skipped: Vec<Finding> =
            listing.strangers.into_iter().map(|path| Finding::of_file(path, Fault::Foreign)).collect();
        let mut known = listing.sessions;
        known.insert(LEDGER.to_owned());
        let mut chains = chosen(known, &self.filter.sessions)?;
        chains
            .retain(|chain| self.positions.get(chain).is_none_or(|at| at.bytes != trail.store.length(chain)));
        chains.sort_by_cached_key(|chain| (chain == LEDGER, self.start_of(chain)));

        let mut meter = trail.meter_over(&chains);
        for chain in &chains {
            let fault = match self.read_log(chain, &mut meter, &mut visit) {
                Ok(None) => continue,
                Ok(Some(line)) => (Some(line), "this line is not a record, and was passed over".to_owned()),
                Err(Stop::Log(error)) => (None, error.to_string()),
                Err(Stop::Visitor(error)) => return Err(AuditError::Output(error)),
            };
            let finding = Finding::of_file(trail.store.log_path(chain), Fault::Unreadable { cause: fault.1 });
            skipped.push(Finding { line: fault.0, ..finding });
        }
        skipped.retain(|finding| self.named.insert(finding.path.clone()));
        Ok(skipped)
    }

    /// The first record's timestamp, which sorts as text does.
    fn start_of(&self, chain: &str) -> Vec<u8> {
        let mut start = Vec::new();
        if let Ok(Some((log, _))) = self.trail.store.open_log(chain) {
            let _ = log.take(64).read_to_end(&mut start);
        }
        start
    }

    /// Returns the first line that is neither a record nor torn.
    fn read_log(
        &mut self,
        chain: &str,
        meter: &mut Meter<'_>,
        visit: &mut impl FnMut(&Record) -> io::Result<()>,
    ) -> Result<Option<u64>, Stop> {
        let Some((mut log, length)) = self.trail.store.open_log(chain).map_err(Stop::Log)? else {
            return Ok(None);
        };
        let position = self.positions.entry(chain.to_owned()).or_default();
        if position.bytes > length {
            *position = Position::default();
        }
        log.seek(SeekFrom::Start(position.bytes)).map_err(Stop::Log)?;
        let mut lines = Lines::new(log, length - position.bytes);
        let mut first_bad = None;
        while let Some(line) = lines.next().map_err(Stop::Log)? {
            meter.advance(line.len());
            // It is being written or was torn, unless it does not even start as a record does.
            if !line.ends_with(b"\n") {
                return Ok(first_bad.or((!line.starts_with(b"{")).then_some(position.lines + 1)));
            }
            position.lines += 1;
            match Record::parse(line) {
                // That a session was opened shows in the session itself.
                Some(record) if record.kind() == "opened" && self.filter.sessions.is_empty() => {}
                Some(record) if self.filter.admits(&record) => visit(&record).map_err(Stop::Visitor)?,
                None if !line.ends_with(TORN_MARK.as_bytes()) => {
                    first_bad = first_bad.or(Some(position.lines))
                }
                _ => {}
            }
            position.bytes = length - lines.remaining();
        }
        Ok(first_bad)
    }
}
