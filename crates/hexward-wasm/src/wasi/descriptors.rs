//! A module's table of descriptors.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use hexward_protocol::wasm::{Listed, Text};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::Wasi;
use super::abi::{self, Args, Memory, Outcome, rights};

const MOST: usize = 4096;

pub(super) enum Descriptor {
    File(OpenFile),
    Folder(Folder),
}

pub(super) struct OpenFile {
    pub(super) file: OwnedFd,
    /// The name under which hexward judged it. The standard streams have none.
    pub(super) path: Option<PathBuf>,
    /// The module's own view: a stream's real flags are shared with other processes.
    pub(super) flags: OFlags,
    /// A named pipe, from which nothing is read until it has had a writer.
    pub(super) awaits_writer: bool,
}

/// Only a name, so that whatever is reached through it is judged where it stands at that moment.
#[derive(Default)]
pub(super) struct Folder {
    /// `None` for the one that a C library takes for both `/` and the working folder.
    pub(super) path: Option<PathBuf>,
    pub(super) preopened_as: Option<Text>,
    pub(super) listing: Vec<Listed>,
}

pub(super) struct Descriptors(Vec<Option<Descriptor>>);

impl Descriptors {
    pub(super) fn new(streams: [OwnedFd; 3], folders: &[Text]) -> Self {
        let streams = streams.into_iter().zip([OFlags::RDONLY, OFlags::WRONLY, OFlags::WRONLY]);
        let streams = streams.map(|(file, flags)| {
            Descriptor::File(OpenFile { file, path: None, flags, awaits_writer: false })
        });
        let folders = folders.iter().map(|name| {
            let path = Some(PathBuf::from(name.clone())).filter(|path| path.parent().is_some());
            Descriptor::Folder(Folder { path, preopened_as: Some(name.clone()), listing: Vec::new() })
        });
        Self(streams.chain(folders).map(Some).collect())
    }

    fn slot(&mut self, number: u64) -> Result<&mut Option<Descriptor>, Errno> {
        self.0.get_mut(number as usize).filter(|slot| slot.is_some()).ok_or(Errno::BADF)
    }

    pub(super) fn get(&self, number: u64) -> Result<&Descriptor, Errno> {
        self.0.get(number as usize).and_then(Option::as_ref).ok_or(Errno::BADF)
    }

    pub(super) fn file(&self, number: u64) -> Result<&OpenFile, Errno> {
        match self.get(number)? {
            Descriptor::File(file) => Ok(file),
            Descriptor::Folder(_) => Err(Errno::ISDIR),
        }
    }

    pub(super) fn writable(&self, number: u64) -> Result<&OpenFile, Errno> {
        self.file(number).ok().filter(|file| file.is_writable()).ok_or(Errno::BADF)
    }

    pub(super) fn folder(&mut self, number: u64) -> Result<&mut Folder, Errno> {
        match self.slot(number)? {
            Some(Descriptor::Folder(folder)) => Ok(folder),
            _ => Err(Errno::NOTDIR),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MOST && self.0.iter().all(Option::is_some)
    }

    pub(super) fn add(&mut self, descriptor: Descriptor) -> Result<usize, Errno> {
        let number = self.0.iter().position(Option::is_none).unwrap_or(self.0.len());
        if number == self.0.len() && number < MOST {
            self.0.push(None);
        }
        *self.0.get_mut(number).ok_or(Errno::MFILE)? = Some(descriptor);
        Ok(number)
    }

    /// Keeps descriptors with what they were opened on, when that or a folder above it is renamed.
    pub(super) fn follow_move(&mut self, from: &Path, to: &Path) {
        for descriptor in self.0.iter_mut().flatten() {
            let (Descriptor::File(OpenFile { path, .. }) | Descriptor::Folder(Folder { path, .. })) =
                descriptor;
            if let Some(below) = path.as_ref().and_then(|path| path.strip_prefix(from).ok()) {
                *path = Some(to.iter().chain(below).collect());
            }
        }
    }
}

impl OpenFile {
    pub(super) fn is_writable(&self) -> bool {
        self.flags.intersects(OFlags::WRONLY | OFlags::RDWR)
    }
}

pub(super) fn close(wasi: &mut Wasi, _: &mut Memory, [number, ..]: Args) -> Outcome {
    *wasi.descriptors.slot(number)? = None;
    Ok(())
}

pub(super) fn renumber(wasi: &mut Wasi, _: &mut Memory, [from, to, ..]: Args) -> Outcome {
    wasi.descriptors.get(to)?;
    if from != to {
        *wasi.descriptors.slot(to)? = wasi.descriptors.slot(from)?.take();
    }
    Ok(())
}

pub(super) fn describe(wasi: &mut Wasi, memory: &mut Memory, [number, out, ..]: Args) -> Outcome {
    let Descriptor::File(open) = wasi.descriptors.get(number)? else {
        let kind = abi::file_type(FileType::Directory.as_raw_mode());
        return memory.put_words(out, &[kind, rights::ALL & !(rights::READ | rights::WRITE), rights::ALL]);
    };
    let lacks = [
        (open.flags.contains(OFlags::WRONLY), rights::READ),
        (!open.is_writable(), rights::WRITE),
        (true, rights::LIST),
        // A C library knows a terminal as a device that cannot seek.
        (rustix::termios::isatty(&open.file), rights::SEEK_AND_TELL),
    ];
    let held = lacks.iter().filter(|(lacks, _)| *lacks).fold(rights::ALL, |held, (_, right)| held & !right);
    let flags = abi::DESCRIPTOR_FLAGS
        .iter()
        .rev()
        .fold(0, |bits, flag| bits << 1 | u64::from(open.flags.contains(*flag)));
    memory.put_words(out, &[abi::file_type(rustix::fs::fstat(&open.file)?.st_mode) | flags << 16, held, 0])
}

pub(super) fn set_flags(wasi: &mut Wasi, _: &mut Memory, [number, bits, ..]: Args) -> Outcome {
    let Some(Descriptor::File(open)) = wasi.descriptors.slot(number)? else { return Ok(()) };
    let changeable = OFlags::APPEND | OFlags::NONBLOCK;
    let flags = (open.flags - changeable) | (abi::flags(bits, &abi::DESCRIPTOR_FLAGS) & changeable);
    if open.path.is_some() {
        rustix::fs::fcntl_setfl(&open.file, flags)?;
    }
    open.flags = flags;
    Ok(())
}

fn preopened_as(wasi: &Wasi, number: u64) -> Result<&[u8], Errno> {
    match wasi.descriptors.get(number)? {
        Descriptor::Folder(Folder { preopened_as: Some(name), .. }) => Ok(name.as_bytes()),
        _ => Err(Errno::BADF),
    }
}

pub(super) fn preopened(wasi: &mut Wasi, memory: &mut Memory, [number, out, ..]: Args) -> Outcome {
    memory.put_words(out, &[(preopened_as(wasi, number)?.len() as u64) << 32])
}

pub(super) fn preopened_name(wasi: &mut Wasi, memory: &mut Memory, [number, out, room, ..]: Args) -> Outcome {
    let name = preopened_as(wasi, number)?;
    if name.len() as u64 > room { Err(Errno::NAMETOOLONG.into()) } else { memory.put(out, name) }
}

/// Preview 1 cannot make a socket, and the module is given none.
pub(super) fn no_socket(wasi: &mut Wasi, _: &mut Memory, [number, ..]: Args) -> Outcome {
    wasi.descriptors.get(number)?;
    Err(Errno::NOTSOCK.into())
}
