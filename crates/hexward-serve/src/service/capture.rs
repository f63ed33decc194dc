//! Reading a command's output: keeping its start, and passing it on redacted as it comes.

use std::fs::File;
use std::io::{ErrorKind, Read};

use hexward_core::redact::Redactor;

use crate::model::Channel;

/// Of each stream. What is passed on has no limit.
const MAX_CAPTURED: usize = 8 << 20;

/// Takes redacted output.
pub(crate) type Sink<'a> = &'a (dyn Fn(Channel, &str) + Sync);

/// Not redacted yet.
#[derive(Default)]
pub(super) struct Captured {
    pub(super) text: String,
    pub(super) truncated: bool,
}

pub(super) fn read_output(mut pipe: File, live: Option<(Sink<'_>, Channel, &Redactor)>) -> Captured {
    let mut live =
        live.map(|(sink, channel, redactor)| (sink, channel, redactor.stream(), Decoder::default()));
    let (mut kept, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let piece = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => buffer.get(..read.unwrap_or(0)).unwrap_or_default(),
        };
        if kept.len() <= MAX_CAPTURED {
            kept.extend_from_slice(piece);
        }
        if let Some((sink, channel, redacting, decoder)) = &mut live {
            let is_end = piece.is_empty();
            let text =
                decoder.decode(&if is_end { redacting.finish() } else { redacting.push(piece) }, is_end);
            if !text.is_empty() {
                sink(*channel, &text);
            }
        }
        if piece.is_empty() {
            break;
        }
    }
    let truncated = kept.len() > MAX_CAPTURED;
    if truncated {
        // Cut between words, since half a secret would not be recognised.
        kept.truncate(MAX_CAPTURED);
        kept.truncate(kept.iter().rposition(u8::is_ascii_whitespace).unwrap_or(MAX_CAPTURED));
    }
    Captured { text: String::from_utf8_lossy(&kept).into_owned(), truncated }
}

/// Holds back the start of a character whose rest has not come yet.
#[derive(Default)]
struct Decoder(Vec<u8>);

impl Decoder {
    fn decode(&mut self, piece: &[u8], is_end: bool) -> String {
        self.0.extend_from_slice(piece);
        let open =
            if is_end { 0 } else { self.0.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()) };
        let rest = self.0.split_off(self.0.len() - open);
        String::from_utf8_lossy(&std::mem::replace(&mut self.0, rest)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_be_split_anywhere() {
        let bytes = ["a文🙂".as_bytes(), b"\xff", "é".as_bytes(), b"\xe6"].concat();
        for size in 1..bytes.len() {
            let mut decoder = Decoder::default();
            let text: String = bytes.chunks(size).map(|piece| decoder.decode(piece, false)).collect();
            assert_eq!(text + &decoder.decode(&[], true), String::from_utf8_lossy(&bytes));
        }
    }
}
