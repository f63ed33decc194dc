//! Where, and in which mode, a caller's call is made. This is what keeps an agent from choosing its own terms.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward::audit::{self, Actor, Layer};
use hexward::hooks::Event;
use hexward::{Action, Decision, Guard, Mode, SessionContext, SessionId, ToolCall};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Caller, Service};
use crate::Error;
use crate::model::{ModeName, Role, Session, Tenant, Time, new_id};
use crate::problem::Problem;

/// Where a call is made.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct SessionOptions {
    /// A session's id. Without one, the call joins the token's standing session.
    session: Option<String>,
    /// A folder in the worktree: absolute, or from its top.
    cwd: Option<PathBuf>,
    /// An agent may choose a stricter mode than its session's, and never a looser one.
    #[schemars(with = "Option<ModeName>")]
    mode: Option<Mode>,
}

/// All that is needed to decide one call.
pub(crate) struct CallScope {
    pub(crate) guard: Arc<Guard>,
    pub(crate) context: SessionContext,
}

impl Service {
    pub(crate) fn scope(&self, caller: &Caller, options: &SessionOptions) -> Result<CallScope, Problem> {
        self.quotas.require_room_in_log(&caller.tenant, caller.token.role)?;
        let (session, cwd) = match &options.session {
            Some(id) => {
                let session = self.session(caller, id)?;
                let (_, cwd) = locate(std::slice::from_ref(&session.worktree), options.cwd.as_deref())?;
                (session, cwd)
            }
            None => {
                let (worktree, cwd) = locate(&caller.tenant.profile.worktrees, options.cwd.as_deref())?;
                (self.standing_session(caller, worktree)?, cwd)
            }
        };
        if session.user != caller.token.user {
            return Err(Problem::forbidden("this session is another user's; open one of your own"));
        }
        if !session.is_open_for(&caller.tenant) {
            return Err(Problem::conflict("this session has ended; open a new one with POST /v1/sessions"));
        }
        let guard = self.guard(caller, &session)?;
        let ceiling = self.loosest_mode(&caller.tenant, &guard, &session)?;
        let mode =
            options.mode.map_or(Ok(ceiling), |wanted| permitted_mode(caller, &guard, wanted, ceiling))?;
        Ok(CallScope { context: guard.session().clone().with_cwd(cwd).with_mode(mode), guard })
    }

    /// The same scope under the tenant's present rules and settings, for a request that has lasted a while.
    pub(crate) fn refreshed_scope(&self, caller: &Caller, earlier: &CallScope) -> Result<CallScope, Problem> {
        let session = self.session(caller, earlier.context.id().as_str())?;
        let tenant = self.registry.tenant(&caller.tenant.name)?;
        let guard = self.open_guard(&tenant, &caller.token, &session.id, &session.worktree)?;
        let ceiling = self.loosest_mode(&caller.tenant, &guard, &session)?;
        let mode = permitted_mode(caller, &guard, earlier.context.mode(), ceiling).unwrap_or(ceiling);
        Ok(CallScope { context: earlier.context.clone().with_mode(mode), guard: guard.into() })
    }

    pub(crate) fn decide(&self, scope: &CallScope, call: &ToolCall) -> Result<Decision, Problem> {
        let decision = scope.guard.decide(call, &scope.context)?.decision;
        self.metrics.decided(decision.action());
        Ok(decision)
    }

    /// A session that the caller may see.
    pub(crate) fn session(&self, caller: &Caller, id: &str) -> Result<Session, Problem> {
        let found = self.registry.store.get::<Session>(&caller.tenant.name, id)?;
        found.filter(|session| caller.token.sees(&session.user)).ok_or_else(|| Problem::not_found("session"))
    }

