//! Issuing, listing and revoking tokens.

use hexward::audit::{Actor, Event, Layer};
use serde_json::{Value, json};

use super::{Lineage, Registry, administration};
use crate::Error;
use crate::model::{Role, Tenant, Time, Token, TokenInfo};

impl Registry {
    /// Issues a token as the operator. Its text is returned once, and stored nowhere.
    pub fn issue(
        &self,
        tenant: &Tenant,
        user: &str,
        role: Role,
        seconds: u64,
    ) -> Result<(TokenInfo, String), Error> {
        self.issue_as(
            self.operator_for(tenant),
            tenant,
            Token::issue(&tenant.name, None, user, role, seconds)?,
        )
    }

    /// Revokes a token as the operator. All that descend from it stop working too. Their commands are killed and
    /// their asks withdrawn.
    pub fn revoke(&self, tenant: &Tenant, id: &str) -> Result<TokenInfo, Error> {
        self.revoke_as(self.operator_for(tenant), tenant, id)
    }

    /// All that were issued, the oldest first. Those from an identity provider are forgotten a day after their end.
    pub fn tokens(&self, tenant: &Tenant) -> Result<Vec<TokenInfo>, Error> {
        let mut tokens: Vec<_> = self.lineages(tenant)?.into_iter().map(|lineage| lineage.token).collect();
        tokens.sort_by_key(|token| token.issued_at);
        Ok(tokens)
    }

    pub(crate) fn issue_as(
        &self,
        by: Actor,
        tenant: &Tenant,
        (token, text): (Token, String),
    ) -> Result<(TokenInfo, String), Error> {
        self.record(tenant, by, "issued", about(&token.info))?;
        if !self.store.insert(&tenant.name, &token)? {
            return Err(Error::Invalid("the new token's id is taken; try again".into()));
        }
        Ok((token.info, text))
    }

    pub(crate) fn revoke_as(&self, by: Actor, tenant: &Tenant, id: &str) -> Result<TokenInfo, Error> {
        self.change_token(tenant, id, |token| token.revoked_at = token.revoked_at.or(Some(Time::now())))?;

        // Recorded afterwards, since a full disk must not keep a stolen token alive.
        let (all, log) = (self.lineages(tenant)?, self.log(tenant, &administration(), by)?);
        let revoked = &all.iter().find(|lineage| lineage.token.id == id).ok_or_else(unknown)?.token;
        let falls_with_it = |Lineage { token, issuers }: &&Lineage| {
            issuers.contains(&revoked.id) && token.revoked_at == revoked.revoked_at
        };
        for token in
            [revoked].into_iter().chain(all.iter().filter(falls_with_it).map(|lineage| &lineage.token))
        {
            log.append(Event::new(Layer::Settings, "revoked", about(token))).map_err(Error::guard)?;
        }
        Ok(revoked.clone())
    }

    pub(super) fn change_token(
        &self,
        tenant: &Tenant,
        id: &str,
        change: impl Fn(&mut TokenInfo),
    ) -> Result<TokenInfo, Error> {
        let changed = self.store.update(&tenant.name, id, |mut token: Token| {
            change(&mut token.info);
            Ok::<_, Error>(token)
        });
        Ok(changed?.ok_or_else(unknown)?.info)
    }
}

pub(super) fn unknown() -> Error {
    Error::Unknown("there is no such token; list them to find its id".into())
}

pub(super) fn about(token: &TokenInfo) -> Value {
    let mut about = json!({ "kind": "token", "name": token.id, "user": token.user, "role": token.role, "issued_by": token.issued_by, "expires_at": token.expires_at });
    if let Some((fields, subject)) = about.as_object_mut().zip(token.subject.as_ref()) {
        fields.insert("subject".into(), json!(subject));
    }
    about
}
