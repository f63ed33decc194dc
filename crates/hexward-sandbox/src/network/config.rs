//! `sandbox.network` and `sandbox.credentials`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use hexward_core::net::{HostName, HostPattern, NetworkPolicy, UpstreamProxies, UpstreamProxy};
use hexward_core::permission::{Action, PermissionManager, Source, SourceKind};
use hexward_env::Places;
use hexward_settings::keys::network::{
    ALLOWED_DOMAINS, Addresses, DENIED_DOMAINS, EXPOSE_PORTS, HOSTS, MANAGED_DOMAINS_ONLY, STRICT_ALLOWLIST,
    UPSTREAM_PROXY,
};
use hexward_settings::{Settings, SettingsError};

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
    pub parent: UpstreamProxies,
    pub credentials: Vec<Entry>,
    /// Variables whose real values never enter.
    pub withheld: Vec<String>,
    pub denied_files: Vec<PathBuf>,
}

impl Config {
    pub fn read(settings: &Settings, permissions: &PermissionManager) -> Result<Self, SettingsError> {
        let is_managed = |source: &Source| source.kind() == SourceKind::Managed;
        let managed_only =
            settings.sections(MANAGED_DOMAINS_ONLY)?.iter().any(|it| it.value && is_managed(it.source()));
        let may_list = |source: &Source| !managed_only || is_managed(source);

        let mut config = Self {
            managed_only,
            strict: settings.values(STRICT_ALLOWLIST)?.any(|is_on| is_on) || managed_only,
            expose: settings.values(EXPOSE_PORTS)?.flatten().map(|port| port.get()).collect(),
            parent: hexward_env::http::users_proxies(settings.places()),
            ..Self::default()
        };
        for section in settings.sections(ALLOWED_DOMAINS)?.iter().filter(|it| may_list(it.source())) {
            for text in &section.value {
                match HostPattern::parse(text) {
                    Ok(pattern) => config.policy.allow(pattern, origin("allowedDomains", section.source())),
                    // Claude Code's files are read as they are, and an allow that is left out loosens nothing.
                    Err(_) if is_claudes(section.source()) => {}
                    Err(error) => return Err(section.error("", format!("{error}; correct or remove it"))),
                }
            }
        }
        for section in settings.sections(DENIED_DOMAINS)? {
            for pattern in &section.value {
                config.policy.deny(pattern.clone(), origin("deniedDomains", section.source()));
            }
        }
        for section in settings.sections(UPSTREAM_PROXY)? {
            let advice = || section.error("", "write it as http://HOST:PORT");
            config.parent = UpstreamProxies::only(UpstreamProxy::parse(&section.value).ok_or_else(advice)?);
        }
        for section in settings.sections(HOSTS)?.into_iter().filter(|it| may_list(it.source())) {
            config.hosts.extend(section.value.into_iter().map(|(name, addresses)| match addresses {
                Addresses::One(address) => (name, vec![address]),
                Addresses::Many(addresses) => (name, addresses),
            }));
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

fn is_claudes(source: &Source) -> bool {
    let folder = source.file().and_then(|file| file.parent()?.file_name());
    folder.is_some_and(|folder| folder == ".claude" || folder == "claude-code")
}

fn origin(what: &str, source: &Source) -> String {
    source.file().map_or_else(|| what.into(), |file| format!("{what} in {}", file.display()))
}
