//! The key `hooks`.

use super::{Key, Role};

pub(super) const KEYS: &[Key] = &[Key::new("hooks", Role::Guard)];
