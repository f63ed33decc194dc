//! Appending to a chain, at the same cost whatever its length, and picking up after a writer that was killed.
//!
//! The steps come in an order that leaves every moment between them whole: a new chain's head, its entry in the
//! ledger, the records, the new head. Records beyond the head are vouched for by their seals.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use serde_json::json;

use super::{HeadFile, Lines, Store, append_only, create, if_present, key_file, length_of_regular, options};
use crate::chain::{Checker, Draft, Found, LEDGER, Link, SecretKey, State, StoredHead, TORN_MARK};
use crate::{AuditError, Event, Layer};

/// What a writer noticed on its way.
#[derive(Default)]
pub(crate) struct Appended {
    /// The chains that did not match their heads. They go on, and the break stays in them to be found.
    pub(crate) broken: Vec<String>,
    pub(crate) opened: bool,
}

/// Where the next record goes, and what must come before it.
struct Resumption {
    after: Link,
    close_line: bool,
    notes: Vec<Event>,
    broken: bool,
}

impl Store {
    pub(crate) fn append<'a>(
        &self,
        chain: &str,
        drafts: impl IntoIterator<Item = &'a Draft>,
        state: State,
    ) -> Result<Appended, AuditError> {
        // Locking makes the head's file, and a verifier that finds one expects a key.
        if !matches!(self.known_key(), Ok(Some(_))) {
            self.key()?;
        }
        let lock = self.lock(chain)?;
        let (found, key) = match self.read_with_known_key(&lock)? {
            Some(known) => known,
            None => self.key().and_then(|key| Ok((lock.read(&key)?, key)))?,
        };
        self.append_locked(&lock, (found, &key), drafts, state)
    }

    /// Adds a record that holds nothing from an agent to the ledger.
    pub(crate) fn note_in_ledger(&self, event: &Event) -> Result<Appended, AuditError> {
        self.append(LEDGER, [&self.ledger_draft(event)], State::Open)
    }

    pub(crate) fn ledger_draft(&self, event: &Event) -> Draft {
        Draft::new(LEDGER, &self.actor, event)
    }

    /// `found` is what `key` reads under this lock.
    pub(crate) fn append_locked<'a>(
        &self,
        lock: &HeadFile,
        (found, key): (Found, &SecretKey),
        drafts: impl IntoIterator<Item = &'a Draft>,
        state: State,
    ) -> Result<Appended, AuditError> {
        let (chain, path) = (lock.chain.as_str(), self.log_path(&lock.chain));
        let failed = AuditError::writing::<io::Error>(&path);
        let log = if_present(options().append(true).open(&path)).map_err(&failed)?;
        let length = log.as_ref().map_or(Ok(0), length_of_regular).map_err(&failed)?;
        let (mut stored, lost_head) = current_head(lock, found, key, length)?;

        let mut appended = Appended::default();
        if let Some(entry) = stored.opening() {
            appended = Appended { opened: true, ..self.note_in_ledger(&entry.event())? };
        }
        let mut log = log.map_or_else(|| create(&path, options().append(true)), Ok).map_err(&failed)?;
        let mut resumption = resume(&log, length, &stored, lost_head, key).map_err(&failed)?;
        if resumption.broken {
            appended.broken.push(chain.to_owned());
        }
        if self.append_only
            && let Err(cause) = append_only::set(&log, true)
            && appended.opened
        {
            let reason = format!(
                "`audit.appendOnly` needs CAP_LINUX_IMMUTABLE and a file system that has it: {cause}"
            );
            resumption.notes.push(Event::new(
                Layer::Audit,
                "unenforced",
                json!({"kind": "append_only", "reason": reason}),
            ));
        }

        let now = Timestamp::now();
        let mut text = if resumption.close_line { TORN_MARK.to_owned() } else { String::new() };
        stored.head.advance(resumption.after, now);
        if key.retiring().is_some() {
            stored.inherited = resumption.after.seq;
        }
        stored.bytes = length + text.len() as u64;
        let notes: Vec<Draft> =
            resumption.notes.iter().map(|note| Draft::new(chain, &self.actor, note)).collect();
        let drafts: Vec<&Draft> = drafts.into_iter().collect();
        text.extend(
            stored.extend(notes.iter().chain(drafts), state, now, key).into_iter().map(|(_, line)| line),
        );
        if let Err(error) =
            log.write_all(text.as_bytes()).map_err(&failed).and_then(|()| lock.write(&stored, key))
        {
            // Where this is refused, what is left reads as a torn line.
            let _ = log.set_len(length);
            return Err(error);
        }
        Ok(appended)
    }
}

/// The head to go on from, and whether there should have been another. A forged head is never built on, since
/// the next signature would then vouch for the forgery.
fn current_head(
    lock: &HeadFile,
    found: Found,
    key: &SecretKey,
    length: u64,
) -> Result<(StoredHead, bool), AuditError> {
    let lost = match found {
        // Pruning was stopped between removing the log and removing its head.
        Found::Authentic(stored) if stored.state == State::Unlisted && stored.head.seq > 0 && length == 0 => {
            false
        }
        Found::Authentic(stored) => return Ok((*stored, false)),
        Found::Absent => length > 0,
        Found::Forged => true,
    };
    let origin = key_file::random().map_err(AuditError::writing(&lock.path))?;
    let stored = StoredHead::begin(&lock.chain, origin, Timestamp::now(), length);
    lock.write(&stored, key)?;
    Ok((stored, lost))
}

fn resume(
    mut log: &File,
    length: u64,
    stored: &StoredHead,
    lost_head: bool,
    key: &SecretKey,
) -> io::Result<Resumption> {
    let broken = lost_head || length < stored.bytes;
    let mut resumption =
        Resumption { after: stored.head.link(), close_line: false, notes: Vec::new(), broken };
    if length == stored.bytes && !broken {
        return Ok(resumption);
    }
    if let Some(last) = length.checked_sub(1) {
        let mut byte = [0];
        log.read_exact_at(&mut byte, last)?;
        resumption.close_line = byte != *b"\n";
    }
    if length > stored.bytes {
        log.seek(SeekFrom::Start(stored.bytes))?;
        let mut lines = Lines::new(log, length - stored.bytes);
        let mut checker = Checker::after(stored.head.link(), Some(key));
        while let Some(line) = lines.next()? {
            checker.feed(line);
        }
        let checked = checker.finish();
        (resumption.after, resumption.broken) = (checked.reached, checked.fault.is_some());
        resumption.notes.extend(checked.torn_tail.map(|torn| torn.event()));
    }
    Ok(resumption)
}
