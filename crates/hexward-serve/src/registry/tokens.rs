//! Issuing, listing, revoking and forgetting tokens.

use std::collections::HashSet;

use hexward::audit::{Actor, Event, Layer};
use serde_json::{Value, json};

use super::{Lineage, Registry, administration};
use crate::Error;
use crate::model::{OPERATOR, Role, Session, Tenant, Time, Token, TokenInfo};

/// For so long after its end, a token is still listed, and an agent that brings a JWT finds its sessions again.
const KEEP_SECONDS: u64 = 86_400;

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

    /// The oldest first. Only those that the operator issued stay for ever after their end.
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

    /// Admins and sign-ins add tokens without bound, and the log keeps them all.
    pub(crate) fn forget_ended_tokens(&self, tenant: &Tenant) -> Result<(), Error> {
        // A yes that can still be used needs the token of its approver.
        let grace = KEEP_SECONDS.saturating_add(tenant.profile.approval_seconds);
        let (all, sessions) = (self.lineages(tenant)?, self.store.list::<Session>(&tenant.name)?);
        let is_needed = |Lineage { token, .. }: &&Lineage| {
            let end = token.revoked_at.map_or(token.expires_at, |revoked| revoked.min(token.expires_at));
            // Its issuers must not come to review the changes that it may have made there.
            let could_use = |session: &Session| {
                session.user == token.user
                    && session.opened_at <= end
                    && session.ended_at.is_none_or(|ended| token.issued_at <= ended)
            };
            let has_purpose = match token.is_for_jwts() {
                // It keeps a revoked agent out.
                true => token.revoked_at.is_some(),
                false if token.subject.is_none() && token.issued_by.as_deref() == Some(OPERATOR) => true,
                false => token.role != Role::Approver && sessions.iter().any(could_use),
            };
            has_purpose || !end.after(grace).has_passed()
        };
        let needed: HashSet<&String> = all
            .iter()
            .filter(is_needed)
            .flat_map(|kept| kept.issuers.iter().chain([&kept.token.id]))
            .collect();
        for Lineage { token, .. } in all.iter().filter(|lineage| !needed.contains(&lineage.token.id)) {
            self.store.remove::<Token>(&tenant.name, &token.id)?;
        }
        Ok(())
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
