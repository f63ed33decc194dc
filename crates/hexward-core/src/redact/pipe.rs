//! Redaction of output that another program may take for data.

use std::sync::Arc;

use super::scan::Threshold;
use super::stream::RedactingStream;

/// Formats that need hold no NUL byte, and whose lengths or offsets a replacement would break.
const SIGNATURES: &[&[u8]] = &[b"%PDF-", b"!<arch>\n", b"# v2 git bundle\n", b"# v3 git bundle\n"];
const LONGEST_SIGNATURE: usize = 16;
/// This much text after a secret, and it is taken for text.
const MAX_WAITING: usize = 16 << 20;

/// Takes only certain secrets out of text, and passes binary data exactly.
///
/// As for git, data is binary if it holds a NUL byte. That may come after a secret, so from the first secret on the
/// output waits: for that byte, for the end, or for the caller to [`settle`](Self::settle) it as text.
pub struct PipeRedaction {
    text: RedactingStream,
    opening: Vec<u8>,
    is_binary: bool,
    waiting: Option<Waiting>,
    has_redacted: bool,
}

/// Both forms of the output since a secret.
#[derive(Default)]
struct Waiting {
    exact: Vec<u8>,
    redacted: Vec<u8>,
}

impl PipeRedaction {
    pub(super) fn new(values: Vec<Arc<str>>) -> Self {
        let text = RedactingStream::new(values, Threshold::Certain);
        Self { text, opening: Vec::new(), is_binary: false, waiting: None, has_redacted: false }
    }

    /// Takes the next piece, and returns what can be passed on now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        if self.is_binary {
            return bytes.to_vec();
        }
        self.opening.extend(bytes.iter().take(LONGEST_SIGNATURE - self.opening.len()));
        if memchr::memchr(0, bytes).is_some()
            || SIGNATURES.iter().any(|start| self.opening.starts_with(start))
        {
            self.is_binary = true;
            return [&self.waiting.take().unwrap_or_default().exact, self.text.held(), bytes].concat();
        }
        self.advance(bytes, |text| text.push(bytes))
    }

    /// As [`RedactingStream::idle`].
    pub fn idle(&mut self) -> Vec<u8> {
        self.advance(&[], RedactingStream::idle)
    }

    /// Whether output waits behind a secret.
    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Takes what waits for text, and returns it redacted.
    pub fn settle(&mut self) -> Vec<u8> {
        self.has_redacted |= self.is_waiting();
        self.waiting.take().unwrap_or_default().redacted
    }

    /// Returns what was still held, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        [self.advance(&[], RedactingStream::finish), self.settle()].concat()
    }

    /// Whether what was passed on differs from what came.
    pub fn has_redacted(&self) -> bool {
        self.has_redacted
    }

    fn advance(&mut self, bytes: &[u8], step: impl FnOnce(&mut RedactingStream) -> Vec<u8>) -> Vec<u8> {
        if self.is_binary {
            return Vec::new();
        }
        let mut exact = [self.text.held(), bytes].concat();
        let redacted = step(&mut self.text);
        exact.truncate(exact.len().saturating_sub(self.text.held().len()));
        if self.waiting.is_none() && exact == redacted {
            return exact;
        }
        let waiting = self.waiting.get_or_insert_default();
        waiting.exact.extend(exact);
        waiting.redacted.extend(redacted);
        if waiting.exact.len() > MAX_WAITING { self.settle() } else { Vec::new() }
    }
}
