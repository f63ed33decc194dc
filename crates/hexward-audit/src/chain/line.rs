//! A record as bytes. Its chain fields stand at fixed places, so that verifying parses no JSON.

use std::borrow::Cow;
use std::fmt::Write as _;

use hexward_env::Sha256;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Digest, FORMAT, Link, Purpose, SecretKey};
use crate::{Actor, Event, Layer};

/// No record is longer, so a reader's memory has a bound.
pub(crate) const MAX_LINE: usize = 1 << 20;

/// Closes a line that a dying writer left unfinished. An append-only log cannot take the line back.
pub(crate) const TORN_MARK: &str = " <torn>\n";

const START: &[u8] = b"{\"v\":1,\"seq\":";

/// Room that spares most records the cost of growing.
const OTHER_FIELDS_LENGTH: usize = 256;
const CHAIN_FIELDS_LENGTH: usize = 320;

/// The part of a record that does not depend on its place in the chain, made ready before any lock is taken.
pub struct Draft {
    fields: String,
    /// A new call resumes an ended session. A hook or a connection that merely finishes late does not.
    pub(crate) resumes: bool,
}

impl Draft {
    /// About how many bytes its line will have.
    pub(crate) fn length(&self) -> usize {
        self.fields.len() + CHAIN_FIELDS_LENGTH
    }

    /// `event` must be redacted and clipped already.
    pub(crate) fn new(session_id: &str, actor: &Actor, event: &Event) -> Self {
        let context = serde_json::to_string(&event.context).unwrap_or_default();
        Self::of_json(session_id, actor, event.layer, &event.decision, &context)
    }

