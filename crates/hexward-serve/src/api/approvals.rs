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
}

pub(super) fn list(
    Request { service, caller, .. }: &Request,
    ApprovalQuery { state }: ApprovalQuery,
) -> Result<Approvals, Problem> {
    let all = service.approvals(&caller.tenant)?.into_iter();
    let is_wanted =
        |ask: &Approval| caller.token.sees(&ask.user) && state.is_none_or(|state| state == ask.state);
    let mut approvals: Vec<Approval> = all.filter(is_wanted).collect();
    approvals.sort_by_key(|ask| ask.asked_at);
    Ok(Approvals { approvals })
}

pub(super) fn show(request: &Request, _: NoInput) -> Result<Approval, Problem> {
    request.service.approval(&request.caller, &request.id)
}

pub(super) fn answer(
    request: &Request,
    ApprovalAnswer { approve, comment }: ApprovalAnswer,
) -> Result<Approval, Problem> {
    let comment = comment.filter(|text| !text.trim().is_empty());
    let comment = comment.map(|text| hexward_core::text::shortened(&text, 1000).into_owned());
    request.service.answer(&request.caller, &request.id, approve, comment)
}
