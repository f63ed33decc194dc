//! Identities that a provider vouches for: people who sign in by OpenID Connect, and agents that bring a JWT.
//!
//! This module only says who somebody is. `registry` turns that into a stored token, so that all else need not care.

mod claims;
mod config;
mod provider;
mod sign_in;
mod signature;
mod turns;

use std::path::{Path, PathBuf};

use hexward::Places;

use self::claims::Claims;
use self::config::{AgentsConfig, Config};
use self::provider::Provider;
pub(crate) use self::sign_in::{Attempt, Callback, SignIn};
use crate::Error;
use crate::model::{Identity, Role};

/// Why somebody is not let in.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// What they brought does not prove who they are.
    Unproven(String),
    /// It does, and the operator's mapping gives them no role.
    NoRole(String),
    /// The provider does not answer. The text is for the operator.
    Unavailable(String),
}

/// The providers in the operator's `--identity` file. By default there is none.
#[derive(Default)]
pub(crate) struct Providers {
    pub(crate) sign_in: Option<SignIn>,
    agents: Vec<(AgentsConfig, Provider)>,
}

impl Providers {
    /// Asks no provider, so that the service starts while one is down. Also returns the files that it has read.
    pub(crate) fn load(file: &Path, operator: &Places) -> Result<(Self, Vec<PathBuf>), Error> {
        let Config { people, agents } = Config::read(file)?;
        signature::install();
        let secret_file = people.as_ref().and_then(|people| people.client_secret_file.clone());
        let sign_in = people.map(|people| SignIn::new(people, operator)).transpose()?;
        let with_provider = |config: AgentsConfig| {
            let provider =
                Provider::new(&config.issuer, config.jwks_url.clone(), &config.algorithms, operator);
            (config, provider)
        };
        let agents = agents.into_iter().map(with_provider).collect();
        Ok((Self { sign_in, agents }, secret_file.into_iter().chain([file.to_owned()]).collect()))
    }

    pub(crate) fn takes_as_jwt(&self, bearer: &str) -> bool {
        !self.agents.is_empty() && jsonwebtoken::decode_header(bearer).is_ok()
    }

    /// Who the agent is. The identity lasts for the grace beyond its JWT, so that a refresh interrupts nothing.
    pub(crate) fn agent(&self, jwt: &str) -> Result<Identity, Refusal> {
        // Unverified, this only chooses among the operator's providers.
        let claimed: Claims = jsonwebtoken::dangerous::insecure_decode_claims(jwt).unwrap_or_default();
        let found = self.agents.iter().find(|(config, _)| claimed.text("iss") == Some(&config.issuer));
        let (config, provider) = found
            .ok_or_else(|| Refusal::Unproven("its issuer is not one that the operator has named".into()))?;
        let (claims, expires_at) = provider.verify(jwt, &config.audience)?;
        let (user, subject) = claims.account(&config.name, &config.issuer, &config.user_claim)?;
        let rule = config.tenants.iter().find(|rule| claims.meet(&rule.claims));
        let tenant = rule.ok_or_else(|| Refusal::NoRole(user.clone()))?.tenant.clone();
        Ok(Identity {
            tenant,
            user,
            role: Role::Agent,
            subject,
            until: expires_at.after(config.grace_seconds),
        })
    }

    /// Whether somebody could sign in to answer this tenant's asks.
    pub(crate) fn has_approvers_for(&self, tenant: &str) -> bool {
        self.sign_in.as_ref().is_some_and(|sign_in| sign_in.has_roles_in(tenant))
    }
}
