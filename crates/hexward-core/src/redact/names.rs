//! Names that say that their value is a secret.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Chosen by a person, so it may be short and look like a word.
    Password,
    /// A key or a shared secret: long, and mostly generated.
    Key,
    /// Generated, so it looks like no word. Programs also call many harmless things "token".
    Token,
    /// An `Authorization` header: a scheme, then the secret.
    Authorization,
}

const ENDINGS: &[(&str, Kind)] = &[
    ("password", Kind::Password),
    ("passwd", Kind::Password),
    ("passphrase", Kind::Password),
    ("_pass", Kind::Password),
    ("_pwd", Kind::Password),
    ("authorization", Kind::Authorization),
    ("secret", Kind::Key),
    ("token", Kind::Token),
    ("credential", Kind::Token),
    ("credentials", Kind::Token),
    ("_auth", Kind::Token),
    ("secret_key_base", Kind::Key),
    ("amz-signature", Kind::Token),
];

/// What a name must have before a final "key".
const KEY_QUALIFIERS: &[&str] =
    &["api", "access", "secret", "private", "signing", "encryption", "master", "account", "auth", "license"];

/// Before "token", these name a place in a list.
#[rustfmt::skip]
const PAGING: &[&str] = &[
    "next", "nextpage", "prev", "prevpage", "previous", "previouspage", "continuation", "continue", "pagination",
    "paging", "cursor", "marker", "nextforward", "nextbackward", "nextsync", "starting",
];
/// So do these, if they are all of the name: `FB_PAGE_TOKEN` is a secret.
const PAGING_ALONE: &[&str] =
    &["page", "startpage", "newstartpage", "sync", "resume", "scroll", "skip", "delta"];

/// Only the end of a name counts: `TOKEN_FILE` and `max_tokens` name no secret.
pub(super) fn kind(name: &[u8]) -> Option<Kind> {
    if let Some(rest) = strip_ending(name, "key") {
        let rest = rest.strip_suffix(b"_").or_else(|| rest.strip_suffix(b"-")).unwrap_or(rest);
        return KEY_QUALIFIERS.iter().any(|word| strip_ending(rest, word).is_some()).then_some(Kind::Key);
    }
    if strip_ending(name, "token").is_some_and(names_cursor) {
        return None;
    }
    ENDINGS.iter().find(|(ending, _)| strip_ending(name, ending).is_some()).map(|&(_, kind)| kind)
}

fn names_cursor(qualifier: &[u8]) -> bool {
    let letters: Vec<u8> = qualifier.iter().copied().filter(u8::is_ascii_alphanumeric).collect();
    PAGING.iter().any(|word| strip_ending(&letters, word).is_some())
        || PAGING_ALONE.iter().any(|word| letters.eq_ignore_ascii_case(word.as_bytes()))
}

fn strip_ending<'a>(name: &'a [u8], ending: &str) -> Option<&'a [u8]> {
    let (rest, tail) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    tail.eq_ignore_ascii_case(ending.as_bytes()).then_some(rest)
}
