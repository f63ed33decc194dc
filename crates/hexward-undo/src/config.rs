//! The settings under `undo`.

use std::time::Duration;

use hexward_settings::keys::Key;
use hexward_settings::keys::undo::{
    DEFAULT_MAX_SIZE_MB, DEFAULT_RETENTION_DAYS, ENABLED, MAX_SIZE_MB, RETENTION_DAYS,
};
use hexward_settings::{Settings, SettingsError};
use serde::de::DeserializeOwned;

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
        Self::of(None, None, None)
    }
}

impl Config {
    /// For each key, the file of the highest rank decides.
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingsError> {
        Ok(Self::of(last(settings, ENABLED)?, last(settings, RETENTION_DAYS)?, last(settings, MAX_SIZE_MB)?))
    }

    fn of(is_enabled: Option<bool>, days: Option<u32>, megabytes: Option<u32>) -> Self {
        Self {
            is_enabled: is_enabled.unwrap_or(true),
            retention: Duration::from_secs(24 * 60 * 60) * days.unwrap_or(DEFAULT_RETENTION_DAYS),
            max_size: u64::from(megabytes.unwrap_or(DEFAULT_MAX_SIZE_MB)) << 20,
        }
    }
}

fn last<T: DeserializeOwned>(settings: &Settings, key: Key<T>) -> Result<Option<T>, SettingsError> {
    Ok(settings
        .sections(key)?
        .into_iter()
        .rfind(|section| !section.is_superseded())
        .map(|section| section.value))
}
