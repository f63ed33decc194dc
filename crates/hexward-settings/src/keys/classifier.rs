//! The keys under `classifier`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::key::{Key, Role, keys};

keys! {
    // Never from a project's file: it says where commands and an API key are sent.
    /// A language model that can withhold an approval.
    SECOND_OPINION: Endpoint = Key::new("classifier.secondOpinion", Role::Guard).personal();
}

/// For [`Endpoint::timeout_seconds`].
pub const DEFAULT_SECONDS: f64 = 5.0;
/// A host gives up on a hook that takes much longer, and then decides without it.
pub const MOST_SECONDS: f64 = 30.0;

/// Where a language model is asked.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Endpoint {
    /// An OpenAI-compatible endpoint.
    pub url: String,
    /// The model's name there.
    pub model: String,
    /// The variable that holds a bearer token.
    #[schemars(pattern("^[A-Za-z0-9_]*$"))]
    pub api_key_env: Option<String>,
    /// After this long the call asks.
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = MOST_SECONDS, "default" = DEFAULT_SECONDS))]
    pub timeout_seconds: Option<f64>,
}
