//! The keys under `sandbox.docker`.

use serde_json::json;

use super::key::{Key, Role, keys};
use super::sandbox::DEFAULT_KEEP_WARM_SECONDS;

keys! {
    /// The engine's program; by default `docker` on `PATH`, or else `podman`.
    PROGRAM: String = Key::new("sandbox.docker.program", Role::Grant).personal();
    /// The image that commands run in; it is never pulled. Without one they get this machine's programs.
    IMAGE: String = Key::new("sandbox.docker.image", Role::Grant);
    /// How long a session's idle container is kept. With 0, each command gets its own.
    KEEP_WARM: u64 = Key::new("sandbox.docker.keepWarmSeconds", Role::Grant)
        .with_keywords(|| json!({ "default": DEFAULT_KEEP_WARM_SECONDS }));
}
