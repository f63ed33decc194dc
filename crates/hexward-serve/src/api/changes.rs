//! What calls have changed, and taking it back.

use std::collections::HashSet;
use std::path::PathBuf;

use hexward::permission::Approver;
use hexward::undo::{ChangedFile, Selection, Summary, Target, UndoError};
use hexward::{Guard, ToolCall};
use hexward_core::path::tidied;
use hexward_undo::{Config, Filter, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Role, Session, Time};
use crate::problem::Problem;
use crate::service::{AskOptions, Request, SessionOptions, Settled, settle};

const MAX_CALLS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ChangesQuery {
    /// Only this session's.
    session: Option<String>,
    /// 100 by default, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Changes {
    changes: Vec<ChangingCall>,
}

/// A call that has changed files. One whose jobs outlived it may be listed more than once.
#[derive(Serialize, JsonSchema)]
struct ChangingCall {
    /// The id that `POST /v1/undo` takes.
    call: String,
    /// The command, or the tool and its file, with secrets redacted.
    command: String,
    session: String,
    worktree: String,
    ended_at: Time,
    /// It was killed before its end.
    interrupted: bool,
    /// If it is an undo, the calls that it took back.
    undoes: Vec<String>,
    /// At most 50. A folder that was made or removed whole is one, as is `.git`.
    files: Vec<FileChange>,
    /// How many more there are.
    more_files: usize,
}

#[derive(Serialize, JsonSchema)]
struct FileChange {
    path: String,
    /// `created`, `modified`, `deleted`, or `rebuildable` for a folder whose changes are not saved.
    change: &'static str,
    /// For a folder that stands for the changes in it, how many those are.
    inside: usize,
}

