//! Every answer other than the one that a request hoped for.

use axum::http::StatusCode;
use hexward::Decision;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;
use crate::model::{Approval, DecisionJson};

/// Why a request was not carried out.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    /// One word for programs, such as `refused`, `waiting` or `rate_limited`.
    code: &'static str,
    /// What is wrong and what to do next. It may quote the request.
    error: String,
    /// With `refused`: the decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Box<DecisionJson>>,
    /// With `waiting`: the ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Box<Approval>>,
    /// With `unknown_field`: its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<Box<str>>,
    /// With `in_progress` and `already_done`: the id of the command that the earlier request started.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<Box<str>>,
}

impl Problem {
    pub(crate) const IN_PROGRESS: &str = "in_progress";
    const UNFINISHED: &str = "unfinished";

    pub(crate) fn new(status: StatusCode, code: &'static str, error: impl Into<String>) -> Self {
        Self { status, code, error: error.into(), decision: None, approval: None, field: None, run: None }
    }

    pub(crate) fn bad_request(error: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", error)
    }

    pub(crate) fn unknown_field(error: String, field: String) -> Self {
        Self { field: Some(field.into()), ..Self::new(StatusCode::BAD_REQUEST, "unknown_field", error) }
    }

    pub(crate) fn unauthorized() -> Self {
        let error = "send `Authorization: Bearer TOKEN` with a token that has neither expired nor been revoked; \
                     `hexward tenant token` issues one";
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", error)
    }

    pub(crate) fn forbidden(error: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", error)
    }

    /// What belongs to somebody else gets the same words as what does not exist.
    pub(crate) fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", format!("there is no such {what}; check its id"))
    }

    pub(crate) fn conflict(error: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", error)
    }

    pub(crate) fn too_many(error: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", error)
    }

    pub(crate) fn unavailable(error: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", error)
    }

    pub(crate) fn fault() -> Self {
        let error =
            "this is a fault in hexward, and the call was stopped; please report it with the service's log";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "fault", error)
    }

    /// A failure after a call has begun to act. It is no 503, which promises that nothing was done.
    pub(crate) fn unfinished(what: &str, cause: hexward::Error) -> Self {
        crate::log(cause);
        let error = format!(
            "the service failed halfway, and {what}; look before you try again. The operator's log has the cause"
        );
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Self::UNFINISHED, error)
    }

    /// An undo or a review is recorded before it begins, so only the undo store fails halfway.
    pub(crate) fn after_undo_store(error: hexward::Error, what: &str) -> Self {
        if matches!(error, hexward::Error::Undo(_)) { Self::unfinished(what, error) } else { error.into() }
    }

    pub(crate) fn may_have_acted(&self) -> bool {
        self.code == Self::UNFINISHED
    }

    /// Whether the same request may well succeed in a moment.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
            || self.code == Self::IN_PROGRESS
    }

    pub(crate) fn message(&self) -> &str {
        &self.error
    }

    pub(crate) fn about_run(self, run: Option<String>) -> Self {
        Self { run: run.map(Into::into), ..self }
    }

    pub(crate) fn refused(decision: Decision, why: String) -> Self {
        Self {
            decision: Some(Box::new(DecisionJson(decision))),
            ..Self::new(StatusCode::FORBIDDEN, "refused", why)
        }
    }

    pub(crate) fn waiting(approval: Approval) -> Self {
        let error = format!(
            "a person is being asked; send the same call again with \"approval\": \"{}\"",
            approval.id
        );
        Self { approval: Some(Box::new(approval)), ..Self::new(StatusCode::ACCEPTED, "waiting", error) }
    }
}

/// A failure of the service is told to the operator in full. Its paths and addresses are no tenant's business.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let part = match &error {
            Error::Invalid(why) => return Self::bad_request(why),
            Error::Unknown(why) => return Self::new(StatusCode::NOT_FOUND, "not_found", why),
            Error::Guard(hexward::Error::Settings(_)) => "a settings file cannot be used",
            Error::Guard(hexward::Error::Audit(_)) => "the audit log cannot be written",
            Error::Guard(hexward::Error::Sandbox(_)) => "the sandbox cannot be built",
            Error::Guard(hexward::Error::Places(_)) => "the worktree cannot be opened",
            Error::Database(_) => "the database is not available",
            _ => "the service's storage cannot be used",
        };
        crate::log(&error);
        Self::unavailable(format!(
            "{part}, so the call is refused; try again, or ask the operator, whose log has the cause"
        ))
    }
}

impl From<hexward::Error> for Problem {
    fn from(error: hexward::Error) -> Self {
        Error::Guard(error).into()
    }
}

impl From<hexward::audit::AuditError> for Problem {
    fn from(error: hexward::audit::AuditError) -> Self {
        Error::guard(error).into()
    }
}
