//! Signal masks, dispositions and signal descriptors.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Result;
use rustix::process::Signal;

use crate::new_descriptor;

/// A set of signals in the kernel's own form: bit `n - 1` is signal `n`.
#[derive(Clone, Copy)]
pub struct Signals(u64);

impl Signals {
    /// Every signal.
    pub const ALL: Self = Self(u64::MAX);
    /// No signal.
    pub const NONE: Self = Self(0);

    /// These signals.
    pub fn of(signals: &[Signal]) -> Self {
        Self(signals.iter().fold(0, |set, signal| set | 1 << (signal.as_raw() - 1)))
    }

    /// Blocks these signals in the calling thread until the result is dropped.
    pub fn block(self) -> EarlierMask {
        EarlierMask(self.change_mask(libc::SIG_BLOCK))
    }

    /// Lets these signals through in the calling thread until the result is dropped.
    pub fn unblock(self) -> EarlierMask {
        EarlierMask(self.change_mask(libc::SIG_UNBLOCK))
    }

    /// Makes these the only signals that the calling thread blocks.
    pub fn become_mask(self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    fn change_mask(self, how: libc::c_int) -> Self {
        let mut before = 0u64;
        // SAFETY: both sets have the size that is passed.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &self.0, &mut before, size_of::<u64>()) };
        Self(before)
    }
}

/// Restores a thread's signal mask when dropped.
pub struct EarlierMask(Signals);

impl Drop for EarlierMask {
    fn drop(&mut self) {
        self.0.become_mask();
    }
}

/// Stops ignoring the signals that nobody chose to ignore. What the user did choose (`nohup`) stays ignored.
pub fn reset_dispositions() {
    // Rust ignores SIGPIPE, ignoring SIGCHLD would lose exit statuses, and glibc's `posix_spawn` ignores its own two.
    for signal in [libc::SIGPIPE, libc::SIGCHLD, 32, 33] {
        let (default, nothing) = ([0u64; 4], std::ptr::null_mut::<u8>());
        // SAFETY: zeros are the kernel's `struct sigaction` for the default effect, which runs no code of ours.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default, nothing, size_of::<u64>()) };
    }
}

/// One signal that has arrived.
pub struct Arrival {
    /// Which one.
    pub signal: Signal,
    /// Sent by the terminal to its whole foreground group, rather than by a process to this one.
    pub from_terminal: bool,
}

/// Becomes readable when one of a set of blocked signals is pending.
pub struct Inbox(OwnedFd);

impl Inbox {
    /// For signals that are blocked.
    pub fn new(signals: Signals) -> Result<Self> {
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set has the size that is passed.
        new_descriptor(unsafe { libc::syscall(libc::SYS_signalfd4, -1, &signals.0, size_of::<u64>(), flags) })
            .map(Self)
    }

    /// The next signal that has arrived.
    pub fn take(&self) -> Option<Arrival> {
        let mut record = [0u8; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        let [number, _errno, code, ..] = record.as_chunks::<4>().0 else { return None };
        let signal = Signal::from_named_raw(i32::from_ne_bytes(*number))?;
        Some(Arrival { signal, from_terminal: i32::from_ne_bytes(*code) == libc::SI_KERNEL })
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
