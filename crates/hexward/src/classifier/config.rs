//! The settings of the second opinion.

use std::time::Duration;

use hexward_settings::keys::classifier::{DEFAULT_SECONDS, Endpoint, MOST_SECONDS};
use hexward_settings::{Section, SettingsError};
use url::{Host, Url};

#[derive(Debug)]
pub(super) struct Config {
    /// Ends in `/chat/completions`.
    pub(super) url: Url,
    pub(super) model: String,
    pub(super) api_key_variable: Option<String>,
    pub(super) timeout: Duration,
}

impl Config {
    pub(super) fn of(section: &Section<'_, Endpoint>) -> Result<Self, SettingsError> {
        let written = &section.value;
        let url = completions_url(&written.url).ok_or_else(|| {
            section.error(
                "url",
                "write an http or https address with no password, such as http://127.0.0.1:8080/v1",
            )
        })?;
        let seconds = written.timeout_seconds.unwrap_or(DEFAULT_SECONDS);
        if !(seconds > 0.0 && seconds <= MOST_SECONDS) {
            return Err(
                section.error("timeoutSeconds", format!("write a number above 0 and up to {MOST_SECONDS}"))
            );
        }
        let is_name = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !written.api_key_env.iter().all(is_name) {
            return Err(
                section.error("apiKeyEnv", "write the name of the variable that holds the key, not the key")
            );
        }
        let config = Self {
            url,
            model: written.model.clone(),
            api_key_variable: written.api_key_env.clone(),
            timeout: Duration::from_secs_f64(seconds),
        };
        if config.api_key_variable.is_some() && config.url.scheme() == "http" && !config.is_local() {
            return Err(section.error("url", "the API key would cross the network in the clear; use https"));
        }
        Ok(config)
    }

    pub(super) fn is_local(&self) -> bool {
        match self.url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }
}

/// People write either the base address that client libraries take, or the whole one.
fn completions_url(written: &str) -> Option<Url> {
    let mut url = Url::parse(written).ok()?;
    if !matches!(url.scheme(), "http" | "https") || url.password().is_some() {
        return None;
    }
    let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    let path = format!("{}/chat/completions", if base.is_empty() { "/v1" } else { base });
    url.set_path(&path);
    Some(url)
}
