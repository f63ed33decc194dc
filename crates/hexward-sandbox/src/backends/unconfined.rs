//! A command that the user has listed to run outside the sandbox, and that a person has approved.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use hexward_env::program::{HostProgram, host_variables};
use hexward_sys::signal::Signals;
use rustix::process::{Pid, PidfdFlags, Signal};

use super::interface::{Progress, Readiness, Running};
use crate::SandboxError;
use crate::enforce::saving::Baselines;
use crate::error::{NOT_FOUND, REFUSED};
use crate::execution::Control;
use crate::host_env::HostEnv;

struct Outside {
    child: Child,
    handle: Arc<Handle>,
    has_ended: bool,
    baselines: Option<Baselines>,
}

struct Handle {
    process: OwnedFd,
    /// Its own process group, if it has one.
    group: Option<Pid>,
}

pub(crate) fn start(
    arguments: &[OsString],
    cwd: &Path,
    host_env: HostEnv,
    streams: &[OwnedFd; 3],
    in_foreground: bool,
    shares_terminal: bool,
    baselines: Option<Baselines>,
) -> Result<Box<dyn Running>, SandboxError> {
    let (program, rest) =
        arguments.split_first().ok_or_else(|| SandboxError::failed("no program is named"))?;
    let [input, output, errors] =
        streams.each_ref().map(|stream| stream.try_clone().map_err(SandboxError::at("pass on a stream")));
    let cannot_run = |error: std::io::Error| {
        let status = if error.kind() == std::io::ErrorKind::NotFound { NOT_FOUND } else { REFUSED };
        SandboxError::new(status, format_args!("cannot run {program:?}: {error}"))
    };
    let mut command =
        HostProgram::named_by_person(program, cwd, host_env.places()).map_err(cannot_run)?.command();
    command
        .arg0(program)
        .args(rest)
        .current_dir(cwd)
        .envs(host_variables(host_env.places()))
        .stdin(input?)
        .stdout(output?)
        .stderr(errors?);
    // Only in the foreground does the starting thread stay for as long as the command.
    if in_foreground {
        hexward_sys::process::tie_to_this_thread(&mut command);
    }
    if !shares_terminal {
        command.process_group(0);
    }
    let spawned = {
        let _unblocked = Signals::ALL.unblock();
        command.spawn()
    };
    let child = spawned.map_err(cannot_run)?;
    let pid = Pid::from_child(&child);
    let process = rustix::process::pidfd_open(pid, PidfdFlags::empty())
        .map_err(SandboxError::at("watch the command"))?;
    let handle = Arc::new(Handle { process, group: (!shares_terminal).then_some(pid) });
    Ok(Box::new(Outside { child, handle, has_ended: false, baselines }))
}

impl Control for Handle {
    fn signal(&self, signal: Signal) {
        // The descriptor fails once the process is reaped, and only after that can its number be another's.
        if rustix::process::pidfd_send_signal(&self.process, signal).is_ok()
            && let Some(group) = self.group.filter(|_| signal == Signal::KILL)
        {
            let _ = rustix::process::kill_process_group(group, signal);
        }
    }

    fn signal_all(&self, signal: Signal) {
        self.signal(signal);
    }
}

impl Running for Outside {
    fn ancestor(&self) -> u32 {
        self.child.id()
    }

    fn control(&self) -> Arc<dyn Control> {
        self.handle.clone()
    }

    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>) {
        ([Some(self.handle.process.as_fd()), None], None)
    }

    fn advance(&mut self, [process, _]: [Readiness; 2]) -> Progress {
        if process == Readiness::Quiet {
            return Progress::Going;
        }
        if std::mem::replace(&mut self.has_ended, true) {
            return Progress::Gone;
        }
        let ended = self.child.wait().map_err(SandboxError::at("wait for the command"));
        self.baselines.iter_mut().for_each(Baselines::compare);
        Progress::Ended(
            ended.map(|status| status.code().unwrap_or_else(|| -status.signal().unwrap_or(libc::SIGKILL))),
        )
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        self.handle.signal(Signal::KILL);
        let _ = self.child.wait();
    }
}
