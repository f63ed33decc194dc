//! Secrets known by what stands before them: `PASSWORD=`, `"token":`, `--api-key`, `https://user:`.
//!
//! Source code is full of `token = next()` and `password: String`. An agent that reads mangled code
//! writes it back mangled, so the more a place looks like code, the more its value must look like a secret.

use memchr::memmem;

use super::names::{self, Kind};
use super::scan::{Finding, Input, Threshold};

const MAX_NAME: usize = 64;
const MAX_VALUE: usize = 4096;
const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "apikey", "negotiate", "ntlm"];
const PLACEHOLDERS: &[&str] = &[
    "yes",
    "off",
    "true",
    "false",
    "null",
    "none",
    "nil",
    "undefined",
    "string",
    "required",
    "optional",
    "include",
];
const EXAMPLES: &[&str] =
    &["password", "passwd", "pass", "pw", "pwd", "secret", "changeme", "example", "test"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// `NAME=value`, `--flag=value`, `?name=value`: what follows is data.
    Data,
    /// `--flag value`, which help texts and prose also write.
    Argument,
    /// `name=value`: a connection string, or a keyword argument.
    Tight,
    /// `name = value`, `name: value`: a configuration file, or code.
    Spaced,
}

pub(super) fn after_separator(input: Input<'_>, separator: usize) -> Option<Finding> {
    let name_end = input.run_back(separator, 24, is_blank);
    let name_end = input.run_back(name_end, 3, |byte| is_quote(byte) || matches!(byte, b'\\' | b']'));
    let name_start = input.run_back(name_end, MAX_NAME, is_name_byte);
    let name = input.slice(name_start..name_end);
    let kind = names::kind(name)?;
    let after = match input.from(separator) {
        [b'=', b'=', ..] | [b':', b':', ..] => return None,
        [b'=', b'>', ..] | [b':', b'=', ..] => separator + 2,
        _ => separator + 1,
    };
    let start = input.run(after, 24, is_blank);
    let tight = name_end == separator && input.at(separator) == Some(b'=');
    let in_query = matches!(input.slice(0..name_start), [.., b'?' | b'&']);
    let data = in_query || name.starts_with(b"-") || !name.iter().any(u8::is_ascii_lowercase);
    let place = match (tight, data) {
        (true, _) if start > after => return None,
        (true, true) => Place::Data,
        (true, false) => Place::Tight,
        (false, _) => Place::Spaced,
    };
    if kind == Kind::Authorization {
        let scheme = input.run(start, 2, |byte| is_quote(byte) || byte == b'\\');
        let scheme_end = input.run(scheme, 16, |byte| byte.is_ascii_alphabetic());
        if is_among(SCHEMES, input.slice(scheme..scheme_end)) {
            let start = input.run(scheme_end, 4, is_blank);
            // A quote here ends the string, as in `"Basic " + encoded`.
            let follows = start > scheme_end && !input.at(start).is_some_and(is_quote);
            return follows.then(|| value(input, start, kind, Place::Data))?;
        }
    }
    value(input, start, kind, place)
}

pub(super) fn after_flag(input: Input<'_>, dash: usize) -> Option<Finding> {
    if !matches!(input.slice(0..dash), [] | [.., b' ' | b'\t' | b'\n']) {
        return None;
    }
    let flag_end = input.run(dash, MAX_NAME, is_name_byte);
    let flag = input.slice(dash..flag_end);
    let start = input.run(flag_end, 4, is_blank);
    let follows = |program: &[u8]| {
        let line = input.run_back(dash, 256, |byte| !b"\n;|&".contains(&byte));
        memmem::find(input.slice(line..dash), program).is_some()
    };
    match flag {
        [b'-', b'p', _, ..] if follows(b"mysql") => value(input, dash + 2, Kind::Password, Place::Data),
        _ if start == flag_end || input.at(start) == Some(b'-') => None,
        b"-p" if input.slice(0..dash).ends_with(b"sshpass ") || follows(b"docker login ") => {
            value(input, start, Kind::Password, Place::Data)
        }
        b"-u" | b"--user" if follows(b"curl ") => {
            let colon = input.run(start, MAX_NAME, |byte| byte != b':' && !byte.is_ascii_whitespace());
            (input.at(colon) == Some(b':')).then(|| value(input, colon + 1, Kind::Password, Place::Data))?
        }
        _ => value(input, start, names::kind(flag)?, Place::Argument),
    }
}

