//! One folder for each agent.

mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;

use crate::adapter::Adapter;

/// Every agent that hexward guards, in the order of `hexward doctor`.
pub(crate) const ALL: &[&dyn Adapter] =
    &[&claude::ClaudeCode, &codex::Codex, &gemini::GeminiCli, &copilot::CopilotCli, &opencode::OpenCode];