/// What to take back. Without `call` and `whole_session`, it is the worktree's latest call that changed files.
#[derive(Deserialize, JsonSchema)]
pub(super) struct UndoRequest {
    /// A call's id.
    call: Option<String>,
    /// A session's id, to take back all of its calls.
    whole_session: Option<String>,
    /// Only these files and folders: absolute, or from `cwd`.
    #[serde(default)]
    paths: Vec<PathBuf>,
    #[serde(flatten)]
    session_options: SessionOptions,
    #[serde(flatten)]
    ask_options: AskOptions,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Undone {
    /// The undo's own id, by which it can be taken back. Null if it changed nothing.
    call: Option<String>,
    /// How many paths it changed.
    done: usize,
    /// What it left as it is, such as a file that was edited later.
    conflicts: Vec<PathLeft>,
    /// What has failed in the service after the undo.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PathLeft {
    pub(super) path: String,
    pub(super) reason: String,
}

impl From<Summary> for ChangingCall {
    fn from(summary: Summary) -> Self {
        let file = |file: &ChangedFile| FileChange {
            path: file.path.to_string_lossy().into(),
            change: file.change.as_str(),
            inside: file.inside,
        };
        Self {
            ended_at: summary.time().into(),
            files: summary.outline.iter().map(file).collect(),
            more_files: summary.more,
            interrupted: summary.was_interrupted,
            worktree: summary.call.project.to_string_lossy().into(),
            call: summary.call.id,
            command: summary.call.command,
            session: summary.call.session,
            undoes: summary.call.undoes,
        }
    }
}

pub(super) fn list(request: &Request, query: ChangesQuery) -> Result<Changes, Problem> {
    let Request { service, caller, .. } = request;
    query.session.iter().try_for_each(|id| service.session(caller, id).map(drop))?;
    let places = service.registry.dirs(&caller.tenant).home_places()?;
    let checker = service.registry.builder(&caller.tenant, places)?.checker()?;
    let config = Config::from_settings(checker.settings()).map_err(hexward::Error::from)?;
    let is_visible = visibility(request)?;
    let filter = Filter { session: query.session, ..Filter::default() };
    let summaries = Store::of(checker.places(), config).summaries(&filter).map_err(hexward::Error::from)?;
    let visible = summaries.filter(|summary| summary.as_ref().map_or(true, &is_visible));
    let latest =
        visible.take(query.limit.unwrap_or(100).min(MAX_CALLS)).map(|summary| summary.map(Into::into));
    Ok(Changes { changes: latest.collect::<Result<_, _>>().map_err(hexward::Error::from)? })
}

/// An agent sees the calls of its own user's sessions.
fn visibility(
    Request { service, caller, .. }: &Request,
) -> Result<impl Fn(&Summary) -> bool + use<>, Problem> {
    let mut own = None;
    if caller.token.role == Role::Agent {
        let sessions = service.registry.store.list::<Session>(&caller.tenant.name)?.into_iter();
        let seen = sessions.filter(|session| caller.token.sees(&session.user));
        own = Some(seen.map(|session| session.id.to_string()).collect::<HashSet<_>>());
    }
    Ok(move |summary: &Summary| own.as_ref().is_none_or(|own| own.contains(&summary.call.session)))
}

pub(super) fn undo(request: &Request, input: UndoRequest) -> Result<Undone, Problem> {
    let Request { service, caller, .. } = request;
    let mut scope = service.scope(caller, &input.session_options)?;
    request.take_concurrency_slot()?;
    let paths: Vec<PathBuf> = input.paths.iter().map(|path| tidied(scope.context.cwd(), path)).collect();
    let target = match (input.call, input.whole_session) {
        (Some(_), Some(_)) => return Err(Problem::bad_request("give `call` or `whole_session`, not both")),
        (call, session) => call.map(Target::Call).or(session.map(Target::Session)).unwrap_or_default(),
    };
    let mut selection = Selection::from(target).only(&paths);
    let mut planned = plan(request, &scope.guard, &selection)?;
    if caller.token.role != Role::Admin {
        // A yes is to one call, whichever is the latest by then.
        let named = match (&selection.target, planned.calls.first()) {
            (Target::Session(id), _) => vec!["--session".to_owned(), id.clone()],
            (_, first) => {
                let id = first.map(|summary| summary.call.id.clone()).unwrap_or_default();
                selection.target = Target::Call(id.clone());
                vec![id]
            }
        };
        // A plan keeps every other undo waiting.
        drop(planned);
        let only = paths.iter().map(|path| path.to_string_lossy().into_owned());
        let words = ["hexward".into(), "undo".into()].into_iter().chain(named);
        let call = ToolCall::exec(words.chain((!paths.is_empty()).then(|| "--".into())).chain(only));
        let Settled { decision, permit, .. } = settle(request, &mut scope, &call, &input.ask_options)?;
        let permit = permit.map_err(|why| Problem::refused(decision, why))?;
        if permit.approver() != Approver::Person || permit.call().field("command") != call.field("command") {
            return Err(Problem::conflict(
                "a hook has rewritten this undo, so nobody approved it; ask an admin",
            ));
        }
        planned = plan(request, &scope.guard, &selection)?;
    }
    request.spend_key()?;
    let outcome = scope.guard.apply_undo(planned, false);
    let outcome =
        outcome.map_err(|error| Problem::after_undo_store(error, "some files may have been restored"))?;
    let left = outcome.conflicts.into_iter();
    Ok(Undone {
        call: outcome.record.map(|record| record.summary().call.id.clone()),
        done: outcome.done,
        warning: scope.warning(),
        conflicts: left
            .map(|left| PathLeft { path: left.path.to_string_lossy().into(), reason: left.reason })
            .collect(),
    })
}

/// Only for calls that the caller may see, in its session's worktree: another may no longer be the tenant's.
fn plan(request: &Request, guard: &Guard, selection: &Selection) -> Result<hexward::undo::Plan, Problem> {
    let missing = || Problem::not_found("recorded call");
    let plan = match guard.undo_store()?.plan(guard.places().worktree(), selection) {
        Err(UndoError::NotFound(_)) => return Err(missing()),
        plan => plan.map_err(hexward::Error::from)?,
    };
    if !plan.calls.iter().all(visibility(request)?) {
        return Err(missing());
    }
    if plan.calls.iter().any(|summary| summary.call.project != guard.places().worktree()) {
        return Err(Problem::conflict("that call was made in another worktree; name it in `cwd`"));
    }
    Ok(plan)
}
