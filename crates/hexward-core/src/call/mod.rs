//! A tool call, and the session in which it is made.

mod mode;
pub(crate) mod tool;
pub(crate) mod transfer;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::mode::{Mode, UnknownMode};
pub(crate) use self::tool::ToolKind;

/// What an agent wants done, in Claude Code's tool names and input fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    tool_name: String,
    tool_input: Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    own: bool,
    #[serde(skip)]
    argv: Option<Vec<OsString>>,
}

impl ToolCall {
    /// A call of any tool. The name of a host's tool, such as `Grep` or `TodoWrite`, means that tool.
    pub fn new(tool_name: impl Into<String>, tool_input: Value) -> Self {
        Self { tool_name: tool_name.into(), tool_input, own: false, argv: None }
    }

    /// A call of a tool that the agent's author wrote and named. It never runs in the sandbox.
    ///
    /// If a host's tool has the same name, that tool's denies and asks apply, and none of its exemptions.
    pub fn own(tool_name: impl Into<String>, tool_input: Value) -> Self {
        Self::new(tool_name, tool_input).with_own(true)
    }

    /// Says whether it is a call of the author's [`own`](Self::own) tool.
    #[must_use]
    pub fn with_own(self, own: bool) -> Self {
        Self { own, ..self }
    }

    /// A shell command.
    pub fn bash(command: impl Into<String>) -> Self {
        Self::new("Bash", json!({ "command": command.into() }))
    }

    /// A program with its arguments. It is judged as the shell command that would start it.
    pub fn exec(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let argv: Vec<OsString> = argv.into_iter().map(Into::into).collect();
        let command = hexward_shell::join_bytes(argv.iter().map(|word| word.as_encoded_bytes()));
        Self { argv: Some(argv), ..Self::bash(command) }
    }

    /// The tool's name.
    pub fn tool_name(&self) -> &str {
        &self.tool_name
    }

    /// The tool's input.
    pub fn tool_input(&self) -> &Value {
        &self.tool_input
    }

    /// Whether it is a call of the author's [`own`](Self::own) tool.
    pub fn is_own(&self) -> bool {
        self.own
    }

    /// Whether it is a shell command, the only kind of call that runs in the sandbox.
    pub fn is_shell(&self) -> bool {
        !self.own && ToolKind::of(&self.tool_name) == ToolKind::Shell
    }

    /// A text field of the input.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.tool_input.get(name)?.as_str()
    }

    /// The program and its arguments, if the call was made by [`exec`](Self::exec) and needs no shell.
    pub fn argv(&self) -> Option<&[OsString]> {
        self.argv.as_deref()
    }
}

/// A session's name, which is also safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

/// The text is not a session's name.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{0:?} cannot name a session: use 1 to 128 letters, digits, '-', '_' and '.', starting with a letter or digit"
)]
pub struct InvalidSessionId(String);

impl SessionId {
    /// The name for a decision that belongs to no session.
    pub fn unnamed() -> Self {
        Self("unnamed".to_owned())
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionId {
    type Error = InvalidSessionId;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let fits = name.len() <= 128
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if fits { Ok(Self(name)) } else { Err(InvalidSessionId(name)) }
    }
}

impl FromStr for SessionId {
    type Err = InvalidSessionId;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where and how a call is made.
#[derive(Clone, Debug)]
pub struct SessionContext {
    id: SessionId,
    cwd: PathBuf,
    mode: Mode,
    mode_is_live: bool,
    sandboxed: bool,
    pub(crate) tmp_shown: Option<Vec<PathBuf>>,
}

impl SessionContext {
    /// A session in the default mode, with no sandbox. `cwd` is absolute.
    pub fn new(id: SessionId, cwd: impl Into<PathBuf>) -> Self {
        Self {
            id,
            cwd: cwd.into(),
            mode: Mode::Default,
            mode_is_live: false,
            sandboxed: false,
            tmp_shown: None,
        }
    }

    /// The same in another folder.
    #[must_use]
    pub fn with_cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), ..self }
    }

    /// The same in another mode. [`Mode::Default`] inherits `permissions.defaultMode`.
    #[must_use]
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, mode_is_live: false, ..self }
    }

    /// The same in the mode that a host reports, which inherits nothing.
    #[must_use]
    pub fn with_live_mode(self, mode: Mode) -> Self {
        Self { mode, mode_is_live: true, ..self }
    }

    /// States whether shell commands will run in hexward's sandbox.
    #[must_use]
    pub fn with_sandbox(self, sandboxed: bool) -> Self {
        Self { sandboxed, ..self }
    }

    /// For hexward's own adapters: a command asks before it reads the machine's `/tmp`, except at these paths.
    #[doc(hidden)]
    #[must_use]
    pub fn with_tmp_shown(self, shown: Vec<PathBuf>) -> Self {
        Self { tmp_shown: Some(shown), ..self }
    }

    /// The session's name.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The call's working folder.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The mode that was asked for. A decision names the one that applied.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether shell commands will run in hexward's sandbox.
    pub fn sandboxed(&self) -> bool {
        self.sandboxed
    }

    pub(crate) fn inherits_mode(&self) -> bool {
        self.mode == Mode::Default && !self.mode_is_live
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_never_become_syntax() {
        let text = |argv: &[&str]| ToolCall::exec(argv).field("command").unwrap().to_owned();
        assert_eq!(text(&["git", "commit", "-m", "it's; $x", ""]), r"git commit -m 'it'\''s; $x' ''");
        assert_eq!(text(&["printf", "a\nb"]), r"printf $'a\nb'");
        assert_eq!(text(&["A=b", "c=d"]), "'A=b' c=d");
        assert_eq!(text(&["time", "ls", "~", "*"]), "'time' ls '~' '*'");
    }

    #[test]
    fn a_session_id_cannot_leave_its_folder() {
        for bad in ["", "..", "../x", "a/b", ".hidden", "-x", "a\n", &"a".repeat(129)] {
            assert!(bad.parse::<SessionId>().is_err(), "{bad:?}");
        }
        assert!("0b5e-41_a.2".parse::<SessionId>().is_ok());
    }
}
