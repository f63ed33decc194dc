//! Putting an ask to a person. The caller and the approver meet only in the store, so they may be on different
//! replicas, and every step is one change of one stored object.

use std::thread;
use std::time::Duration;

use hexward::audit::{Actor, Event, Layer};
use hexward::{Action, Answer, Decision, Permit, ToolCall, hooks};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::Error;
use crate::api::Request;
use crate::model::{Answerer, Approval, ApprovalState as State, Role, Tenant, Time, new_id, sha256};
use crate::problem::Problem;
use crate::service::{Caller, Service, Stop};
use crate::sessions::Scene;

const POLL: Duration = Duration::from_millis(100);
const NO_APPROVER: &str = "the tenant has no approver to ask whose token is unrelated to the caller's; \
                           `hexward tenant token --role approver` issues one";

/// What to do if the call asks.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Patience {
    /// Whether the request waits for the person, as it does by default. If not, it is answered with 202.
    wait: Option<bool>,
    /// The id from such an answer. It holds for the very same call, once.
    approval: Option<String>,
}

/// A call's decision, and its permit or the words of its refusal.
pub(crate) struct Settled {
    pub(crate) decision: Decision,
    pub(crate) permit: Result<Permit, String>,
}

/// A call that asks.
struct Ask<'a> {
    request: &'a Request,
    scene: &'a Scene,
    decision: &'a Decision,
}

/// Decides a call, and has a person answer if it asks. After a wait, `scene` is as things stand by then.
pub(crate) fn settle(
    request: &Request,
    scene: &mut Scene,
    call: &ToolCall,
    patience: &Patience,
) -> Result<Settled, Problem> {
    let Request { service, caller, .. } = request;
    let mut decision = service.decide(scene, call)?;
    let (ask, mut has_waited) = (Ask { request, scene, decision: &decision }, false);
    let (answer, unanswered) = match decision.action() {
        Action::Ask => ask.put(patience, &mut has_waited)?,
        _ => (Answer::Nobody, None),
    };
    // Rules, hooks, the mode and the files may all have changed meanwhile, and no yes lifts a deny.
    if has_waited && answer == Answer::Once {
        let approved = ask.digest();
        *scene = service.scene_afresh(caller, scene)?;
        decision = service.decide(scene, call)?;
        if decision.action() != Action::Deny
            && (Ask { request, scene, decision: &decision }).digest() != approved
        {
            return Err(Problem::conflict(
                "the call has come to mean something else while it waited; send it again",
            ));
        }
    }
    let permit = match scene.guard.settle(&decision, answer, &scene.context) {
        Ok(permit) => Ok(permit),
        Err(hexward::Error::Refused(_)) => Err(Scene::refusal(&decision, unanswered.as_deref())),
        Err(error) => return Err(error.into()),
    };
    Ok(Settled { decision, permit })
}

