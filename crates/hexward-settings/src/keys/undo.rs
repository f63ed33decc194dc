//! The keys under `undo`. None is taken from a project, since one store holds every project's calls.

use super::{Key, Role};

pub(super) const KEYS: &[Key] = &[
    Key::new("undo.enabled", Role::Grant).personal(),
    Key::new("undo.retentionDays", Role::Guard).personal(),
    Key::new("undo.maxSizeMB", Role::Guard).personal(),
];
