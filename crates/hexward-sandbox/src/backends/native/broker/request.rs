//! What a handed-over system call asks for, copied once out of the caller's memory.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use hexward_sys::process::read_memory;
use hexward_sys::seccomp::Notification;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::process::Pid;

use crate::backends::native::filter::SYS_FCHMODAT2;

const PAGE: usize = 4096;

/// A path as a call names it: from a folder's descriptor, or from the working folder.
pub(super) struct Named {
    pub(super) from: RawFd,
    pub(super) path: PathBuf,
}

impl Named {
    /// The file behind one of the caller's descriptors, if links are followed.
    pub(super) fn descriptor(number: RawFd) -> Self {
        let entry = if number == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{number}") };
        Self { from: libc::AT_FDCWD, path: format!("/proc/self/{entry}").into() }
    }

    /// The number that [`descriptor`](Self::descriptor) was given.
    pub(super) fn as_descriptor(&self) -> Option<RawFd> {
        self.path.to_str()?.strip_prefix("/proc/self/fd/")?.parse().ok()
    }

    /// A final slash insists on a folder.
    pub(super) fn wants_folder(&self) -> bool {
        self.path.as_os_str().as_bytes().ends_with(b"/")
    }

    /// Whether it is empty or ends in `.` or `..`, and so names no entry that could be made, moved or removed.
    pub(super) fn names_no_entry(&self) -> bool {
        let last =
            self.path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').find(|name| !name.is_empty());
        matches!(last, None | Some(b"." | b".."))
    }

    /// What is meant under `AT_EMPTY_PATH`, and whether a final link is followed.
    fn or_descriptor(self, flags: AtFlags, follow: bool) -> (Self, bool) {
        match flags.contains(AtFlags::EMPTY_PATH) && self.path.as_os_str().is_empty() {
            true => (Self::descriptor(self.from), true),
            false => {
                let follow = follow || self.wants_folder();
                (self, follow)
            }
        }
    }
}

pub(super) enum Request {
    Open(Named, OFlags, Mode),
    Truncate(Named, u64),
    MakeFolder(Named, Mode),
    MakeNode(Named, u32),
    Symlink {
        target: PathBuf,
        link: Named,
    },
    Link {
        old: Named,
        new: Named,
        follow: bool,
    },
    ChangeMode {
        file: Named,
        follow: bool,
        mode: Mode,
    },
    Rename {
        old: Named,
        new: Named,
        flags: RenameFlags,
    },
    Remove(Named, AtFlags),
    Bind(Named),
    /// Makes a folder the one from which names are looked up.
    Enter(Named),
    List {
        number: RawFd,
        address: u64,
        room: usize,
    },
    Umask,
    Close(RawFd),
    Execute,
    Fork,
}

