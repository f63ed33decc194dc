//! The keys under `classifier`.

use super::{Key, Role};

pub const SECTION: &str = "classifier.secondOpinion";

/// Never from a project's file: it says where commands and an API key are sent.
pub(super) const KEYS: &[Key] = &[Key::new(SECTION, Role::Guard).personal()];