impl Ask<'_> {
    /// The answer, and why it is not yes.
    fn put(&self, patience: &Patience, has_waited: &mut bool) -> Result<(Answer, Option<String>), Problem> {
        let Request { service, caller, .. } = self.request;
        self.request.last_a_while()?;
        let id = match &patience.approval {
            Some(id) => self.own(id)?,
            None if self.has_approver()? => {
                *has_waited = true;
                self.raise()?
            }
            None => return Ok((Answer::Nobody, Some(NO_APPROVER.into()))),
        };
        let _counted = service.metrics.waiting.count();
        loop {
            let approval = service.approval(caller, &id)?;
            let no = |answer, why: &str| Ok((answer, Some(why.to_owned())));
            match approval.state {
                State::Waiting if patience.wait == Some(false) => return Err(Problem::waiting(approval)),
                State::Waiting | State::Approved if self.is_abandoned()? => {
                    self.close(&approval, State::Withdrawn)?;
                }
                State::Waiting => {
                    *has_waited = true;
                    thread::sleep(POLL);
                }
                State::Approved if self.is_own_yes(&approval)? => {
                    return Err(Problem::forbidden(
                        "this approval comes from a token that is related to yours; send the call without it",
                    ));
                }
                State::Approved if self.close(&approval, State::Used)? => return Ok((Answer::Once, None)),
                State::Approved => {}
                State::Used => {
                    return Err(Problem::conflict(
                        "this approval has been used; send the call without it to ask again",
                    ));
                }
                State::Refused => return no(Answer::No, &refusal_by(approval.answered_by.as_ref())),
                State::Expired => return no(Answer::Nobody, "the ask timed out"),
                State::Withdrawn => return no(Answer::Nobody, "the ask was withdrawn; send the call again"),
            }
        }
    }

    /// A yes to one input, folder, session or way of running is no yes to another.
    fn digest(&self) -> String {
        let (call, context) = (self.decision.call(), &self.scene.context);
        let mut bound = json!([
            context.id(),
            context.sandboxed(),
            self.decision.cwd().to_string_lossy(),
            call.tool_name(),
            call.tool_input(),
            self.decision.needs().to_string(),
        ]);
        bound.sort_all_objects();
        sha256(bound.to_string())
    }

    fn own(&self, id: &str) -> Result<String, Problem> {
        let approval = self.request.service.approval(&self.request.caller, id)?;
        if approval.digest != self.digest() {
            return Err(Problem::conflict("this approval is for another call; send this one without it"));
        }
        Ok(approval.id)
    }

    fn has_approver(&self) -> Result<bool, Error> {
        let Request { service, caller, .. } = self.request;
        let (others, asker) = (service.registry.lineages(&caller.tenant)?, caller.lineage());
        Ok(others.iter().any(|other| {
            other.token.role != Role::Agent && other.token.is_live() && !other.is_related_to(&asker)
        }))
    }

    /// Any token of the session's user may come for a yes, also one that the approver has issued since.
    fn is_own_yes(&self, approval: &Approval) -> Result<bool, Error> {
        let Request { service, caller, .. } = self.request;
        approval.answered_by.as_ref().map_or(Ok(true), |answerer| service.is_related(caller, &answerer.token))
    }

    fn raise(&self) -> Result<String, Problem> {
        let (Request { service, caller, .. }, Scene { guard, context }) = (self.request, self.scene);
        let (store, tenant, now) = (&service.registry.store, &caller.tenant, Time::now());
        let waiting = service.approvals(tenant)?.iter().filter(|ask| ask.state == State::Waiting).count();
        if waiting >= tenant.profile.concurrency as usize {
            return Err(Problem::too_many(format!(
                "{waiting} asks of the tenant are waiting; let some be answered first"
            )));
        }
        let approval = Approval {
            id: new_id()?,
            state: State::Waiting,
            session: context.id().to_string(),
            user: caller.token.user.clone(),
            token: caller.token.id.clone(),
            tool_name: self.decision.call().tool_name().to_owned(),
            tool_input: self.decision.call().tool_input().clone(),
            cwd: self.decision.cwd().to_owned(),
            confined: context.sandboxed(),
            // The library words this for a person at their own machine.
            needs: self.decision.needs().to_string().replace(" with your ", " with the tenant's "),
            decision: serde_json::to_value(self.decision).map_err(|_| Problem::fault())?,
            digest: self.digest(),
            asked_at: now,
            expires_at: now.after(tenant.profile.approval_seconds),
            answered_by: None,
        };
        guard.audit().append(record(&approval))?;
        store.insert(&tenant.name, &approval)?;
        let payload = json!({ "notification_type": "permission_prompt", "message": self.decision.reason(), "approval": approval.id });
        guard.hooks().raise(hooks::Event::Notification, payload, context)?;
        Ok(approval.id)
    }

    fn is_abandoned(&self) -> Result<bool, Error> {
        let Request { service, caller, .. } = self.request;
        Ok(self.request.has_gone()
            || service.has_reached(Stop::Draining)
            || !service.is_wanted(&caller.tenant.name, self.scene.context.id().as_str(), &caller.token.id)?)
    }

    /// False if somebody else was first.
    fn close(&self, seen: &Approval, state: State) -> Result<bool, Problem> {
        let closed =
            self.request.service.move_on(&self.request.caller.tenant, seen, |ask| ask.moved_to(state))?;
        closed.iter().try_for_each(|closed| self.scene.guard.audit().append(record(closed)))?;
        Ok(closed.is_some())
    }
}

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

    fn is_related(&self, caller: &Caller, token: &str) -> Result<bool, Error> {
        let other = self.registry.lineage(&caller.tenant, token)?;
        Ok(other.is_none_or(|other| other.is_related_to(&caller.lineage())))
    }

    pub(crate) fn answer(
        &self,
        caller: &Caller,
        id: &str,
        is_yes: bool,
        comment: Option<String>,
    ) -> Result<Approval, Problem> {
        let (seen, tenant) = (self.approval(caller, id)?, &caller.tenant);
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
        let answered = self.move_on(tenant, &seen, |ask| Approval {
            answered_by: Some(Answerer {
                user: caller.token.user.clone(),
                token: caller.token.id.clone(),
                comment,
            }),
            expires_at: Time::now().after(tenant.profile.approval_seconds),
            ..ask.moved_to(if is_yes { State::Approved } else { State::Refused })
        })?;
        let answered = answered.ok_or_else(too_late)?;
        // Should this fail, the call still cannot run before its own record has named the approver.
        log.append(record(&answered))?;
        Ok(answered)
    }

    /// Closes an open ask, on record, if its time has run out or it has lost its token, its session or its approver.
    fn close_if_stale(&self, tenant: &Tenant, seen: Approval) -> Result<Approval, Error> {
        let state = match seen.state {
            State::Waiting | State::Approved if seen.expires_at.has_passed() => State::Expired,
            State::Waiting | State::Approved if !self.still_stands(tenant, &seen)? => State::Withdrawn,
            _ => return Ok(seen),
        };
        if let Ok(session) = seen.session.parse() {
            let asker = Actor::new(&seen.user).with_tenant(&tenant.name).with_token(&seen.token);
            let log = self.registry.log(tenant, &session, asker)?;
            let closed = self.move_on(tenant, &seen, |ask| ask.moved_to(state))?;
            closed.iter().try_for_each(|closed| log.append(record(closed))).map_err(Error::guard)?;
        }
        Ok(seen.moved_to(state))
    }

    fn still_stands(&self, tenant: &Tenant, approval: &Approval) -> Result<bool, Error> {
        let approver = approval.answered_by.as_ref().map(|by| self.registry.lineage(tenant, &by.token));
        let is_revoked = approver.transpose()?.flatten().is_some_and(|by| by.token.revoked_at.is_some());
        Ok(!is_revoked && self.is_wanted(&tenant.name, &approval.session, &approval.token)?)
    }

    /// Of all who saw an approval in one state, on any replica, exactly one moves it on.
    fn move_on(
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

fn refusal_by(answerer: Option<&Answerer>) -> String {
    match answerer {
        Some(Answerer { user, comment: Some(comment), .. }) => format!("{user} refused, saying {comment:?}"),
        Some(Answerer { user, .. }) => format!("{user} refused"),
        None => "a person refused".into(),
    }
}

fn record(approval: &Approval) -> Event {
    let Approval { id, tool_name, tool_input, digest, answered_by, .. } = approval;
    let answered_by =
        answered_by.as_ref().map(|by| json!({ "user": by.user, "id": by.token, "comment": by.comment }));
    let context = json!({ "kind": "ask", "tool": tool_name, "input": tool_input, "approval": id, "sha256": digest, "answered_by": answered_by });
    Event::new(Layer::Permission, approval.state.word(), context)
}
