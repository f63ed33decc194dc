//! A bundle: logs with their signed heads in one file, which verifies anywhere with the public key alone.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;

use hexward_env::Sha256;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Meter, Trail, Verify};
use crate::chain::{Checker, Entry, FORMAT, Head, LEDGER, Roster, SecretKey, Signature, State, StoredHead};
use crate::store::Lines;
use crate::verifier::{Chain, chosen};
use crate::{AuditError, External, Fault, Finding, KeyHistory, PublicKey, Record, Verification};

const FRAME_START: &[u8] = br#"{"bundle":"#;

/// The lines between the logs. The last signs the others, and so which sessions the bundle holds.
#[derive(Serialize, Deserialize)]
#[serde(tag = "bundle", rename_all = "lowercase")]
enum Frame {
    Start { v: u32, timestamp: String, key: PublicKey },
    Log { session_id: String, head: Option<Box<Head>> },
    End { signature: Signature },
}

fn statement(frames: Sha256) -> String {
    format!("hexward audit {FORMAT} bundle\n{}\n", hex::encode(frames.finish()))
}

struct Packer<'a, W> {
    out: W,
    key: &'a SecretKey,
    frames: Sha256,
}

impl<W: Write> Packer<'_, W> {
    fn frame(&mut self, frame: &Frame) -> io::Result<()> {
        let line = serde_json::to_string(frame)? + "\n";
        self.frames.update(line.as_bytes());
        self.out.write_all(line.as_bytes())
    }

    /// A whole log goes in up to its head, which is all that a public key can vouch for. A broken one goes in as it
    /// is, and one that cannot be read as its name alone.
    fn log(
        &mut self,
        name: &str,
        chain: Option<&dyn Chain>,
        is_broken: bool,
        meter: &mut Meter<'_>,
    ) -> Result<(), AuditError> {
        let stored = chain.and_then(|chain| chain.head().authentic());
        let mut head = stored.map(|stored| Box::new(stored.head.clone()));
        head.iter_mut().for_each(|head| head.sign(self.key));
        self.frame(&Frame::Log { session_id: name.to_owned(), head }).map_err(AuditError::Output)?;
        let Some(chain) = chain else { return Ok(()) };
        let (mut left, mut written) =
            (stored.filter(|_| !is_broken).map_or(u64::MAX, |stored| stored.bytes), Ok(()));
        chain.for_each_line(&mut |line| {
            if left == 0 || written.is_err() {
                return ControlFlow::Break(());
            }
            meter.advance(line.len());
            left = left.saturating_sub(line.len() as u64);
            let text = line.strip_suffix(b"\n").unwrap_or(line);
            written = self.out.write_all(text).and_then(|()| self.out.write_all(b"\n"));
            ControlFlow::Continue(())
        })?;
        written.map_err(AuditError::Output)
    }
}

