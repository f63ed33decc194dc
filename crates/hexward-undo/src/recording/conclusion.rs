//! From a journal to a record: what has really changed, and which saved files are needed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::journal::{Journal, Notes, Seen};
use super::rebuildable;
use super::settling::{MOST_DIGESTED, is_edited};
use crate::disk::content::LARGEST_DIGESTED;
use crate::disk::{self, DRAFT, content};
use crate::held;
use crate::record::{Call, Change, Kept, Record, Summary, saved_file};
use crate::state::{Identity, State, Time, now};
use crate::store::{Entry, Store};

/// So long after its last sign of life, a killed call may still have written to a file that it had open.
pub(super) const AFTERLIFE: Time = 2_000_000_000;
/// What a file takes on the disk at least.
const BLOCK: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Finished,
    Failed,
    Killed,
}

/// `None` if nothing has changed. After an error the journal stays, and is concluded later.
pub(super) fn conclude(
    store: &Store,
    journal: Journal,
    call: &Call,
    mut notes: Notes,
    ending: Ending,
) -> io::Result<Option<Record>> {
    notes.add_installed()?;
    let last_noted = notes.seen.values().map(|seen| seen.time).max().unwrap_or(0);
    let ended = if ending == Ending::Killed { journal.last_alive()?.max(last_noted) } else { now() };
    let built = review_evidence(&notes);
    let deadline = if ending == Ending::Killed { ended.saturating_add(AFTERLIFE) } else { Time::MAX };
    let mut changes = compare(&journal.folder, &notes, deadline);
    let built = keep_clear_of_work(store, built, &changes, &notes)?;
    take_digests(&mut changes, &built);
    let held = held::merge(&notes.held);
    if changes.is_empty() && notes.rebuildable.is_empty() && held.is_empty() {
        return journal.discard().map(|()| None);
    }
    let summary = Summary {
        call: call.clone(),
        ended,
        was_interrupted: ending != Ending::Finished,
        created: 0,
        modified: 0,
        deleted: 0,
        held: 0,
        outline: Vec::new(),
        more: 0,
        rebuildable: notes.rebuildable.iter().cloned().collect(),
        built,
    };
    let mut record = Record { summary, changes, held, folder: journal.folder.clone() };
    record.summarize();
    let size = tidy(&record, &notes) + record.write()?.next_multiple_of(BLOCK) + BLOCK;
    let is_incidental =
        record.held.is_empty() && record.changes.iter().all(|change| is_refresh(&record, change));
    record.folder = store.finished_calls().join(Entry::name_for(&record.summary, size, is_incidental));
    journal.close_as(&record.folder)?;
    if ending != Ending::Killed && store.is_prune_due(size) {
        // What killed calls have saved counts too. The record stands either way, and a later call tries again.
        let _ = store.recover();
        let _ = store.prune_sparing(Some(&call.id));
    }
    Ok(Some(record))
}

/// The paths that differ, sorted.
fn compare(folder: &Path, notes: &Notes, deadline: Time) -> Vec<Change> {
    let mut all = Vec::with_capacity(notes.seen.len());
    for (path, seen) in &notes.seen {
        let saved = seen.number.filter(|number| saved_file(folder, *number).exists());
        let (before, after) = (seen.before.clone(), state_left(path, seen, deadline));
        all.push(Change { path: path.clone(), time: seen.time, before, after, kept: saved.map(Kept::Saved) });
    }
    all.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    // What was never saved was never written or deleted, so its inode shows where it went.
    let holders: HashMap<Identity, PathBuf> =
        all.iter().filter_map(|change| Some((change.after.file()?.identity, change.path.clone()))).collect();
    let mut holding = HashSet::new();
    for change in all.iter_mut().filter(|change| change.kept.is_none()) {
        let Some(before) = change.before.file() else { continue };
        if change.after.file().is_some_and(|after| after.identity == before.identity) {
            change.kept = Some(Kept::At(change.path.clone()));
        } else if let Some(holder) = holders.get(&before.identity) {
            change.kept = Some(Kept::At(holder.clone()));
            holding.insert(holder);
        }
    }
    all.retain(|change| holding.contains(&change.path) || !is_unchanged(folder, change));
    all
}

