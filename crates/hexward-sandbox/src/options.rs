//! How one command is to be run.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use crate::{CredentialHandle, FsPolicy, Guarantee, NetworkPolicy, Quota, ResourceLimits};

/// Where one of a command's standard streams leads.
#[derive(Debug, Default)]
#[non_exhaustive]
pub enum Stream {
    /// To this process's own.
    #[default]
    Inherit,
    /// To this process's own, with secrets taken out on the way unless that is a terminal.
    Redacted,
    /// To this process's own, as data: only text in a pipe is redacted, only of certain secrets, and with a notice.
    Data,
    /// To this process's own, unchanged. Unlike with `Inherit`, a write that fails is the call's failure.
    Raw,
    /// To `/dev/null`.
    Null,
    /// To a pipe, whose other end the [`Execution`](crate::Execution) holds.
    Piped,
    /// Likewise, but through hexward, which can then explain and record the reads that the sandbox refused.
    /// Keep reading the pipe: the call ends only once all output is in it.
    Watched,
    /// To this descriptor.
    Fd(OwnedFd),
}

/// The choices for one command. By default it inherits the streams and belongs to a longer session.
#[derive(Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) streams: [Stream; 3],
    pub(crate) frame: Option<(String, String)>,
    pub(crate) fs_policy: FsPolicy,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) credentials: Vec<CredentialHandle>,
    pub(crate) network_policy: Option<hexward_core::net::NetworkPolicy>,
    pub(crate) resource_limits: ResourceLimits,
    pub(crate) quota: Option<Arc<Quota>>,
    pub(crate) accepted: Vec<Guarantee>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_long_lived: bool,
    pub(crate) is_only_command: bool,
    pub(crate) background_owner: Option<u32>,
    pub(crate) has_own_terminal: bool,
}

impl RunOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where its standard input comes from.
    pub fn stdin(mut self, stream: Stream) -> Self {
        self.streams[0] = stream;
        self
    }

    /// Where its standard output goes.
    pub fn stdout(mut self, stream: Stream) -> Self {
        self.streams[1] = stream;
        self
    }

    /// Where its standard error goes, and with it the sandbox's explanations.
    pub fn stderr(mut self, stream: Stream) -> Self {
        self.streams[2] = stream;
        self
    }

    /// Has bash run `BEFORE eval 'COMMAND' AFTER`, as a host does to keep its shell's state between calls.
    pub fn frame(self, before: impl Into<String>, after: impl Into<String>) -> Self {
        Self { frame: Some((before.into(), after.into())), ..self }
    }

    /// Gives the command more files than the settings do.
    pub fn fs_policy(self, fs_policy: FsPolicy) -> Self {
        Self { fs_policy, ..self }
    }

    /// For hexward's own adapters: adds to what [`fs_policy`](Self::fs_policy) has given.
    #[doc(hidden)]
    pub fn also_readable(mut self, paths: Vec<std::path::PathBuf>) -> Self {
        self.fs_policy.readable.extend(paths);
        self
    }

    /// Sets a variable, whatever the allow-list says.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Gives the command this stand-in, from [`credentials_request`](crate::SandboxManager::credentials_request).
    pub fn credential(mut self, handle: CredentialHandle) -> Self {
        self.credentials.push(handle);
        self
    }

    /// Gives the command more hosts than the settings do, or none at all.
    pub fn network_policy(self, policy: NetworkPolicy) -> Self {
        Self { network_policy: Some(policy.0), ..self }
    }

    /// Lowers the settings' limits.
    pub fn resource_limits(self, resource_limits: ResourceLimits) -> Self {
        Self { resource_limits, ..self }
    }

    /// For hexward's own service: the command counts against this tenant's quota.
    #[doc(hidden)]
    pub fn quota(self, quota: Arc<Quota>) -> Self {
        Self { quota: Some(quota), ..self }
    }

    /// Runs the command even if the back end cannot enforce this, and records that.
    pub fn accept_weaker(mut self, guarantee: Guarantee) -> Self {
        self.accepted.push(guarantee);
        self
    }

    /// Ends the command after this long, unless the settings end it sooner.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// It is a server, to which the settings' `timeoutSeconds` does not apply.
    pub fn long_lived(self) -> Self {
        Self { is_long_lived: true, ..self }
    }

    /// The session has no other command, so its `/tmp` is kept in memory and goes with it.
    pub fn only_command(self) -> Self {
        Self { is_only_command: true, ..self }
    }

    /// If this process's output goes to a terminal, a model is behind it. The command gets a terminal of its own, whose
    /// output is redacted, and hexward asks nothing there. Only together with [`keep_background`](Self::keep_background).
    pub fn own_terminal(self) -> Self {
        Self { has_own_terminal: true, ..self }
    }

    /// Lets background jobs outlive the command, until the session or the process `owner` ends.
    pub fn keep_background(self, owner: u32) -> Self {
        Self { background_owner: Some(owner), ..self }
    }
}
