//! A tenant's admins manage its tokens without the operator.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::NoInput;
use crate::model::{Role, Token, TokenInfo};
use crate::problem::Problem;
use crate::service::Request;

/// Every request reads all of its token's issuers.
const MAX_ISSUERS: usize = 64;

#[derive(Serialize, JsonSchema)]
pub(super) struct Identity {
    #[serde(flatten)]
    token: TokenInfo,
    worktrees: Vec<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Tokens {
    pub(super) tokens: Vec<TokenInfo>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewToken {
    user: String,
    role: Role,
    /// It never outlives the token that issues it, which is also the default, and is revoked with it.
    expires_in_seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct IssuedToken {
    /// Shown only this once.
    pub(super) token: String,
    #[serde(flatten)]
    pub(super) info: TokenInfo,
}

pub(super) fn whoami(Request { caller, .. }: &Request, _: NoInput) -> Result<Identity, Problem> {
    Ok(Identity { token: caller.token.clone(), worktrees: caller.tenant.profile.worktrees.clone() })
}

pub(super) fn list(Request { service, caller, .. }: &Request, _: NoInput) -> Result<Tokens, Problem> {
    Ok(Tokens { tokens: service.registry.tokens(&caller.tenant)? })
}

pub(super) fn issue(
    request @ Request { service, caller, .. }: &Request,
    wanted: NewToken,
) -> Result<IssuedToken, Problem> {
    let seconds = wanted.expires_in_seconds.unwrap_or(u64::MAX);
    if caller.issuers.len() >= MAX_ISSUERS {
        return Err(Problem::conflict(format!(
            "this token is {MAX_ISSUERS} issuers away from the operator; issue the new one with an earlier token"
        )));
    }
    let new = Token::issue(&caller.tenant.name, Some(&caller.token), &wanted.user, wanted.role, seconds)?;
    service.charge_for_objects(caller, 1)?;
    request.spend_key()?;
    let (info, token) = service.registry.issue_as(caller.token.actor(), &caller.tenant, new)?;
    request.withhold_answer_from_retries()?;
    Ok(IssuedToken { token, info })
}

pub(super) fn revoke(
    Request { service, caller, id, .. }: &Request,
    _: NoInput,
) -> Result<TokenInfo, Problem> {
    if caller.issuers.contains(id) {
        return Err(Problem::forbidden(
            "a token cannot revoke one that it descends from; use that token, or `hexward tenant revoke`",
        ));
    }
    // The first revocation was counted with the token, and always works. Another repeats all its records.
    if service.registry.lineage(&caller.tenant, id)?.is_some_and(|found| found.token.revoked_at.is_some()) {
        let all = service.registry.lineages(&caller.tenant)?;
        service
            .charge_for_objects(caller, 1 + all.iter().filter(|other| other.issuers.contains(id)).count())?;
    }
    Ok(service.registry.revoke_as(caller.token.actor(), &caller.tenant, id)?)
}
