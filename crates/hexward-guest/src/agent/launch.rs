//! A command's first process, from its start to `execve`.
//!
//! Without `unsafe` nothing can run between a fork and an exec, so the agent starts itself again for this. The
//! copy's standard input is a socket: it brings the command, and closes unanswered if the command starts.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut, IsTerminal, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hexward_protocol::guest::{Failure, Process, WRAPPER_FOLDER};
use hexward_sys::privileges;
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};

use super::at;

const SPACE: usize = rustix::cmsg_space!(ScmRights(3));
/// Another command could stop the copy.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What starts the copy, and the socket to it.
pub(super) fn prepare() -> io::Result<(Command, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut copy = Command::new("/proc/self/exe");
    copy.arg("launch").stdin(OwnedFd::from(theirs));
    // The kubelet gives every container the API server's address, and programs take that for a cluster at hand.
    for (name, _) in std::env::vars_os() {
        if ["KUBERNETES_SERVICE_", "KUBERNETES_PORT"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            copy.env_remove(name);
        }
    }
    Ok((copy, ours))
}

/// Tells the copy what to become, and waits until it has.
pub(super) fn order(mut line: UnixStream, process: &Process, streams: [OwnedFd; 3]) -> Result<(), Failure> {
    let mut exchange = || {
        let (mut space, streams) = ([MaybeUninit::uninit(); SPACE], streams.each_ref().map(AsFd::as_fd));
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&streams));
        line.set_read_timeout(Some(TIMEOUT))?;
        line.set_write_timeout(Some(TIMEOUT))?;
        rustix::net::sendmsg(&line, &[IoSlice::new(b" ")], &mut control, SendFlags::NOSIGNAL)?;
        line.write_all(&serde_json::to_vec(process)?)?;
        line.shutdown(std::net::Shutdown::Write)?;
        let mut answer = Vec::new();
        line.read_to_end(&mut answer)?;
        io::Result::Ok(serde_json::from_slice(&answer).ok())
    };
    exchange().map_err(at("start a process"))?.map_or(Ok(()), Err)
}

/// The copy's side. It returns only if the command cannot start.
pub(crate) fn main() -> io::Result<()> {
    let mut line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (process, streams) = receive(&mut line)?;
    let Err(failure) = become_command(&process, &streams);
    line.write_all(&serde_json::to_vec(&failure)?)
}

fn receive(line: &mut UnixStream) -> io::Result<(Process, [OwnedFd; 3])> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&*line, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let Some(RecvAncillaryMessage::ScmRights(streams)) = control.drain().next() else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let streams = streams.collect::<Vec<_>>().try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut text = Vec::new();
    line.read_to_end(&mut text)?;
    Ok((serde_json::from_slice(&text)?, streams))
}

fn become_command(process: &Process, streams: &[OwnedFd; 3]) -> Result<Infallible, Failure> {
    connect(streams).map_err(at("connect the command's streams"))?;
    privileges::drop_all(process.user).map_err(at("give up privileges"))?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(process.umask as _));
    let folder = Path::new(&process.folder);
    std::env::set_current_dir(folder).map_err(at(format_args!("enter {}", folder.display())))?;
    let (program, arguments) = process.arguments.split_first().ok_or(Failure::Program(libc::ENOENT))?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear();
    if let Some(defaults) = &process.defaults {
        command.envs(defaults.iter().cloned()).envs(std::env::vars_os());
        let has_wrappers = defaults.iter().any(|(name, list)| {
            name == "PATH"
                && std::env::split_paths(list).next().is_some_and(|first| first == Path::new(WRAPPER_FOLDER))
        });
        if let Some(images) = std::env::var_os("PATH").filter(|_| has_wrappers) {
            command.env("PATH", [OsStr::new(WRAPPER_FOLDER), &images].join(OsStr::new(":")));
        }
    }
    command.envs(process.environment.iter().cloned());
    privileges::lower_limits(process.cpu_seconds, process.data_limit, process.process_limit)
        .map_err(at("apply the limits"))?;
    let cause = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
    // A folder on PATH that cannot be searched makes a missing program look like a forbidden one.
    let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
    Err(Failure::Program(if cause == libc::EACCES && is_missing(program, path) {
        libc::ENOENT
    } else {
        cause
    }))
}

fn is_missing(program: &OsStr, path: Option<&OsStr>) -> bool {
    !program.as_encoded_bytes().contains(&b'/')
        && !path.into_iter().flat_map(std::env::split_paths).any(|folder| folder.join(program).exists())
}

fn connect(streams @ [input, output, errors]: &[OwnedFd; 3]) -> rustix::io::Result<()> {
    // Older gVisors answer 0, which rustix takes to be impossible.
    fork::setsid().map_err(|_| Errno::PERM)?;
    streams.iter().find(|stream| stream.is_terminal()).map(rustix::process::ioctl_tiocsctty).transpose()?;
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(output)?;
    rustix::stdio::dup2_stderr(errors)
}
