//! Redaction of bytes that arrive in pieces.

use std::sync::Arc;

use super::scan::{Threshold, rewrite, scan};

/// How much of what was already passed on is kept, to recognise `password=` or a key's header.
const CONTEXT: usize = 512;
const HARMLESS: usize = 3;
/// Beyond this, what is held is judged as it stands.
const MAX_HELD: usize = 64 * 1024;

/// Redacts a stream, also where a secret is split across reads.
///
/// Only a tail that may be the start of a secret is held back, so prompts and progress pass at once.
/// A token's public prefix (`gh` of `ghp_…`) is not worth a wait, and may pass before the rest is replaced.
pub struct RedactingStream {
    values: Vec<Arc<str>>,
    threshold: Threshold,
    window: Vec<u8>,
    passed: usize,
}

impl RedactingStream {
    pub(super) fn new(values: Vec<Arc<str>>, threshold: Threshold) -> Self {
        Self { values, threshold, window: Vec::new(), passed: 0 }
    }

    /// Takes the next piece, and returns what can be passed on now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let more = self.window.len() - self.passed < MAX_HELD;
        self.window.extend_from_slice(bytes);
        self.release(more)
    }

    /// For when the writer has gone quiet: lets go of a held tail too short to give anything away.
    ///
    /// A longer tail stays, or a pause in the middle of a secret would reveal it.
    pub fn idle(&mut self) -> Vec<u8> {
        if self.window.len() - self.passed <= HARMLESS { self.release(false) } else { Vec::new() }
    }

    /// Returns what was still held, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(false)
    }

    /// What has come and was not passed on yet.
    pub(super) fn held(&self) -> &[u8] {
        self.window.get(self.passed..).unwrap_or_default()
    }

    fn release(&mut self, more: bool) -> Vec<u8> {
        let found = scan(&self.window, &self.values, self.threshold, more);
        let straddling = found.secrets.iter().find(|secret| secret.contains(&found.decided));
        let end = straddling.map_or(found.decided, |secret| secret.start).max(self.passed);
        if end == self.passed {
            return Vec::new();
        }
        let clean = rewrite(&self.window, self.passed..end, &found.secrets);
        let forgotten = end.saturating_sub(CONTEXT);
        self.window.drain(..forgotten);
        self.passed = end - forgotten;
        clean
    }
}
