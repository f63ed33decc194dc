//! Reading server-sent events, in bounded memory.

use std::io::{self, BufRead};
use std::mem::take;
use std::time::Duration;

use super::{Frame, FrameBuffer};

/// Of a field's name, and of any value but the data.
const LONGEST_TEXT: usize = 4096;

/// Where a stream has got to, for taking it up again.
#[derive(Clone, Default, PartialEq)]
pub struct Position {
    pub(crate) last_id: Option<String>,
    pub(crate) retry: Option<Duration>,
}

/// A stream of server-sent events.
pub struct Events<'a, R> {
    input: R,
    position: &'a mut Position,
    after_return: bool,
}

/// What has been read of one event.
#[derive(Default)]
struct Draft {
    data: FrameBuffer,
    has_data: bool,
    id: Option<String>,
    is_other_kind: bool,
}

impl<'a, R: BufRead> Events<'a, R> {
    /// Keeps `position` up to date as it reads.
    pub fn new(input: R, position: &'a mut Position) -> Self {
        Self { input, position, after_return: false }
    }

    pub(crate) fn into_rest(self) -> R {
        self.input
    }

    /// The data of the next message event. An event that the end cuts short is none.
    pub fn next_message(&mut self) -> io::Result<Option<Frame>> {
        let mut draft = Draft::default();
        loop {
            let mut name = Vec::new();
            let Some(mark) = self.read_until(b":\r\n", |piece| keep_short(&mut name, piece))? else {
                return Ok(None);
            };
            if mark == b':' {
                self.read_value(name.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&name), &mut draft)?;
            } else if name.is_empty() {
                let event = take(&mut draft);
                self.position.last_id = event.id.or(self.position.last_id.take());
                if let Some(frame) = event.data.finish().filter(|_| !event.is_other_kind) {
                    return Ok(Some(frame));
                }
            }
        }
    }

    fn read_value(&mut self, name: &[u8], draft: &mut Draft) -> io::Result<()> {
        if self.input.fill_buf()?.starts_with(b" ") {
            self.input.consume(1);
        }
        if name == b"data" {
            if std::mem::replace(&mut draft.has_data, true) {
                draft.data.push(b"\n");
            }
            return self.read_until(b"\r\n", |piece| draft.data.push(piece)).map(drop);
        }
        let mut value = Vec::new();
        self.read_until(b"\r\n", |piece| keep_short(&mut value, piece))?;
        let value = String::from_utf8_lossy(&value).into_owned();
        match name {
            b"id" => draft.id = Some(value),
            b"event" => draft.is_other_kind = !matches!(value.as_str(), "" | "message"),
            b"retry" => {
                self.position.retry = value.parse().ok().map(Duration::from_millis).or(self.position.retry)
            }
            _ => {}
        }
        Ok(())
    }

    /// Hands on the bytes before the next of `marks`, and returns that one. CR LF counts as one mark.
    fn read_until(&mut self, marks: &[u8], mut each: impl FnMut(&[u8])) -> io::Result<Option<u8>> {
        if take(&mut self.after_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            let piece = buffer.split(|byte| marks.contains(byte)).next().unwrap_or_default();
            let (length, mark) = (piece.len(), buffer.get(piece.len()).copied());
            each(piece);
            self.input.consume(length + usize::from(mark.is_some()));
            if mark.is_some() || length == 0 {
                self.after_return = mark == Some(b'\r');
                return Ok(mark);
            }
        }
    }
}

fn keep_short(text: &mut Vec<u8>, piece: &[u8]) {
    text.extend(piece.iter().take(LONGEST_TEXT - text.len()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_read_whatever_the_line_ends_and_pieces() {
        let stream = "\u{feff}id: 1\ndata:\nretry: 20\n\n: alive\n\nevent: other\ndata: no\n\n\
                      data: a:\ndata:b\nid: 2\n\nid: 3\ndata: cut\n";
        for (end, piece) in [("\n", 1), ("\r\n", 1), ("\r", 3), ("\r\n", 4096)] {
            let (stream, mut position) = (stream.replace('\n', end), Position::default());
            let mut events =
                Events::new(io::BufReader::with_capacity(piece, stream.as_bytes()), &mut position);
            assert!(matches!(events.next_message(), Ok(Some(Frame::Whole(data))) if data == b"a:\nb"));
            assert!(matches!(events.next_message(), Ok(None)));
            assert_eq!(position.last_id.as_deref(), Some("2"));
            assert_eq!(position.retry, Some(Duration::from_millis(20)));
        }
    }
}
