//! The single pass that offers each position to the detectors.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::{REDACTED, assignment, private_key, shapes};

/// How sure a guess must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Threshold {
    /// For a model or the log, where a secret that is missed costs more than a word that is lost.
    Likely,
    /// For data, such as a patch, which a wrong guess would damage.
    Certain,
}

/// The text, and whether more of it may follow.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub bytes: &'a [u8],
    pub more: bool,
    pub threshold: Threshold,
}

impl<'a> Input<'a> {
    pub fn at(self, index: usize) -> Option<u8> {
        self.bytes.get(index).copied()
    }

    pub fn slice(self, range: Range<usize>) -> &'a [u8] {
        self.bytes.get(range).unwrap_or_default()
    }

    pub fn from(self, start: usize) -> &'a [u8] {
        self.slice(start..self.bytes.len())
    }

    /// The end of the run of bytes that fit, looking at `limit` of them at most.
    pub fn run(self, start: usize, limit: usize, fits: impl Fn(u8) -> bool) -> usize {
        start + self.from(start).iter().take(limit).take_while(|&&byte| fits(byte)).count()
    }

    /// The start of the run that ends at `end`.
    pub fn run_back(self, end: usize, limit: usize, fits: impl Fn(u8) -> bool) -> usize {
        end - self.slice(0..end).iter().rev().take(limit).take_while(|&&byte| fits(byte)).count()
    }

    /// Whether what belongs at `index` has yet to arrive.
    pub fn awaits(self, index: usize) -> bool {
        self.more && index >= self.bytes.len()
    }
}

/// A detector's answer.
pub(super) enum Finding {
    Secret(Range<usize>),
    /// What starts here may turn out to be a secret when more text arrives.
    Undecided(usize),
    /// No secret, and too long to be searched again from each of its positions.
    Harmless(usize),
}

impl Finding {
    /// Skipping long words keeps the scan linear, whatever the input.
    pub fn of(word: Range<usize>, is_secret: bool) -> Option<Self> {
        match is_secret {
            true => Some(Self::Secret(word)),
            false => (word.len() > 256).then_some(Self::Harmless(word.end)),
        }
    }
}

pub(super) struct Findings {
    /// In order, and apart from each other.
    pub secrets: Vec<Range<usize>>,
    /// Everything before this position is decided.
    pub decided: usize,
}

pub(super) fn scan(bytes: &[u8], values: &[Arc<str>], threshold: Threshold, more: bool) -> Findings {
    let input = Input { bytes, more, threshold };
    let mut found = Findings { secrets: Vec::new(), decided: bytes.len() };
    let mut index = 0;
    while let Some(byte) = input.at(index) {
        if !matches!(byte, b':' | b'=' | b'-') && !shapes::may_open(byte, input.at(index + 1)) {
            index += 1;
            continue;
        }
        let finding = match byte {
            b':' if input.from(index).starts_with(b"://") => assignment::url_password(input, index + 3),
            b':' | b'=' => assignment::after_separator(input, index),
            b'-' => private_key::after_header(input, index).or_else(|| assignment::after_flag(input, index)),
            _ => shapes::token(input, index),
        };
        index += 1;
        match finding {
            Some(Finding::Secret(range)) => {
                index = index.max(range.end);
                found.secrets.push(range);
            }
            Some(Finding::Undecided(start)) => found.decided = found.decided.min(start),
            Some(Finding::Harmless(end)) => index = index.max(end),
            None => {}
        }
    }
    for value in values.iter().map(|value| value.as_bytes()) {
        found.secrets.extend(memmem::find_iter(bytes, value).map(|start| start..start + value.len()));
        if more {
            let mut tail = bytes.len().saturating_sub(value.len().saturating_sub(1))..bytes.len();
            let begun = tail.find(|&start| value.starts_with(input.from(start)));
            found.decided = found.decided.min(begun.unwrap_or(bytes.len()));
        }
    }
    found.secrets.sort_unstable_by_key(|range| range.start);
    found.secrets.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    found
}

/// The bytes of `part`, with each secret that reaches into it replaced.
pub(super) fn rewrite(bytes: &[u8], part: Range<usize>, secrets: &[Range<usize>]) -> Vec<u8> {
    let slice = |range| bytes.get(range).unwrap_or_default();
    let mut clean = Vec::with_capacity(part.len());
    let mut done = part.start;
    for secret in secrets.iter().filter(|secret| secret.end > part.start && secret.start < part.end) {
        clean.extend_from_slice(slice(done..secret.start));
        clean.extend_from_slice(REDACTED.as_bytes());
        done = secret.end;
    }
    clean.extend_from_slice(slice(done..part.end));
    clean
}
