//! Lines from a file of any size, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use crate::chain::MAX_LINE;

const BUFFER: u64 = 128 << 10;

pub(crate) struct Lines<R> {
    reader: BufReader<io::Take<R>>,
    /// Holds a line that straddles two fillings of the buffer.
    joined: Vec<u8>,
    /// The length of the line last lent out of the buffer.
    lent: usize,
}

impl<R: Read> Lines<R> {
    /// Reads no more than `length` bytes, so that a log is seen as it was at one moment.
    pub(crate) fn new(source: R, length: u64) -> Self {
        let capacity = usize::try_from(length.clamp(1, BUFFER)).unwrap_or(1);
        Self { reader: BufReader::with_capacity(capacity, source.take(length)), joined: Vec::new(), lent: 0 }
    }

    /// The next line with its line break, which only the last can lack. One longer than any record is cut.
    pub(crate) fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.reader.consume(std::mem::take(&mut self.lent));
        if let Some(end) = memchr::memchr(b'\n', self.reader.fill_buf()?) {
            self.lent = end + 1;
            return Ok(self.reader.buffer().get(..self.lent));
        }
        self.joined.clear();
        self.reader.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut self.joined)?;
        if self.joined.len() == MAX_LINE {
            if !self.joined.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
            }
            self.joined.extend_from_slice(b"...\n");
        }
        Ok(Some(self.joined.as_slice()).filter(|line| !line.is_empty()))
    }

    /// How much of the `length` lies after the line last returned.
    pub(crate) fn remaining(&self) -> u64 {
        self.reader.get_ref().limit() + (self.reader.buffer().len() - self.lent) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_cut_and_the_next_still_read() {
        let text = [&b"a\n"[..], &vec![b'x'; 3 * MAX_LINE], b"\nb\nc"].concat();
        let mut lines = Lines::new(text.as_slice(), text.len() as u64);
        let mut seen = Vec::new();
        while let Some(length) = lines.next().unwrap().map(<[u8]>::len) {
            seen.push((length, lines.remaining()));
        }
        assert_eq!(seen, [(2, text.len() as u64 - 2), (MAX_LINE + 4, 3), (2, 1), (1, 0)]);
    }
}
