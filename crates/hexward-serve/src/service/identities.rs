//! Callers for whom an identity provider vouches.

use std::sync::Arc;

use axum::http::StatusCode;

use super::Service;
use crate::identity::Refusal;
use crate::model::Tenant;
use crate::problem::Problem;
use crate::registry::Lineage;

impl Service {
    /// As `identify`, for an agent's JWT.
    pub(super) fn identify_by_jwt(&self, jwt: &str) -> Result<(Arc<Tenant>, i64, Lineage), Problem> {
        let agent = self.providers.agent(jwt)?;
        let (tenant, revision) =
            self.present_tenant(&agent.tenant)?.ok_or_else(|| Refusal::NoRole(agent.user.clone()))?;
        let token = self.registry.token_of_agent(&tenant, &agent)?;
        if !token.is_live() {
            let (name, id) = (&tenant.name, &token.id);
            return Err(unauthorized(format!(
                "this agent was revoked; the operator can let it in again with `hexward tenant readmit {name} {id}`"
            )));
        }
        Ok((tenant, revision, Lineage { token, issuers: Vec::new() }))
    }

    /// Ends the sign-in that a browser's cookie holds, if it holds one.
    pub(crate) fn sign_out(&self, cookie: &str) -> Result<(), Problem> {
        match self.identify(cookie) {
            Ok((tenant, _, Lineage { token, .. })) if token.is_sign_in() => {
                Ok(self.registry.sign_out(&tenant, &token)?)
            }
            Err(problem) if problem.status.is_server_error() => Err(problem),
            _ => Ok(()),
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unproven(why) => {
                unauthorized(format!("the JWT is refused, since {why}; get another from its provider"))
            }
            Refusal::NoRole(user) => Self::forbidden(format!(
                "no rule gives {user} a tenant; ask the operator to add one to the --identity file"
            )),
            Refusal::Unavailable(_) => Self::unavailable(
                "the identity provider does not answer, so the call is refused; try again, or ask the operator, whose log has the cause",
            ),
        }
    }
}

fn unauthorized(error: String) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", error)
}
