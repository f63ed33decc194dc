//! A terminal of the command's own, for a caller whose terminal has a model behind it.

use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};

use hexward_core::redact::RedactingStream;
use hexward_sys::signal::{Inbox, Signals};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions};

use super::streams::IDLE;

const CHUNK: usize = 16 << 10;
/// More than a terminal holds, so that a background job cannot keep the last of the output coming for ever.
const LAST_CHUNKS: usize = 64;

/// The end that this process keeps.
pub(super) struct Outer(OwnedFd);

/// The end that the command gets.
pub(super) struct Inner(OwnedFd);

/// A new terminal with the size and modes of the one at standard output.
pub(super) fn open() -> io::Result<(Outer, Inner)> {
    let outer = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&outer)?;
    rustix::fs::fcntl_setfl(&outer, OFlags::NONBLOCK)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let inner = rustix::fs::open(pty::ptsname(&outer, Vec::new())?.as_c_str(), flags, Mode::empty())?;
    termios::tcsetattr(&inner, OptionalActions::Now, &termios::tcgetattr(stdout())?)?;
    let outer = Outer(outer);
    outer.copy_size();
    Ok((outer, Inner(inner)))
}

impl Inner {
    /// Puts it in the place of this process's terminal. The process must lead a session that has none.
    pub(super) fn adopt(self) -> io::Result<()> {
        rustix::process::ioctl_tiocsctty(&self.0)?;
        if has_keyboard() {
            rustix::stdio::dup2_stdin(&self.0)?;
        }
        if stderr().is_terminal() {
            rustix::stdio::dup2_stderr(&self.0)?;
        }
        Ok(rustix::stdio::dup2_stdout(&self.0)?)
    }
}

impl Outer {
    /// Passes keys in and redacted output out, until `ended` can be read.
    pub(super) fn relay(self, mut redaction: RedactingStream, ended: impl AsFd) -> io::Result<()> {
        let as_found = termios::tcgetattr(stdout())?;
        let mut raw = as_found.clone();
        raw.make_raw();
        termios::tcsetattr(stdout(), OptionalActions::Now, &raw)?;
        let relayed = self.relay_until(&mut redaction, ended);
        for output in std::iter::from_fn(|| read(&self.0)).take(LAST_CHUNKS) {
            show(&redaction.push(&output));
        }
        show(&redaction.finish());
        let _ = termios::tcsetattr(stdout(), OptionalActions::Now, &as_found);
        relayed
    }

    fn relay_until(&self, redaction: &mut RedactingStream, ended: impl AsFd) -> io::Result<()> {
        let resize = Signals::of(&[Signal::WINCH]);
        let (_mask, resized) = (resize.block(), Inbox::new(resize)?);
        let (mut keys, mut has_keyboard, mut may_hold_output) = (Vec::new(), has_keyboard(), false);
        loop {
            let wanted = if keys.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
            let mut events = vec![
                PollFd::new(&ended, PollFlags::IN),
                PollFd::new(&self.0, wanted),
                PollFd::new(&resized, PollFlags::IN),
            ];
            events.extend(
                (has_keyboard && keys.is_empty()).then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN)),
            );
            let ready = match rustix::event::poll(&mut events, may_hold_output.then_some(&IDLE)) {
                Err(Errno::INTR) => continue,
                ready => ready?,
            };
            let flags = |position: usize| events.get(position).map_or(PollFlags::empty(), PollFd::revents);
            if !flags(0).is_empty() || flags(1).contains(PollFlags::HUP) {
                return Ok(());
            }
            if let Some(output) = read(&self.0) {
                show(&redaction.push(&output));
                may_hold_output = true;
            } else if ready == 0 {
                show(&redaction.idle());
                may_hold_output = false;
            }
            if resized.take().is_some() {
                self.copy_size();
            }
            if !flags(3).is_empty() {
                keys = read(stdin()).unwrap_or_default();
                has_keyboard = !keys.is_empty();
            }
            if !keys.is_empty() {
                let written = rustix::io::write(&self.0, &keys).unwrap_or(0);
                keys.drain(..written);
            }
        }
    }

    fn copy_size(&self) {
        let _ = termios::tcgetwinsize(stdout()).and_then(|size| termios::tcsetwinsize(&self.0, size));
    }
}

/// Whether standard input brings keys: from the terminal, or through a pipe from a process that checks them.
fn has_keyboard() -> bool {
    let is_pipe = |found: Stat| FileType::from_raw_mode(found.st_mode) == FileType::Fifo;
    stdin().is_terminal() || rustix::fs::fstat(stdin()).is_ok_and(is_pipe)
}

/// What there is to read, if anything.
fn read(terminal: impl AsFd) -> Option<Vec<u8>> {
    let mut buffer = [0; CHUNK];
    let length = rustix::io::read(terminal, &mut buffer).ok().filter(|length| *length > 0)?;
    buffer.get(..length).map(<[u8]>::to_vec)
}

/// If the caller's terminal has gone, its hang-up ends this process.
fn show(output: &[u8]) {
    let mut terminal = io::stdout().lock();
    let _ = terminal.write_all(output).and_then(|()| terminal.flush());
}
