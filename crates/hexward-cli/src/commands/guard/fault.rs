//! Why a request was not carried out.

use std::fmt::Display;
use std::io::ErrorKind;

use hexward::undo::UndoError;
use hexward::{Action, Error};
use hexward_core::redact::Redactor;
use serde::Serialize;

use super::decisions::Decided;

/// The same fields as the service's errors have.
#[derive(Serialize)]
pub struct Fault {
    code: &'static str,
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Box<Decided>>,
}

impl Fault {
    pub fn new(code: &'static str, error: impl Display) -> Self {
        Self { code, error: Redactor::new().text(&error.to_string()).into_owned(), decision: None }
    }

    pub fn bad_request(error: impl Display) -> Self {
        Self::new("bad_request", error)
    }

    pub fn cancelled() -> Self {
        Self::new("cancelled", "the call was cancelled")
    }

    pub fn refused(decided: Decided, why: impl Display) -> Self {
        let lead = if decided.decision().action() == Action::Ask { "not approved" } else { "refused" };
        Self { decision: Some(Box::new(decided)), ..Self::new("refused", format_args!("{lead}: {why}")) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Settings(_) => "settings",
            Error::Places(_) => "bad_request",
            Error::Undo(UndoError::NotFound(_)) => "not_found",
            _ => "failed",
        };
        Self::new(code, error)
    }
}

/// Of a file tool: what went wrong with its file is the model's to mend.
pub fn of_file_tool(error: Error) -> Fault {
    match &error {
        Error::File { source, .. } if source.kind() == ErrorKind::NotFound => Fault::new("not_found", error),
        Error::File { .. } => Fault::new("file_failed", error),
        _ => error.into(),
    }
}
