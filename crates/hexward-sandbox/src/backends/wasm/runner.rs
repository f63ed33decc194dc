//! The process `hexward-wasm`, from hexward's side: one module, with its calls answered.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus, Stdio};

use hexward_env::Places;
use hexward_env::program::HostProgram;
use hexward_protocol::wasm::{Channel, Ending, Limits, Message, Order, Text, VERSION};
use hexward_sys::signal::Signals;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::files::{Files, Note};

pub(super) const PROGRAM: &str = "hexward-wasm";

/// One module, ready to start.
pub(super) struct Launch<'a> {
    pub(super) module: File,
    pub(super) arguments: &'a [OsString],
    pub(super) environment: &'a mut dyn Iterator<Item = (&'a OsStr, &'a OsStr)>,
    pub(super) limits: Limits,
    pub(super) streams: [BorrowedFd<'a>; 3],
    pub(super) places: &'a Places,
}

/// Dropping it kills the process.
pub(super) struct Runner {
    pub(super) child: Child,
    channel: Channel,
    files: Option<Files>,
}

/// What came of one message.
pub(super) enum Update {
    Nothing,
    MemoryRefused,
    Ended(Ending),
    /// The process went without a word.
    Died(io::Result<ExitStatus>),
}

/// Says why a file is no module, if its first bytes show that.
pub(super) fn vet(module: &File) -> Result<(), &'static str> {
    let mut heading = [0; 8];
    match module.read_exact_at(&mut heading, 0).map(|()| heading) {
        Ok([0, b'a', b's', b'm', _, _, 0, 0]) => Ok(()),
        Ok([0, b'a', b's', b'm', ..]) => Err("it is a WebAssembly component, and not a module"),
        Ok([0x7f, b'E', b'L', b'F', ..]) => Err("it is a Linux program, and not a WebAssembly module"),
        _ => Err("it is not a WebAssembly module"),
    }
}

impl Launch<'_> {
    /// Without `files`, the module has no folder at all.
    pub(super) fn start(self, mut runner: Runner, files: Option<Files>) -> io::Result<Runner> {
        // It holds machine code, so it lies where no agent can write.
        let cache = self.places.state_dir().join("wasm");
        let joined = |(name, value): (&OsStr, &OsStr)| Text::from(&[name, value].join(OsStr::new("=")));
        let order = Order {
            version: VERSION,
            arguments: self.arguments.iter().map(Into::into).collect(),
            environment: self.environment.map(joined).collect(),
            folders: files.iter().flat_map(Files::preopened).collect(),
            cache: hexward_env::files::make_private_folder(&cache).ok().map(|()| cache.into()),
            limits: self.limits,
        };
        let [input, output, errors] = self.streams;
        runner.channel.send(&order, &[self.module.as_fd(), input, output, errors])?;
        runner.files = files;
        Ok(runner)
    }
}

impl Runner {
    /// Starts the process, which then waits for a [`Launch`].
    pub(super) fn spawn(
        program: &HostProgram,
        errors: BorrowedFd,
        shares_terminal: bool,
    ) -> io::Result<Self> {
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let mut command = program.command();
        command.arg("--serve");
        command.stdin(theirs).stdout(Stdio::null()).stderr(errors.try_clone_to_owned()?);
        if !shares_terminal {
            command.process_group(0);
        }
        let _unblocked = Signals::ALL.unblock();
        Ok(Self { child: command.spawn()?, channel: Channel::new(ours), files: None })
    }

    /// Deals with the message that is waiting. `tell` hears what the module should be told the reason for.
    pub(super) fn serve(&mut self, tell: &mut dyn FnMut(Note)) -> Update {
        let answered = match (self.channel.receive_untrusted(), &mut self.files) {
            (Err(Errno::AGAIN), _) => Ok(()),
            (Ok(Message::MemoryRefused), _) => return Update::MemoryRefused,
            (Ok(Message::Ended(ending)), _) => return Update::Ended(ending),
            (Ok(Message::Call(call)), Some(files)) => {
                let (reply, file) = files.answer(call, tell);
                self.channel.send(&reply, file.as_ref().map(OwnedFd::as_fd).as_slice())
            }
            _ => Err(Errno::PROTO),
        };
        if answered.is_ok() {
            return Update::Nothing;
        }
        // A process that is on its way out keeps the status that it has.
        let _ = self.child.kill();
        Update::Died(self.child.wait())
    }
}

impl AsFd for Runner {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
