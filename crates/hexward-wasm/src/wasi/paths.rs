//! The calls that name a file. hexward makes every one of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use hexward_protocol::wasm::{Call, Name, Reply, Status, Text, Time};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::Wasi;
use super::abi::{self, Args, Memory, Outcome, Stop, rights};
use super::descriptors::{Descriptor, Folder, OpenFile};

const LONGEST_PATH: u64 = 4095;
/// How often a named pipe without a reader is tried again.
const PAUSE: Duration = Duration::from_millis(5);

fn text(memory: &Memory, at: u64, length: u64) -> Outcome<Text> {
    if length > LONGEST_PATH {
        return Err(Errno::NAMETOOLONG.into());
    }
    Ok(OsStr::from_bytes(memory.bytes(at, length)?).into())
}

fn follows(lookup: u64) -> bool {
    lookup & 1 == 1
}

/// The access and modification times that `which` asks for.
fn times(accessed: u64, modified: u64, which: u64) -> Outcome<[Time; 2]> {
    let time = |given, bits| match bits & 3 {
        0 => Ok(Time::Keep),
        1 => Ok(Time::At(given)),
        2 => Ok(Time::Now),
        _ => Err(Errno::INVAL),
    };
    Ok([time(accessed, which)?, time(modified, which >> 2)?])
}

impl Wasi {
    fn name(&mut self, memory: &Memory, folder: u64, at: u64, length: u64) -> Outcome<Name> {
        Ok(Name { path: text(memory, at, length)?, ..self.own_name(folder)? })
    }

    fn own_name(&mut self, folder: u64) -> Outcome<Name> {
        Ok(Name { from: self.descriptors.folder(folder)?.path.clone().map(Into::into), path: ".".into() })
    }

    fn order(&mut self, call: Call) -> Outcome {
        self.link.ask(call).map(drop)
    }

    fn status(&mut self, name: Name, follow: bool) -> Outcome<Status> {
        match self.link.ask(Call::Status { name, follow })? {
            (Reply::Status(status), _) => Ok(status),
            _ => Err(Errno::IO.into()),
        }
    }

    fn open(&mut self, name: &Name, flags: OFlags) -> Outcome<Descriptor> {
        let (reply, mut descriptors) = loop {
            match self.link.ask(Call::Open { name: name.clone(), flags: flags.bits() }) {
                Err(Stop::Fail(Errno::AGAIN)) if !flags.contains(OFlags::NONBLOCK) => {
                    std::thread::sleep(PAUSE)
                }
                answer => break answer?,
            }
        };
        let (file, path) = match reply {
            Reply::File(path) => (descriptors.pop().ok_or(Errno::MFILE)?, Some(path.into())),
            Reply::Stream(number) => {
                (rustix::io::fcntl_dupfd_cloexec(&self.descriptors.file(number.into())?.file, 0)?, None)
            }
            Reply::Folder(path) => {
                return Ok(Descriptor::Folder(Folder { path: Some(path.into()), ..Folder::default() }));
            }
            _ => return Err(Errno::IO.into()),
        };
        let is_pipe = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) == FileType::Fifo;
        Ok(Descriptor::File(OpenFile { file, path, flags, awaits_writer: is_pipe }))
    }
}

pub(super) fn open(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [folder, lookup, at, length, how, wanted, _, descriptor_flags, out] = arguments;
    let mut flags = abi::flags(how, &abi::OPEN_FLAGS) | abi::flags(descriptor_flags, &abi::DESCRIPTOR_FLAGS);
    flags.set(OFlags::NOFOLLOW, !follows(lookup));
    // Some languages ask for every right on a folder.
    if wanted & rights::WRITE != 0 && !flags.contains(OFlags::DIRECTORY) {
        flags |= if wanted & rights::READ == 0 { OFlags::WRONLY } else { OFlags::RDWR };
    }
    let name = wasi.name(memory, folder, at, length)?;
    // An open that fails must neither make nor empty a file.
    if flags.intersects(OFlags::CREATE | OFlags::TRUNC) {
        wasi.link.require_room()?;
        if wasi.descriptors.is_full() {
            return Err(Errno::MFILE.into());
        }
    }
    let opened = wasi.open(&name, flags)?;
    memory.put_size(out, wasi.descriptors.add(opened)?)
}

pub(super) fn status(
    wasi: &mut Wasi,
    memory: &mut Memory,
    [folder, lookup, at, length, out, ..]: Args,
) -> Outcome {
    let name = wasi.name(memory, folder, at, length)?;
    memory.put_status(out, wasi.status(name, follows(lookup))?)
}

