//! A program's first moments. A hook call takes about a millisecond, so they count.

use std::os::fd::AsRawFd;
use std::process::ExitCode;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};

/// Linux 5.14 and 6.1 brought these, with the same numbers on every architecture.
const POPULATE_WRITE: libc::c_int = 23;
const COLLAPSE: libc::c_int = 25;
const FIRST_PART: usize = 8 << 20;
/// As much as the C library's first heap holds.
const HEAP: usize = 116 << 10;
const STACK: usize = 40 << 10;
const PAGE: usize = 4 << 10;

/// Makes a function the program's entry, in a crate with `#![no_main]`.
///
/// Rust's own entry also reads `/proc/self/maps` and maps a second stack, only to put a message before the crash
/// of a stack overflow. That is a twentieth of a hook call. Only glibc gives `std` the arguments without it.
#[doc(hidden)]
#[macro_export]
macro_rules! __lean_entry {
    ($start:path) => {
        #[allow(unsafe_code, reason = "it stands in for the entry that Rust would export")]
        // SAFETY: with `no_main` no other symbol has this name, and C may call `main` without its arguments.
        #[unsafe(no_mangle)]
        extern "C" fn main() -> ::std::ffi::c_int {
            $crate::internal::run_as_main($start)
        }
    };
}

/// Does the rest of what Rust's own entry does around `main`.
pub fn run_as_main(main: fn() -> ExitCode) -> ! {
    const PANICKED: u8 = 101;
    read_program_in_large_pieces();
    fill_closed_streams();
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let code = std::panic::catch_unwind(main).ok();
    let status = (0..=u8::MAX).find(|status| Some(ExitCode::from(*status)) == code);
    std::process::exit(status.unwrap_or(PANICKED).into())
}

/// Has the kernel cache this program in pieces of 2 MB, when it next reads it from the disk. Every later start then
/// maps it in a third of the time that single pages take. The build puts the entry point after what a call uses.
fn read_program_in_large_pieces() {
    // SAFETY: this only looks a number up.
    let [first, last] = [libc::AT_PHDR, libc::AT_ENTRY].map(|key| unsafe { libc::getauxval(key) } as usize);
    advise(first, last.saturating_sub(first), libc::MADV_HUGEPAGE);
}

/// Has the kernel move what it has cached of this program's first part, which holds what a call uses, into large pieces.
pub fn gather_program() {
    let Ok(program) = rustix::fs::open(c"/proc/self/exe", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
    else {
        return;
    };
    let (access, number) = (libc::PROT_READ | libc::PROT_EXEC, program.as_raw_fd());
    // SAFETY: the kernel chooses a free place, and nothing reads there.
    let place = unsafe { libc::mmap(std::ptr::null_mut(), FIRST_PART, access, libc::MAP_PRIVATE, number, 0) };
    if place != libc::MAP_FAILED {
        advise(place.addr(), FIRST_PART, COLLAPSE);
        // SAFETY: this is the mapping just made, to which nothing refers.
        unsafe { libc::munmap(place, FIRST_PART) };
    }
}

/// Otherwise the audit log might be opened as standard output.
fn fill_closed_streams() {
    let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let mut streams = streams.map(|stream| PollFd::from_borrowed_fd(stream, PollFlags::empty()));
    let is_known = rustix::event::poll(&mut streams, Some(&Timespec::default())).is_ok();
    for _ in streams.iter().filter(|stream| !is_known || stream.revents().contains(PollFlags::NVAL)) {
        match rustix::fs::open(c"/dev/null", OFlags::RDWR, Mode::empty()) {
            Ok(filler) if filler.as_raw_fd() < 3 => std::mem::forget(filler),
            Ok(_) => {}
            Err(_) => std::process::abort(),
        }
    }
}

/// Gets the heap and stack that a call will need in two steps, and not in a fault for each page. Allocates.
pub fn warm_memory() {
    let heap = std::hint::black_box(Vec::<u8>::with_capacity(HEAP));
    advise(heap.as_ptr().addr(), HEAP, POPULATE_WRITE);
    advise((&raw const heap).addr().saturating_sub(STACK), STACK, POPULATE_WRITE);
}

/// A kernel that declines is only slower.
fn advise(start: usize, length: usize, advice: libc::c_int) {
    // SAFETY: no advice of this module changes a byte, and the kernel checks the addresses itself.
    unsafe { libc::madvise(std::ptr::without_provenance_mut(start / PAGE * PAGE), length, advice) };
}
