//! `sandbox.network` and `sandbox.credentials`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use hexward_core::net::{Endpoint, HostName, HostPattern, NetworkPolicy};
use hexward_core::permission::{Action, PermissionManager, Source, SourceKind};
use hexward_env::Places;
use hexward_protocol::proxy::ParentProxy;
use hexward_settings::{Settings, SettingsError};
use serde::Deserialize;

use super::credential::{self, Entry};

#[derive(Default)]
pub(super) struct Config {
    pub policy: NetworkPolicy,
    /// Nobody is asked about an unlisted host.
    pub strict: bool,
    /// Only the administrator's list counts: no other file, approval or prompt adds to it.
    pub managed_only: bool,
    pub expose: Vec<u16>,
    pub hosts: BTreeMap<HostName, Vec<IpAddr>>,
    pub parent: Option<ParentProxy>,
    pub credentials: Vec<Entry>,
    /// Variables whose real values never enter.
    pub withheld: Vec<String>,
    pub denied_files: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkSection {
    allowed_domains: Vec<String>,
    denied_domains: Vec<HostPattern>,
    strict_allowlist: bool,
    allow_managed_domains_only: bool,
    expose_ports: Vec<NonZeroU16>,
    hosts: BTreeMap<HostName, Addresses>,
    upstream_proxy: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be an IP address, or a list of them")]
enum Addresses {
    One(IpAddr),
    Many(Vec<IpAddr>),
}

impl Config {
    pub fn read(settings: &Settings, permissions: &PermissionManager) -> Result<Self, SettingsError> {
        let sections = settings.sections::<NetworkSection>("sandbox.network")?;
        let is_managed = |source: &Source| source.kind() == SourceKind::Managed;
        let managed_only =
            sections.iter().any(|it| it.value.allow_managed_domains_only && is_managed(it.source()));
        let may_list = |source: &Source| !managed_only || is_managed(source);

        let mut config = Self { managed_only, strict: managed_only, ..Self::default() };
        for section in &sections {
            let (source, value) = (section.source(), &section.value);
            for text in value.allowed_domains.iter().filter(|_| may_list(source)) {
                match HostPattern::parse(text) {
                    Ok(pattern) => config.policy.allow(pattern, origin("allowedDomains", source)),
                    // Claude Code's files are read as they are, and an allow that is left out loosens nothing.
                    Err(_) if is_claudes(source) => {}
                    Err(error) => {
                        return Err(section.error("allowedDomains", format!("{error}; correct or remove it")));
                    }
                }
            }
            for pattern in &value.denied_domains {
                config.policy.deny(pattern.clone(), origin("deniedDomains", source));
            }
            if let Some(url) = &value.upstream_proxy {
                let advice = || section.error("upstreamProxy", "write it as http://HOST:PORT");
                config.parent = Some(parent_proxy(url).ok_or_else(advice)?);
            }
            config.strict |= value.strict_allowlist;
            config.expose.extend(value.expose_ports.iter().map(|port| port.get()));
            for (name, addresses) in value.hosts.iter().filter(|_| may_list(source)) {
                let addresses = match addresses {
                    Addresses::One(address) => vec![*address],
                    Addresses::Many(addresses) => addresses.clone(),
                };
                config.hosts.insert(name.clone(), addresses);
            }
        }
        let places = settings.places();
        for rule in permissions.rules() {
            let Some(pattern) = rule.domain().and_then(|domain| HostPattern::parse(domain).ok()) else {
                continue;
            };
            match rule.action() {
                Action::Allow if may_list(rule.source()) && may_grant(places, &pattern) => {
                    config.policy.allow(pattern, origin(rule.pattern(), rule.source()))
                }
                Action::Deny => config.policy.deny(pattern, origin(rule.pattern(), rule.source())),
                _ => {}
            }
        }
        credential::read(settings, &mut config)?;
        Ok(config)
    }
}

/// A service's own network lies around it, so there only `allowedDomains` opens an address that is not public.
pub(super) fn may_grant(places: &Places, pattern: &HostPattern) -> bool {
    !(places.is_hosted() && pattern.may_open_inward())
}

fn parent_proxy(text: &str) -> Option<ParentProxy> {
    let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "http")?;
    let decoded = |part: &str| -> String {
        let escaped = part.replace('+', "%2B").replace('&', "%26");
        url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect()
    };
    let login = url.password().map(|password| format!("{}:{}", decoded(url.username()), decoded(password)));
    Some(ParentProxy { endpoint: Endpoint::from_url(text)?, login })
}

fn is_claudes(source: &Source) -> bool {
    let folder = source.file().and_then(|file| file.parent()?.file_name());
    folder.is_some_and(|folder| folder == ".claude" || folder == "claude-code")
}

fn origin(what: &str, source: &Source) -> String {
    source.file().map_or_else(|| what.into(), |file| format!("{what} in {}", file.display()))
}