pub(super) fn status_of_descriptor(wasi: &mut Wasi, memory: &mut Memory, [number, out, ..]: Args) -> Outcome {
    let status = match wasi.descriptors.get(number)? {
        Descriptor::File(open) => Status::from(rustix::fs::fstat(&open.file)?),
        Descriptor::Folder(_) => wasi.own_name(number).and_then(|name| wasi.status(name, true))?,
    };
    memory.put_status(out, status)
}

pub(super) fn set_times(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [folder, lookup, at, length, accessed, modified, which, ..] = arguments;
    let name = wasi.name(memory, folder, at, length)?;
    wasi.order(Call::SetTimes { name, follow: follows(lookup), times: times(accessed, modified, which)? })
}

pub(super) fn set_times_of_descriptor(wasi: &mut Wasi, _: &mut Memory, arguments: Args) -> Outcome {
    let [number, accessed, modified, which, ..] = arguments;
    let times = times(accessed, modified, which)?;
    let name = match wasi.descriptors.get(number)? {
        Descriptor::File(open) if open.is_writable() => {
            return Ok(rustix::fs::futimens(&open.file, &Time::stamps(times))?);
        }
        // The kernel would allow it, but this file was judged for reading only.
        Descriptor::File(open) => Name { from: None, path: open.path.clone().ok_or(Errno::BADF)?.into() },
        Descriptor::Folder(_) => wasi.own_name(number)?,
    };
    wasi.order(Call::SetTimes { name, follow: false, times })
}

pub(super) fn list(
    wasi: &mut Wasi,
    memory: &mut Memory,
    [number, to, room, cookie, out, ..]: Args,
) -> Outcome {
    if cookie == 0 || wasi.descriptors.folder(number)?.listing.is_empty() {
        let name = wasi.own_name(number)?;
        let (Reply::Listing(listing), _) = wasi.link.ask(Call::List(name))? else {
            return Err(Errno::IO.into());
        };
        wasi.descriptors.folder(number)?.listing = listing;
    }
    let listing = &wasi.descriptors.folder(number)?.listing;
    let entries = listing.iter().zip(1u64..).skip(usize::try_from(cookie).unwrap_or(usize::MAX));
    let bytes = entries.flat_map(|(entry, next)| {
        let name = entry.name.as_bytes();
        let heading = [next, entry.inode, name.len() as u64 | abi::file_type(entry.mode) << 32];
        heading.into_iter().flat_map(u64::to_le_bytes).chain(name.iter().copied())
    });
    // A full buffer, with its last entry cut off, says that there is more.
    let filled = memory.bytes_mut(to, room)?.iter_mut().zip(bytes).map(|(slot, byte)| *slot = byte).count();
    memory.put_size(out, filled)
}

pub(super) fn read_link(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [folder, at, length, to, room, out, ..] = arguments;
    let name = wasi.name(memory, folder, at, length)?;
    let (Reply::Target(target), _) = wasi.link.ask(Call::ReadLink(name))? else {
        return Err(Errno::IO.into());
    };
    let fitting = target.as_bytes().get(..room as usize).unwrap_or(target.as_bytes());
    memory.put(to, fitting)?;
    memory.put_size(out, fitting.len())
}

pub(super) fn make_folder(wasi: &mut Wasi, memory: &mut Memory, [folder, at, length, ..]: Args) -> Outcome {
    let name = wasi.name(memory, folder, at, length)?;
    wasi.order(Call::MakeFolder(name))
}

pub(super) fn remove_folder(wasi: &mut Wasi, memory: &mut Memory, [folder, at, length, ..]: Args) -> Outcome {
    let name = wasi.name(memory, folder, at, length)?;
    wasi.order(Call::Remove { name, is_folder: true })
}

pub(super) fn remove_file(wasi: &mut Wasi, memory: &mut Memory, [folder, at, length, ..]: Args) -> Outcome {
    let name = wasi.name(memory, folder, at, length)?;
    wasi.order(Call::Remove { name, is_folder: false })
}

pub(super) fn symlink(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [target_at, target_length, folder, at, length, ..] = arguments;
    let name = wasi.name(memory, folder, at, length)?;
    wasi.order(Call::Symlink { target: text(memory, target_at, target_length)?, name })
}

pub(super) fn link(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [old_folder, lookup, old_at, old_length, folder, at, length, ..] = arguments;
    let (old, new) =
        (wasi.name(memory, old_folder, old_at, old_length)?, wasi.name(memory, folder, at, length)?);
    wasi.order(Call::Link { old, new, follow: follows(lookup) })
}

pub(super) fn rename(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    let [old_folder, old_at, old_length, folder, at, length, ..] = arguments;
    let (old, new) =
        (wasi.name(memory, old_folder, old_at, old_length)?, wasi.name(memory, folder, at, length)?);
    if let (Reply::Moved { from, to }, _) = wasi.link.ask(Call::Rename { old, new })? {
        wasi.descriptors.follow_move(from.as_ref(), to.as_ref());
    }
    Ok(())
}
