//! Recording one call.

mod baseline;
mod conclusion;
mod installs;
mod journal;
mod rebuildable;
mod recorded;
mod recovery;
mod saving;
mod settling;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

pub use self::baseline::Baseline;
use self::conclusion::{Ending, conclude};
use self::journal::{Journal, Line, Notes, Seen};
use self::rebuildable::Verdicts;
pub use self::recovery::Ticket;
use self::saving::{Original, Way};
use crate::error::UndoError;
use crate::record::{Call, Record};
use crate::state::{Identity, State, now};
use crate::store::Store;
use crate::{disk, held};

/// A change that is about to be made. Paths are the host's, absolute, and lead through no link.
#[derive(Clone, Copy, Debug)]
pub enum Intent<'a> {
    /// Something is made where nothing is.
    Create(&'a Path),
    /// The file may be written, made or replaced, now or later, and the folders above it made. It is copied.
    Write(&'a Path),
    /// The name is removed at once. Its file may be linked into the store.
    Remove(&'a Path),
    /// Its mode is changed.
    ChangeMode(&'a Path),
    /// The first is renamed to the second at once, in place of what is there.
    Move(&'a Path, &'a Path),
    /// The two swap names.
    Exchange(&'a Path, &'a Path),
    /// The first gets the second as a further name.
    Link(&'a Path, &'a Path),
}

impl<'a> Intent<'a> {
    /// The path at which something may be lost.
    pub fn path(self) -> &'a Path {
        match self {
            Self::Create(path) | Self::Write(path) | Self::Remove(path) | Self::ChangeMode(path) => path,
            Self::Move(_, path) | Self::Exchange(_, path) | Self::Link(_, path) => path,
        }
    }
}

/// One call's changes, as they are made. It touches no file before the first.
///
/// If it is dropped, or its process killed, the next listing or undo finishes it.
pub struct Recording {
    store: Store,
    call: Call,
    part: Part,
    /// The earlier parts, until they are asked for.
    finished: Vec<Record>,
    /// Files that the call can write without saying so.
    exposed: Vec<PathBuf>,
    redact: Option<Redaction>,
}

type Redaction = Box<dyn FnOnce(&str) -> String + Send>;

/// A call is recorded in several parts if jobs outlive it, or if somebody else changes a file between two of its changes.
#[derive(Default)]
struct Part {
    journal: Option<Journal>,
    notes: Notes,
    verdicts: Verdicts,
    /// The files that were there before, by inode, since they may be moved or have several names.
    originals: HashMap<Identity, Original>,
    numbered: u32,
    saved_bytes: u64,
    /// What was linked into the store for the last change.
    just_linked: Option<Identity>,
    /// The files with several names, by inode number. They are looked for when one is first written.
    hard_links: Option<HashMap<u64, Vec<PathBuf>>>,
    /// The paths of which it is not known yet how the call leaves them.
    unsettled: HashSet<PathBuf>,
    /// New folders that look like a build's output.
    outputs: HashSet<PathBuf>,
    digested_bytes: u64,
}

impl Store {
    /// Begins to record a call.
    pub fn record(&self, call: Call) -> Recording {
        Recording {
            store: self.clone(),
            call,
            part: Part::default(),
            finished: Vec::new(),
            exposed: Vec::new(),
            redact: None,
        }
    }
}

impl Recording {
    /// Has the command pass through `redact` before it is stored. A call that changes nothing is spared that.
    #[must_use]
    pub fn redacting(self, redact: impl FnOnce(&str) -> String + Send + 'static) -> Self {
        Self { redact: Some(Box::new(redact)), ..self }
    }

    /// Saves what the change would lose. After an error, the change must not be made.
    pub fn before(&mut self, intent: Intent) -> Result<(), UndoError> {
        self.part.just_linked = None;
        if !self.store.config.is_enabled {
            return Ok(());
        }
        self.prepare(intent).map_err(|error| self.not_saved(intent.path(), error))
    }

    /// As [`Intent::Write`], for a file that the call can write until its end without announcing it.
    pub fn expose(&mut self, path: &Path) -> Result<(), UndoError> {
        self.exposed.push(path.into());
        self.before(Intent::Write(path))
    }

    /// Notes what the call has done to the held changes.
    pub fn note_held(&mut self, mut changes: Vec<held::Change>) -> Result<(), UndoError> {
        changes.retain(|_| self.store.config.is_enabled);
        changes
            .into_iter()
            .try_for_each(|change| self.write(Line::Held(change.into())))
            .map_err(self.store.fault())
    }

    /// The call's command, as it is stored.
    pub fn command(&mut self) -> &str {
        if let Some(redact) = self.redact.take() {
            self.call.command = redact(&self.call.command);
        }
        &self.call.command
    }

    /// Whether nothing has been noted since the last part ended.
    pub fn is_empty(&self) -> bool {
        self.part.journal.is_none()
    }

    /// Ends the recording. Mostly there is one record, or none if nothing has changed.
    pub fn finish(self) -> Result<Vec<Record>, UndoError> {
        self.finish_as(Ending::Finished)
    }

    /// As [`finish`](Self::finish), for a command that leaves jobs behind. The recording goes on for those.
    pub fn finish_part(&mut self) -> Result<Vec<Record>, UndoError> {
        let call = self.call.clone();
        self.call.in_background = true;
        self.roll_over(&call).map_err(self.store.fault())?;
        Ok(std::mem::take(&mut self.finished))
    }

    /// As [`finish`](Self::finish), for an undo that has not done all that it planned.
    pub(crate) fn finish_early(self) -> Result<Vec<Record>, UndoError> {
        self.finish_as(Ending::Failed)
    }

    fn finish_as(mut self, ending: Ending) -> Result<Vec<Record>, UndoError> {
        if let Some(journal) = self.part.journal {
            let record = conclude(&self.store, journal, &self.call, self.part.notes, ending);
            self.finished.extend(record.map_err(self.store.fault())?);
        }
        Ok(self.finished)
    }

    /// Ends the part, which was `call`'s. Files that are still open for writing are first saved for the next.
    fn roll_over(&mut self, call: &Call) -> io::Result<()> {
        let still_written = self.still_written();
        let Part { journal, notes, .. } = std::mem::take(&mut self.part);
        let Some(journal) = journal else { return Ok(()) };
        // On failure the old part stays unfinished, and so keeps all that it has saved.
        still_written.iter().try_for_each(|path| self.prepare(Intent::Write(path)))?;
        self.finished.extend(conclude(&self.store, journal, call, notes, Ending::Finished)?);
        Ok(())
    }

    fn not_saved(&self, path: &Path, error: io::Error) -> UndoError {
        error.downcast().unwrap_or_else(|source| UndoError::NotSaved {
            path: path.into(),
            store: self.store.folder.clone(),
            source,
        })
    }

    fn prepare(&mut self, intent: Intent) -> io::Result<()> {
        if self.is_part_of_install(intent)? {
            return Ok(());
        }
        match intent {
            Intent::Create(path) => self.observe_unless_left_out(path).map(drop),
            Intent::Remove(path) => {
                let state = self.observe_unless_left_out(path)?;
                state.map_or(Ok(()), |state| self.save(path, &state, Way::Link))
            }
            Intent::Write(path) => {
                let state = self.observe_every_name(path)?;
                self.save(path, &state, Way::Copy)
            }
            Intent::ChangeMode(path) => self.observe_every_name(path).map(drop),
            // A further name of a recorded file is recorded, wherever it lies.
            Intent::Link(from, to) => match self.observe_unless_left_out(from)? {
                Some(_) => self.part_if_edited([to]).and_then(|()| self.observe(to)).map(drop),
                None => self.observe_unless_left_out(to).map(drop),
            },
            Intent::Move(from, to) if from == to => Ok(()),
            Intent::Move(from, to) => self.prepare_move(from, to, false),
            Intent::Exchange(one, other) => self.prepare_move(one, other, true),
        }
    }

    /// A move loses nothing but what it replaces. Each thing in a moved folder is noted under both its names.
    fn prepare_move(&mut self, from: &Path, to: &Path, is_exchange: bool) -> io::Result<()> {
        if let (Some(left), Some(entered)) = (self.left_out(from), self.left_out(to)) {
            return [left, entered].into_iter().try_for_each(|folder| self.note_rebuildable(folder));
        }
        let mut moves = moves_below(from, to)?;
        if is_exchange {
            moves.extend(moves_below(to, from)?);
        }
        self.part_if_edited(moves.iter().flat_map(|(source, target)| [source.as_path(), target]))?;
        let states: Vec<State> =
            moves.iter().map(|(source, _)| self.observe(source)).collect::<Result<_, _>>()?;
        let replaced = self.observe(to)?;
        for ((source, target), state) in moves.iter().zip(&states) {
            // Nobody will save it when it is deleted there.
            if self.rebuildable_around(target).is_some() && self.rebuildable_around(source).is_none() {
                self.save(source, state, Way::Copy)?;
            }
            // A move onto a folder that holds something fails, and must leave that noted as it is.
            if replaced.is_folder() {
                self.observe(target)?;
            } else if target != to {
                self.note(target, &State::Absent)?;
            }
        }
        if is_exchange { Ok(()) } else { self.save(to, &replaced, Way::Link) }
    }

    fn rebuildable_around<'a>(&mut self, path: &'a Path) -> Option<&'a Path> {
        if self.part.notes.is_installed(path) {
            return None;
        }
        // An undo saves all that it changes, since what it takes from such a folder may be work.
        let tops = if self.call.undoes.is_empty() { self.call.folders.as_slice() } else { &[] };
        self.part.verdicts.around(path, tops, &self.part.notes, &self.store)
    }

    /// The rebuildable folder for whose sake a change at the path is not recorded.
    fn left_out<'a>(&mut self, path: &'a Path) -> Option<&'a Path> {
        if self.part.notes.seen.contains_key(path) { None } else { self.rebuildable_around(path) }
    }

    fn note_rebuildable(&mut self, folder: &Path) -> io::Result<()> {
        if self.part.notes.rebuildable.contains(folder) {
            Ok(())
        } else {
            self.write(Line::Rebuildable(folder.into()))
        }
    }

    fn observe_unless_left_out(&mut self, path: &Path) -> io::Result<Option<State>> {
        if let Some(folder) = self.left_out(path) {
            return self.note_rebuildable(folder).map(|()| None);
        }
        self.part_if_edited([path])?;
        self.observe(path).map(Some)
    }

    /// A change to a file shows under all its names.
    fn observe_every_name(&mut self, path: &Path) -> io::Result<State> {
        let state = self.observe_unless_left_out(path)?.map_or_else(|| disk::state(path), Ok)?;
        if let Some(file) = state.file().filter(|file| file.names > 1) {
            for name in self.names_of(file.identity) {
                if self.left_out(&name).is_none() {
                    self.observe(&name)?;
                }
            }
        }
        Ok(state)
    }

    /// Notes the path as about to change, and returns what is there.
    fn observe(&mut self, path: &Path) -> io::Result<State> {
        let found = disk::look(path)?;
        if let (None, Some(above)) = (&found, path.parent()) {
            self.observe(above)?;
        }
        let state = found.unwrap_or(State::Absent);
        self.note(path, &state).map(|()| state)
    }

    fn note(&mut self, path: &Path, state: &State) -> io::Result<()> {
        match self.part.notes.seen.get(path) {
            Some(Seen { after: None, .. }) => {}
            Some(_) => self.write(Line::Again(path.into()))?,
            None => {
                let (before, number) = match state {
                    _ if self.part.notes.is_installed(path) => (State::Absent, None),
                    State::File(file) => {
                        let original = self.original(file);
                        (State::File(original.state.clone()), Some(original.number))
                    }
                    other => (other.clone(), None),
                };
                let is_rebuildable = !before.is_absent() && self.rebuildable_around(path).is_some();
                self.write(Line::Before(
                    path.into(),
                    Seen { time: now(), before, number, is_rebuildable, after: None },
                ))?;
                let marked = rebuildable::marked_by(path).filter(|folder| self.part.notes.is_new(folder));
                self.part.outputs.extend(marked);
            }
        }
        self.part.unsettled.insert(path.into());
        Ok(())
    }

    fn write(&mut self, line: Line) -> io::Result<()> {
        self.journal()?.write(&line)?;
        self.part.notes.add(line);
        Ok(())
    }

    /// Makes the call fit to be stored.
    fn identify(&mut self) -> io::Result<()> {
        self.command();
        if self.call.id.is_empty() {
            self.call.id = format!("{:08x}", getrandom::u32().map_err(io::Error::other)?);
        }
        Ok(())
    }

    fn journal(&mut self) -> io::Result<&mut Journal> {
        let journal = match self.part.journal.take() {
            Some(journal) => journal,
            None => {
                self.store = self.store.created()?;
                let random = getrandom::u64().map_err(io::Error::other)?;
                self.identify()?;
                Journal::create(self.store.open_calls().join(format!("{random:016x}")), &self.call)?
            }
        };
        Ok(self.part.journal.insert(journal))
    }
}

/// The move itself, and for a folder that of everything in it.
fn moves_below(from: &Path, to: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let inside = if disk::state(from)?.is_folder() { disk::descendants(from)? } else { Vec::new() };
    let moved = inside.into_iter().filter_map(|source| {
        let target = to.join(source.strip_prefix(from).ok()?);
        Some((source, target))
    });
    Ok([(from.into(), to.into())].into_iter().chain(moved).collect())
}
