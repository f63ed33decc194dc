//! The keys under `undo`. None is taken from a project, since one store holds every project's calls.

use serde_json::json;

use super::key::{Key, Role, keys};

keys! {
    /// Saves what each call changes, so that `hexward undo` can take it back.
    ENABLED: bool = Key::new("undo.enabled", Role::Grant).personal().with_keywords(|| json!({ "default": true }));
    /// How long a call can be taken back.
    RETENTION_DAYS: u32 = Key::new("undo.retentionDays", Role::Guard)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_RETENTION_DAYS }));
    /// How much the store keeps. A change with which one call would save more than this is refused.
    MAX_SIZE_MB: u32 = Key::new("undo.maxSizeMB", Role::Guard)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_MAX_SIZE_MB }));
}

/// For [`RETENTION_DAYS`].
pub const DEFAULT_RETENTION_DAYS: u32 = 14;
/// For [`MAX_SIZE_MB`].
pub const DEFAULT_MAX_SIZE_MB: u32 = 10_240;
