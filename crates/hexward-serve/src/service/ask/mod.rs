//! The caller's side of an ask: putting it to a person, and waiting for the answer.

mod diff;
mod risk;

use std::thread;
use std::time::Duration;

use hexward::{Action, Answer, Decision, Permit, ToolCall, hooks};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::approvals::{FILE_CHANGED, NOT_ADMITTED, record};
use super::{CallScope, Request, Shutdown, to_json};
use crate::Error;
use crate::metrics::GaugeGuard;
use crate::model::{Answerer, Approval, ApprovalState as State, Role, Time, new_id};
use crate::problem::Problem;

const POLL: Duration = Duration::from_millis(100);
/// An open page has every waiting ask read each second.
const MAX_WAITING_BYTES: usize = 32 << 20;
const NO_APPROVER: &str = "the tenant has no approver to ask whose token is unrelated to the caller's; \
                           `hexward tenant token --role approver` issues one";

/// What to do if the call asks.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct AskOptions {
    /// Whether the request waits for the person, as it does by default. If not, it is answered with 202.
    pub(crate) wait: Option<bool>,
    /// The id from such an answer. It holds for the very same call, once.
    pub(crate) approval: Option<String>,
}

/// A call's decision, and its permit or the words of its refusal.
pub(crate) struct Settled {
    pub(crate) decision: Decision,
    pub(crate) permit: Result<Permit, String>,
    /// Who said yes, if it asked.
    pub(crate) approved_by: Option<Answerer>,
}

/// A call that asks.
struct Ask<'a> {
    request: &'a Request,
    scope: &'a CallScope,
    decision: &'a Decision,
}

/// Decides a call, and has a person answer if it asks. After a wait, `scope` is as things stand by then.
pub(crate) fn settle(
    request: &Request,
    scope: &mut CallScope,
    call: &ToolCall,
    ask_options: &AskOptions,
) -> Result<Settled, Problem> {
    let Request { service, caller, .. } = request;
    let mut decision = service.decide(scope, call)?;
    let (ask, mut has_waited, mut used) = (Ask { request, scope, decision: &decision }, false, None);
    let (answer, unanswered) = match decision.action() {
        Action::Ask => ask.wait_for_answer(ask_options, &mut has_waited, &mut used)?,
        _ => (Answer::Nobody, None),
    };
    // Rules, hooks, the mode and the files may all have changed meanwhile, and no yes lifts a deny.
    if has_waited && answer == Answer::Once {
        let approved = ask.digest();
        *scope = service.refreshed_scope(caller, scope)?;
        decision = service.decide(scope, call)?;
        if decision.action() != Action::Deny
            && (Ask { request, scope, decision: &decision }).digest() != approved
        {
            return Err(Problem::conflict(
                "the call has come to mean something else while it waited; send it again",
            ));
        }
    }
    let permit = match scope.guard.settle(&decision, answer, &scope.context) {
        // Hooks have run since the yes was taken, and may have been slow.
        Ok(permit) => match used.as_ref().filter(|used| is_outdated(used)) {
            Some(used) => {
                Ask { request, scope, decision: &decision }.close(used, |ask| ask.withdrawn(FILE_CHANGED))?;
                Err(CallScope::refusal(&decision, Some(&withdrawal(Some(FILE_CHANGED)))))
            }
            None => Ok(permit),
        },
        Err(hexward::Error::Refused(_)) => Err(CallScope::refusal(&decision, unanswered.as_deref())),
        Err(error) => return Err(error.into()),
    };
    Ok(Settled { decision, permit, approved_by: used.and_then(|used| used.answered_by) })
}

