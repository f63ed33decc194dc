//! The policy by which inputs are decided. None is ever run.

use std::sync::{Arc, LazyLock};

use hexward_core::builtin::Protection;
use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::facts::NoFiles;
use hexward_core::path::{Folders, ResolvedPath};
use hexward_core::permission::{Decision, Evidence, Options, PermissionManager, Source};

const WORKTREE: &str = "/srv/project";

/// The built-in denies and no other rule, on a machine with no files.
pub static EMPTY_POLICY: LazyLock<PermissionManager> = LazyLock::new(|| {
    let home = ResolvedPath::already_real("/home/fuzz");
    let protection = Protection::new(&home, &NoFiles);
    PermissionManager::new(
        Folders::new(home, ResolvedPath::already_real(WORKTREE)),
        protection,
        Options::default(),
    )
});

/// Where fuzzed rules come from.
pub static SOURCE: LazyLock<Arc<Source>> =
    LazyLock::new(|| Arc::new(Source::program(EMPTY_POLICY.folders())));

/// Decides a call in the worktree.
pub fn decide(policy: &PermissionManager, call: &ToolCall, sandboxed: bool) -> Decision {
    let session =
        SessionContext::new("fuzz".parse().expect("it is a valid id"), WORKTREE).with_sandbox(sandboxed);
    policy.check_permission(call, &session, &Evidence::new(&NoFiles))
}
