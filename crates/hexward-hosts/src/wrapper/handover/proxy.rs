//! The process that stands for the command in the host's sandbox.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, FlockOperation, Mode, OFlags};
use rustix::stdio::stdout;

use super::pipes::Pipes;
use crate::error::{Error, FAILED};

pub(super) fn run(pipes: &Pipes) -> Result<u8, Error> {
    let mut errors = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let relay = pipe_for_sockets()?;
    let (status, message) = match wake_runner(pipes) {
        Ok(end) => ending(end, relay)?,
        Err(error) => {
            (FAILED, format!("no decided call waits here ({error}); issue the command itself again"))
        }
    };
    if !message.is_empty() {
        writeln!(errors, "hexward: {message}")?;
    }
    Ok(status)
}

/// The runner cannot open another process's socket, so a pipe takes the place of both outputs. Returns it and the socket.
fn pipe_for_sockets() -> io::Result<Option<(PipeReader, File)>> {
    if FileType::from_raw_mode(rustix::fs::fstat(stdout())?.st_mode) != FileType::Socket {
        return Ok(None);
    }
    let (socket, (reader, writer)) = (File::from(stdout().try_clone_to_owned()?), io::pipe()?);
    rustix::fs::fcntl_setfl(&socket, OFlags::empty())?;
    rustix::stdio::dup2_stdout(&writer)?;
    rustix::stdio::dup2_stderr(&writer)?;
    Ok(Some((reader, socket)))
}

/// Returns the pipe `end`.
fn wake_runner(pipes: &Pipes) -> io::Result<File> {
    let open = |path: PathBuf, access| {
        rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).map(File::from)
    };
    let end = open(pipes.end(), OFlags::RDONLY)?;
    rustix::fs::fcntl_lock(&end, FlockOperation::NonBlockingLockShared)?;
    rustix::fs::fcntl_setfl(&end, OFlags::empty())?;
    open(pipes.start(), OFlags::WRONLY)?.write_all(b"!").map(|()| end)
}

/// Waits for the exit status and the message, and passes on the output so far.
fn ending(mut end: File, relay: Option<(PipeReader, File)>) -> io::Result<(u8, String)> {
    if let Some((output, mut socket)) = relay {
        let mut has_ended = false;
        while !has_ended {
            let mut events = [PollFd::new(&end, PollFlags::IN), PollFd::new(&output, PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut events, None))?;
            let [ended, _] = events;
            has_ended = !ended.revents().is_empty();
            let mut waiting = Vec::new();
            (&output).take(rustix::io::ioctl_fionread(&output)?).read_to_end(&mut waiting)?;
            socket.write_all(&waiting)?;
        }
    }
    let mut said = Vec::new();
    end.read_to_end(&mut said)?;
    Ok(match said.split_first() {
        Some((status, message)) => (*status, String::from_utf8_lossy(message).into_owned()),
        None => (FAILED, "the command's runner has died".into()),
    })
}
