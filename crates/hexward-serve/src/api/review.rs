//! Reviewing the changes to protected files that are held for a person.

use std::path::PathBuf;

use hexward::Guard;
use hexward_undo::Content;
use hexward_undo::held::{Version, Waiting, with_implied, without_implied};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::changes::PathLeft;
use crate::Error;
use crate::model::{Role, Session, Time};
use crate::problem::Problem;
use crate::registry::administration;
use crate::service::{CallScope, Request, is_secret_file};

const MAX_CHANGES: usize = 500;
const MAX_TEXT: usize = 8 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct HeldQuery {
    /// One of the tenant's worktrees; by default the first.
    worktree: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct HeldChanges {
    held: Vec<HeldChange>,
    /// How many more will be listed once these are reviewed.
    more: usize,
}

#[derive(Serialize, JsonSchema)]
struct HeldChange {
    /// Stands for exactly this change to exactly this file.
    id: String,
    path: String,
    /// `created`, `modified` or `deleted`.
    change: &'static str,
    /// The command that made it, with secrets redacted.
    command: String,
    time: Time,
    /// `edited`, `folder_gone` or `unseen`, if applying it would lose something.
    doubt: Option<String>,
    /// Why only the operator can apply it, if that is so.
    operator_only: Option<String>,
    /// With secrets redacted, and without text if the agent could not read it.
    current: Option<Side>,
    /// Exact, so that nothing hides from the reviewer.
    held: Option<Side>,
}

#[derive(Serialize, JsonSchema)]
struct Side {
    /// `file`, `link`, `folder` or `special`.
    kind: &'static str,
    size: u64,
    executable: bool,
    /// A file's content, unless it is binary or large, or a link's target.
    text: Option<String>,
}

/// What to do with held changes, by their ids. Nothing is done if one of them is no longer as it was listed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Verdicts {
    /// One of the tenant's worktrees; by default the first.
    worktree: Option<PathBuf>,
    #[serde(default)]
    apply: Vec<String>,
    #[serde(default)]
    discard: Vec<String>,
    /// Apply also those that have a `doubt`.
    #[serde(default)]
    overwrite: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Reviewed {
    /// The id by which `POST /v1/undo` takes the review back. Null if it changed nothing.
    call: Option<String>,
    /// How many paths were applied or discarded.
    done: usize,
    /// What is still held.
    conflicts: Vec<PathLeft>,
}

pub(super) fn list(request: &Request, HeldQuery { worktree }: HeldQuery) -> Result<HeldChanges, Problem> {
    let (scope, all) = open(request, worktree)?;
    let (changes, held) = (without_implied(&all, &all), scope.guard.undo_store()?.held());
    let redactor = scope.guard.places().redactor();
    let (mut listed, mut text) = (Vec::new(), 0);
    for waiting in &changes {
        if listed.len() == MAX_CHANGES || text > MAX_TEXT {
            break;
        }
        let [current, new] = held.contents(waiting);
        let shown = |text: String| {
            let is_hidden = waiting.entry.stand_in.is_some()
                || is_secret_file(&waiting.path, text.as_bytes())
                || !scope.may_read(&waiting.path);
            (!is_hidden).then(|| redactor.text(&text).into())
        };
        let current =
            side(current, &waiting.host).map(|side| Side { text: side.text.and_then(shown), ..side });
        let sides = [current, side(new, &waiting.entry.held)];
        text += sides.iter().flatten().filter_map(|side| side.text.as_ref()).map(String::len).sum::<usize>();
        let [current, held] = sides;
        listed.push(HeldChange {
            id: id_of(waiting),
            path: waiting.path.to_string_lossy().into(),
            change: waiting.change().as_str(),
            command: waiting.entry.command.clone(),
            time: waiting.time().into(),
            doubt: json!(waiting.doubt).as_str().map(str::to_owned),
            operator_only: scope.why_operator_only(waiting),
            current,
            held,
        });
    }
    Ok(HeldChanges { more: changes.len() - listed.len(), held: listed })
}

pub(super) fn review(request: &Request, verdicts: Verdicts) -> Result<Reviewed, Problem> {
    let Verdicts { worktree, apply, discard, overwrite } = verdicts;
    if apply.len() + discard.len() > MAX_CHANGES || apply.iter().any(|id| discard.contains(id)) {
        return Err(Problem::bad_request(format!(
            "name at most {MAX_CHANGES} changes, each in `apply` or in `discard`"
        )));
    }
    let (scope, all) = open(request, worktree)?;
    let changes = without_implied(&all, &all);
    let (apply, discard) = (chosen(&changes, &apply)?, chosen(&changes, &discard)?);
    if let Some((path, why)) = apply.iter().find_map(|one| Some((&one.path, scope.why_operator_only(one)?))) {
        return Err(Problem::forbidden(format!(
            "a tenant cannot apply {}, since {why}; discard it, or ask the operator to run `hexward review`",
            path.display()
        )));
    }
    if let Some(doubted) = apply.iter().find(|waiting| waiting.doubt.is_some() && !overwrite) {
        let path = doubted.path.display();
        return Err(Problem::conflict(format!(
            "applying {path} would lose something, as its `doubt` says; add `overwrite`"
        )));
    }
    if may_have_made(request, &scope.guard, &apply)? {
        return Err(Problem::forbidden(
            "a token cannot apply a change that it or a related token may have made; ask an approver whose token is from the operator",
        ));
    }
    request.service.charge_for_objects(&request.caller, 1)?;
    request.spend_key()?;
    let outcome = scope.guard.review(&with_implied(apply, &all, true), &with_implied(discard, &all, false));
    let (reviewed, record) =
        outcome.map_err(|error| Problem::after_undo_store(error, "some changes may have been applied"))?;
    let left = reviewed.left.into_iter();
    Ok(Reviewed {
        call: record.map(|record| record.summary().call.id.clone()),
        done: reviewed.done.len(),
        conflicts: left
            .map(|(path, reason)| PathLeft { path: path.to_string_lossy().into(), reason })
            .collect(),
    })
}

/// The tenant's policy for the worktree, and all that is held in it.
fn open(
    Request { service, caller, .. }: &Request,
    wanted: Option<PathBuf>,
) -> Result<(CallScope, Vec<Waiting>), Problem> {
    let tenant = &caller.tenant;
    let worktree =
        tenant.profile.worktrees.iter().find(|top| wanted.as_ref().is_none_or(|wanted| wanted == *top));
    let worktree = worktree.ok_or_else(|| Problem::not_found("worktree"))?;
    let guard = service.open_guard(tenant, &caller.token, &administration(), worktree)?;
    let all = guard.undo_store()?.held().waiting(&[worktree]).map_err(Error::file(worktree))?;
    Ok((CallScope { context: guard.session().clone(), guard: guard.into() }, all))
}

fn id_of(waiting: &Waiting) -> String {
    hexward_env::sha256(waiting.fingerprint())
}

/// In the order of their paths.
fn chosen(changes: &[Waiting], ids: &[String]) -> Result<Vec<Waiting>, Problem> {
    let found: Vec<Waiting> =
        changes.iter().filter(|waiting| ids.contains(&id_of(waiting))).cloned().collect();
    if found.len() < ids.len() {
        return Err(Problem::conflict(
            "a change is no longer as it was listed, so nothing was done; list them again",
        ));
    }
    Ok(found)
}

/// A held change does not name its token, so every session that was open in the worktree at its time counts.
fn may_have_made(
    Request { service, caller, .. }: &Request,
    guard: &Guard,
    changes: &[Waiting],
) -> Result<bool, Error> {
    let (mut related, reviewer) = (service.registry.lineages(&caller.tenant)?, caller.lineage());
    related.retain(|other| other.token.role != Role::Approver && other.is_related_to(&reviewer));
    let sessions = service.registry.store.list::<Session>(&caller.tenant.name)?;
    let mut usable = sessions.iter().filter(|session| {
        session.worktree == guard.places().worktree()
            && related.iter().any(|other| other.token.user == session.user)
    });
    Ok(usable.any(|session| {
        // A command's last changes are noted just after its session has ended.
        let was_open = |at: Time| {
            session.opened_at <= at.after(1) && session.ended_at.is_none_or(|end| at <= end.after(60))
        };
        changes.iter().any(|waiting| was_open(waiting.time().into()))
    }))
}

fn side(content: Content, version: &Version) -> Option<Side> {
    let (kind, text) = match content {
        Content::Absent => return None,
        Content::Folder => ("folder", None),
        Content::Special => ("special", None),
        Content::Link(target) => ("link", Some(target.to_string_lossy().into())),
        Content::Bytes(bytes) => ("file", String::from_utf8(bytes).ok()),
        _ => ("file", None),
    };
    Some(Side { kind, size: version.size(), executable: version.is_executable(), text })
}