impl Ask<'_> {
    /// The answer, and why it is not yes.
    fn wait_for_answer(
        &self,
        ask_options: &AskOptions,
        has_waited: &mut bool,
        used: &mut Option<Approval>,
    ) -> Result<(Answer, Option<String>), Problem> {
        let Request { service, caller, .. } = self.request;
        self.request.take_concurrency_slot()?;
        let id = match &ask_options.approval {
            Some(id) => self.matching_approval(id)?,
            None if self.has_approver()? => {
                *has_waited = true;
                self.raise()?
            }
            None => return Ok((Answer::Nobody, Some(NO_APPROVER.into()))),
        };
        let _counted = GaugeGuard::new(&service.metrics.waiting);
        loop {
            let approval = service.approval(caller, &id)?;
            let no = |answer, why: &str| Ok((answer, Some(why.to_owned())));
            let abandonment = self.why_abandoned(&approval)?;
            match approval.state {
                State::Waiting if ask_options.wait == Some(false) => {
                    return Err(Problem::waiting(approval.shown_to(Role::Agent)));
                }
                State::Waiting | State::Approved if abandonment.is_some() => {
                    self.close(&approval, |ask| ask.withdrawn(abandonment.unwrap_or_default()))?;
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
                State::Approved if is_outdated(&approval) => {
                    self.close(&approval, |ask| ask.withdrawn(FILE_CHANGED))?;
                }
                State::Approved if self.close(&approval, |ask| ask.with_state(State::Used))? => {
                    *used = Some(approval.with_state(State::Used));
                    return Ok((Answer::Once, None));
                }
                State::Approved => {}
                State::Used => {
                    return Err(Problem::conflict(
                        "this approval has been used; send the call without it to ask again",
                    ));
                }
                State::Refused => return no(Answer::No, &refusal_by(approval.answered_by.as_ref())),
                State::Expired => return no(Answer::Nobody, "the ask timed out"),
                State::Withdrawn => {
                    return no(Answer::Nobody, &withdrawal(approval.why_withdrawn.as_deref()));
                }
            }
        }
    }

    /// A yes to one input, folder, session or way of running is no yes to another.
    fn digest(&self) -> String {
        let (call, context) = (self.decision.call(), &self.scope.context);
        let mut bound = json!([
            context.id(),
            context.sandboxed(),
            self.decision.cwd().to_string_lossy(),
            call.tool_name(),
            call.tool_input(),
            self.decision.needs().to_string(),
        ]);
        bound.sort_all_objects();
        hexward_env::sha256(bound.to_string())
    }

    fn matching_approval(&self, id: &str) -> Result<String, Problem> {
        let approval = self.request.service.approval(&self.request.caller, id)?;
        if approval.digest != self.digest() {
            return Err(Problem::conflict("this approval is for another call; send this one without it"));
        }
        Ok(approval.id)
    }

    fn has_approver(&self) -> Result<bool, Error> {
        let Request { service, caller, .. } = self.request;
        if service.providers.has_approvers_for(&caller.tenant.name) {
            return Ok(true);
        }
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
        let (Request { service, caller, .. }, CallScope { guard, context }) = (self.request, self.scope);
        let (store, tenant, now) = (&service.registry.store, &caller.tenant, Time::now());
        let mut waiting = service.approvals(tenant)?;
        waiting.retain(|ask| ask.state == State::Waiting);
        let bytes: usize = waiting.iter().map(|ask| to_json(ask).map_or(0, |json| json.len())).sum();
        if waiting.len() >= tenant.profile.concurrency as usize || bytes >= MAX_WAITING_BYTES {
            return Err(Problem::too_many(format!(
                "{} asks of the tenant are waiting, with {} MB; let some be answered first",
                waiting.len(),
                bytes >> 20
            )));
        }
        service.quotas.count_objects(tenant, caller.token.role, 1);
        let (diff, diff_base) = diff::of(self.scope, self.decision).unzip();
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
            why_asked: Some(risk::why_asked(self.decision)),
            why_withdrawn: None,
            risk: Some(risk::assess(self.decision, context.sandboxed(), diff.as_ref())),
            diff,
            diff_base: diff_base.flatten(),
        };
        guard.audit().append(record(&approval))?;
        store.insert(&tenant.name, &approval)?;
        let payload = json!({ "notification_type": "permission_prompt", "message": self.decision.reason(), "approval": approval.id });
        guard.hooks().raise(hooks::Event::Notification, payload, context)?;
        Ok(approval.id)
    }

    /// Reading the approval has checked the token that asked, but another of its user's may be the one that waits.
    fn why_abandoned(&self, approval: &Approval) -> Result<Option<&'static str>, Error> {
        let Request { service, caller, .. } = self.request;
        let is_admitted = approval.token == caller.token.id
            || service.is_admitted(&caller.tenant.name, &approval.session, &caller.token.id)?;
        let causes = [
            (!is_admitted, NOT_ADMITTED),
            (self.request.is_disconnected(), "the agent stopped waiting"),
            (service.has_reached(Shutdown::Draining), "the service was stopping"),
        ];
        Ok(causes.into_iter().find_map(|(holds, why)| holds.then_some(why)))
    }

    /// False if somebody else was first.
    fn close(&self, seen: &Approval, step: impl FnOnce(Approval) -> Approval) -> Result<bool, Problem> {
        let closed = self.request.service.transition(&self.request.caller.tenant, seen, step)?;
        closed.iter().try_for_each(|closed| self.scope.guard.audit().append(record(closed)))?;
        Ok(closed.is_some())
    }
}

fn is_outdated(approval: &Approval) -> bool {
    approval.diff_base.as_ref().is_some_and(|base| !base.holds())
}

fn withdrawal(why: Option<&str>) -> String {
    let because = why.map(|why| format!(", because {why}")).unwrap_or_default();
    format!("the ask was withdrawn{because}; send the call again")
}

fn refusal_by(answerer: Option<&Answerer>) -> String {
    match answerer {
        Some(Answerer { user, comment: Some(comment), .. }) => format!("{user} refused, saying {comment:?}"),
        Some(Answerer { user, .. }) => format!("{user} refused"),
        None => "a person refused".into(),
    }
}
