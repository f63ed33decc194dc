//! The settings under `audit`. None is taken from a project, since one trail holds every project's sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hexward_settings::{Settings, SettingsError};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::alert::Burst;

const DEFAULT_RETENTION_DAYS: u32 = 90;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) retention_days: u32,
    pub(crate) append_only: bool,
    pub(crate) burst: Burst,
    pub(crate) destinations: Vec<Destination>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            retention_days: DEFAULT_RETENTION_DAYS,
            append_only: false,
            burst: Burst::default(),
            destinations: Vec::new(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    retention_days: Option<u32>,
    append_only: bool,
    forward: Vec<Destination>,
    alerts: WrittenAlerts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenAlerts {
    webhook: Option<String>,
    denial_burst: Option<Burst>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    Syslog,
    Splunk,
    Otlp,
    /// Gets alerts only.
    Webhook,
}

/// Somewhere that records are sent to.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Destination {
    #[serde(rename = "type")]
    pub(crate) protocol: Protocol,
    pub(crate) url: String,
    pub(crate) token_env: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) max_message_bytes: Option<usize>,
}

impl Destination {
    fn webhook(url: String) -> Self {
        Self {
            protocol: Protocol::Webhook,
            url,
            token_env: None,
            token_file: None,
            headers: BTreeMap::new(),
            ca_file: None,
            max_message_bytes: None,
        }
    }

    fn problem(&self) -> Option<&'static str> {
        let url = Url::parse(&self.url).ok().filter(Url::has_host);
        match (self.protocol, url.as_ref().map(Url::scheme)) {
            _ if self.max_message_bytes.is_some_and(|bytes| bytes < 1024) => {
                Some("`maxMessageBytes` is too small for a header and some text; give 1024 or more")
            }
            (Protocol::Syslog, Some("tcp" | "tls")) => None,
            (Protocol::Syslog, _) => {
                Some("write a syslog server's `url` as tls://HOST:PORT or tcp://HOST:PORT")
            }
            (_, Some("http" | "https")) => None,
            _ => Some("write the address in full, starting with https:// or http://"),
        }
    }
}

impl Config {
    /// Where files differ, the value that keeps or shows more holds; destinations add up.
    pub(crate) fn from_settings(settings: &Settings) -> Result<Self, SettingsError> {
        let (mut retention_days, mut append_only) = (None, false);
        let (mut bursts, mut destinations) = (Vec::new(), Vec::new());
        for mut section in settings.sections::<Written>("audit")? {
            let written = std::mem::take(&mut section.value);
            retention_days = retention_days.max(written.retention_days);
            append_only |= written.append_only;
            if written.alerts.denial_burst.is_some_and(|burst| burst.count == 0 || burst.seconds == 0) {
                return Err(section.error("alerts.denialBurst", "give `count` and `seconds` of 1 or more"));
            }
            bursts.extend(written.alerts.denial_burst);
            let webhook = written.alerts.webhook.map(|url| ("alerts.webhook", Destination::webhook(url)));
            for (key, mut destination) in written.forward.into_iter().map(|to| ("forward", to)).chain(webhook)
            {
                if let Some(problem) = destination.problem() {
                    return Err(section.error(key, problem));
                }
                for file in [&mut destination.token_file, &mut destination.ca_file].into_iter().flatten() {
                    *file = settings.places().home().join(file.strip_prefix("~").unwrap_or(file));
                }
                let is_same = |known: &Destination| {
                    (known.protocol, &known.url) == (destination.protocol, &destination.url)
                };
                destinations.retain(|known| !is_same(known));
                destinations.push(destination);
            }
        }
        Ok(Self {
            retention_days: retention_days.unwrap_or(DEFAULT_RETENTION_DAYS),
            append_only,
            burst: bursts.into_iter().min_by_key(|burst| burst.count).unwrap_or_default(),
            destinations,
        })
    }
}
