//! The permission and security layer for AI agents.
//!
//! A [`Guard`] decides each tool call by one policy, runs commands in a sandbox built from that policy, and
//! records all of it.
//!
//! ```no_run
//! let guard = hexward::Guard::builder().cwd("my-project").open()?;
//! println!("{}", guard.bash("cargo test")?.stdout);
//! # Ok::<(), hexward::Error>(())
//! ```
//!
//! What the manual's `api.txt` lists follows semantic versioning. The other methods on these pages serve hexward's own
//! programs, and any release may change them, as it may the crates of the single layers.

#[doc(hidden)]
pub mod capture;
mod classifier;
mod error;
mod guard;
pub mod hooks;
mod schema;

pub use error::Error;
pub use guard::{BashOutput, Builder, Checker, Guard, PermissionManager, PermissionRule, Ruling};
pub use hexward_audit::Permit;
pub use hexward_core::call::{InvalidSessionId, SessionContext, SessionId, ToolCall};
pub use hexward_core::permission::{Action, Answer, Decision, Mode};
pub use hexward_env::{Places, PlacesError};
pub use schema::schema;

/// Layer 1: the parts of rules and decisions.
///
/// The [`PermissionManager`] holds the rules, and answers with a [`Decision`].
pub mod permission {
    pub use hexward_core::permission::{Approver, ChainStep, Level, Needs, RuleError, Scope, UnknownMode};
}

/// Layer 4: running a permitted command in a sandbox that is built from the same policy.
pub mod sandbox {
    pub use hexward_sandbox::{
        Access, CommandValidation, CredentialHandle, Execution, Exit, FsPolicy, Guarantee, HostError,
        NetworkPolicy, Output, PathValidation, ResourceLimits, RunOptions, SandboxError, SandboxManager,
        Stream,
    };
}

/// Layer 5: the audit log. A session is its log: a hash chain of records whose head is signed.
///
/// [`AuditLog`](audit::AuditLog) writes one session. [`Trail`](audit::Trail) reads and verifies them all.
pub mod audit {
    pub use hexward_audit::{
        Actor, Alert, AlertKind, AuditError, AuditLog, Event, Fault, Filter, Finding, Layer, PublicKey,
        Reader, Record, Trail, Verification, Verify,
    };
}

/// What calls have changed, and taking it back. See [`Guard::changes`] and [`Guard::undo`].
pub mod undo {
    pub use hexward_undo::{
        Action, Call, ChangeKind, ChangedFile, Conflict, FileKind, Outcome, Plan, Record, Selection, Step,
        Summary, Target, UndoError,
    };
}

/// What hexward has to say about settings files.
pub mod settings {
    pub use hexward_settings::{Notice, NoticeKind, SettingsError};
}