impl Trail {
    /// Writes these sessions, or with none named the whole trail with its ledger, as a bundle. It returns the
    /// verification made first: what is broken here is broken in the bundle too.
    pub fn bundle(&self, sessions: &[String], out: impl Write) -> Result<Verification, AuditError> {
        let _held = self.hold_off_pruning();
        let verification = self.verify(&Verify { sessions: sessions.to_vec(), ..Verify::default() })?;
        let named = |finding: &Finding| finding.session.clone();
        let broken: BTreeSet<String> = verification.findings.iter().filter_map(named).collect();
        let key = self.chains().secret_key()?.ok_or_else(|| AuditError::Key(self.store.state_path("key")))?;
        let mut packer = Packer { out, key: &key, frames: Sha256::default() };
        let start =
            Frame::Start { v: FORMAT, timestamp: format!("{:.6}", Timestamp::now()), key: key.public() };
        packer.frame(&start).map_err(AuditError::Output)?;

        let mut pack = |name: &str, meter: &mut Meter<'_>| {
            let chain = match self.chains().read(name) {
                Err(error @ AuditError::Storage(_)) => return Err(error),
                chain => chain.ok(),
            };
            let is_leftover = chain.as_ref().is_none_or(|chain| {
                let is_struck = |stored: &StoredHead| stored.state == State::Unlisted && stored.head.seq > 0;
                chain.head().authentic().is_none_or(|stored| is_struck(stored) && !chain.exists())
            });
            let is_broken = broken.contains(name);
            if is_leftover && !is_broken {
                Ok(())
            } else {
                packer.log(name, chain.as_deref(), is_broken, meter)
            }
        };
        // The ledger comes first, so that every session it lists is there to be listed next.
        if sessions.is_empty() {
            pack(LEDGER, &mut self.meter(|| self.store.length(LEDGER)))?;
        }
        let mut known = self.chains().sessions()?;
        known.extend(broken.iter().filter(|chain| *chain != LEDGER).cloned());
        let sessions = chosen(known, sessions)?;
        let mut meter = self.meter_over(&sessions);
        sessions.iter().try_for_each(|session| pack(session, &mut meter))?;
        // Nothing holds a rotation off there, and the heads that it took over were passed over.
        if self.external.as_ref().map_or(Ok(false), External::is_outdated)? {
            return Err(AuditError::Rotated);
        }

        let signature = key.sign(statement(packer.frames.clone()).as_bytes());
        packer
            .frame(&Frame::End { signature })
            .and_then(|()| packer.out.flush())
            .map_err(AuditError::Output)?;
        Ok(verification)
    }

    /// Verifies a bundle from any machine. Of this trail it uses only the report of progress.
    pub fn verify_bundle(&self, path: &Path, key: &PublicKey) -> Result<Verification, AuditError> {
        self.verify_bundle_of(path, &KeyHistory::from(*key))
    }

    /// The same for a bundle that one of these keys has signed. A retired key's may hold nothing later than its end.
    pub fn verify_bundle_of(&self, path: &Path, keys: &KeyHistory) -> Result<Verification, AuditError> {
        let file = File::open(path).map_err(AuditError::reading(path))?;
        let mut meter = self.meter(|| path.metadata().map_or(0, |metadata| metadata.len()));
        let mut unpacker = Unpacker::new(path, keys);
        let mut lines = Lines::new(file, u64::MAX);
        while let Some(line) = lines.next().map_err(AuditError::reading(path))? {
            meter.advance(line.len());
            if let Err(fault) = unpacker.feed(line) {
                return Ok(unpacker.give_up(fault));
            }
        }
        Ok(unpacker.finish())
    }
}

struct Unpacker<'a> {
    path: &'a Path,
    keys: &'a KeyHistory,
    /// The one that the bundle names, and when it was retired.
    key: PublicKey,
    retired_at: Option<Timestamp>,
    line: u64,
    frames: Sha256,
    /// The log being read, with the line of its frame. None while passing over one without a sound head.
    current: Option<(Head, u64, Checker<'static>)>,
    roster: Roster,
    seen: BTreeSet<String>,
    has_ended: bool,
    outcome: Verification,
}

impl<'a> Unpacker<'a> {
    fn new(path: &'a Path, keys: &'a KeyHistory) -> Self {
        Self {
            path,
            keys,
            key: keys.current,
            retired_at: None,
            line: 0,
            frames: Sha256::default(),
            current: None,
            roster: Roster::default(),
            seen: BTreeSet::new(),
            has_ended: false,
            outcome: Verification::default(),
        }
    }