    /// The same, with the context as JSON.
    pub(crate) fn of_json(
        session_id: &str,
        actor: &Actor,
        layer: Layer,
        decision: &str,
        context: &str,
    ) -> Self {
        let mut text = Vec::with_capacity(context.len() + OTHER_FIELDS_LENGTH);
        push_field(&mut text, r#""session_id":"#, session_id);
        push_field(&mut text, r#","layer":"#, &format_args!("{layer}"));
        push_field(&mut text, r#","decision":"#, decision);
        push_field(&mut text, r#","actor":"#, actor);
        text.extend_from_slice(br#","context":"#);
        text.extend_from_slice(context.as_bytes());
        let fields = String::from_utf8(text).unwrap_or_default();
        let fields = match escape_where(&fields, acts_on_display) {
            Cow::Borrowed(_) => fields,
            Cow::Owned(escaped) => escaped,
        };
        Self { fields, resumes: layer == Layer::Permission }
    }

    pub(crate) fn len(&self) -> usize {
        self.fields.len()
    }

    /// Adds the record that follows `prev` to `out`, with its line break.
    pub(crate) fn write(&self, prev: Link, now: Timestamp, key: &SecretKey, out: &mut String) -> Link {
        let seq = prev.seq.saturating_add(1);
        let start = out.len();
        out.reserve(self.fields.len() + CHAIN_FIELDS_LENGTH);
        // Writing to a string cannot fail.
        let _ = write!(
            out,
            r#"{{"v":{FORMAT},"seq":{seq},"timestamp":"{now:.6}",{},"prev":"{}""#,
            self.fields, prev.hash
        );
        let mut hasher = Sha256::starting_with(out.as_bytes().get(start..).unwrap_or_default());
        let body_end = out.len();
        let _ = write!(out, r#","seal":"{}""#, key.seal(Purpose::Record, &Digest(hasher.clone().finish())));
        hasher.update(out.as_bytes().get(body_end..).unwrap_or_default());
        let hash = Digest(hasher.finish());
        let _ = writeln!(out, r#","hash":"{hash}"}}"#);
        Link { seq, hash }
    }
}

fn push_field(text: &mut Vec<u8>, opening: &str, value: &(impl Serialize + ?Sized)) {
    text.extend_from_slice(opening.as_bytes());
    // Strings, and objects with strings for keys, always serialise.
    let _ = serde_json::to_writer(text, value);
}

/// JSON leaves these as they are, yet they steer a terminal, break a line or reverse text.
fn acts_on_display(character: char) -> bool {
    matches!(character, '\u{7f}'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same JSON text with the chosen characters, from DEL upward, written as `\u` escapes.
pub(crate) fn escape_where(json: &str, chosen: impl Fn(char) -> bool) -> Cow<'_, str> {
    if json.bytes().fold(0, u8::max) < 0x7f {
        return Cow::Borrowed(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\u{7f}' && chosen(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// A line that has the shape of a record. Nothing about it is proven yet.
pub(crate) struct Line<'a> {
    pub(crate) link: Link,
    pub(crate) prev: Digest,
    seal: Digest,
    body: &'a [u8],
    seal_field: &'a [u8],
}

/// What a line's own bytes prove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    Sound,
    WrongHash,
    WrongSeal,
}

impl<'a> Line<'a> {
    /// `text` includes the line break, without which a line is not a record.
    pub(crate) fn parse(text: &'a [u8]) -> Option<Self> {
        let (hashed, hash) = last_field(text.strip_suffix(b"}\n")?, b",\"hash\":\"")?;
        let (body, seal) = last_field(hashed, b",\"seal\":\"")?;
        let (_, prev) = last_field(body, b",\"prev\":\"")?;
        let digits = body.strip_prefix(START)?.split(|byte| *byte == b',').next()?;
        let seq = str::from_utf8(digits).ok()?.parse().ok()?;
        Some(Self { link: Link { seq, hash }, prev, seal, body, seal_field: hashed.get(body.len()..)? })
    }

    /// Without the secret key, the seal is taken on trust and only the signed head exposes a forgery.
    pub(super) fn proof(&self, key: Option<&SecretKey>) -> Proof {
        let mut hasher = Sha256::starting_with(self.body);
        let sealed = key.is_none_or(|key| {
            let content = Digest(hasher.clone().finish());
            let has_sealed = |key: &SecretKey| key.has_sealed(Purpose::Record, &content, &self.seal);
            has_sealed(key) || key.retiring().is_some_and(has_sealed)
        });
        hasher.update(self.seal_field);
        match (Digest(hasher.finish()) == self.link.hash, sealed) {
            (false, _) => Proof::WrongHash,
            (true, false) => Proof::WrongSeal,
            (true, true) => Proof::Sound,
        }
    }

    pub(crate) fn follows(&self, link: Link) -> bool {
        self.prev == link.hash && link.seq.checked_add(1) == Some(self.link.seq)
    }
}

/// Splits `…,"name":"DIGEST"` into what comes before and the digest.
fn last_field<'a>(text: &'a [u8], opening: &[u8]) -> Option<(&'a [u8], Digest)> {
    let (before, digits) = text.strip_suffix(b"\"")?.split_last_chunk::<64>()?;
    Some((before.strip_suffix(opening)?, Digest::from_hex(digits)?))
}

/// Torn lines in a row. The next record names their digest, so that none can be slipped in later.
#[derive(Clone)]
pub(crate) struct TornRun {
    hasher: Sha256,
    bytes: u64,
    closed: bool,
}

impl TornRun {
    pub(super) fn new() -> Self {
        Self { hasher: Sha256::default(), bytes: 0, closed: true }
    }

    pub(super) fn is_torn(text: &[u8]) -> bool {
        text.ends_with(TORN_MARK.as_bytes()) || !text.ends_with(b"\n")
    }

    pub(super) fn add(&mut self, text: &[u8]) {
        self.hasher.update(text);
        self.bytes += text.len() as u64;
        self.closed = text.ends_with(b"\n");
    }

    /// The event that accounts for the run, once a last line without a line break has got [`TORN_MARK`].
    pub(crate) fn event(mut self) -> Event {
        if !self.closed {
            self.add(TORN_MARK.as_bytes());
        }
        let context = json!({"kind": "torn", "bytes": self.bytes, "sha256": Digest(self.hasher.finish())});
        Event::new(Layer::Audit, "recovered", context)
    }

    pub(super) fn is_accounted_for_by(&self, record: &[u8]) -> bool {
        let expected = self.clone().event().context;
        serde_json::from_slice::<Value>(record).is_ok_and(|record| record.get("context") == Some(&expected))
    }
}
