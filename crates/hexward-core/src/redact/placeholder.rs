//! Recognising a placeholder that is about to be saved in the place of the secret it stood for.

use std::collections::{HashMap, HashSet};

use super::scan::{Threshold, scan};
use super::{REDACTED, Redactor};

/// How far before a value its name is looked for.
const REACH: usize = 200;
/// Each distinct secret costs a search of the new text.
const MOST_SEARCHED: usize = 256;

/// How the new text relates to the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// It is all that the file will hold, so a secret that it lacks is gone.
    Whole,
    /// Some of it goes somewhere into the file.
    Part,
}

impl Redactor {
    /// The line of a secret in `old` that `new` lacks, and in whose place it has a placeholder.
    pub(crate) fn overwritten_line(&self, old: &str, new: &str, extent: Extent) -> Option<usize> {
        let known: HashSet<&str> =
            old.lines().filter(|line| line.contains(REDACTED)).map(str::trim).collect();
        let (mut names, mut is_any_a_value, mut offset) = (HashSet::new(), false, 0);
        for line in new.split_inclusive('\n') {
            for (at, _) in line.match_indices(REDACTED).filter(|_| !known.contains(line.trim())) {
                let before = new.as_bytes().get(..offset + at).unwrap_or_default();
                names.extend(names_before(before));
                is_any_a_value |= opens_value(before);
            }
            offset += line.len();
        }
        if names.is_empty() {
            return None;
        }
        // How often each secret is still there.
        let mut left: HashMap<&str, usize> = HashMap::new();
        let lost = scan(old.as_bytes(), &self.values, Threshold::Likely, false).secrets.into_iter().find(
            |place| {
                let secret = old.get(place.clone()).unwrap_or_default();
                let may_search = left.len() < MOST_SEARCHED;
                let left = left
                    .entry(secret)
                    .or_insert_with(|| if may_search { new.matches(secret).count() } else { 0 });
                let is_kept = *left > 0;
                *left = left.saturating_sub(1);
                let [name, _] = names_before(old.as_bytes().get(..place.start).unwrap_or_default());
                !is_kept
                    && (names.contains(name)
                        || (extent == Extent::Whole || name.is_empty()) && is_any_a_value)
            },
        )?;
        Some(old.bytes().take(lost.start).filter(|byte| *byte == b'\n').count() + 1)
    }
}

/// The word before a value, and the same as it reads if a token's first letters or an escape are no part of it.
fn names_before(before: &[u8]) -> [&[u8]; 2] {
    let near = before.get(before.len().saturating_sub(REACH)..).unwrap_or_default();
    let (rest, name) = last_word(near);
    match (rest, name) {
        _ if near.last().is_some_and(is_word_byte) => [name, last_word(rest).1],
        ([.., b'\\'], [_, unescaped @ ..]) => [name, unescaped],
        _ => [name, name],
    }
}

/// What precedes the last word, and that word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (text, _) = text.split_at(text.iter().rposition(is_word_byte).map_or(0, |last| last + 1));
    text.split_at(text.iter().rposition(|byte| !is_word_byte(byte)).map_or(0, |gap| gap + 1))
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Whether a value would stand here, and not a word of a sentence.
fn opens_value(before: &[u8]) -> bool {
    before.iter().rfind(|byte| !b" \t".contains(byte)).is_none_or(|last| b"\n=:\"'>".contains(last))
}
