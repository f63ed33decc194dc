//! NewSession, listing and ending sessions.

use std::cmp::Reverse;
use std::path::PathBuf;

use hexward::Mode;
use hexward::hooks::Event;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::route::NoInput;
use crate::model::{ModeName, Session};
use crate::problem::Problem;
use crate::service::Request;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewSession {
    /// One of the tenant's worktrees; by default the first.
    worktree: Option<PathBuf>,
    /// Only an admin may choose a looser one than the tenant's.
    #[schemars(with = "Option<ModeName>")]
    mode: Option<Mode>,
    /// Whose session it is. Only an admin may name another user.
    user: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SessionQuery {
    /// 200 by default.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Sessions {
    sessions: Vec<Session>,
}

pub(super) fn open(
    request: &Request,
    NewSession { worktree, mode, user }: NewSession,
) -> Result<Session, Problem> {
    request.spend_key()?;
    request.service.open_session(&request.caller, worktree.as_deref(), mode.unwrap_or_default(), user)
}

pub(super) fn list(
    Request { service, caller, .. }: &Request,
    latest: SessionQuery,
) -> Result<Sessions, Problem> {
    let mut sessions = service.registry.store.list::<Session>(&caller.tenant.name)?;
    sessions.retain(|session| caller.token.sees(&session.user));
    sessions.sort_by_key(|session| Reverse(session.opened_at));
    sessions.truncate(latest.limit.unwrap_or(200));
    Ok(Sessions { sessions })
}

pub(super) fn show(request: &Request, _: NoInput) -> Result<Session, Problem> {
    request.service.session(&request.caller, &request.id)
}

pub(super) fn end(Request { service, caller, id, .. }: &Request, _: NoInput) -> Result<Session, Problem> {
    let session = service.session(caller, id)?;
    if session.ended_at.is_some() {
        return Ok(session);
    }
    // A session whose worktree has gone must still be able to end.
    if let Ok(guard) = service.guard(caller, &session) {
        guard.hooks().raise(Event::Stop, json!({ "reason": "session_end" }), guard.session())?;
    }
    Ok(service.end_session(&caller.tenant, &session, caller.token.actor())?)
}