    pub(crate) fn open_session(
        &self,
        caller: &Caller,
        worktree: Option<&Path>,
        mode: Mode,
        user: Option<String>,
    ) -> Result<Session, Problem> {
        self.quotas.require_room_in_log(&caller.tenant, caller.token.role)?;
        let is_admin = caller.token.role == Role::Admin;
        let user = user.unwrap_or_else(|| caller.token.user.clone());
        if user != caller.token.user && !is_admin {
            return Err(Problem::forbidden(
                "only an admin opens a session for another user; leave `user` out",
            ));
        }
        let (worktree, _) = locate(&caller.tenant.profile.worktrees, worktree)?;
        let session =
            Session { user, mode, mode_granted: is_admin, ..new_session(new_id()?, caller, worktree)? };
        let guard = self.guard(caller, &session)?;
        permitted_mode(caller, &guard, mode, Mode::Default)?;
        self.begin(caller, &guard, &session)?;
        Ok(session)
    }

    /// Its asks and commands go with it.
    pub(crate) fn end_session(
        &self,
        tenant: &Tenant,
        session: &Session,
        by: Actor,
    ) -> Result<Session, Error> {
        let ended = self.registry.store.update(&tenant.name, session.id.as_str(), |session: Session| {
            Ok::<_, Error>(Session { ended_at: session.ended_at.or(Some(Time::now())), ..session })
        })?;
        self.remove_session_files(tenant, &session.id)?;
        self.registry.log(tenant, &session.id, by)?.end().map_err(Error::guard)?;
        Ok(ended.unwrap_or_else(|| session.clone()))
    }

    /// Removes what an ended session has left on this replica.
    pub(crate) fn remove_session_files(&self, tenant: &Tenant, session: &SessionId) -> Result<(), Error> {
        let places = self.registry.dirs(tenant).home_places()?;
        let checker = self.registry.builder(tenant, places)?.session(session.clone()).checker()?;
        checker.sandbox()?.end_session().map_err(Error::guard)
    }

    /// Whether this token would still be let into this session.
    pub(crate) fn is_admitted(&self, tenant: &str, session: &str, token: &str) -> Result<bool, Error> {
        let store = &self.registry.store;
        let found = store.get::<Session>(tenant, session)?.zip(store.get::<Tenant>(tenant, tenant)?);
        let Some((session, tenant)) = found else { return Ok(false) };
        Ok(session.is_open_for(&tenant) && self.registry.is_live(&tenant, token)?)
    }

    /// The loosest mode of a session now. The tenant's may have become stricter since it was opened, and what an
    /// admin granted lasts no longer than that admin's token.
    fn loosest_mode(&self, tenant: &Tenant, guard: &Guard, session: &Session) -> Result<Mode, Error> {
        let holds = !is_looser(guard, session.mode, Mode::Default)
            || (session.mode_granted && self.registry.is_live(tenant, &session.token)?);
        Ok(if holds { session.mode } else { Mode::Default })
    }

    /// One for each token and worktree. Once it has ended, the next takes its place.
    fn standing_session(&self, caller: &Caller, worktree: &Path) -> Result<Session, Problem> {
        let place = hexward_env::sha256(worktree.as_os_str().as_encoded_bytes());
        let mut generation = 1_u64;
        loop {
            let id = format!(
                "{}{}-{}-{generation}",
                Session::STANDING,
                caller.token.id,
                place.get(..8).unwrap_or_default()
            );
            match self.registry.store.get::<Session>(&caller.tenant.name, &id)? {
                Some(session) if session.ended_at.is_none() => return Ok(session),
                Some(_) => generation += 1,
                None => {
                    let session = new_session(id, caller, worktree)?;
                    self.begin(caller, &*self.guard(caller, &session)?, &session)?;
                }
            }
        }
    }

