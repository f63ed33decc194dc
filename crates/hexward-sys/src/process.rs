//! Starting, replacing and reaping processes.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;

use rustix::io::{Errno, Result};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use crate::checked;

fn pid(number: i64) -> Result<Pid> {
    Pid::from_raw(number as i32).ok_or(Errno::SRCH)
}

/// Ends this process, which is a copy, without running anything of the original's.
pub fn exit(status: i32) -> ! {
    // SAFETY: ends the process without running anything of the parent's.
    unsafe { libc::_exit(status) }
}

/// Runs `child` in a copy of this process, made with the `CLONE_*` bits in `flags`.
///
/// Other threads may have held locks at that moment, so `child` must not allocate, free or lock. The copy
/// sends no `SIGCHLD`: the embedding program's own `wait` never sees it, and its id stays ours until [`reap`].
pub fn clone(flags: c_int, child: impl FnOnce() -> i32) -> Result<Pid> {
    let flags = libc::c_ulong::from((flags & !libc::CLONE_VM) as u32);
    // SAFETY: without CLONE_VM the child has its own copy of all memory, and it never returns from here.
    match checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })? {
        0 => exit(child()),
        number => pid(number),
    }
}

/// Has the kernel kill the command when the thread that starts it ends, however that comes about.
pub fn tie_to_this_thread(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;
    let tie = || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(tie) };
}

/// As [`clone`], but `child` may allocate. Fails with `BUSY` if there are other threads.
pub fn clone_alone(flags: c_int, child: impl FnOnce() -> i32) -> Result<Pid> {
    check_alone()?;
    clone(flags, || std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125))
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

/// Runs `child` in a full copy of this process. Fails with `BUSY` if there are other threads. Allocates.
pub fn fork_alone(child: impl FnOnce() -> i32) -> Result<Pid> {
    check_alone()?;
    // SAFETY: this is the only thread, so the copy holds no lock that nobody will release.
    match checked(unsafe { libc::fork() })? {
        0 => exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125)),
        number => pid(number),
    }
}

/// Runs `child` in a new process that borrows this one's memory until it calls [`Image::execute`] or returns.
pub fn spawn(mut child: &mut dyn FnMut() -> i32) -> Result<Pid> {
    #[repr(align(16))]
    struct Stack([MaybeUninit<u8>; 64 * 1024]);

    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: the pointer is the one made below, and its owner sleeps until this process lets go.
        let child = unsafe { &mut *child.cast::<&mut dyn FnMut() -> i32>() };
        exit(child())
    }

    let mut stack = Stack([MaybeUninit::uninit(); _]);
    let top = stack.0.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has a stack of its own, and CLONE_VFORK stops this thread while memory is shared.
    pid(checked(unsafe { libc::clone(enter, top, flags, (&raw mut child).cast()) })?)
}

/// Waits for a process made by [`clone`] or [`fork_alone`] to end.
pub fn reap(child: Pid) {
    // SAFETY: a null status pointer is allowed.
    let wait = || checked(unsafe { libc::waitpid(child.as_raw_pid(), std::ptr::null_mut(), libc::__WALL) });
    while wait() == Err(Errno::INTR) {}
}

/// Closes every descriptor above 2 except those in `kept`, which is sorted.
///
/// Only for a process made by [`clone`], which never returns to the code that owns those descriptors.
pub fn close_all_but(kept: &[RawFd]) -> Result<()> {
    // SAFETY: see above; the owners of these descriptors are never dropped in this process.
    let close =
        |first: u32, last: u32| checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) });
    let mut first = 3;
    for number in kept.iter().map(|number| *number as u32) {
        if number > first {
            close(first, number - 1)?;
        }
        first = first.max(number + 1);
    }
    close(first, u32::MAX).map(drop)
}

/// Closes one descriptor, on the same terms as [`close_all_but`].
pub fn close_in_clone(number: RawFd) {
    // SAFETY: the owner of this descriptor is never dropped in this process.
    unsafe { libc::close(number) };
}

/// Gives the calling thread a umask and working folder of its own.
pub fn own_umask() -> Result<()> {
    // SAFETY: only unsharing the descriptor table could invalidate what other threads own.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }
}

/// Gives this process mounts, a network, IPC and a host name of its own.
pub fn own_namespaces() -> Result<()> {
    let namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    // SAFETY: only unsharing the descriptor table could invalidate what other threads own.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }
}

/// Copies another process's memory at `address` into `buffer`, and says how much was readable.
pub fn read_memory(process: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let here = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let there = libc::iovec { iov_base: address as *mut c_void, iov_len: buffer.len() };
    // SAFETY: the kernel writes only into `buffer`, and checks the other process's address itself.
    let copied = unsafe { libc::process_vm_readv(process.as_raw_pid(), &here, 1, &there, 1, 0) };
    checked(copied as i64).map(|copied| copied as usize)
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

/// Arguments and environment, laid out beforehand so that executing them allocates nothing.
pub struct Image {
    arguments: StringArray,
    environment: StringArray,
}

impl Image {
    /// Allocates.
    pub fn new(arguments: Vec<CString>, environment: Vec<CString>) -> Self {
        Self { arguments: StringArray::new(arguments), environment: StringArray::new(environment) }
    }

    /// Replaces this process with `program`, and returns only to say why it could not.
    pub fn execute(&self, program: &CStr) -> Errno {
        let (arguments, environment) = (self.arguments.pointers.as_ptr(), self.environment.pointers.as_ptr());
        // SAFETY: both arrays end in null and point into strings that `self` owns.
        checked(unsafe { libc::execve(program.as_ptr(), arguments, environment) }).err().unwrap_or(Errno::IO)
    }
}
