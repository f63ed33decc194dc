//! The redactor. The input's first byte is the size of the pieces in which the rest arrives.

use hexward_core::redact::{REDACTED, Redactor};

const VALUE: &str = "open sesame";
/// A token's public prefix, such as `github_pat_`, may pass before the stream knows what follows.
const LONGEST_PREFIX: usize = 16;

pub fn check(bytes: &[u8]) {
    let Some((&size, rest)) = bytes.split_first() else { return };
    let (text, redactor) = (String::from_utf8_lossy(rest), Redactor::new().with_values([VALUE]));
    let mut stream = redactor.stream();
    let pieces = text.as_bytes().chunks(usize::from(size).max(1));
    let mut streamed: Vec<u8> = pieces.flat_map(|piece| stream.push(piece)).collect();
    streamed.extend(stream.finish());
    let (streamed, whole) = (String::from_utf8_lossy(&streamed), redactor.text(&text));
    assert!(!streamed.contains(VALUE) && !whole.contains(VALUE), "a known value came through");
    assert!(is_same(&streamed, &whole), "in pieces {streamed:?}\nwhole     {whole:?}");
}

fn is_same(streamed: &str, whole: &str) -> bool {
    let (ours, theirs): (Vec<_>, Vec<_>) =
        (streamed.split(REDACTED).collect(), whole.split(REDACTED).collect());
    let differs_by_a_prefix = |(ours, theirs): (&&str, &&str)| {
        ours.strip_prefix(theirs).is_some_and(|prefix| prefix.len() <= LONGEST_PREFIX)
    };
    ours.len() == theirs.len()
        && ours.last() == theirs.last()
        && ours.iter().zip(&theirs).all(differs_by_a_prefix)
}