/// The password of `scheme://user:password@host`.
pub(super) fn url_password(input: Input<'_>, authority: usize) -> Option<Finding> {
    let inside = |byte: u8| byte.is_ascii_graphic() && !b"/?#\"'`<>\\".contains(&byte);
    let colon = input.run(authority, 256, |byte| inside(byte) && byte != b':' && byte != b'[');
    if input.at(colon) != Some(b':') {
        return None;
    }
    let start = colon + 1;
    let end = input.run(start, MAX_VALUE, inside);
    let rest = input.slice(start..end);
    if input.awaits(end) {
        let is_port = rest.len() <= 5 && rest.iter().all(u8::is_ascii_digit);
        return (!is_port).then_some(Finding::Undecided(start));
    }
    let end = start + memchr::memrchr(b'@', rest)?;
    let (user, password) = (input.slice(authority..colon), input.slice(start..end));
    // As in `postgres:postgres@` and `user:password@`.
    let is_example = password == user || is_among(EXAMPLES, password);
    let is_secret = !is_placeholder(password) && (input.threshold == Threshold::Likely || !is_example);
    is_secret.then_some(Finding::Secret(start..end))
}

/// Whether a JSON field holds a secret, going by its key.
pub(super) fn is_secret_field(key: &str, text: &str) -> bool {
    names::kind(key.as_bytes()).is_some_and(|kind| {
        let has_scheme = text.split_once(' ').is_some_and(|(scheme, _)| is_among(SCHEMES, scheme.as_bytes()));
        (kind == Kind::Authorization && has_scheme)
            || (kind == Kind::Password && !is_placeholder(text.as_bytes()))
            || is_secret_literal(text.as_bytes(), kind, Place::Spaced)
    })
}

fn value(input: Input<'_>, start: usize, kind: Kind, place: Place) -> Option<Finding> {
    let escaped = input.at(start) == Some(b'\\');
    let opening = start + usize::from(escaped);
    let quote = input.at(opening).filter(|&byte| is_quote(byte));
    let start = if quote.is_some() { opening + 1 } else { start };
    let end = input.run(start, MAX_VALUE, |byte| match quote {
        Some(quote) => byte != quote && !byte.is_ascii_control() && !(escaped && byte == b'\\'),
        None => byte > b' ' && !b"\"'`\\,;&|()<>".contains(&byte),
    });
    if input.awaits(end) {
        return Some(Finding::Undecided(start));
    }
    let text = input.slice(start..end);
    let secret = match quote {
        Some(_) => is_secret_literal(text, kind, place),
        None => is_secret_word(text, input.at(end), kind, place),
    };
    Finding::of(start..end, secret && (input.threshold == Threshold::Likely || is_surely_generated(text)))
}

fn is_secret_literal(text: &[u8], kind: Kind, place: Place) -> bool {
    if is_placeholder(text) {
        return false;
    }
    match (kind, place) {
        (Kind::Password, Place::Data | Place::Argument) => true,
        (Kind::Password, _) => text.len() >= 4 && !text.contains(&b' ') && !names_a_secret(text),
        (Kind::Token, _) if is_phrase(text) => false,
        (_, Place::Data | Place::Argument) => text.len() >= 8 && !is_path(text),
        _ => looks_generated(text) && !names_a_secret(text),
    }
}

fn is_secret_word(text: &[u8], next: Option<u8>, kind: Kind, place: Place) -> bool {
    let is_expression = matches!(next, Some(b'(' | b'<')) || text.contains(&b'[') || is_member_access(text);
    if is_placeholder(text) || is_expression {
        return false;
    }
    let random = looks_generated(text) || (kind == Kind::Password && text.len() >= 6 && is_mixed(text));
    match place {
        _ if kind == Kind::Token && is_phrase(text) => false,
        Place::Data if matches!(kind, Kind::Key | Kind::Token) => text.len() >= 8 && !is_path(text),
        Place::Data => text.len() >= 3,
        Place::Argument => random,
        Place::Tight => random && !names_a_secret(text),
        Place::Spaced => {
            let in_code = matches!(next, Some(b',' | b';' | b')')) || is_type_name(text);
            random && !in_code && !names_a_secret(text)
        }
    }
}

