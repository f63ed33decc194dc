//! The operator's `--identity` file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use jsonwebtoken::{Algorithm, AlgorithmFamily};
use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url};

use crate::Error;
use crate::model::{Role, is_name};

/// Claims by name, each with the value that it must have or hold.
pub(super) type Conditions = BTreeMap<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    pub(super) people: Option<PeopleConfig>,
    #[serde(default)]
    pub(super) agents: Vec<AgentsConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct PeopleConfig {
    pub(super) name: String,
    pub(super) issuer: String,
    pub(super) client_id: String,
    pub(super) client_secret_file: Option<PathBuf>,
    pub(super) page_url: String,
    #[serde(default = "default_scopes")]
    pub(super) scopes: Vec<String>,
    #[serde(default = "default_algorithms")]
    pub(super) algorithms: Vec<Algorithm>,
    #[serde(default = "email")]
    pub(super) user_claim: String,
    #[serde(default = "hours::<8>")]
    pub(super) session_seconds: u64,
    pub(super) roles: Vec<RoleRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct AgentsConfig {
    pub(super) name: String,
    pub(super) issuer: String,
    pub(super) audience: String,
    pub(super) jwks_url: Option<String>,
    #[serde(default = "default_algorithms")]
    pub(super) algorithms: Vec<Algorithm>,
    #[serde(default = "sub")]
    pub(super) user_claim: String,
    #[serde(default = "hours::<1>")]
    pub(super) grace_seconds: u64,
    pub(super) tenants: Vec<TenantRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleRule {
    pub(super) claims: Conditions,
    pub(super) tenant: String,
    pub(super) role: Role,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TenantRule {
    pub(super) claims: Conditions,
    pub(super) tenant: String,
}

fn default_scopes() -> Vec<String> {
    vec!["email".into(), "profile".into()]
}

fn default_algorithms() -> Vec<Algorithm> {
    vec![Algorithm::RS256, Algorithm::ES256]
}

fn email() -> String {
    "email".into()
}

fn sub() -> String {
    "sub".into()
}

fn hours<const COUNT: u64>() -> u64 {
    COUNT * 3600
}

impl Config {
    pub(super) fn read(file: &Path) -> Result<Self, Error> {
        let invalid = |why: String| Error::Invalid(format!("{}: {why}", file.display()));
        let text = fs::read_to_string(file).map_err(Error::file(file))?;
        let mut config: Self = serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))?;
        config.check().map_err(invalid)?;
        if let Some(secret) = config.people.as_mut().and_then(|people| people.client_secret_file.as_mut()) {
            *secret = file.parent().unwrap_or(file).join(&secret);
        }
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        let (mut names, mut issuers) = (BTreeSet::new(), BTreeSet::new());
        if let Some(people) = &self.people {
            check_provider(&people.name, &people.issuer, &people.algorithms)?;
            secure_url(&people.page_url)?;
            names.insert(&people.name);
            for RoleRule { claims, tenant, role } in &people.roles {
                check_rule(claims, tenant)?;
                if *role == Role::Agent {
                    return Err("a person's role is approver or admin; agents go under `agents`".into());
                }
            }
        }
        for agents in &self.agents {
            let AgentsConfig { name, issuer, audience, .. } = agents;
            check_provider(name, issuer, &agents.algorithms)?;
            agents.jwks_url.as_deref().map(secure_url).transpose()?;
            agents.tenants.iter().try_for_each(|rule| check_rule(&rule.claims, &rule.tenant))?;
            if !names.insert(name) || !issuers.insert(issuer) {
                return Err(format!(
                    "{name} has the name of another entry, or another agents' issuer; join the two"
                ));
            }
            if self
                .people
                .as_ref()
                .is_some_and(|people| (&people.issuer, &people.client_id) == (issuer, audience))
            {
                return Err(format!(
                    "a person's ID token would pass for an agent of {name}; give it another audience than the clientId"
                ));
            }
        }
        Ok(())
    }
}

fn check_provider(name: &str, issuer: &str, algorithms: &[Algorithm]) -> Result<(), String> {
    if !is_name(name) {
        return Err(format!("{name:?} cannot be a name: use letters, digits, '-', '_' and '.'"));
    }
    if algorithms.is_empty() || algorithms.iter().any(|algorithm| algorithm.family() == AlgorithmFamily::Hmac)
    {
        return Err(format!("the algorithms of {name} must use public keys; list RS256, ES256 or the like"));
    }
    secure_url(issuer).map(drop)
}

fn check_rule(claims: &Conditions, tenant: &str) -> Result<(), String> {
    if !is_name(tenant) {
        return Err(format!("{tenant:?} cannot name a tenant; `hexward tenant list` shows their names"));
    }
    if claims.is_empty() {
        return Err(format!(
            "a rule for {tenant} would let in everyone whom the provider knows; name a claim"
        ));
    }
    match claims.iter().find(|(_, value)| matches!(value, Value::Null | Value::Array(_) | Value::Object(_))) {
        Some((name, _)) => Err(format!("the claim {name} needs one value; write a rule for each")),
        None => Ok(()),
    }
}

/// An address to which secrets may be sent, and from which keys may be taken.
pub(super) fn secure_url(text: &str) -> Result<Url, String> {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let is_secure = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
    Url::parse(text)
        .ok()
        .filter(is_secure)
        .ok_or_else(|| format!("{text:?} must be an https:// address, or on loopback"))
}
