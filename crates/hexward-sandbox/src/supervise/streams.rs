//! A command's three streams, and the relay through which its output reaches the caller's.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};

use hexward_core::redact::Redactor;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::filter::Filter;
use super::hints::Hints;
use crate::Stream;

/// What could be the start of a secret is held back this long before it counts as a prompt.
pub(super) const IDLE: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

pub(super) struct Streams {
    /// The command's ends.
    pub(super) inner: [OwnedFd; 3],
    /// The caller's ends of piped streams.
    pub(super) outer: [Option<File>; 3],
    pub(super) relays: Vec<Relay>,
    /// Where hexward's own lines go.
    pub(super) errors: File,
}

impl Streams {
    pub(super) fn connect(
        [input, output, errors]: [Stream; 3],
        redactor: &dyn Fn() -> Redactor,
    ) -> io::Result<Self> {
        let output_filter = filter_for(&output, rustix::stdio::stdout(), redactor);
        let errors_filter = filter_for(&errors, rustix::stdio::stderr(), redactor);
        let (input, outer_input) = ends(input, rustix::stdio::stdin(), true)?;
        let (mut output, outer_output) = ends(output, rustix::stdio::stdout(), false)?;
        let (mut errors, outer_errors) = ends(errors, rustix::stdio::stderr(), false)?;
        let (own_errors, mut relays) = (errors.try_clone()?.into(), Vec::new());
        let identity = |stream: &OwnedFd| rustix::fs::fstat(stream).map(|found| (found.st_dev, found.st_ino));
        let are_one = identity(&output)? == identity(&errors)?;
        let relays_output = output_filter.is_some();
        if let Some(filter) = output_filter {
            relays.push(Relay::before(&mut output, "standard output", filter)?);
        }
        match errors_filter {
            // One pipe for both keeps their lines in order.
            Some(_) if relays_output && are_one => errors = output.try_clone()?,
            Some(filter) => relays.push(Relay::before(&mut errors, "standard error", filter)?),
            None => {}
        }
        Ok(Self {
            inner: [input, output, errors],
            outer: [outer_input, outer_output, outer_errors],
            relays,
            errors: own_errors,
        })
    }

    pub(super) fn has_terminal(&self) -> bool {
        self.inner.iter().any(|stream| stream.is_terminal())
    }
}

/// The command's end of a stream, numbered above 2, and the caller's if it is piped.
fn ends(stream: Stream, own: BorrowedFd, is_input: bool) -> io::Result<(OwnedFd, Option<File>)> {
    let null = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
    let (inner, outer) = match stream {
        Stream::Inherit | Stream::Redacted | Stream::Data | Stream::Raw => {
            return Ok((own.try_clone_to_owned().or_else(|_| null()?.try_clone())?, None));
        }
        Stream::Null => (null()?, None),
        Stream::Fd(given) => (given, None),
        Stream::Piped | Stream::Watched => {
            let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
            if is_input { (reader, Some(writer.into())) } else { (writer, Some(reader.into())) }
        }
    };
    Ok((rustix::io::fcntl_dupfd_cloexec(inner, 3)?, outer))
}

/// What becomes of output on its way to `own`, if it is relayed. A terminal has a person behind it, and `/dev/null` nobody.
fn filter_for(stream: &Stream, own: BorrowedFd, redactor: &dyn Fn() -> Redactor) -> Option<Filter> {
    if matches!(stream, Stream::Watched) {
        return Some(Filter::Exact);
    }
    let found = rustix::fs::fstat(own).ok()?;
    let kind = FileType::from_raw_mode(found.st_mode);
    let is_device = kind == FileType::CharacterDevice;
    if is_device && (own.is_terminal() || found.st_rdev == rustix::fs::makedev(1, 3)) {
        return None;
    }
    match stream {
        Stream::Redacted if !is_device => Some(Filter::Model(redactor().stream())),
        Stream::Data if matches!(kind, FileType::Fifo | FileType::Socket) => {
            Some(Filter::Pipe(redactor().pipe(), None))
        }
        Stream::Redacted | Stream::Data | Stream::Raw | Stream::Watched => Some(Filter::Exact),
        Stream::Inherit | Stream::Null | Stream::Piped | Stream::Fd(_) => None,
    }
}

/// Copies one pipe to its destination. It gets a thread only once there is output.
pub(super) struct Relay {
    /// Of the stream, for messages.
    name: &'static str,
    flow: Arc<Mutex<Flow>>,
    /// The pipe, until a thread has taken over.
    unattended: Option<Arc<OwnedFd>>,
}