/// Long, in one piece, and unlike a word.
pub(super) fn looks_generated(text: &[u8]) -> bool {
    let capitals = text.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let scrambled = text.len() >= 20 && (text.len() / 3..=text.len() * 2 / 3).contains(&capitals);
    text.len() >= 8
        && text.iter().all(u8::is_ascii_graphic)
        && !is_path(text)
        && (is_mixed(text) || scrambled)
}

/// Beyond `test-key-123` and `hunter2`: its letters, digits and cases alternate as no name's do.
fn is_surely_generated(text: &[u8]) -> bool {
    let changes = text.iter().zip(text.iter().skip(1)).filter(|(one, next)| {
        let is_inside = one.is_ascii_alphanumeric() && next.is_ascii_alphanumeric();
        is_inside
            && (one.is_ascii_digit() != next.is_ascii_digit()
                || one.is_ascii_lowercase() && next.is_ascii_uppercase())
    });
    text.len() >= 12 && looks_generated(text) && changes.count() >= (text.len() / 6).max(4)
}

/// `disabled`, `same-origin`, `YOUR_TOKEN_HERE`.
fn is_phrase(text: &[u8]) -> bool {
    text.split(|byte| b"_- ".contains(byte)).all(|word| {
        let rest = word.get(1..).unwrap_or_default();
        word.len() <= 12
            && word.iter().all(u8::is_ascii_alphabetic)
            && (rest.iter().all(u8::is_ascii_lowercase) || word.iter().all(u8::is_ascii_uppercase))
    })
}

fn is_mixed(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit) && text.iter().any(u8::is_ascii_alphabetic)
}

/// A variable, a template's gap, a mask or a constant: it stands where a secret would.
fn is_placeholder(text: &[u8]) -> bool {
    text.first().is_none_or(|first| b"$<{[%*".contains(first))
        || memmem::find(text, b"${").is_some()
        || text.iter().all(|byte| b"xX.:*".contains(byte))
        || is_among(PLACEHOLDERS, text)
}

fn is_path(text: &[u8]) -> bool {
    let absolute = text.starts_with(b"/") && !text.iter().any(|byte| b"+=".contains(byte));
    absolute || text.starts_with(b"./") || text.starts_with(b"~/") || memmem::find(text, b"://").is_some()
}

/// Generated text has digits all over; a name has few.
fn is_identifier(text: &[u8]) -> bool {
    text.first().is_some_and(|first| !first.is_ascii_digit())
        && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && text.iter().filter(|byte| byte.is_ascii_digit()).count() <= 3
        && text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).count() <= 3
}

/// `self.token`, `Kind::Sha256`, `&key2`.
fn is_member_access(text: &[u8]) -> bool {
    let mut parts = text.split(|byte| b".:?".contains(byte)).filter(|part| !part.is_empty());
    parts.clone().count() > 1 && parts.all(is_identifier)
}

/// `Uint8Array`, `Sha256Digest`.
fn is_type_name(text: &[u8]) -> bool {
    is_identifier(text)
        && text.first().is_some_and(u8::is_ascii_uppercase)
        && text.iter().filter(|byte| byte.is_ascii_uppercase()).count() > 1
}

/// `password2`, `oauth2_token`, `"Password"`, `"KEY_0"`: another name, not a value.
fn names_a_secret(text: &[u8]) -> bool {
    let name = match text {
        [name @ .., last] if last.is_ascii_digit() => name,
        name => name,
    };
    let is_constant = text.contains(&b'_') && !text.iter().any(u8::is_ascii_lowercase);
    is_identifier(text) && (is_constant || names::kind(name).is_some())
}

fn is_among(words: &[&str], text: &[u8]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}
