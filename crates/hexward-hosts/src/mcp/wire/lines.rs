//! Gathering one message from a stream, in bounded memory.

use std::io::{self, BufRead};

use super::Id;

const LARGEST: usize = 64 << 20;
/// No id or method comes near this.
const LONGEST_FIELD: usize = 1024;

/// One message's bytes.
pub enum Frame {
    /// All of them.
    Whole(Vec<u8>),
    /// What could be made out of too many.
    TooLarge(Outline),
}

/// Keeps a message's bytes until they are too many, and from then on only its outline.
pub(crate) struct FrameBuffer(Frame);

impl Default for FrameBuffer {
    fn default() -> Self {
        Self(Frame::Whole(Vec::new()))
    }
}

impl FrameBuffer {
    pub(crate) fn push(&mut self, piece: &[u8]) {
        match &mut self.0 {
            Frame::Whole(bytes) if bytes.len() + piece.len() <= LARGEST => bytes.extend_from_slice(piece),
            Frame::Whole(bytes) => {
                self.0 = Frame::TooLarge(Outline::of(bytes));
                self.push(piece);
            }
            Frame::TooLarge(outline) => outline.push(piece),
        }
    }

    /// `None` if there was only white space.
    pub(crate) fn finish(self) -> Option<Frame> {
        Some(self.0).filter(|frame| !matches!(frame, Frame::Whole(bytes) if bytes.trim_ascii().is_empty()))
    }
}

/// The next line that is not blank, or `None` at the end.
pub fn read_line(input: &mut impl BufRead) -> io::Result<Option<Frame>> {
    let mut line = FrameBuffer::default();
    loop {
        let buffer = match input.fill_buf() {
            Ok([]) => return Ok(line.finish()),
            Ok(buffer) => buffer,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        let piece = buffer.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let (length, ends) = (piece.len(), piece.len() < buffer.len());
        line.push(piece);
        input.consume(length + usize::from(ends));
        if ends && let Some(frame) = std::mem::take(&mut line).finish() {
            return Ok(Some(frame));
        }
    }
}

/// A best guess at the id and method of a message that is too large or too broken to parse, so that whoever
/// waits for it gets an error. Nothing is ever let through on its word.
#[derive(Debug, Default)]
pub struct Outline {
    pub(crate) id: Option<Id>,
    pub(crate) method: Option<String>,
    /// Whether it has a result or an error.
    pub(crate) answers: bool,
    /// How the message starts.
    pub(crate) opening: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level field that is being read, as far as it is short.
    field: Vec<u8>,
}

impl Outline {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut outline =
            Self { opening: bytes.iter().take(LONGEST_FIELD).copied().collect(), ..Self::default() };
        if bytes.trim_ascii_start().starts_with(b"{") {
            outline.push(bytes);
        }
        outline
    }

    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    self.depth += 1;
                    continue;
                }
                b',' | b'}' | b']' => {
                    if self.depth == 1 {
                        self.end_field();
                    }
                    self.depth = self.depth.saturating_sub(usize::from(byte != b','));
                    continue;
                }
                _ => {}
            }
            if self.depth == 1 && self.field.len() < LONGEST_FIELD {
                self.field.push(byte);
            }
        }
    }

    fn end_field(&mut self) {
        let field = std::mem::take(&mut self.field);
        let value = |key: &[u8]| {
            let text = field.trim_ascii_start().strip_prefix(key)?.trim_ascii_start().strip_prefix(b":")?;
            serde_json::from_slice::<serde_json::Value>(text).ok()
        };
        self.answers |=
            [&b"\"result\""[..], b"\"error\""].iter().any(|key| field.trim_ascii_start().starts_with(key));
        if let Some(id) = value(b"\"id\"") {
            self.id = Id::of(&id);
        } else if let Some(method) = value(b"\"method\"") {
            self.method = method.as_str().map(str::to_owned);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outline_reads_only_the_top_level() {
        let outline = Outline::of(br#"{"result": {"id": 1, "a": ["\"id\": 2,\\", NaN]}, "id" : "x,}"}"#);
        assert_eq!((outline.id, outline.method), (Some(Id::named("x,}")), None));
        let outline = Outline::of(br#"{"id": 7, "method": "ping", "params": {"cut"#);
        assert_eq!((outline.id, outline.method), (Id::of(&7.into()), Some("ping".into())));
        assert_eq!(Outline::of(br#"got {"id": 7}"#).id, None);
    }
}
