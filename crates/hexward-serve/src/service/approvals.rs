//! Stored asks, and their answers. The caller and the approver meet only in the store, so they may be on different
//! replicas, and every step is one change of one stored object.

use hexward::audit::{Actor, Event, Layer};
use serde_json::json;

use super::{Caller, Service};
use crate::Error;
use crate::model::{Answerer, Approval, ApprovalState as State, DiffBase, Tenant, Time};
use crate::problem::Problem;

pub(super) const NOT_ADMITTED: &str = "its session has ended, or its token no longer holds";
pub(super) const FILE_CHANGED: &str = "its file has changed since the diff was made";

impl Service {
    /// An approval that the caller may see.
    pub(crate) fn approval(&self, caller: &Caller, id: &str) -> Result<Approval, Problem> {
        let found = self.registry.store.get::<Approval>(&caller.tenant.name, id)?;
        let found = found.filter(|approval| caller.token.sees(&approval.user));
        Ok(self.close_if_stale(&caller.tenant, found.ok_or_else(|| Problem::not_found("approval"))?)?)
    }

    /// All of a tenant's, as they stand at this moment.
    pub(crate) fn approvals(&self, tenant: &Tenant) -> Result<Vec<Approval>, Error> {
        let stored = self.registry.store.list::<Approval>(&tenant.name)?;
        stored.into_iter().map(|approval| self.close_if_stale(tenant, approval)).collect()
    }

    pub(super) fn is_related(&self, caller: &Caller, token: &str) -> Result<bool, Error> {
        let other = self.registry.lineage(&caller.tenant, token)?;
        Ok(other.is_none_or(|other| other.is_related_to(&caller.lineage())))
    }

    pub(crate) fn answer(
        &self,
        caller: &Caller,
        seen: &Approval,
        is_yes: bool,
        comment: Option<String>,
    ) -> Result<Approval, Problem> {
        let tenant = &caller.tenant;
        if self.is_related(caller, &seen.token)? {
            return Err(Problem::forbidden(
                "a token cannot answer its own ask, nor that of a token that descends from the same one of the \
                 operator's; let another approver do so, or get one with `hexward tenant token --role approver`",
            ));
        }
        let too_late = || Problem::conflict("this ask is no longer waiting; look at it again");
        if seen.state != State::Waiting {
            return Err(too_late());
        }
        let session = seen.session.parse().map_err(|_| Problem::fault())?;
        let log = self.registry.log(tenant, &session, caller.token.actor())?;
        // A session's `/tmp` may be on another replica. The call looks at its file again in any case.
        let is_here =
            |base: &&DiffBase| tenant.profile.worktrees.iter().any(|top| base.path.starts_with(top));
        if is_yes && seen.diff_base.as_ref().filter(is_here).is_some_and(|base| !base.holds()) {
            let closed = self.transition(tenant, seen, |ask| ask.withdrawn(FILE_CHANGED))?;
            log.append(record(&closed.ok_or_else(too_late)?))?;
            return Err(Problem::conflict(format!(
                "this ask is withdrawn, because {FILE_CHANGED}; the agent can ask again"
            )));
        }
        let answered = self.transition(tenant, seen, |ask| Approval {
            answered_by: Some(Answerer {
                user: caller.token.user.clone(),
                token: caller.token.id.clone(),
                comment,
            }),
            expires_at: Time::now().after(tenant.profile.approval_seconds),
            ..ask.with_state(if is_yes { State::Approved } else { State::Refused })
        })?;
        let answered = answered.ok_or_else(too_late)?;
        // Should this fail, the call still cannot run before its own record has named the approver.
        log.append(record(&answered))?;
        Ok(answered)
    }

    /// Closes an open ask, on record, if its time has run out or it has lost its token, its session or its approver.
    fn close_if_stale(&self, tenant: &Tenant, seen: Approval) -> Result<Approval, Error> {
        if !matches!(seen.state, State::Waiting | State::Approved) {
            return Ok(seen);
        }
        let why_withdrawn = match seen.expires_at.has_passed() {
            true => None,
            false => match self.why_invalid(tenant, &seen)? {
                None => return Ok(seen),
                why => why,
            },
        };
        let close = |ask: Approval| match why_withdrawn {
            Some(why) => ask.withdrawn(why),
            None => ask.with_state(State::Expired),
        };
        if let Ok(session) = seen.session.parse() {
            let asker = Actor::new(&seen.user).with_tenant(&tenant.name).with_token(&seen.token);
            let log = self.registry.log(tenant, &session, asker)?;
            let closed = self.transition(tenant, &seen, close)?;
            closed.iter().try_for_each(|closed| log.append(record(closed))).map_err(Error::guard)?;
        }
        Ok(close(seen))
    }

    fn why_invalid(&self, tenant: &Tenant, approval: &Approval) -> Result<Option<&'static str>, Error> {
        let approver = approval.answered_by.as_ref().map(|by| self.registry.lineage(tenant, &by.token));
        let is_revoked = approver.transpose()?.flatten().is_some_and(|by| by.token.revoked_at.is_some());
        if is_revoked {
            return Ok(Some("its approver's token was revoked"));
        }
        let is_admitted = self.is_admitted(&tenant.name, &approval.session, &approval.token)?;
        Ok((!is_admitted).then_some(NOT_ADMITTED))
    }

    /// Of all who saw an approval in one state, on any replica, exactly one moves it on.
    pub(super) fn transition(
        &self,
        tenant: &Tenant,
        seen: &Approval,
        step: impl FnOnce(Approval) -> Approval,
    ) -> Result<Option<Approval>, Error> {
        let store = &self.registry.store;
        match store.get_with_revision::<Approval>(&tenant.name, &seen.id)? {
            Some((stored, revision)) if stored.state == seen.state => {
                let next = step(stored);
                Ok(store.put(&tenant.name, &next, revision)?.then_some(next))
            }
            _ => Ok(None),
        }
    }
}

pub(super) fn record(approval: &Approval) -> Event {
    let Approval { id, tool_name, tool_input, digest, answered_by, why_withdrawn, .. } = approval;
    let answered_by =
        answered_by.as_ref().map(|by| json!({ "user": by.user, "id": by.token, "comment": by.comment }));
    let context = json!({ "kind": "ask", "tool": tool_name, "input": tool_input, "approval": id, "sha256": digest, "answered_by": answered_by, "reason": why_withdrawn });
    Event::new(Layer::Permission, approval.state.word(), context)
}
