//! The JSON Schema of hexward's own settings files.

use serde_json::Value;

/// The schema, in the dialect of 2020-12.
pub fn schema() -> Value {
    hexward_settings::keys::schema(&[crate::hooks::SETTINGS_KEY.untyped()])
}