fn state_left(path: &Path, seen: &Seen, deadline: Time) -> State {
    let Ok(found) = disk::state(path) else { return seen.after.clone().unwrap_or(State::Unknown) };
    let is_draft =
        || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DRAFT.as_bytes()));
    match (&seen.after, found) {
        (Some(left), found) if is_edited(path, &found, left) => left.clone(),
        (Some(State::File(left)), State::File(found))
            if left.digest.is_none() && found.changed > deadline =>
        {
            State::File(left.clone())
        }
        (Some(State::File(left)), State::File(mut found)) => {
            found.digest.clone_from(&left.digest);
            State::File(found)
        }
        (None, State::File(found))
            if found.changed > deadline
                && !is_draft()
                && !seen.before.file().is_some_and(|before| before.is_untouched(&found)) =>
        {
            State::Unknown
        }
        (_, found) => found,
    }
}

fn is_unchanged(folder: &Path, change: &Change) -> bool {
    change.before.mode() == change.after.mode()
        && change.before.is_like(&change.after, |before, after| match &change.kept {
            Some(Kept::At(holder)) => *holder == change.path,
            Some(Kept::Saved(number)) => {
                // Unless it is still as the call left it, the file on the disk says nothing.
                before.size == after.size
                    && disk::state(&change.path)
                        .is_ok_and(|now| now.file().is_some_and(|now| now.is_untouched(after)))
                    && content::are_equal(&saved_file(folder, *number), &change.path)
            }
            None => false,
        })
}

/// The folders to which the call has given a sign of being rebuildable.
fn review_evidence(notes: &Notes) -> BTreeSet<PathBuf> {
    let new = notes.seen.iter().filter(|(_, seen)| seen.before.file().is_none() && !seen.before.is_folder());
    let marked: BTreeSet<PathBuf> = new.filter_map(|(path, _)| rebuildable::marked_by(path)).collect();
    let mut outermost: Vec<PathBuf> = Vec::new();
    for folder in marked {
        let is_inside =
            outermost.last().is_some_and(|outer| folder.starts_with(outer) && notes.is_new(outer));
        if !is_inside && rebuildable::has_evidence(&folder) {
            outermost.push(folder);
        }
    }
    outermost.into_iter().collect()
}

/// Returns those that hold only what the call made. The others hold work, and are noted as such.
fn keep_clear_of_work(
    store: &Store,
    marked: BTreeSet<PathBuf>,
    changes: &[Change],
    notes: &Notes,
) -> io::Result<Vec<PathBuf>> {
    let is_work = |change: &&Change| notes.seen.get(&change.path).is_some_and(|seen| !seen.is_rebuildable);
    let holders = changes.iter().filter(is_work).filter_map(|change| match &change.kept {
        Some(Kept::At(holder)) => Some(holder),
        _ => None,
    });
    let with_work: HashSet<&Path> =
        holders.flat_map(|holder| holder.ancestors()).filter(|folder| marked.contains(*folder)).collect();
    let mut built = Vec::new();
    for folder in &marked {
        if notes.is_new(folder) && !with_work.contains(folder.as_path()) {
            built.push(folder.clone());
        } else {
            rebuildable::note_planted(folder, store)?;
        }
    }
    Ok(built)
}

fn take_digests(changes: &mut [Change], built: &[PathBuf]) {
    let mut digested = 0;
    for Change { path, after, .. } in changes {
        if let State::File(left) = after
            && left.digest.is_none()
            && left.size <= LARGEST_DIGESTED
            && digested < MOST_DIGESTED
            && !built.iter().any(|folder| path.starts_with(folder))
            && disk::state(path).is_ok_and(|now| now.file().is_some_and(|now| now.is_untouched(left)))
        {
            digested += left.size;
            left.digest = content::digest(path);
        }
    }
}

/// Removes the saved files that no change needs, and returns what the others take.
fn tidy(record: &Record, notes: &Notes) -> u64 {
    let number =
        |change: &Change| if let Some(Kept::Saved(number)) = change.kept { Some(number) } else { None };
    let needed: HashSet<u32> = record.changes.iter().filter_map(number).collect();
    for number in notes.seen.values().filter_map(|seen| seen.number).filter(|number| !needed.contains(number))
    {
        // Most were never made.
        let _ = fs::remove_file(saved_file(&record.folder, number));
    }
    let saved = needed.iter().filter_map(|number| disk::state(&saved_file(&record.folder, *number)).ok());
    saved.filter_map(|state| Some(state.file()?.occupied.next_multiple_of(BLOCK))).sum()
}

/// Whether git has only renewed what its index notes about unchanged files.
fn is_refresh(record: &Record, change: &Change) -> bool {
    let (Some(Kept::Saved(number)), Some(after)) = (&change.kept, change.after.file()) else { return false };
    change.path.ends_with("index")
        && change.before.mode() == change.after.mode()
        && after.digest.is_some()
        && content::digest(&saved_file(&record.folder, *number)) == after.digest
}