struct Flow {
    /// Both go when either is closed, so that the other side learns of it.
    ends: Option<(Arc<OwnedFd>, File)>,
    filter: Filter,
    /// Why output was lost, other than that its reader had gone.
    fault: Option<io::Error>,
    hints: Option<Arc<Hints>>,
    /// The last line so far, for the hints.
    line: Vec<u8>,
}

impl Relay {
    /// Puts a pipe in the place of `stream`.
    fn before(stream: &mut OwnedFd, name: &'static str, filter: Filter) -> io::Result<Self> {
        let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        let (reader, destination) = (Arc::new(reader), std::mem::replace(stream, writer).into());
        let flow = Flow {
            ends: Some((reader.clone(), destination)),
            filter,
            fault: None,
            hints: None,
            line: Vec::new(),
        };
        Ok(Self { name, flow: Arc::new(Mutex::new(flow)), unattended: Some(reader) })
    }

    /// Has `hints` read all that passes.
    pub(super) fn inform(&self, hints: Arc<Hints>) {
        lock(&self.flow).hints = Some(hints);
    }

    pub(super) fn awaited(&self) -> Option<BorrowedFd<'_>> {
        self.unattended.as_ref().map(|pipe| pipe.as_fd())
    }

    /// Called when the awaited pipe has output, or has ended without any.
    pub(super) fn attend(&mut self, has_output: bool) {
        let (Some(pipe), flow) = (self.unattended.take(), self.flow.clone()) else { return };
        if !has_output || std::thread::Builder::new().spawn(move || copy(&pipe, &flow)).is_err() {
            self.flush();
            lock(&self.flow).ends = None;
        }
    }

    /// Passes on all that has been written so far.
    pub(super) fn flush(&self) {
        let mut flow = lock(&self.flow);
        let mut waiting =
            flow.ends.as_ref().and_then(|(pipe, _)| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0);
        while waiting > 0 {
            waiting = waiting.saturating_sub(flow.pass_on().unwrap_or(u64::MAX));
        }
        let rest = flow.filter.finish();
        flow.write(&rest);
    }

    /// What to tell the user, if the output is not what the command wrote.
    pub(super) fn notice(&self) -> Option<String> {
        lock(&self.flow).filter.owes_notice().then(|| {
            format!(
                "secrets in the command's {} were replaced with [REDACTED]. For the exact text, a person can \
                 redirect it to a file or use `hexward run --raw`.",
                self.name
            )
        })
    }

    /// Why output was lost, if any was.
    pub(super) fn fault(&self) -> Option<String> {
        lock(&self.flow)
            .fault
            .as_ref()
            .map(|cause| format!("cannot write the command's {}: {cause}", self.name))
    }
}

fn lock(flow: &Mutex<Flow>) -> std::sync::MutexGuard<'_, Flow> {
    flow.lock().unwrap_or_else(PoisonError::into_inner)
}

fn copy(pipe: &OwnedFd, flow: &Mutex<Flow>) {
    let mut max_wait = None;
    loop {
        let is_idle = rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], max_wait) == Ok(0);
        let mut flow = lock(flow);
        if is_idle {
            let held = flow.filter.idle();
            flow.write(&held);
        } else {
            flow.pass_on();
        }
        max_wait = (!is_idle || flow.filter.is_waiting()).then_some(&IDLE);
        if flow.ends.is_none() {
            return;
        }
    }
}

impl Flow {
    /// Moves one read's worth, and says how much that was.
    fn pass_on(&mut self) -> Option<u64> {
        let mut buffer = [0; 64 * 1024];
        let length = match rustix::io::read(&self.ends.as_ref()?.0, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            read => read.unwrap_or(0),
        };
        let read = buffer.get(..length)?;
        let clean = if read.is_empty() { self.filter.finish() } else { self.filter.push(read) };
        self.write(&clean);
        self.hints.iter().for_each(|hints| hints.read(&mut self.line, read));
        self.ends.take_if(|_| read.is_empty());
        Some(length as u64).filter(|length| *length > 0)
    }

    fn write(&mut self, mut bytes: &[u8]) {
        while let (false, Some((_, destination))) = (bytes.is_empty(), &mut self.ends) {
            match destination.write(bytes) {
                Ok(written) => bytes = bytes.get(written..).unwrap_or_default(),
                // Node.js leaves its pipes non-blocking.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    let _ = rustix::event::poll(&mut [PollFd::new(destination, PollFlags::OUT)], None);
                }
                Err(error) => {
                    let has_gone = matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset);
                    (self.ends, self.fault) = (None, (!has_gone).then_some(error));
                }
            }
        }
    }
}
