//! Installing a system-call filter, and answering the calls that it hands to a listener.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use crate::{checked, filter_program, new_descriptor};

/// Once a call has been received, no signal may restart it: it would be made twice.
const WITH_LISTENER: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

fn install_with(program: &[libc::sock_filter], flags: libc::c_ulong) -> Result<i64> {
    let program = filter_program(program)?;
    // SAFETY: `program` points at instructions that outlive the call, and the kernel copies them.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
}

/// Filters the system calls of this thread and all that it starts, for good.
pub fn install(program: &[libc::sock_filter]) -> Result<()> {
    install_with(program, 0).map(drop)
}

/// As [`install`], and returns the descriptor on which handed-over calls arrive. Needs Linux 5.19.
pub fn install_with_listener(program: &[libc::sock_filter]) -> Result<OwnedFd> {
    new_descriptor(install_with(program, WITH_LISTENER)?)
}

/// As [`install_with_listener`], for calls that do no harm if a signal has them made twice. Needs only Linux 5.0.
pub fn install_with_interruptible_listener(program: &[libc::sock_filter]) -> Result<OwnedFd> {
    new_descriptor(install_with(program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?)
}

/// Whether the kernel knows the flags of [`install_with_listener`]. It checks them before it reads the filter.
pub fn offers_listener() -> bool {
    let nothing = std::ptr::null::<libc::sock_fprog>();
    // SAFETY: the kernel rejects the null pointer.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, WITH_LISTENER, nothing)
    }) == Err(Errno::FAULT)
}

/// Whether this thread is under a filter already.
pub fn is_filtered() -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

/// A system call that waits for the listener's answer.
#[derive(Clone, Copy)]
pub struct Notification {
    id: u64,
    /// The caller.
    pub thread: Pid,
    /// The system call.
    pub number: libc::c_long,
    /// Its arguments. What they point to can change at any time.
    pub arguments: [u64; 6],
}

/// The receiving end of a filter.
pub struct Listener(OwnedFd);

impl Listener {
    /// From the descriptor that installing the filter gave.
    pub fn new(descriptor: OwnedFd) -> Self {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // Since Linux 6.6 the caller and the listener can hand one CPU back and forth. Before, it is slower.
        // SAFETY: this request takes its argument by value.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// Private, and each caller pairs `request` with the structure that the kernel expects for it.
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i64> {
        // SAFETY: see above; the kernel stays within that structure.
        let call = || checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) });
        rustix::io::retry_on_intr(call)
    }

    /// Waits for the next call.
    pub fn receive(&self) -> Result<Notification> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)?;
        let thread = Pid::from_raw(call.pid as i32).ok_or(Errno::SRCH)?;
        Ok(Notification { id: call.id, thread, number: call.data.nr.into(), arguments: call.data.args })
    }

    /// Whether the caller still waits, and so whether what was read under its id was really its own.
    pub fn still_waits(&self, call: &Notification) -> bool {
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }).is_ok()
    }

    fn respond(&self, mut response: libc::seccomp_notif_resp) {
        // This fails only when the caller has been killed.
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// Ends the call with `result`, without the kernel making it.
    pub fn answer(&self, call: &Notification, result: Result<i64>) {
        let error = result.err().map_or(0, |error| -error.raw_os_error());
        self.respond(libc::seccomp_notif_resp { id: call.id, val: result.unwrap_or(0), error, flags: 0 });
    }

    /// Lets the kernel make the call, under the caller's other restrictions.
    pub fn pass(&self, call: &Notification) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.respond(libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags });
    }

    /// Gives the caller a copy of `file`, as `number` if there is one, and returns its number there.
    pub fn hand_over(
        &self,
        call: &Notification,
        file: BorrowedFd,
        number: Option<RawFd>,
        close_on_exec: bool,
    ) -> Result<i64> {
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: number.unwrap_or(0) as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
