//! Recordings that another process finishes: on purpose, or because theirs was killed.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::Recording;
use super::conclusion::{Ending, conclude};
use super::journal::{Found, Journal, Notes};
use super::recorded::Recorded;
use crate::disk;
use crate::error::UndoError;
use crate::record::{Call, Record};
use crate::state::{FileState, Time};
use crate::store::{Store, key, names_in};

const PARKED: &str = "parked-";
/// A tool that has not acted by then never will.
const LONGEST_PARKED: Duration = Duration::from_secs(24 * 60 * 60);

/// Names a parked call within its session.
pub struct Ticket<'a> {
    /// The agent that makes it. The main one has no name.
    pub agent: &'a str,
    /// What tells it from that agent's other calls.
    pub call: String,
}

impl Recording {
    /// Leaves the recording for [`Store::finish_parked`], in this or another process.
    /// Announce only [`Write`](super::Intent::Write) before this.
    pub fn park(self, ticket: &Ticket) -> Result<(), UndoError> {
        let Some(journal) = &self.part.journal else { return Ok(()) };
        // A host may give two calls one ticket.
        self.store.end_parked(&self.call.session, ticket, Ending::Killed).map_err(self.store.fault())?;
        fs::rename(&journal.folder, self.store.parked(&self.call.session, ticket)).map_err(self.store.fault())
    }
}

impl Store {
    /// Finishes a recording that was [parked](Recording::park). `None` if there is none, or nothing has changed.
    pub fn finish_parked(&self, session: &str, ticket: &Ticket) -> Result<Option<Record>, UndoError> {
        let store = self.existing().map_err(self.fault())?;
        store
            .map_or(Ok(None), |store| store.end_parked(session, ticket, Ending::Finished))
            .map_err(self.fault())
    }

    /// Ends the parked recordings of an agent whose turn is over. Mostly their tools never ran.
    pub fn give_up_parked(&self, session: &str, agent: &str) -> Result<Vec<Record>, UndoError> {
        let give_up_all = |store: Self| {
            let (prefix, mut records) = (parked_prefix(session, agent), Vec::new());
            for name in names_in(&store.open_calls())?.iter().filter(|name| name.starts_with(&prefix)) {
                if let Found::Abandoned(journal, call, notes) = Journal::find(&store.open_calls().join(name))?
                {
                    records.extend(store.give_up(journal, &call, notes)?);
                }
            }
            Ok(records)
        };
        self.existing().and_then(|store| store.map_or(Ok(Vec::new()), give_up_all)).map_err(self.fault())
    }

    /// A file that a later call has found unchanged was not changed by this one.
    fn give_up(&self, journal: Journal, call: &Call, mut notes: Notes) -> io::Result<Option<Record>> {
        let later =
            Recorded::since(self, notes.seen.values().map(|seen| seen.time).min().unwrap_or(Time::MAX))?;
        notes.seen.retain(|path, seen| !later.has_first(path, &seen.before));
        notes.rebuildable.clear();
        conclude(self, journal, call, notes, Ending::Killed)
    }

    fn end_parked(&self, session: &str, ticket: &Ticket, ending: Ending) -> io::Result<Option<Record>> {
        match Journal::find(&self.parked(session, ticket))? {
            Found::Abandoned(journal, call, notes) if ending == Ending::Killed => {
                self.give_up(journal, &call, notes)
            }
            Found::Abandoned(journal, call, notes) => conclude(self, journal, &call, notes, ending),
            _ => Ok(None),
        }
    }

    fn parked(&self, session: &str, ticket: &Ticket) -> PathBuf {
        self.open_calls().join(parked_prefix(session, ticket.agent) + &key(&ticket.call))
    }

    /// Finishes the recordings whose process has gone, and returns the calls that still run.
    pub(crate) fn recover(&self) -> io::Result<Vec<Call>> {
        let mut running = Vec::new();
        for name in names_in(&self.open_calls())? {
            let folder = self.open_calls().join(&name);
            match Journal::find(&folder)? {
                Found::Running(call) => running.push(*call),
                Found::Abandoned(_, _, notes)
                    if name.starts_with(PARKED) && !is_stale(&folder) && is_waiting(&notes) => {}
                Found::Abandoned(journal, call, notes) if name.starts_with(PARKED) => {
                    drop(self.give_up(journal, &call, notes)?)
                }
                Found::Abandoned(journal, call, notes) => {
                    drop(conclude(self, journal, &call, notes, Ending::Killed)?)
                }
                Found::Blank if is_stale(&folder) => fs::remove_dir_all(&folder)?,
                Found::Blank => {}
            }
        }
        running.extend(self.recover_baselines()?);
        Ok(running)
    }
}

fn parked_prefix(session: &str, agent: &str) -> String {
    format!("{PARKED}{}-{}-", key(session), key(agent))
}

fn is_stale(folder: &Path) -> bool {
    let changed = fs::metadata(folder).and_then(|found| found.modified());
    changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > LONGEST_PARKED))
}

/// Whether the tool has yet to act, as while a person is being asked.
fn is_waiting(notes: &Notes) -> bool {
    let mut files = notes.seen.iter();
    files.all(|(path, seen)| {
        disk::state(path).is_ok_and(|found| found.is_like(&seen.before, FileState::is_untouched))
    })
}
