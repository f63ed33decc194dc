//! The key `tools`.

use super::{Key, Role};

/// A description can call a tool read-only, and it can give it effects that rules deny.
pub(super) const KEYS: &[Key] = &[Key::new("tools", Role::Grant)];