    /// False if it is there already. An admin always gets its standing session, in which it can put things right.
    fn insert_within_quota(&self, caller: &Caller, session: &Session) -> Result<bool, Problem> {
        let (tenant, store) = (&*caller.tenant, &self.registry.store);
        let insert = || store.insert(&tenant.name, session);
        if tenant.profile.quotas.sessions == 0 || (caller.token.role == Role::Admin && session.is_standing())
        {
            return Ok(insert()?);
        }
        let counts = |other: &&Session| other.is_open_for(tenant) && other.id != session.id;
        let count = || Ok(store.list::<Session>(&tenant.name)?.iter().filter(counts).count());
        self.quotas.add_session(tenant, count, insert)
    }

    /// Of several requests that begin one session at once, only the first records it.
    fn begin(&self, caller: &Caller, guard: &Guard, session: &Session) -> Result<(), Problem> {
        if self.insert_within_quota(caller, session)? {
            self.quotas.count_objects(&caller.tenant, caller.token.role, 1);
            let context = json!({ "kind": "session", "user": session.user, "path": session.worktree, "mode": session.mode });
            guard.audit().append(audit::Event::new(Layer::Audit, "started", context))?;
            guard.hooks().raise(Event::SessionStart, json!({ "source": "startup" }), guard.session())?;
        }
        Ok(())
    }
}

impl CallScope {
    pub(super) const RECORDS_WAIT: &str = "the call was carried out, but the service's storage is failing; its last records are written when that is back";

    /// For the answer to a call that was carried out.
    pub(crate) fn warning(&self) -> Option<&'static str> {
        self.guard.audit().is_behind().then_some(Self::RECORDS_WAIT)
    }

    /// What the agent is told of a call that may not run.
    pub(crate) fn refusal(decision: &Decision, unanswered: Option<&str>) -> String {
        let lead = if decision.action() == Action::Ask { "not approved" } else { "refused" };
        let why = unanswered.map(|why| format!("{why}. ")).unwrap_or_default();
        hexward_core::redact::Redactor::new().text(&format!("{lead}: {why}{decision}")).into_owned()
    }
}

fn new_session(id: String, caller: &Caller, worktree: &Path) -> Result<Session, Problem> {
    Ok(Session {
        id: id.try_into().map_err(|_| Problem::fault())?,
        user: caller.token.user.clone(),
        token: caller.token.id.clone(),
        worktree: worktree.to_owned(),
        mode: Mode::Default,
        mode_granted: false,
        opened_at: Time::now(),
        ended_at: None,
    })
}

/// The worktree that holds `cwd`, and `cwd` with no link in it. One answer for a folder that is missing and for
/// one that is outside, so that it tells nothing of what exists there.
fn locate<'a>(worktrees: &'a [PathBuf], cwd: Option<&Path>) -> Result<(&'a Path, PathBuf), Problem> {
    let found = || {
        let wanted = worktrees.first()?.join(cwd.unwrap_or(Path::new("")));
        if let Some(top) = worktrees.iter().find(|top| **top == wanted) {
            return Some((top.as_path(), top.clone()));
        }
        let real = fs::canonicalize(wanted.join(".")).ok()?;
        Some((worktrees.iter().find(|top| real.starts_with(top))?.as_path(), real))
    };
    found().ok_or_else(|| {
        Problem::forbidden("that is no folder in the worktree; name one that is, or leave it out")
    })
}

fn permitted_mode(caller: &Caller, guard: &Guard, wanted: Mode, ceiling: Mode) -> Result<Mode, Problem> {
    if caller.token.role != Role::Admin && is_looser(guard, wanted, ceiling) {
        return Err(Problem::forbidden(format!(
            "an agent's token cannot choose the looser mode {wanted}; leave `mode` out, or ask an admin to open a session in it"
        )));
    }
    Ok(wanted)
}

/// Compares the modes that would apply, since `default` inherits the tenant's.
fn is_looser(guard: &Guard, one: Mode, other: Mode) -> bool {
    let looseness =
        |mode| guard.checker().permissions().mode_for(&guard.session().clone().with_mode(mode)).looseness();
    one != other && looseness(one) > looseness(other)
}
