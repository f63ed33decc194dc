//! Copying, replacing and reading processes.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::{Errno, Result};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use crate::checked;

fn pid(number: i64) -> Result<Pid> {
    Pid::from_raw(number as i32).ok_or(Errno::SRCH)
}

/// Runs `child` in a copy of this process, and ends the copy without running anything more of the original's.
fn run_and_exit(child: impl FnOnce() -> i32) -> ! {
    let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125);
    // SAFETY: the call takes no pointers.
    unsafe { libc::_exit(status) }
}

/// Has the kernel kill the command when the thread that starts it ends, however that comes about.
pub fn tie_to_this_thread(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;
    let tie = || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(tie) };
}

/// As [`fork_alone`], but the copy is in new `namespaces`, and is a child of this process's parent.
pub fn clone_as_sibling(namespaces: UnshareFlags, child: impl FnOnce() -> i32) -> Result<Pid> {
    check_alone()?;
    let flags = libc::c_ulong::from(
        (namespaces - UnshareFlags::FILES).bits() & !(libc::CLONE_VM as u32) | libc::CLONE_PARENT as u32,
    );
    // SAFETY: this is the only thread, the child has its own memory and descriptors, and it never returns from here.
    match checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })? {
        0 => run_and_exit(child),
        number => pid(number),
    }
}

/// Moves this process into new `namespaces`.
pub fn enter_new_namespaces(namespaces: UnshareFlags) -> Result<()> {
    // SAFETY: only unsharing the descriptor table could invalidate what other threads own.
    unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }
}

fn check_alone() -> Result<()> {
    // SAFETY: this flag changes nothing. The kernel accepts it only from a process with one thread.
    if checked(unsafe { libc::unshare(libc::CLONE_THREAD) }).is_ok() {
        return Ok(());
    }
    // A system-call filter may have refused it.
    let threads = std::fs::read_dir("/proc/self/task").map_err(|_| Errno::NOENT)?.count();
    if threads == 1 { Ok(()) } else { Err(Errno::BUSY) }
}

/// Runs `child` in a full copy of this process. Fails with `BUSY` if there are other threads.
pub fn fork_alone(child: impl FnOnce() -> i32) -> Result<Pid> {
    check_alone()?;
    // SAFETY: this is the only thread, so the copy holds no lock that nobody will release.
    match checked(unsafe { libc::fork() })? {
        0 => run_and_exit(child),
        number => pid(number),
    }
}

/// Closes every descriptor above 2. Only for the start of a program, or for a copy that uses none again.
pub fn close_inherited() -> Result<()> {
    // SAFETY: see above; no owner is left with a stale number.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// Gives the calling thread a umask and working folder of its own.
pub fn own_umask() -> Result<()> {
    // SAFETY: only unsharing the descriptor table could invalidate what other threads own.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }
}

/// Copies another process's memory at `address` into `buffer`, and says how much was readable.
pub fn read_memory(process: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let here = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let there = libc::iovec { iov_base: address as *mut c_void, iov_len: buffer.len() };
    // SAFETY: the kernel writes only into `buffer`, and checks the other process's address itself.
    let copied = unsafe { libc::process_vm_readv(process.as_raw_pid(), &here, 1, &there, 1, 0) };
    checked(copied as i64).map(|copied| copied as usize)
}

/// The processes below one, parents first. While some exit, others can be missed.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let mut found = vec![ancestor];
    for next in 0.. {
        let Some(parent) = found.get(next) else { break };
        for task in entries(format!("/proc/{parent}/task")) {
            let children = std::fs::read_to_string(task.join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
    }
    found.split_off(1)
}

/// The process at the other end of a Unix socket. `None` if it is in a namespace that this one cannot see.
pub fn peer_of(socket: BorrowedFd) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (value, mut size) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes to `peer`, for which every value is valid.
    checked(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, value, &raw mut size)
    })
    .ok()?;
    u32::try_from(peer.pid).ok().filter(|process| *process != 0)
}

/// The inodes of the sockets that a process has open.
pub fn sockets_of(process: u32) -> impl Iterator<Item = u64> {
    entries(format!("/proc/{process}/fd")).filter_map(|link| {
        std::fs::read_link(link).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}

/// Whether a process has a TCP socket open.
pub fn has_tcp_socket(process: u32) -> bool {
    entries(format!("/proc/{process}/fd")).any(|link| {
        let mut protocol = [0; 32];
        // Following a link to a file could wait for a network file system.
        std::fs::read_link(&link).is_ok_and(|target| target.is_relative())
            && rustix::fs::getxattr(&link, "system.sockprotoname", &mut protocol).is_ok()
            && (protocol.starts_with(b"TCP") || protocol.starts_with(b"MPTCP"))
    })
}

fn entries(folder: String) -> impl Iterator<Item = std::path::PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A null-terminated array of strings, as `execve` takes them.
struct StringArray {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl StringArray {
    fn new(strings: Vec<CString>) -> Self {
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Self { pointers, _strings: strings }
    }
}

/// Arguments and environment, laid out beforehand so that executing them needs no memory under a tight limit.
pub struct Image {
    arguments: StringArray,
    environment: StringArray,
}

impl Image {
    /// Each variable is `NAME=value`.
    pub fn new(arguments: Vec<CString>, environment: Vec<CString>) -> Self {
        Self { arguments: StringArray::new(arguments), environment: StringArray::new(environment) }
    }

    /// Replaces this process with `program`, and returns only to say why it could not.
    #[expect(clippy::disallowed_methods, reason = "Clippy forbids this wrapper in turn")]
    pub fn execute(&self, program: &CStr) -> Errno {
        let (arguments, environment) = (self.arguments.pointers.as_ptr(), self.environment.pointers.as_ptr());
        // SAFETY: both arrays end in null and point into strings that `self` owns.
        checked(unsafe { libc::execve(program.as_ptr(), arguments, environment) }).err().unwrap_or(Errno::IO)
    }
}
