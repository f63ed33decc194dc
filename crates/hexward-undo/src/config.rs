//! The settings under `undo`.

use std::time::Duration;

/// Whether calls are recorded, and how much is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// If not, a recording saves nothing.
    pub is_enabled: bool,
    /// How long a call is kept.
    pub retention: Duration,
    /// The most bytes that the store keeps, and so the most that one call may save.
    pub max_size: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { is_enabled: true, retention: Duration::from_secs(14 * 24 * 60 * 60), max_size: 10_240 << 20 }
    }
}
