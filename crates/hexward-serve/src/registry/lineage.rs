//! Which token issued which. Whoever holds a token could have kept a copy of every token that it issued, so all that
//! descend from one of the operator's count as one holder, and none works longer than its issuers.

use std::collections::HashMap;

use serde_json::Value;

use super::{Registry, administration};
use crate::Error;
use crate::model::{OPERATOR, Tenant, Token, TokenInfo};

/// A token with its issuers.
#[derive(Clone)]
pub(crate) struct Lineage {
    /// It counts as revoked or expired as soon as one of its issuers is.
    pub(crate) token: TokenInfo,
    /// Their ids, the nearest first.
    pub(crate) issuers: Vec<String>,
}

impl Lineage {
    fn trace(
        mut token: TokenInfo,
        mut find: impl FnMut(&str) -> Result<Option<TokenInfo>, Error>,
    ) -> Result<Self, Error> {
        let (mut issuers, mut next) = (Vec::new(), token.issued_by.clone());
        while let Some(id) = next.filter(|id| id != OPERATOR) {
            // A token is deleted only long after its end, and only damaged storage has a circle.
            let Some(issuer) = find(&id)?.filter(|_| !issuers.contains(&id)) else {
                token.revoked_at.get_or_insert(token.issued_at);
                break;
            };
            token.revoked_at = token.revoked_at.into_iter().chain(issuer.revoked_at).min();
            token.expires_at = token.expires_at.min(issuer.expires_at);
            issuers.push(id);
            next = issuer.issued_by;
        }
        Ok(Self { token, issuers })
    }

    /// Whether one holder could have both tokens.
    pub(crate) fn is_related_to(&self, other: &Self) -> bool {
        let subjects = self.token.subject.as_ref().zip(other.token.subject.as_ref());
        self.root() == other.root() || subjects.is_some_and(|(one, other)| one.may_be(other))
    }

    fn root(&self) -> &str {
        self.issuers.last().unwrap_or(&self.token.id)
    }
}

impl Registry {
    /// Every check of a token comes here, so a revocation holds for its descendants at once, on every replica.
    pub(crate) fn lineage_of(&self, tenant: &Tenant, token: Token) -> Result<Lineage, Error> {
        let with_issuer = |token: Token| {
            let mut tokens = [token];
            self.recover_issuers(tenant, &mut tokens)?;
            let [token] = tokens;
            Ok(token.info)
        };
        Lineage::trace(with_issuer(token)?, |id| {
            self.store.get(&tenant.name, id)?.map(with_issuer).transpose()
        })
    }

    pub(crate) fn lineage(&self, tenant: &Tenant, id: &str) -> Result<Option<Lineage>, Error> {
        self.store.get(&tenant.name, id)?.map(|token| self.lineage_of(tenant, token)).transpose()
    }

    pub(crate) fn is_live(&self, tenant: &Tenant, id: &str) -> Result<bool, Error> {
        Ok(self.lineage(tenant, id)?.is_some_and(|lineage| lineage.token.is_live()))
    }

    /// Of all tokens that are stored.
    pub(crate) fn lineages(&self, tenant: &Tenant) -> Result<Vec<Lineage>, Error> {
        let mut tokens = self.store.list::<Token>(&tenant.name)?;
        self.recover_issuers(tenant, &mut tokens)?;
        let by_id: HashMap<&str, &TokenInfo> =
            tokens.iter().map(|token| (token.info.id.as_str(), &token.info)).collect();
        let find = |id: &str| Ok(by_id.get(id).copied().cloned());
        tokens.iter().map(|token| Lineage::trace(token.info.clone(), find)).collect()
    }

    /// Migrates tokens that were stored without their issuer, which the record of their issuing names.
    fn recover_issuers(&self, tenant: &Tenant, tokens: &mut [Token]) -> Result<(), Error> {
        if tokens.iter().all(|token| token.info.issued_by.is_some()) {
            return Ok(());
        }
        let recorded = self.recorded_issuers(tenant)?;
        for token in tokens.iter_mut().filter(|token| token.info.issued_by.is_none()) {
            let issuer = recorded.get(&token.info.id).map_or(OPERATOR, String::as_str);
            token.info.issued_by = Some(issuer.to_owned());
            self.store.update(&tenant.name, &token.info.id, |mut stored: Token| {
                stored.info.issued_by = Some(issuer.to_owned());
                Ok::<_, Error>(stored)
            })?;
        }
        Ok(())
    }

    fn recorded_issuers(&self, tenant: &Tenant) -> Result<HashMap<String, String>, Error> {
        let (reader, session, mut issuers) = (self.audit_reader(tenant)?, administration(), HashMap::new());
        if reader.sessions()?.contains(&session) {
            reader.read(&session, 0, &mut |_, line| {
                let record: Value = serde_json::from_str(&line).unwrap_or_default();
                let field = |pointer| record.pointer(pointer).and_then(Value::as_str);
                if let [Some("issued"), Some(token), Some(issuer)] =
                    ["/decision", "/context/name", "/actor/token"].map(field)
                {
                    issuers.insert(token.to_owned(), issuer.to_owned());
                }
                true
            })?;
        }
        Ok(issuers)
    }
}
