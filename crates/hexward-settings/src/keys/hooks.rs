//! The key `hooks`. The hook system, which knows the events, gives it its type with [`Key::holding`].

use serde_json::Value;

use super::key::{Key, Role, keys};

keys! {
    /// Commands and endpoints that are called on an event.
    HOOKS: Value = Key::new("hooks", Role::Guard);
}
