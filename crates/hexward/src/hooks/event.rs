//! The events that hooks subscribe to.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::InvalidHook;

/// Something that hooks can subscribe to. The two tool events are raised for every tool; a matcher picks
/// `Bash`, `Read`, `Write`, `Edit` or any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A tool is about to be decided. Hooks may answer and rewrite its input.
    PreToolUse,
    /// A tool has run. Hooks may rewrite its output.
    PostToolUse,
    /// The user sent a prompt. Hooks may rewrite or refuse it.
    UserPromptSubmit,
    /// The host or an audit alert wants the user's attention.
    Notification,
    /// A subagent starts.
    SubagentStart,
    /// A subagent is about to stop. A refusal asks it to go on.
    SubagentStop,
    /// A session starts.
    SessionStart,
    /// The agent is about to stop, or the session ends. A refusal asks the agent to go on.
    Stop,
    /// An earlier session is taken up again.
    Resume,
    /// The agent is waiting for the user.
    Idle,
    /// A command is about to enter the sandbox. Hooks may refuse it.
    PreSandboxExec,
    /// A sandboxed command has ended.
    PostSandboxExec,
    /// The sandbox failed. Hooks may rewrite the message.
    SandboxError,
    /// A credential is asked for. Hooks may refuse it.
    CredentialRequest,
    /// A call was refused.
    PermissionDenied,
    /// A call was allowed.
    PermissionGranted,
    /// The classifier turned an ask into an allow. Spelled `YOLOOverride` in settings.
    YoloOverride,
    /// The first slot for plug-ins and MCP servers.
    Extension1,
    /// The second slot.
    Extension2,
    /// The third slot.
    Extension3,
}

impl Event {
    /// Every event.
    pub const ALL: &[Self] = &[
        Self::PreToolUse,
        Self::PostToolUse,
        Self::UserPromptSubmit,
        Self::Notification,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::SessionStart,
        Self::Stop,
        Self::Resume,
        Self::Idle,
        Self::PreSandboxExec,
        Self::PostSandboxExec,
        Self::SandboxError,
        Self::CredentialRequest,
        Self::PermissionDenied,
        Self::PermissionGranted,
        Self::YoloOverride,
        Self::Extension1,
        Self::Extension2,
        Self::Extension3,
    ];

    /// Its name in settings and payloads.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreToolUse => "PreToolUse",
            Self::PostToolUse => "PostToolUse",
            Self::UserPromptSubmit => "UserPromptSubmit",
            Self::Notification => "Notification",
            Self::SubagentStart => "SubagentStart",
            Self::SubagentStop => "SubagentStop",
            Self::SessionStart => "SessionStart",
            Self::Stop => "Stop",
            Self::Resume => "Resume",
            Self::Idle => "Idle",
            Self::PreSandboxExec => "PreSandboxExec",
            Self::PostSandboxExec => "PostSandboxExec",
            Self::SandboxError => "SandboxError",
            Self::CredentialRequest => "CredentialRequest",
            Self::PermissionDenied => "PermissionDenied",
            Self::PermissionGranted => "PermissionGranted",
            Self::YoloOverride => "YOLOOverride",
            Self::Extension1 => "Extension1",
            Self::Extension2 => "Extension2",
            Self::Extension3 => "Extension3",
        }
    }

    /// Whether it is one of the slots that code outside hexward may raise.
    pub fn is_extension(self) -> bool {
        matches!(self, Self::Extension1 | Self::Extension2 | Self::Extension3)
    }

    /// The payload's field that a matcher is tested against. Without one, matchers are ignored.
    pub(super) fn subject(self) -> Option<&'static str> {
        match self {
            Self::PreToolUse
            | Self::PostToolUse
            | Self::PermissionDenied
            | Self::PermissionGranted
            | Self::YoloOverride => Some("tool_name"),
            Self::Notification => Some("notification_type"),
            Self::SubagentStart | Self::SubagentStop => Some("agent_type"),
            Self::SessionStart => Some("source"),
            Self::Stop => Some("reason"),
            Self::PreSandboxExec | Self::PostSandboxExec => Some("command"),
            Self::CredentialRequest | Self::Extension1 | Self::Extension2 | Self::Extension3 => Some("name"),
            Self::UserPromptSubmit | Self::Resume | Self::Idle | Self::SandboxError => None,
        }
    }

    /// The payload's field that hooks may rewrite, and the key of an answer that does so.
    pub(super) fn rewritable(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::PreToolUse => Some(("tool_input", "updatedInput")),
            Self::PostToolUse => Some(("tool_response", "updatedToolOutput")),
            Self::UserPromptSubmit => Some(("prompt", "updatedPrompt")),
            Self::SandboxError => Some(("message", "updatedMessage")),
            Self::Extension1 | Self::Extension2 | Self::Extension3 => Some(("data", "updatedData")),
            _ => None,
        }
    }

    /// Whether something waits for the hooks' consent, so that a veto hook that fails must stop it.
    pub(super) fn is_gate(self) -> bool {
        self.is_extension()
            || matches!(
                self,
                Self::PreToolUse
                    | Self::PostToolUse
                    | Self::UserPromptSubmit
                    | Self::PreSandboxExec
                    | Self::CredentialRequest
            )
    }

    /// Whether a hook's deny means anything. The stop events are no gates: a broken hook would keep the
    /// agent going for ever.
    pub(super) fn can_be_refused(self) -> bool {
        self.is_gate() || matches!(self, Self::Stop | Self::SubagentStop)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Event {
    type Err = InvalidHook;

    fn from_str(name: &str) -> Result<Self, InvalidHook> {
        let events = || Self::ALL.iter().copied();
        events().find(|event| event.name() == name).ok_or_else(|| {
            let nearest = events().min_by_key(|event| strsim::damerau_levenshtein(event.name(), name));
            let advice = match nearest {
                _ if name == "SessionEnd" => "use `Stop` with the matcher `session_end`".to_owned(),
                Some(event) if strsim::damerau_levenshtein(event.name(), name) <= 4 => {
                    format!("did you mean `{event}`?")
                }
                _ => format!("the events are {}", events().map(Self::name).collect::<Vec<_>>().join(", ")),
            };
            InvalidHook(format!("there is no hook event {name:?}; {advice}"))
        })
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
