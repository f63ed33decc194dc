//! Layer 2: approves what no rule speaks of, where that is plainly safe.
//!
//! The exact analysis decides. The risk model, the session's history and a second opinion can only withhold.

mod exact;
mod history;
pub mod model;
mod question;
mod verdict;

pub use history::Likeness;
pub(crate) use question::Question;
pub use question::{Confinement, SecondOpinion};
pub use verdict::{Class, Verdict};

/// Judges the parts of a call that rules and mode leave open.
pub(crate) fn classify(question: &Question<'_>) -> Verdict {
    let verdict = exact::judge(question);
    if !verdict.is_safe() || question.leaves_nothing_open() {
        return verdict;
    }
    if let Some(grounds) = history::like_a_refusal(question.open_steps, question.refused) {
        return Verdict::new(Class::Unknown, 0.5, grounds);
    }
    let rated = model::judge(question.open_steps.iter().copied());
    if !rated.is_safe() {
        return rated;
    }
    let verdict = Verdict { confidence: verdict.confidence.min(rated.confidence), ..verdict };
    let second = question
        .second_opinion
        .map(|judge| judge.judge(question.call, question.analysis, question.sandboxed));
    second.filter(|opinion| !opinion.is_safe()).unwrap_or(verdict)
}

/// Whether a tool's full name is that of an MCP tool, and says that it only reads.
pub(crate) fn is_reading_mcp_tool(tool: &str) -> bool {
    let name = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
    name.is_some_and(|(_, name)| exact::mcp_tool(name).is_safe())
}
