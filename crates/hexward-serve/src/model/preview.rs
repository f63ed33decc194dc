//! What helps a person to judge an ask: its risk, and what it would do to a file.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What could go wrong, as far as hexward can tell from the call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Risk {
    pub(crate) level: RiskLevel,
    /// Sentences for the approver, the gravest first. Backticks enclose a part of the call.
    pub(crate) reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RiskLevel {
    Low,
    Medium,
    High,
}

/// What a Write or an Edit would do to its file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Diff {
    /// With links resolved.
    pub(crate) path: PathBuf,
    pub(crate) is_new_file: bool,
    /// Why the file's content is not shown. The lines then come from the call alone.
    pub(crate) note: Option<String>,
    pub(crate) added: usize,
    pub(crate) removed: usize,
    /// Empty once the ask is closed.
    pub(crate) hunks: Vec<Vec<DiffLine>>,
    /// False if lines were cut or left out. `tool_input` has all that would be written.
    pub(crate) is_complete: bool,
}

/// A line with no `old` number is added, and one with no `new` number is removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DiffLine {
    pub(crate) old: Option<usize>,
    pub(crate) new: Option<usize>,
    /// With its line break, if it has one. Secrets that are in the file already are redacted.
    pub(crate) text: String,
}

/// The state of the file from which a diff was made. A yes holds for no other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DiffBase {
    pub(crate) path: PathBuf,
    /// None if there was no such file.
    pub(crate) sha256: Option<String>,
}
