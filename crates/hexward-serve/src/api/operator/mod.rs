//! The operator's API: what `hexward tenant` does, for a platform's own programs.

mod profile;
mod route;

use std::sync::Arc;

use aide::axum::ApiRouter;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::profile::ProfileChange;
use self::route::{Named, NoPath, OfToken, OperatorRoute};
use super::audit::Verified;
use super::tokens::{IssuedToken, Tokens};
use crate::Error;
use crate::model::{Profile, Role, Tenant, Time, TokenInfo};
use crate::problem::Problem;
use crate::registry::Registry;
use crate::service::Service;

const TOKEN_SECONDS: u64 = 90 * 86_400;

/// A tenant, as the operator has set it up.
#[derive(Serialize, JsonSchema)]
struct TenantSetup {
    name: String,
    added_at: Time,
    profile: Profile,
}

#[derive(Serialize, JsonSchema)]
struct Tenants {
    tenants: Vec<TenantSetup>,
}

#[derive(Deserialize, JsonSchema)]
struct NewTenant {
    name: String,
    /// It needs `worktrees`. All else has a default.
    profile: ProfileChange,
}

#[derive(Deserialize, JsonSchema)]
struct TenantChange {
    profile: ProfileChange,
}

#[derive(Deserialize, JsonSchema)]
struct NewTenantToken {
    user: String,
    role: Role,
    /// 90 days by default.
    expires_in_seconds: Option<u64>,
}

#[rustfmt::skip]
pub(super) fn routes() -> ApiRouter<Arc<Service>> {
    ApiRouter::new()
        .api_route("/operator/v1/tenants", OperatorRoute("list_tenants", "List the tenants").get(list))
        .api_route("/operator/v1/tenants", OperatorRoute("add_tenant", "Add a tenant").post(add))
        .api_route("/operator/v1/tenants/{name}", OperatorRoute("get_tenant", "Show a tenant").get(show))
        .api_route("/operator/v1/tenants/{name}", OperatorRoute("change_tenant", "Change a tenant's profile and quotas").patch(change))
        .api_route("/operator/v1/tenants/{name}", OperatorRoute("remove_tenant", "Shut a tenant out; its records and worktrees stay").delete(remove))
        .api_route("/operator/v1/tenants/{name}/tokens", OperatorRoute("list_tenant_tokens", "List a tenant's tokens").get(tokens))
        .api_route("/operator/v1/tenants/{name}/tokens", OperatorRoute("issue_tenant_token", "Issue a token that is related to no other").post(issue))
        .api_route("/operator/v1/tenants/{name}/tokens/{id}", OperatorRoute("revoke_tenant_token", "Revoke a token, and all that it issued").delete(revoke))
        .api_route("/operator/v1/tenants/{name}/tokens/{id}/revocation", OperatorRoute("readmit_agent", "Let a revoked agent's JWTs in again").delete(readmit))
        .api_route("/operator/v1/tenants/{name}/verify", OperatorRoute("verify_tenant", "Verify a tenant's chains, also after its removal").get(verify))
}

impl From<Tenant> for TenantSetup {
    fn from(Tenant { name, added_at, profile, .. }: Tenant) -> Self {
        Self { name, added_at, profile }
    }
}

fn list(registry: &Registry, _: NoPath) -> Result<Tenants, Problem> {
    Ok(Tenants { tenants: registry.tenants()?.into_iter().map(TenantSetup::from).collect() })
}

fn add(
    registry: &Registry,
    _: NoPath,
    NewTenant { name, profile }: NewTenant,
) -> Result<TenantSetup, Problem> {
    if registry.store.get::<Tenant>(&name, &name)?.is_some() {
        return Err(Problem::conflict(format!(
            "there is or was a tenant called {name}; choose another name"
        )));
    }
    Ok(registry.add_tenant(&name, profile.applied_to(&Profile::default())?).map_err(unusable_profile)?.into())
}

fn show(registry: &Registry, Named { name }: Named) -> Result<TenantSetup, Problem> {
    Ok(registry.tenant(&name)?.into())
}

fn change(registry: &Registry, Named { name }: Named, change: TenantChange) -> Result<TenantSetup, Problem> {
    let profile = change.profile.applied_to(&registry.tenant(&name)?.profile)?;
    registry.set_profile(&name, profile).map_err(unusable_profile)?;
    Ok(registry.tenant(&name)?.into())
}

fn remove(registry: &Registry, Named { name }: Named) -> Result<TenantSetup, Problem> {
    let tenant = registry.tenant(&name)?;
    registry.remove_tenant(&name)?;
    Ok(tenant.into())
}

fn tokens(registry: &Registry, Named { name }: Named) -> Result<Tokens, Problem> {
    Ok(Tokens { tokens: registry.tokens(&registry.tenant(&name)?)? })
}

fn issue(registry: &Registry, Named { name }: Named, wanted: NewTenantToken) -> Result<IssuedToken, Problem> {
    let seconds = wanted.expires_in_seconds.unwrap_or(TOKEN_SECONDS);
    let (info, token) = registry.issue(&registry.tenant(&name)?, &wanted.user, wanted.role, seconds)?;
    Ok(IssuedToken { token, info })
}

fn revoke(registry: &Registry, OfToken { name, id }: OfToken) -> Result<TokenInfo, Problem> {
    Ok(registry.revoke(&registry.tenant(&name)?, &id)?)
}

fn readmit(registry: &Registry, OfToken { name, id }: OfToken) -> Result<TokenInfo, Problem> {
    Ok(registry.readmit(&registry.tenant(&name)?, &id)?)
}

fn verify(registry: &Registry, Named { name }: Named) -> Result<Verified, Problem> {
    Ok(registry.verify(&name)?.into())
}

/// Unlike a tenant, the operator is told what is wrong with settings or a back end.
fn unusable_profile(error: Error) -> Problem {
    match error {
        Error::Guard(
            hexward::Error::Settings(_) | hexward::Error::Sandbox(_) | hexward::Error::Places(_),
        ) => Problem::bad_request(error.to_string()),
        other => other.into(),
    }
}
