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
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, error: impl Into<String>) -> Self {
        Self { status, code, error: error.into(), decision: None, approval: None }
    }

    pub(crate) fn bad_request(error: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", error)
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
