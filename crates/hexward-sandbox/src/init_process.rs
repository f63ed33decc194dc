//! A `hexward-init` process, until it has been told what to do.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use hexward_env::program::HostProgram;
use hexward_protocol::init::{Channel, Outgoing, Request, VERSION};
use hexward_sys::signal::Signals;

pub(crate) const PROGRAM: &str = "hexward-init";

/// The program, running and waiting for its request. It has made nothing yet, and dropping this ends it.
pub(crate) struct IdleInit(Option<(Child, Channel)>);

impl IdleInit {
    /// The program gets no variables, no arguments, and none of this process's streams.
    pub(crate) fn spawn(program: &HostProgram) -> io::Result<Self> {
        let (channel, theirs) = Channel::pair()?;
        // From its first instruction on, a Ctrl-C that is meant for the command must not end it.
        let _blocked = Signals::ALL.block();
        let mut command = program.command();
        // The session's commands see this name, and `pkill -f` must not find a folder in it.
        command.arg0(PROGRAM);
        let child =
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self(Some((child, channel))))
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.0.as_ref().map(|(child, _)| child.id())
    }

    /// Sends the request. The caller then has the process to wait for.
    pub(crate) fn request(
        mut self,
        request: &Request,
        descriptors: &Outgoing,
    ) -> io::Result<(Child, Channel)> {
        if let Some((_, channel)) = &self.0 {
            channel.send(&(VERSION, request), descriptors.all())?;
        }
        self.0.take().ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }
}

impl Drop for IdleInit {
    fn drop(&mut self) {
        if let Some((mut child, channel)) = self.0.take() {
            channel.hang_up();
            let _ = child.wait();
        }
    }
}
