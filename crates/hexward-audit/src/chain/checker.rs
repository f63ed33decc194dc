//! Follows one chain line by line, in constant memory, and names the first thing that is wrong with it.

use super::line::Proof;
use super::{Fault, Head, Line, Link, SecretKey, TornRun};

pub(crate) struct Checker<'a> {
    /// With the secret key each record's seal is checked, which places a forgery exactly.
    key: Option<&'a SecretKey>,
    /// The records up to this number have the seals of a key that is gone.
    inherited: u64,
    head: Link,
    /// Heads that were sent away earlier, the last to come first.
    witnesses: Vec<Link>,
    reached: Link,
    lines: u64,
    torn: Option<(u64, TornRun)>,
    torn_lines: u64,
    trouble: Option<Trouble>,
}

/// The first bad line. What kind of tampering it is often shows only in the lines after it.
struct Trouble {
    line: u64,
    fault: Fault,
    /// The line's own place, where its hash was right and its seal was not.
    forged: Option<Link>,
    settled: bool,
}

/// The outcome for one chain.
pub(crate) struct Checked {
    /// The last record before any fault.
    pub(crate) reached: Link,
    /// The first fault, and the line at which it shows.
    pub(crate) fault: Option<(u64, Fault)>,
    pub(crate) torn_lines: u64,
    /// Torn lines at the very end, which no record accounts for yet.
    pub(crate) torn_tail: Option<TornRun>,
}

impl<'a> Checker<'a> {
    /// Checks a chain from its origin. The caller has established that `head` is authentic.
    pub(crate) fn new(head: &Head, key: Option<&'a SecretKey>) -> Self {
        Self { reached: Link { seq: 0, hash: head.origin }, ..Self::after(head.link(), key) }
    }

    /// Checks only what follows `head`.
    pub(crate) fn after(head: Link, key: Option<&'a SecretKey>) -> Self {
        Self {
            key,
            inherited: 0,
            head,
            witnesses: Vec::new(),
            reached: head,
            lines: 0,
            torn: None,
            torn_lines: 0,
            trouble: None,
        }
    }

    /// Takes the seals of the first so many records on trust, which leaves them to the head.
    pub(crate) fn inheriting(self, inherited: u64) -> Self {
        Self { inherited, ..self }
    }

    /// The chain must also pass through each of these.
    pub(crate) fn witnessed_by(mut self, mut links: Vec<Link>) -> Self {
        links.sort_by_key(|link| std::cmp::Reverse(link.seq));
        self.witnesses = links;
        self
    }

    /// Takes the next line, with its line break if it has one. Says whether the line's own bytes are sound,
    /// wherever it stands.
    pub(crate) fn feed(&mut self, text: &[u8]) -> bool {
        self.lines += 1;
        let record = self.reached.seq.saturating_add(1);
        let line = Line::parse(text).map(|line| (line.proof(self.key_for(line.link.seq)), line));
        match &line {
            Some((proof, line)) if self.trouble.is_some() => self.refine(line, *proof),
            Some((Proof::Sound, line)) => self.place(line, text),
            Some((Proof::WrongHash, _)) => self.suspect(self.unexpected(record), None),
            Some((Proof::WrongSeal, line)) => self.suspect(self.unexpected(record), Some(line.link)),
            None if self.trouble.is_some() => {}
            None if TornRun::is_torn(text) => {
                self.torn.get_or_insert_with(|| (self.lines, TornRun::new())).1.add(text);
                self.torn_lines += 1;
            }
            None => self.suspect(self.unexpected(record), None),
        }
        matches!(line, Some((Proof::Sound, _)))
    }

    pub(crate) fn finish(mut self) -> Checked {
        let last = self.witnesses.first().map_or(0, |link| link.seq).max(self.head.seq);
        if self.trouble.is_none() && self.reached.seq < last {
            let line = self.torn.as_ref().map_or(self.lines + 1, |(line, _)| *line);
            self.conclude(line, Fault::CutOff { record: self.reached.seq + 1, last });
        }
        Checked {
            reached: self.reached,
            fault: self.trouble.map(|trouble| (trouble.line, trouble.fault)),
            torn_lines: self.torn_lines,
            torn_tail: self.torn.map(|(_, run)| run),
        }
    }

    fn key_for(&self, seq: u64) -> Option<&'a SecretKey> {
        self.key.filter(|_| seq > self.inherited || self.inherited == 0)
    }

    /// A bad line replaces a record if the head says that there was one, and is an addition if not.
    fn unexpected(&self, record: u64) -> Fault {
        if record <= self.head.seq { Fault::Edited { record } } else { Fault::Inserted { record } }
    }

    /// Judges the position of a line whose own bytes are sound.
    fn place(&mut self, line: &Line<'_>, text: &[u8]) {
        let (record, seq) = (self.reached.seq.saturating_add(1), line.link.seq);
        if let Some((at, run)) = self.torn.take()
            && !run.is_accounted_for_by(text)
        {
            let fault = if seq > record { Fault::Edited { record } } else { Fault::Inserted { record } };
            return self.conclude(at, fault);
        }
        if seq > record {
            return self.suspect(Fault::Removed { record, last: seq - 1 }, None);
        }
        if seq < record || (self.key.is_none() && seq > self.head.seq) {
            return self.conclude(self.lines, Fault::Inserted { record });
        }
        if !line.follows(self.reached) {
            return match (self.key_for(self.reached.seq), self.reached.seq) {
                // A sealed record from some other chain.
                (Some(_), _) | (None, 0) => self.suspect(self.unexpected(record), Some(line.link)),
                // The record before was changed and given a fitting hash.
                (None, before) => self.conclude(self.lines - 1, Fault::Edited { record: before }),
            };
        }
        if seq == self.head.seq && line.link != self.head {
            return self.conclude(1, Fault::Rebuilt { record: 1 });
        }
        while let Some(witness) = self.witnesses.pop_if(|witness| witness.seq <= seq) {
            if witness.seq == seq && witness != line.link {
                return self.conclude(self.lines, Fault::Rewritten { record: seq });
            }
        }
        self.reached = line.link;
    }

    /// Lets a later line say more exactly what was done at the first bad one.
    fn refine(&mut self, line: &Line<'_>, proof: Proof) {
        let Some(trouble) = self.trouble.as_mut().filter(|trouble| !trouble.settled) else { return };
        let record = self.reached.seq.saturating_add(1);
        if line.follows(self.reached) && proof == Proof::Sound {
            trouble.settled = true;
            trouble.fault = match trouble.fault {
                Fault::Removed { .. } => Fault::Reordered { record },
                _ => Fault::Inserted { record },
            };
        } else if trouble.forged.take().is_some_and(|forged| line.follows(forged)) && record <= self.head.seq
        {
            trouble.fault = Fault::Rebuilt { record };
        }
    }

    fn suspect(&mut self, fault: Fault, forged: Option<Link>) {
        self.trouble = Some(Trouble { line: self.lines, fault, forged, settled: false });
    }

    fn conclude(&mut self, line: u64, fault: Fault) {
        self.trouble = Some(Trouble { line, fault, forged: None, settled: true });
    }
}
