//! The keys under `sandbox.bubblewrap`.

use super::key::{Key, Role, keys};

keys! {
    /// The `bwrap` program; by default the one on `PATH`.
    PROGRAM: String = Key::new("sandbox.bubblewrap.program", Role::Grant).personal();
}
