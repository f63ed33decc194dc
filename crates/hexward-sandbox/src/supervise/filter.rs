//! What a relay does to the output that passes through it.

use std::time::{Duration, Instant};

use hexward_core::redact::{PipeRedaction, RedactingStream};

/// How long output waits behind a secret to show that it is binary.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Filter {
    /// Nothing.
    Exact,
    /// A model reads it.
    Model(RedactingStream),
    /// Another program reads it. With the time since which output has waited.
    Pipe(PipeRedaction, Option<Instant>),
}

impl Filter {
    /// What can be passed on, now that `bytes` have come.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Exact => bytes.to_vec(),
            Self::Model(stream) => stream.push(bytes),
            Self::Pipe(pipe, since) => with_overdue(pipe.push(bytes), pipe, since),
        }
    }

    /// What can be passed on, now that the writer has gone quiet.
    pub(super) fn idle(&mut self) -> Vec<u8> {
        match self {
            Self::Exact => Vec::new(),
            Self::Model(stream) => stream.idle(),
            Self::Pipe(pipe, since) => with_overdue(pipe.idle(), pipe, since),
        }
    }

    /// All that is still held.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        match self {
            Self::Exact => Vec::new(),
            Self::Model(stream) => stream.finish(),
            Self::Pipe(pipe, since) => with_overdue(pipe.finish(), pipe, since),
        }
    }

    /// Whether time alone will release more.
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self, Self::Pipe(_, Some(_)))
    }

    /// Whether a reader who may not expect it got a placeholder.
    pub(super) fn owes_notice(&self) -> bool {
        matches!(self, Self::Pipe(pipe, _) if pipe.has_redacted())
    }
}

fn with_overdue(mut ready: Vec<u8>, pipe: &mut PipeRedaction, since: &mut Option<Instant>) -> Vec<u8> {
    if pipe.is_waiting() && since.get_or_insert_with(Instant::now).elapsed() >= TIMEOUT {
        ready.extend(pipe.settle());
    }
    since.take_if(|_| !pipe.is_waiting());
    ready
}
