//! What the sandbox has to do with hooks: the events that it raises, and the modules that it runs for them.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;

use hexward_core::call::SessionContext;
use serde_json::Value;

use crate::error::SandboxError;

/// The most that a hook may write.
pub const MAX_ANSWER_BYTES: u64 = 64 << 20;

/// An event of the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    /// A command is about to start. It can be refused.
    PreSandboxExec,
    /// A command has ended.
    PostSandboxExec,
    /// A command could not start.
    SandboxError,
    /// A command is about to get a credential. It can be refused.
    CredentialRequest,
}

/// What the hooks of an event came to.
#[derive(Debug)]
pub struct HookReply {
    /// Which hook refused and why, if one did.
    pub refusal: Option<String>,
    /// The payload as the last hook left it.
    pub payload: Value,
}

/// Whoever runs the hooks.
pub trait Hooks: Send + Sync {
    /// Runs those of one event.
    fn raise(
        &self,
        event: HookEvent,
        payload: Value,
        session: &SessionContext,
    ) -> Result<HookReply, SandboxError>;
}

/// A WebAssembly module that is a hook, with all that it is given.
#[derive(Debug)]
pub struct HookModule {
    /// Its file.
    pub path: PathBuf,
    /// Its name, and its arguments.
    pub arguments: Vec<OsString>,
    /// Its whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The only folders that it sees, each with whether it may write there.
    pub folders: Vec<(PathBuf, bool)>,
    /// About how many instructions it may execute.
    pub fuel: Option<NonZeroU64>,
    /// How much memory it may take.
    pub memory_mb: NonZeroU64,
}
