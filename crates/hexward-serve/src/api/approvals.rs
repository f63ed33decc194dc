//! Listing and answering asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::NoInput;
use crate::model::{Approval, ApprovalState};
use crate::problem::Problem;
use crate::service::Request;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ApprovalQuery {
    state: Option<ApprovalState>,
    /// Cut long texts and leave out the lines of diffs. Fetch an ask by its id before you show it for an answer.
    #[serde(default)]
    brief: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Approvals {
    approvals: Vec<Approval>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ApprovalAnswer {
    approve: bool,
    /// For the record and, with a refusal, for the agent.
    comment: Option<String>,
    /// The `digest` of the ask that the person was shown. If it is another's, the answer is refused.
    digest: Option<String>,
}

pub(super) fn list(
    Request { service, caller, .. }: &Request,
    ApprovalQuery { state, brief }: ApprovalQuery,
) -> Result<Approvals, Problem> {
    let all = service.approvals(&caller.tenant)?.into_iter();
    let is_wanted =
        |ask: &Approval| caller.token.sees(&ask.user) && state.is_none_or(|state| state == ask.state);
    let shown = |ask: Approval| if brief { ask.in_brief() } else { ask }.shown_to(caller.token.role);
    let mut approvals: Vec<Approval> = all.filter(is_wanted).map(shown).collect();
    approvals.sort_by_key(|ask| ask.asked_at);
    Ok(Approvals { approvals })
}

pub(super) fn show(request: &Request, _: NoInput) -> Result<Approval, Problem> {
    Ok(request.service.approval(&request.caller, &request.id)?.shown_to(request.caller.token.role))
}

pub(super) fn answer(
    Request { service, caller, id, .. }: &Request,
    ApprovalAnswer { approve, comment, digest }: ApprovalAnswer,
) -> Result<Approval, Problem> {
    let comment = comment.filter(|text| !text.trim().is_empty());
    let comment = comment.map(|text| hexward_core::text::shortened(&text, 1000).into_owned());
    let seen = service.approval(caller, id)?;
    if digest.is_some_and(|digest| digest != seen.digest) {
        return Err(Problem::conflict(
            "this answer is for another call than the ask's; look at the ask again",
        ));
    }
    Ok(service.answer(caller, &seen, approve, comment)?.shown_to(caller.token.role))
}
