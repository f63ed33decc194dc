//! The guarded Bash tool.

use hexward_core::call::ToolCall;
use hexward_sandbox::{Exit, RunOptions, Stream};
use serde_json::{Value, json};

use super::Guard;
use crate::Error;
use crate::hooks::PostOutcome;

/// What a command gave, as the agent may see it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BashOutput {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output, after the hooks and redaction.
    pub stdout: String,
    /// Its standard error, likewise, with the sandbox's explanations.
    pub stderr: String,
}

impl Guard {
    /// Decides a shell command, runs it in the sandbox, and collects its output.
    /// For streams or a kill switch, pass a permit to [`wrap_execution`](hexward_sandbox::SandboxManager::wrap_execution).
    pub fn bash(&self, command: &str) -> Result<BashOutput, Error> {
        let context = self.session().clone().with_sandbox(true);
        let (PostOutcome { output, .. }, exit) = self.call(&ToolCall::bash(command), &context, |permit| {
            let options =
                RunOptions::new().stdin(Stream::Null).stdout(Stream::Watched).stderr(Stream::Watched);
            let ran = self.sandbox()?.wrap_execution(permit, options)?.wait_with_output()?;
            let output = json!({
                "stdout": String::from_utf8_lossy(&ran.stdout),
                "stderr": String::from_utf8_lossy(&ran.stderr),
                "exit_code": ran.exit.code(),
                "interrupted": ran.exit.timed_out(),
            });
            Ok((output, ran.exit))
        })?;
        let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        Ok(BashOutput {
            exit,
            stdout: text(output.get("stdout").or(Some(&output))),
            stderr: text(output.get("stderr")),
        })
    }
}
