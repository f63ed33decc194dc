//! Reading and writing files that are open. hexward has judged them, and is not asked again.

use std::io::IoSlice;

use hexward_protocol::wasm::Ending;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FallocateFlags, OFlags, SeekFrom};
use rustix::io::{Errno, retry_on_intr};

use super::Wasi;
use super::abi::{Args, Memory, Outcome, Stop};
use super::descriptors::{Descriptor, OpenFile};

/// The kernel takes no more in one call. A short count tells the module to come back with the rest.
const MOST_BUFFERS: u64 = 1024;

/// The address and length of each buffer that is not empty.
fn buffers(memory: &Memory, list: u64, count: u64) -> Outcome<Vec<(u64, u64)>> {
    let each = (0..count.min(MOST_BUFFERS)).map(|index| list + index * 8);
    let all = each.map(|at| Ok((memory.number(at, 4)?, memory.number(at + 4, 4)?)));
    all.filter(|buffer| !matches!(buffer, Ok((_, 0)))).collect()
}

fn gathered<'a>(memory: &'a Memory, list: u64, count: u64) -> Outcome<Vec<IoSlice<'a>>> {
    buffers(memory, list, count)?
        .into_iter()
        .map(|(at, length)| memory.bytes(at, length).map(IoSlice::new))
        .collect()
}

/// Fills the buffers in turn with `read`, which is told how much has been read so far.
fn scatter(
    memory: &mut Memory,
    buffers: &[(u64, u64)],
    mut read: impl FnMut(&mut [u8], u64) -> rustix::io::Result<usize>,
) -> Outcome<usize> {
    let mut total = 0;
    for (at, length) in buffers {
        let filled = match read(memory.bytes_mut(*at, *length)?, total as u64) {
            Err(_) if total > 0 => break,
            filled => filled?,
        };
        total += filled;
        if (filled as u64) < *length {
            break;
        }
    }
    Ok(total)
}

impl OpenFile {
    fn is_ready(&self, wanted: PollFlags, max_wait: Option<&Timespec>) -> rustix::io::Result<bool> {
        Ok(retry_on_intr(|| rustix::event::poll(&mut [PollFd::new(&self.file, wanted)], max_wait))? > 0)
    }

    /// Makes a call that waits or not as `may_wait` says, whatever another process has set on the stream.
    fn transfer(
        &self,
        wanted: PollFlags,
        may_wait: bool,
        mut call: impl FnMut() -> rustix::io::Result<usize>,
    ) -> rustix::io::Result<usize> {
        let max_wait = (!may_wait).then(Timespec::default);
        if (self.awaits_writer || !may_wait) && !self.is_ready(wanted, max_wait.as_ref())? {
            return Err(Errno::AGAIN);
        }
        loop {
            match retry_on_intr(&mut call) {
                Err(Errno::AGAIN) if may_wait => self.is_ready(wanted, None)?,
                done => return done,
            };
        }
    }
}

pub(super) fn read(wasi: &mut Wasi, memory: &mut Memory, [number, list, count, out, ..]: Args) -> Outcome {
    let open = wasi.descriptors.file(number)?;
    if open.flags.contains(OFlags::WRONLY) {
        return Err(Errno::BADF.into());
    }
    let total = scatter(memory, &buffers(memory, list, count)?, |buffer, so_far| {
        let may_wait = so_far == 0 && !open.flags.contains(OFlags::NONBLOCK);
        open.transfer(PollFlags::IN, may_wait, || rustix::io::read(&open.file, &mut *buffer))
    })?;
    memory.put_size(out, total)
}

pub(super) fn read_at(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [number, list, count, offset, out, ..] = arguments;
    let open = wasi.descriptors.file(number)?;
    let total = scatter(memory, &buffers(memory, list, count)?, |buffer, so_far| {
        rustix::io::pread(&open.file, buffer, offset.saturating_add(so_far))
    })?;
    memory.put_size(out, total)
}

pub(super) fn write(wasi: &mut Wasi, memory: &mut Memory, [number, list, count, out, ..]: Args) -> Outcome {
    let (open, pieces) = (wasi.descriptors.writable(number)?, gathered(memory, list, count)?);
    let may_wait = !open.flags.contains(OFlags::NONBLOCK);
    match open.transfer(PollFlags::OUT, may_wait, || rustix::io::writev(&open.file, &pieces)) {
        // C programs count on a signal here, and would write for ever.
        Err(Errno::PIPE) => Err(Stop::Halt(Ending::BrokenPipe)),
        written => memory.put_size(out, written?),
    }
}

pub(super) fn write_at(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [number, list, count, offset, out, ..] = arguments;
    let open = wasi.descriptors.writable(number)?;
    let written = rustix::io::pwritev(&open.file, &gathered(memory, list, count)?, offset)?;
    memory.put_size(out, written)
}

pub(super) fn seek(wasi: &mut Wasi, memory: &mut Memory, [number, offset, whence, out, ..]: Args) -> Outcome {
    let to = match whence {
        0 => SeekFrom::Start(offset),
        1 => SeekFrom::Current(offset as i64),
        2 => SeekFrom::End(offset as i64),
        _ => return Err(Errno::INVAL.into()),
    };
    memory.put_words(out, &[rustix::fs::seek(&wasi.descriptors.file(number)?.file, to)?])
}

pub(super) fn tell(wasi: &mut Wasi, memory: &mut Memory, [number, out, ..]: Args) -> Outcome {
    memory.put_words(out, &[rustix::fs::tell(&wasi.descriptors.file(number)?.file)?])
}

pub(super) fn set_size(wasi: &mut Wasi, _: &mut Memory, [number, size, ..]: Args) -> Outcome {
    Ok(rustix::fs::ftruncate(&wasi.descriptors.writable(number)?.file, size)?)
}

pub(super) fn allocate(wasi: &mut Wasi, _: &mut Memory, [number, offset, length, ..]: Args) -> Outcome {
    Ok(rustix::fs::fallocate(
        &wasi.descriptors.writable(number)?.file,
        FallocateFlags::empty(),
        offset,
        length,
    )?)
}

/// Advice may be ignored.
pub(super) fn advise(wasi: &mut Wasi, _: &mut Memory, [number, ..]: Args) -> Outcome {
    Ok(wasi.descriptors.file(number).map(drop)?)
}

pub(super) fn sync(wasi: &mut Wasi, _: &mut Memory, [number, ..]: Args) -> Outcome {
    match wasi.descriptors.get(number)? {
        Descriptor::File(open) => Ok(rustix::fs::fsync(&open.file)?),
        // What a file system without that operation says, and what databases know to pass over.
        Descriptor::Folder(_) => Err(Errno::INVAL.into()),
    }
}