    /// An error is a fault of the bundle as a whole.
    fn feed(&mut self, line: &[u8]) -> Result<(), Fault> {
        self.line += 1;
        let frame = line.starts_with(FRAME_START).then(|| serde_json::from_slice(line).ok()).flatten();
        match (self.line, frame) {
            (1, Some(Frame::Start { v, .. })) if v != FORMAT => {
                return Err(Fault::Unreadable {
                    cause: format!("it is a bundle of format {v}; upgrade hexward"),
                });
            }
            (1, Some(Frame::Start { key, timestamp, .. })) => {
                let until = self.keys.valid_until(&key).ok_or(Fault::WrongKey)?;
                (self.key, self.retired_at) = (key, (key != self.keys.current).then_some(until));
                self.require_in_time(timestamp.parse().unwrap_or(Timestamp::MAX))?;
            }
            (1, _) => {
                return Err(Fault::Unreadable { cause: "it does not start as a bundle does".to_owned() });
            }
            _ if self.has_ended => return Err(Fault::BundleAltered),
            (_, Some(Frame::Log { session_id, head })) => self.begin_log(session_id, head),
            (_, Some(Frame::End { signature })) => {
                self.end_log();
                self.has_ended = self.key.has_signed(statement(self.frames.clone()).as_bytes(), &signature);
                // This line is under no signature, so it must be spelled in exactly one way.
                let is_exact = serde_json::to_vec(&Frame::End { signature })
                    .is_ok_and(|exact| line.strip_suffix(b"\n") == Some(&exact));
                return if self.has_ended && is_exact { Ok(()) } else { Err(Fault::BundleAltered) };
            }
            _ if self.seen.is_empty() => return Err(Fault::BundleAltered),
            _ => {
                if self.retired_at.is_some()
                    && let Some(record) = Record::parse(line)
                {
                    self.require_in_time(record.time)?;
                }
                if let Some((head, _, checker)) = &mut self.current
                    && checker.feed(line)
                    && head.session_id == LEDGER
                {
                    Entry::from_line(line).into_iter().for_each(|entry| self.roster.note(entry));
                }
                return Ok(());
            }
        }
        self.frames.update(line);
        Ok(())
    }

    fn require_in_time(&self, time: Timestamp) -> Result<(), Fault> {
        if self.retired_at.is_some_and(|end| time > end) { Err(Fault::RetiredKey) } else { Ok(()) }
    }

    fn begin_log(&mut self, session: String, head: Option<Box<Head>>) {
        self.end_log();
        match head {
            Some(head) if head.session_id == session && head.is_signed_by(&self.key) => {
                let checker = Checker::new(&head, None);
                self.current = Some((*head, self.line, checker));
            }
            Some(_) => self.find(&session, Some(self.line), Fault::HeadForged),
            None => self.find(&session, Some(self.line), Fault::HeadMissing),
        }
        self.seen.insert(session);
    }

    fn end_log(&mut self) {
        let Some((head, start, checker)) = self.current.take() else { return };
        // No log goes into a bundle with a torn line at its end.
        let checked = checker.finish();
        let trailing = checked
            .torn_tail
            .is_some()
            .then(|| (self.line - start - 1, Fault::Inserted { record: head.seq + 1 }));
        // A session may have begun after the ledger was packed, so being unlisted is no fault here.
        let replaced =
            self.roster.objection(&head).filter(|fault| *fault != Fault::Unlisted).map(|fault| (0, fault));
        if let Some((line, fault)) = self.outcome.count(&head.session_id, checked).or(trailing).or(replaced) {
            self.find(&head.session_id, Some(start + line), fault);
        }
    }

    fn finish(mut self) -> Verification {
        self.end_log();
        let roster = std::mem::take(&mut self.roster);
        for (session, _) in roster.sessions() {
            if !self.seen.contains(session) {
                self.find(session, None, Fault::Deleted);
            }
        }
        if self.has_ended { self.outcome } else { self.give_up(Fault::BundleAltered) }
    }

    fn give_up(mut self, fault: Fault) -> Verification {
        self.outcome
            .findings
            .push(Finding { line: Some(self.line.max(1)), ..Finding::of_file(self.path, fault) });
        self.outcome
    }

    fn find(&mut self, session: &str, line: Option<u64>, fault: Fault) {
        self.outcome.findings.push(Finding::of_chain(session, self.path, line, fault));
    }
}
