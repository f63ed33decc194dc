//! The end of a detached command's output, kept in the store so that any replica can pass it on.
//!
//! Chunk N holds the characters that begin at offsets from N times [`CHUNK`] on, so a reader knows where to look.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use crate::model::{Channel, OutputChunk, Run};
use crate::store::Store;
use crate::{Error, locked};

const CHUNK: u64 = 64 << 10;
/// Before the one that is being filled.
const FULL_CHUNKS_KEPT: u64 = 16;
const LIFETIME: Duration = Duration::from_secs(86_400);
/// For each tenant.
const MAX_BYTES: u64 = 256 << 20;

/// Takes output at any speed, and stores its end when told to.
pub(super) struct OutputWriter {
    tenant: String,
    run: String,
    written: Mutex<Written>,
    saved: Mutex<Saved>,
}

#[derive(Default)]
struct Written {
    chunks: BTreeMap<u64, OutputChunk>,
    end: u64,
}

#[derive(Default)]
struct Saved {
    chunks: BTreeSet<u64>,
    end: u64,
}

pub(crate) struct Piece {
    pub(crate) channel: Channel,
    pub(crate) offset: u64,
    pub(crate) text: String,
}

impl OutputWriter {
    pub(super) fn new(tenant: &str, run: &str) -> Self {
        Self { tenant: tenant.into(), run: run.into(), written: Mutex::default(), saved: Mutex::default() }
    }

    pub(super) fn push(&self, channel: Channel, mut text: &str) {
        let Written { chunks, end } = &mut *locked(&self.written);
        while !text.is_empty() {
            let (number, room) = (*end / CHUNK, CHUNK - *end % CHUNK);
            let (piece, rest) = text.split_at(text.ceil_char_boundary(room as usize));
            let new = || OutputChunk { id: chunk_id(&self.run, number), offset: *end, pieces: Vec::new() };
            let pieces = &mut chunks.entry(number).or_insert_with(new).pieces;
            match pieces.last_mut() {
                Some((last, so_far)) if *last == channel => so_far.push_str(piece),
                _ => pieces.push((channel, piece.to_owned())),
            }
            (*end, text) = (*end + piece.len() as u64, rest);
            chunks.retain(|number, _| *number >= first_kept(*end));
        }
    }

    /// Returns how many new bytes it has stored.
    pub(super) fn save(&self, store: &Store) -> Result<u64, Error> {
        let mut saved = locked(&self.saved);
        let written = locked(&self.written);
        let end = written.end;
        if end == saved.end {
            return Ok(0);
        }
        let changed: Vec<_> =
            written.chunks.range(saved.end / CHUNK..).map(|(at, chunk)| (*at, chunk.clone())).collect();
        drop(written);
        for (number, chunk) in changed {
            saved.chunks.insert(number);
            if !store.insert(&self.tenant, &chunk)? {
                store.update(&self.tenant, &chunk.id, |_| Ok::<_, Error>(chunk.clone()))?;
            }
        }
        // Only now, so that a reader finds all that the run promises.
        store.update(&self.tenant, &self.run, |run| Ok::<_, Error>(Run { output_bytes: end, ..run }))?;
        while let Some(&oldest) = saved.chunks.first().filter(|oldest| **oldest < first_kept(end)) {
            store.remove::<OutputChunk>(&self.tenant, &chunk_id(&self.run, oldest))?;
            saved.chunks.pop_first();
        }
        let before = std::mem::replace(&mut saved.end, end);
        Ok(end - before.max(first_kept(end) * CHUNK))
    }
}

/// What is kept between `from` and the run's `output_bytes`. Where output was dropped, the offsets leave a gap.
pub(crate) fn read_kept(store: &Store, tenant: &str, run: &Run, from: u64) -> Result<Vec<Piece>, Error> {
    let (mut found, end) = (Vec::new(), run.output_bytes);
    let numbers = (from / CHUNK).max(first_kept(end))..end.div_ceil(CHUNK);
    for number in numbers.filter(|_| from < end) {
        let Some(chunk) = store.get::<OutputChunk>(tenant, &chunk_id(&run.id, number))? else { continue };
        let mut offset = chunk.offset;
        for (channel, text) in chunk.pieces {
            let [first, last] =
                [from, end].map(|at| text.ceil_char_boundary(at.saturating_sub(offset) as usize));
            if let Some(part) = text.get(first..last).filter(|part| !part.is_empty()) {
                found.push(Piece { channel, offset: offset + first as u64, text: part.to_owned() });
            }
            offset += text.len() as u64;
        }
    }
    Ok(found)
}

pub(super) fn forget_old(store: &Store, tenant: &str) -> Result<(), Error> {
    store.trim::<OutputChunk>(tenant, LIFETIME, MAX_BYTES)
}

fn first_kept(end: u64) -> u64 {
    (end / CHUNK).saturating_sub(FULL_CHUNKS_KEPT)
}

fn chunk_id(run: &str, number: u64) -> String {
    format!("{run}.{number}")
}
