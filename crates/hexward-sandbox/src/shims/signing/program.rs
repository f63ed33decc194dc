//! Runs the user's signing program outside the sandbox.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use hexward_env::Places;
use hexward_env::program::{HostProgram, host_variables};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};
use tempfile::TempDir;

/// Long enough to touch a security key, or to answer a dialogue.
const TIMEOUT: Timespec = Timespec { tv_sec: 120, tv_nsec: 0 };

/// The work for one request, with a folder that no command reaches.
pub(super) struct Run<'a> {
    places: &'a Places,
    client: &'a UnixStream,
    folder: TempDir,
}

impl<'a> Run<'a> {
    pub(super) fn new(places: &'a Places, client: &'a UnixStream) -> Result<Self, String> {
        let folder = TempDir::new_in(places.state_dir().join("shims")).map_err(|error| error.to_string())?;
        Ok(Self { places, client, folder })
    }

    pub(super) fn file(&self, name: &str, content: &[u8]) -> Result<PathBuf, String> {
        let path = self.folder.path().join(name);
        fs::write(&path, content).map(|()| path).map_err(|error| error.to_string())
    }

    /// As [`program`](Self::program), for one that obeys the configuration in the user's keyring.
    pub(super) fn gnupg(&self, name: &Path, arguments: &[&str], input: &[u8]) -> Result<Output, String> {
        let keyring =
            self.places.var("GNUPGHOME").map_or_else(|| self.places.home().join(".gnupg"), PathBuf::from);
        match self.places.writable_folders().holder_of(&keyring) {
            None => self.program(name, arguments, input),
            Some(folder) => Err(format!(
                "commands can write {}, which holds the keyring. Ask a person to move that.",
                folder.display()
            )),
        }
    }

    pub(super) fn program(
        &self,
        name: impl AsRef<Path>,
        arguments: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Output, String> {
        let (input, [stdout, stderr]) =
            (self.file("input", input)?, ["out", "err"].map(|name| self.folder.path().join(name)));
        let running = || {
            let mut command = HostProgram::find(&name, self.places)?.command();
            // Such a variable could name a helper or a library, as `SSH_ASKPASS` does.
            let is_steerable = |value: &OsStr| {
                Path::new(value).is_absolute()
                    && self.places.writable_folders().holder_of(value.as_ref()).is_some()
            };
            command
                .args(arguments)
                .envs(host_variables(self.places).into_iter().filter(|(_, value)| !is_steerable(value)));
            // The command can read the terminal too, so no passphrase is asked for there.
            command.env_remove("GPG_TTY").env("SSH_ASKPASS_REQUIRE", "force").process_group(0);
            command.stdin(File::open(input)?).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
            hexward_sys::process::tie_to_this_thread(&mut command);
            let mut child = command.spawn()?;
            let has_ended = self.wait_for(Pid::from_child(&child));
            if !matches!(has_ended, Ok(true)) {
                let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
            }
            let status = child.wait()?;
            match has_ended? {
                true => Ok(Output { status, stdout: fs::read(&stdout)?, stderr: fs::read(&stderr)? }),
                false => {
                    Err(io::Error::other("the signing program did not answer. A person can unlock the key."))
                }
            }
        };
        running().map_err(|error: io::Error| error.to_string())
    }

    /// False if the time is up, or the shim has gone.
    fn wait_for(&self, child: Pid) -> io::Result<bool> {
        let child = rustix::process::pidfd_open(child, PidfdFlags::empty())?;
        let mut events = [PollFd::new(&child, PollFlags::IN), PollFd::new(self.client, PollFlags::empty())];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut events, Some(&TIMEOUT)))?;
        let [ended, _] = events;
        Ok(!ended.revents().is_empty())
    }
}
