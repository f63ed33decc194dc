//! Reading records, once or as they arrive.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::{Meter, Trail};
use crate::chain::{LEDGER, TORN_MARK};
use crate::store::Lines;
use crate::store::external::PAGE;
use crate::verifier::{Chains, chosen};
use crate::{AuditError, External, Fault, Filter, Finding, Record};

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
    /// In an external storage, the number of the last record.
    lines: u64,
}

/// Why a log was not read to its end.
enum Stop {
    Log(io::Error),
    Storage(io::Error),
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
        let trail = self.trail;
        let (mut known, strangers) = match &trail.external {
            Some(external) => (external.sessions()?, Vec::new()),
            None => trail.store.list_logs().map(|listing| (listing.sessions, listing.strangers))?,
        };
        let mut skipped: Vec<Finding> =
            strangers.into_iter().map(|path| Finding::of_file(path, Fault::Foreign)).collect();
        known.insert(LEDGER.to_owned());
        let mut chains = chosen(known, &self.filter.sessions)?;
        if trail.external.is_none() {
            chains.retain(|chain| {
                self.positions.get(chain).is_none_or(|at| at.bytes != trail.store.length(chain))
            });
        }
        chains.sort_by_cached_key(|chain| (chain == LEDGER, self.start_of(chain)));

        let mut meter = trail.meter_over(&chains);
        for chain in &chains {
            let outcome = match &trail.external {
                Some(external) => self.read_stored(external, chain, &mut visit),
                None => self.read_log(chain, &mut meter, &mut visit),
            };
            let fault = match outcome {
                Ok(None) => continue,
                Ok(Some(line)) => (Some(line), "this line is not a record, and was passed over".to_owned()),
                Err(Stop::Log(error)) => (None, error.to_string()),
                Err(Stop::Storage(error)) => return Err(AuditError::Storage(error)),
                Err(Stop::Visitor(error)) => return Err(AuditError::Output(error)),
            };
            let finding =
                Finding::of_file(trail.chains().place_of(chain), Fault::Unreadable { cause: fault.1 });
            skipped.push(Finding { line: fault.0, ..finding });
        }
        skipped.retain(|finding| self.named.insert(finding.path.clone()));
        Ok(skipped)
    }

    /// The first record's timestamp, which sorts as text does.
    fn start_of(&self, chain: &str) -> Vec<u8> {
        let mut start = Vec::new();
        if let Some(external) = &self.trail.external {
            let first = external.lines(chain, 0, 1).unwrap_or_default();
            start.extend(first.iter().flat_map(|(_, line)| line.bytes().take(64)));
        } else if let Ok(Some((log, _))) = self.trail.store.open_log(chain) {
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
            if !offer(line, &self.filter, visit)? {
                first_bad = first_bad.or(Some(position.lines));
            }
            position.bytes = length - lines.remaining();
        }
        Ok(first_bad)
    }

    /// The same for a chain in an external storage.
    fn read_stored(
        &mut self,
        external: &External,
        chain: &str,
        visit: &mut impl FnMut(&Record) -> io::Result<()>,
    ) -> Result<Option<u64>, Stop> {
        let (position, mut first_bad) = (self.positions.entry(chain.to_owned()).or_default(), None);
        loop {
            let page = external.lines(chain, position.lines, PAGE).map_err(Stop::Storage)?;
            for (seq, line) in &page {
                if !offer(line.as_bytes(), &self.filter, visit)? {
                    first_bad = first_bad.or(Some(*seq));
                }
                position.lines = *seq;
            }
            if page.len() < PAGE {
                return Ok(first_bad);
            }
        }
    }
}

/// Visits the line's record if the filter admits it. False if the line is neither a record nor torn.
fn offer(
    line: &[u8],
    filter: &Filter,
    visit: &mut impl FnMut(&Record) -> io::Result<()>,
) -> Result<bool, Stop> {
    match Record::parse(line) {
        // That a session was opened shows in the session itself.
        Some(record) if record.kind() == "opened" && filter.sessions.is_empty() => {}
        Some(record) if filter.admits(&record) => visit(&record).map_err(Stop::Visitor)?,
        Some(_) => {}
        None => return Ok(line.ends_with(TORN_MARK.as_bytes())),
    }
    Ok(true)
}
