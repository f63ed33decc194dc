//! The settings under `audit`.

use std::collections::BTreeMap;

use hexward_settings::keys::audit::{
    APPEND_ONLY, Burst, DEFAULT_RETENTION_DAYS, DENIAL_BURST, FORWARD, LEAST_MESSAGE_BYTES, RETENTION_DAYS,
    WEBHOOK,
};
pub(crate) use hexward_settings::keys::audit::{Destination, Protocol};
use hexward_settings::{Settings, SettingsError};
use url::Url;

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

impl Config {
    /// Where files differ, the value that keeps or shows more holds; destinations add up.
    pub(crate) fn from_settings(settings: &Settings) -> Result<Self, SettingsError> {
        let bursts = settings.sections(DENIAL_BURST)?;
        if let Some(empty) = bursts.iter().find(|burst| burst.value.count == 0 || burst.value.seconds == 0) {
            return Err(empty.error("", "give `count` and `seconds` of 1 or more"));
        }
        Ok(Self {
            retention_days: settings.values(RETENTION_DAYS)?.max().unwrap_or(DEFAULT_RETENTION_DAYS),
            append_only: settings.values(APPEND_ONLY)?.any(|is_on| is_on),
            burst: bursts.iter().map(|burst| burst.value).min_by_key(|burst| burst.count).unwrap_or_default(),
            destinations: destinations(settings)?,
        })
    }
}

/// Of two with one protocol and address, that of the higher-ranking file holds.
fn destinations(settings: &Settings) -> Result<Vec<Destination>, SettingsError> {
    let mut sections = settings.sections(FORWARD)?;
    sections
        .extend(settings.sections(WEBHOOK)?.into_iter().map(|section| section.map(|url| vec![webhook(url)])));
    sections.sort_by_key(|section| section.rank());
    let mut destinations: Vec<Destination> = Vec::new();
    for section in &sections {
        for mut destination in section.value.iter().cloned() {
            if let Some(problem) = problem(&destination) {
                return Err(section.error("", problem));
            }
            for file in [&mut destination.token_file, &mut destination.ca_file].into_iter().flatten() {
                *file = settings.places().home().join(file.strip_prefix("~").unwrap_or(file));
            }
            destinations
                .retain(|known| (known.protocol, &known.url) != (destination.protocol, &destination.url));
            destinations.push(destination);
        }
    }
    Ok(destinations)
}

fn webhook(url: String) -> Destination {
    Destination {
        protocol: Protocol::Webhook,
        url,
        token_env: None,
        token_file: None,
        headers: BTreeMap::new(),
        ca_file: None,
        max_message_bytes: None,
    }
}

fn problem(destination: &Destination) -> Option<&'static str> {
    let url = Url::parse(&destination.url).ok().filter(Url::has_host);
    match (destination.protocol, url.as_ref().map(Url::scheme)) {
        _ if destination.max_message_bytes.is_some_and(|bytes| bytes < LEAST_MESSAGE_BYTES) => {
            Some("`maxMessageBytes` is too small for a header and some text; give 1024 or more")
        }
        (Protocol::Syslog, Some("tcp" | "tls")) => None,
        (Protocol::Syslog, _) => Some("write a syslog server's `url` as tls://HOST:PORT or tcp://HOST:PORT"),
        (_, Some("http" | "https")) => None,
        _ => Some("write the address in full, starting with https:// or http://"),
    }
}
