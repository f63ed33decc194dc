//! The tokens that stand for people who have signed in, and for agents that bring a JWT.

use super::Registry;
use super::tokens::about;
use crate::Error;
use crate::model::{Identity, Tenant, Time, Token, TokenInfo};

impl Registry {
    /// Returns the text for the person's cookie.
    pub(crate) fn sign_in(&self, tenant: &Tenant, person: &Identity) -> Result<String, Error> {
        let (token, text) = Token::for_sign_in(person)?;
        Ok(self.issue_as(token.info.actor(), tenant, (token, text))?.1)
    }

    /// The token expires now. Unlike a revocation, this takes back none of the person's answers.
    pub(crate) fn sign_out(&self, tenant: &Tenant, token: &TokenInfo) -> Result<(), Error> {
        self.change_token(tenant, &token.id, |token| token.expires_at = token.expires_at.min(Time::now()))?;
        self.record(tenant, token.actor(), "signed_out", about(token))
    }

    /// The one token of all this agent's JWTs, which lasts as long as the latest of them allows.
    pub(crate) fn token_of_agent(&self, tenant: &Tenant, agent: &Identity) -> Result<TokenInfo, Error> {
        let id = agent.token_id();
        let is_current = |token: &TokenInfo| token.expires_at >= agent.until && token.user == agent.user;
        loop {
            match self.store.get_with_revision::<Token>(&tenant.name, &id)? {
                Some((token, _)) if is_current(&token.info) || token.info.revoked_at.is_some() => {
                    return Ok(token.info);
                }
                Some((mut token, revision)) => {
                    token.info.expires_at = token.info.expires_at.max(agent.until);
                    token.info.user.clone_from(&agent.user);
                    self.store.put(&tenant.name, &token, revision)?;
                }
                None => {
                    let token = Token::for_jwts(agent);
                    self.record(tenant, token.info.actor(), "issued", about(&token.info))?;
                    self.store.insert(&tenant.name, &token)?;
                }
            }
        }
    }

    /// Lets an agent's JWTs in again, after their token was revoked.
    pub fn readmit(&self, tenant: &Tenant, id: &str) -> Result<TokenInfo, Error> {
        let token = self.store.get::<Token>(&tenant.name, id)?.ok_or_else(super::tokens::unknown)?.info;
        if !token.is_for_jwts() {
            return Err(Error::Invalid(
                "only an agent that brings a JWT can be readmitted; issue a new token".into(),
            ));
        }
        self.record(tenant, self.operator_for(tenant), "readmitted", about(&token))?;
        self.change_token(tenant, id, |token| token.revoked_at = None)
    }
}
