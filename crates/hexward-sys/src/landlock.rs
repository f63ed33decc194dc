//! Landlock's three system calls.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};

use crate::{checked, new_descriptor};

/// The kernel's Landlock version, or 0 if it has none.
pub fn version() -> u32 {
    const ASK_VERSION: u32 = 1;
    const SCOPE_SIGNALS: u64 = 1 << 1;
    let nothing = std::ptr::null::<u8>();
    // SAFETY: with this flag the kernel reads no memory.
    let answer = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, nothing, 0usize, ASK_VERSION) };
    match u32::try_from(answer).unwrap_or(0) {
        // RHEL 9.7 reports 6, but lacks the scope for signals that came with it.
        6 if matches!(Ruleset::new(0, SCOPE_SIGNALS), Err(Errno::INVAL)) => 5,
        version => version,
    }
}

/// Rights that are withheld everywhere except where a rule gives them back.
pub struct Ruleset(OwnedFd);

impl Ruleset {
    /// One that refuses these rights unless a rule allows them.
    pub fn new(file_rights: u64, scopes: u64) -> Result<Self> {
        // struct landlock_ruleset_attr: files, network, scopes. Older kernels accept trailing zeros.
        let request = [file_rights, 0, scopes];
        let size = size_of_val(&request);
        // SAFETY: `request` has the size that is passed.
        new_descriptor(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, &request, size, 0u32) })
            .map(Self)
    }

    /// Allows rights at and below a place.
    pub fn allow(&self, beneath: BorrowedFd, rights: u64) -> Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, i32);
        const PATH_BENEATH: u32 = 1;
        let (ruleset, rule) = (self.0.as_raw_fd(), PathBeneath(rights, beneath.as_raw_fd()));
        // SAFETY: `rule` has the layout of struct landlock_path_beneath_attr.
        checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &rule, 0u32) })
            .map(drop)
    }

    /// Confines the calling thread and all that it starts, for good.
    pub fn enforce(self) -> Result<()> {
        // SAFETY: the call takes no pointers.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), 0u32) })
            .map(drop)
    }
}
