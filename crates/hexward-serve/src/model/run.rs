//! A command that runs or has run, and the output that is kept of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answerer, Time};

/// A replica that has not reported for so long is taken for dead.
pub(crate) const SILENCE_SECONDS: u64 = 60;

/// A command that was started, on this replica or another.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) session: String,
    pub(crate) user: String,
    /// Its start, with secrets redacted.
    pub(crate) command: String,
    pub(crate) started_at: Time,
    /// When its replica last reported on it.
    pub(crate) seen_at: Time,
    /// Who has asked for its end: the user, and the token's id.
    pub(crate) killed_by: Option<String>,
    /// Who said yes, if it asked.
    pub(crate) approved_by: Option<Answerer>,
    /// Whether it goes on without its client. Only then is its output kept.
    #[serde(default)]
    pub(crate) detached: bool,
    /// The offset at which its kept output ends.
    #[serde(default)]
    pub(crate) output_bytes: u64,
    /// Null while it runs.
    pub(crate) end: Option<RunEnd>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RunEnd {
    pub(crate) how: Ending,
    pub(crate) at: Time,
    /// Null if it was lost.
    pub(crate) exit_code: Option<u8>,
    /// Why it did not end by itself.
    pub(crate) reason: Option<String>,
    /// Of a detached command: what hooks had to say for the model.
    pub(crate) context: Vec<String>,
    /// Of a detached command: why the agent should stop altogether, if a hook said so.
    pub(crate) halt: Option<String>,
}

/// `lost` means that its replica died, and `failed` that the sandbox ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Exited,
    Killed,
    TimedOut,
    Lost,
    Failed,
}

impl Run {
    pub(crate) fn is_alive(&self) -> bool {
        self.end.is_none() && !self.is_lost()
    }

    /// Whether its replica has fallen silent, and nobody has noted that yet.
    pub(crate) fn is_lost(&self) -> bool {
        self.end.is_none() && self.seen_at.after(SILENCE_SECONDS).has_passed()
    }

    /// With the end that a dead replica could not store.
    pub(crate) fn or_lost(mut self) -> Self {
        if self.is_lost() {
            let end = RunEnd::new(Ending::Lost, None, Some("its replica died or was cut off".into()));
            self.end = Some(RunEnd { at: self.seen_at, ..end });
        }
        self
    }
}

impl RunEnd {
    pub(crate) fn new(how: Ending, exit_code: Option<u8>, reason: Option<String>) -> Self {
        Self { how, at: Time::now(), exit_code, reason, context: Vec::new(), halt: None }
    }
}

/// A stretch of a detached command's redacted output. Offsets count the bytes of both streams together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OutputChunk {
    pub(crate) id: String,
    pub(crate) offset: u64,
    pub(crate) pieces: Vec<(Channel, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Channel {
    Stdout,
    Stderr,
}

impl Channel {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}