impl Request {
    /// `None` for a call that the kernel may as well answer: it is malformed, or names no file.
    pub(super) fn of(call: &Notification) -> Option<Self> {
        let [a, b, c, d, e, _] = call.arguments;
        let text = |address| read_path(call.thread, address);
        let at = |from: u64, address| Some(Named { from: from as RawFd, path: text(address)? });
        let here = |address| at(libc::AT_FDCWD as u64, address);
        let mode = |bits: u64| Mode::from_bits_truncate(bits as u32 & 0o7777);
        let open_flags = |bits: u64| OFlags::from_bits_retain(bits as u32);
        let at_flags = |bits: u64| AtFlags::from_bits_retain(bits as u32);
        let plain = RenameFlags::empty();
        let link = |old: Named, new, flags: AtFlags| {
            let (old, follow) = old.or_descriptor(flags, flags.contains(AtFlags::SYMLINK_FOLLOW));
            (AtFlags::SYMLINK_FOLLOW | AtFlags::EMPTY_PATH).contains(flags).then_some(Self::Link {
                old,
                new,
                follow,
            })
        };
        let change_mode = |file: Named, bits, flags: AtFlags| {
            let (file, follow) = file.or_descriptor(flags, !flags.contains(AtFlags::SYMLINK_NOFOLLOW));
            Self::ChangeMode { file, follow, mode: mode(bits) }
        };
        let request = match call.number {
            libc::SYS_fchmod => change_mode(Named::descriptor(a as RawFd), b, AtFlags::empty()),
            libc::SYS_fchmodat => change_mode(at(a, b)?, c, AtFlags::empty()),
            SYS_FCHMODAT2 => change_mode(at(a, b)?, c, at_flags(d)),
            libc::SYS_openat => Self::Open(at(a, b)?, open_flags(c), mode(d)),
            libc::SYS_truncate => Self::Truncate(here(a)?, b),
            libc::SYS_mkdirat => Self::MakeFolder(at(a, b)?, mode(c)),
            libc::SYS_mknodat => Self::MakeNode(at(a, b)?, c as u32),
            libc::SYS_symlinkat => Self::Symlink { target: text(a)?, link: at(b, c)? },
            libc::SYS_linkat => link(at(a, b)?, at(c, d)?, at_flags(e))?,
            libc::SYS_renameat => Self::Rename { old: at(a, b)?, new: at(c, d)?, flags: plain },
            libc::SYS_renameat2 => Self::Rename {
                old: at(a, b)?,
                new: at(c, d)?,
                flags: RenameFlags::from_bits_retain(e as u32),
            },
            libc::SYS_unlinkat => Self::Remove(at(a, b)?, at_flags(c)),
            libc::SYS_bind => {
                Self::Bind(Named { from: libc::AT_FDCWD, path: socket_path(call.thread, b, c)? })
            }
            libc::SYS_chdir => Self::Enter(here(a)?),
            libc::SYS_getdents64 => Self::List { number: a as RawFd, address: b, room: c as u32 as usize },
            libc::SYS_umask => Self::Umask,
            libc::SYS_close => Self::Close(a as RawFd),
            libc::SYS_execve | libc::SYS_execveat => Self::Execute,
            libc::SYS_clone => Self::Fork,
            #[cfg(target_arch = "x86_64")]
            old => match old {
                libc::SYS_open => Self::Open(here(a)?, open_flags(b), mode(c)),
                libc::SYS_creat => {
                    Self::Open(here(a)?, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC, mode(b))
                }
                libc::SYS_mkdir => Self::MakeFolder(here(a)?, mode(b)),
                libc::SYS_mknod => Self::MakeNode(here(a)?, b as u32),
                libc::SYS_symlink => Self::Symlink { target: text(a)?, link: here(b)? },
                libc::SYS_link => link(here(a)?, here(b)?, AtFlags::empty())?,
                libc::SYS_chmod => change_mode(here(a)?, b, AtFlags::empty()),
                libc::SYS_rename => Self::Rename { old: here(a)?, new: here(b)?, flags: plain },
                libc::SYS_unlink => Self::Remove(here(a)?, AtFlags::empty()),
                libc::SYS_rmdir => Self::Remove(here(a)?, AtFlags::REMOVEDIR),
                libc::SYS_fork | libc::SYS_vfork => Self::Fork,
                _ => return None,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        };
        request.is_well_formed().then_some(request)
    }

    /// The kernel rejects the others before it looks at any name.
    fn is_well_formed(&self) -> bool {
        match self {
            Self::Open(_, flags, _) if flags.intersects(OFlags::TMPFILE - OFlags::DIRECTORY) => {
                flags.contains(OFlags::TMPFILE)
                    && flags.intersects(OFlags::WRONLY | OFlags::RDWR)
                    && !flags.contains(OFlags::CREATE)
            }
            Self::Truncate(_, length) => i64::try_from(*length).is_ok(),
            Self::MakeNode(_, bits) => {
                let kind = FileType::from_raw_mode(*bits);
                bits & libc::S_IFMT == 0
                    || !matches!(kind, FileType::Directory | FileType::Symlink | FileType::Unknown)
            }
            Self::Symlink { target, .. } => !target.as_os_str().is_empty(),
            Self::Rename { flags, .. } => {
                *flags == RenameFlags::EXCHANGE
                    || (RenameFlags::NOREPLACE | RenameFlags::WHITEOUT).contains(*flags)
            }
            Self::Remove(_, flags) => AtFlags::REMOVEDIR.contains(*flags),
            _ => true,
        }
    }
}

/// Reads in pieces that hold most paths whole, and never into the next page, which need not be mapped.
fn read_path(thread: Pid, mut address: u64) -> Option<PathBuf> {
    let (mut path, mut space) = (Vec::new(), [0; 512]);
    while path.len() < libc::PATH_MAX as usize {
        let room = space.len().min(PAGE - address as usize % PAGE);
        let piece = space.get_mut(..room)?;
        let length = read_memory(thread, address, piece).ok().filter(|length| *length == piece.len())?;
        let end = memchr::memchr(0, piece);
        path.extend(piece.get(..end.unwrap_or(length))?);
        if end.is_some() {
            return (path.len() < libc::PATH_MAX as usize).then(|| OsString::from_vec(path).into());
        }
        address = address.checked_add(length as u64)?;
    }
    None
}

fn socket_path(thread: Pid, address: u64, length: u64) -> Option<PathBuf> {
    let mut space = [0; size_of::<libc::sockaddr_un>()];
    let bytes = space.get_mut(..length as u32 as usize)?;
    read_memory(thread, address, bytes).ok()?;
    let name = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    let name = name.split(|byte| *byte == 0).next().filter(|name| !name.is_empty())?;
    Some(OsString::from_vec(name.to_vec()).into())
}
