//! The keys under `audit`. None is taken from a project, since one trail holds every project's sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::key::{Key, Role, keys};

keys! {
    /// How long an ended session is kept.
    RETENTION_DAYS: u32 = Key::new("audit.retentionDays", Role::Guard)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_RETENTION_DAYS }));
    /// Has the file system keep the logs append-only, where hexward has the privilege.
    APPEND_ONLY: bool = Key::new("audit.appendOnly", Role::Guard).personal();
    /// Where records are sent.
    FORWARD: Vec<Destination> = Key::new("audit.forward", Role::Guard).personal();
    /// An address that gets each alert.
    WEBHOOK: String = Key::new("audit.alerts.webhook", Role::Guard).personal();
    /// When denials raise an alert.
    DENIAL_BURST: Burst = Key::new("audit.alerts.denialBurst", Role::Guard).personal();
}

/// For [`RETENTION_DAYS`].
pub const DEFAULT_RETENTION_DAYS: u32 = 90;
/// For [`Destination::max_message_bytes`]: rsyslog cuts a message at 8,096 bytes unless it is told otherwise.
pub const DEFAULT_MESSAGE_BYTES: usize = 8000;
/// Room for a header and some text.
pub const LEAST_MESSAGE_BYTES: usize = 1024;

/// Somewhere that records are sent to.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Destination {
    /// The protocol.
    #[serde(rename = "type")]
    pub protocol: Protocol,
    /// `tcp://` or `tls://` for syslog, and otherwise `https://` or `http://`.
    pub url: String,
    /// The variable that holds the token.
    pub token_env: Option<String>,
    /// The file that holds the token.
    pub token_file: Option<PathBuf>,
    /// Sent with each request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Authorities in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A longer record goes to syslog in parts.
    #[schemars(range(min = LEAST_MESSAGE_BYTES), extend("default" = DEFAULT_MESSAGE_BYTES))]
    pub max_message_bytes: Option<usize>,
}

/// How records are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// RFC 5424 messages.
    Syslog,
    /// Splunk's HTTP Event Collector.
    Splunk,
    /// OpenTelemetry logs over HTTP.
    Otlp,
    /// Gets alerts only.
    Webhook,
}

/// How many denials in how many seconds make a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Burst {
    /// How many denials make a burst.
    #[schemars(range(min = 1))]
    pub count: u16,
    /// Within how many seconds.
    #[schemars(range(min = 1))]
    pub seconds: u32,
}

impl Default for Burst {
    fn default() -> Self {
        Self { count: 10, seconds: 60 }
    }
}
