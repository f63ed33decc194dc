//! Bearer tokens: `hxw_TENANT_ID_SECRET`, of which only a hash is kept.

use std::fmt;
use std::str::FromStr;

use hexward::audit::Actor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Time, random_hex};
use crate::Error;

const PREFIX: &str = "hxw_";
/// Stands in place of a token's id for what the operator does.
pub(crate) const OPERATOR: &str = "operator";

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Makes calls, and sees its own user's sessions.
    Agent,
    /// Answers asks, and sees all of the tenant's sessions.
    Approver,
    /// Does both, and changes the tenant's rules, hooks and tokens.
    Admin,
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let role =
            [Self::Agent, Self::Approver, Self::Admin].into_iter().find(|role| role.to_string() == name);
        role.ok_or_else(|| Error::Invalid("the roles are agent, approver and admin".into()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Agent => "agent",
            Self::Approver => "approver",
            Self::Admin => "admin",
        })
    }
}

/// All about a token but its secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenInfo {
    /// The name by which records and revocations refer to it.
    pub id: String,
    /// The tenant's name.
    pub tenant: String,
    /// On whose behalf it acts.
    pub user: String,
    /// What it may do.
    pub role: Role,
    /// When it was issued.
    pub issued_at: Time,
    /// The id of the admin's token that issued it, or `operator`.
    pub issued_by: Option<String>,
    /// When it stops working.
    pub expires_at: Time,
    /// When it or one of its issuers was revoked, if that has happened.
    pub revoked_at: Option<Time>,
    /// The account at an identity provider that holds it, or that holds the token from which it descends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
}

/// An account at an identity provider.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Subject {
    /// The provider.
    pub issuer: String,
    /// Its claim `sub`.
    pub id: String,
    /// The claim that names the user.
    pub name: String,
}

impl Subject {
    /// The name counts too, since a provider may give one person another `sub` for each client.
    pub(crate) fn may_be(&self, other: &Self) -> bool {
        (&self.issuer, &self.id) == (&other.issuer, &other.id) || self.name.eq_ignore_ascii_case(&other.name)
    }
}

/// Somebody for whom a provider has vouched, with the place that the operator's mapping gives them.
pub(crate) struct Identity {
    pub(crate) tenant: String,
    pub(crate) user: String,
    pub(crate) role: Role,
    pub(crate) subject: Subject,
    pub(crate) until: Time,
}

impl Identity {
    /// The same for all JWTs of one agent.
    pub(crate) fn token_id(&self) -> String {
        let account = serde_json::json!([self.subject.issuer, self.subject.id, self.subject.name]);
        hexward_env::sha256(account.to_string()).chars().take(32).collect()
    }

    fn info(&self, id: String) -> TokenInfo {
        TokenInfo {
            id,
            tenant: self.tenant.clone(),
            user: self.user.clone(),
            role: self.role,
            issued_at: Time::now(),
            issued_by: Some(OPERATOR.to_owned()),
            expires_at: self.until,
            revoked_at: None,
            subject: Some(self.subject.clone()),
        }
    }
}

impl TokenInfo {
    /// Whether it has neither expired nor been revoked.
    pub fn is_live(&self) -> bool {
        self.revoked_at.is_none() && !self.expires_at.has_passed()
    }

    /// Whether it stands for an agent's JWTs, of which the next can make it live again.
    pub(crate) fn is_for_jwts(&self) -> bool {
        self.is_from_provider() && self.role == Role::Agent
    }

    pub(crate) fn is_sign_in(&self) -> bool {
        self.is_from_provider() && self.role != Role::Agent
    }

    fn is_from_provider(&self) -> bool {
        self.subject.is_some() && self.issued_by.as_deref() == Some(OPERATOR)
    }

    /// Whether its holder may yet make a call.
    pub(crate) fn may_return(&self) -> bool {
        self.is_live() || (self.is_for_jwts() && self.revoked_at.is_none())
    }

    pub(crate) fn actor(&self) -> Actor {
        Actor::new(&self.user).with_tenant(&self.tenant).with_token(&self.id)
    }

    /// Whether it may see what was done on behalf of `user`.
    pub(crate) fn sees(&self, user: &str) -> bool {
        self.role != Role::Agent || self.user == user
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Token {
    pub(crate) info: TokenInfo,
    /// The secret has 256 random bits, so a fast hash is enough.
    sha256: String,
}

impl Token {
    /// The token to store, and its text, which exists only here.
    pub(crate) fn issue(
        tenant: &str,
        issuer: Option<&TokenInfo>,
        user: &str,
        role: Role,
        seconds: u64,
    ) -> Result<(Self, String), Error> {
        if user.trim().is_empty() || user.len() > 128 || user.chars().any(char::is_control) {
            return Err(Error::Invalid("give a user's name of 1 to 128 printable characters".into()));
        }
        let now = Time::now();
        Self::with_secret(TokenInfo {
            id: random_hex::<6>()?,
            tenant: tenant.to_owned(),
            user: user.to_owned(),
            role,
            issued_at: now,
            issued_by: Some(issuer.map_or(OPERATOR, |issuer| &issuer.id).to_owned()),
            expires_at: issuer.iter().map(|issuer| issuer.expires_at).fold(now.after(seconds), Time::min),
            revoked_at: None,
            subject: issuer.and_then(|issuer| issuer.subject.clone()),
        })
    }

    /// The same for a person's browser.
    pub(crate) fn for_sign_in(person: &Identity) -> Result<(Self, String), Error> {
        Self::with_secret(person.info(random_hex::<6>()?))
    }

    /// No text matches it.
    pub(crate) fn for_jwts(agent: &Identity) -> Self {
        Self { info: agent.info(agent.token_id()), sha256: String::new() }
    }

    fn with_secret(info: TokenInfo) -> Result<(Self, String), Error> {
        let text = format!("{PREFIX}{}_{}_{}", info.tenant, info.id, random_hex::<32>()?);
        Ok((Self { info, sha256: hexward_env::sha256(&text) }, text))
    }

    /// Hashes are compared, so the time that this takes tells nothing of the secret.
    pub(crate) fn matches(&self, presented: &PresentedToken<'_>) -> bool {
        self.sha256 == hexward_env::sha256(presented.text)
    }
}

/// A token for the operator's API. It is stored apart from the tenants' tokens, so neither passes for the other.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OperatorToken {
    pub(crate) token: Token,
}

/// Text that has the shape of a token.
pub(crate) struct PresentedToken<'a> {
    pub(crate) tenant: &'a str,
    pub(crate) id: &'a str,
    text: &'a str,
}

impl<'a> PresentedToken<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (tenant, id) = text.strip_prefix(PREFIX)?.rsplit_once('_')?.0.rsplit_once('_')?;
        Some(Self { tenant, id, text })
    }
}
