//! Which calls hexward may propose to allow for good, and which a person should go on seeing.

use super::Decision;
use crate::analysis::{Effect, Program, Step};
use crate::call::tool::ToolKind;
use crate::classifier::{self, model};
use crate::path::Access;

/// Shells and interpreters, without their versions. Even an exact rule for one allows whatever it is fed.
const INTERPRETERS: &str = "sh bash dash zsh ksh ash fish csh tcsh nu pwsh powershell source . eval python pypy \
    ipython node nodejs deno tsx ts-node ruby irb perl php lua luajit R Rscript julia tclsh expect osascript \
    jshell groovy ssh";

impl Decision {
    /// Whether the call is known well enough to say that it neither destroys nor publishes, nor runs any code
    /// that it is handed.
    pub fn may_become_a_habit(&self) -> bool {
        let (tool, steps) = (self.call().tool_name(), &self.analysis().steps);
        let is_understood = match ToolKind::of(tool) {
            ToolKind::Mcp => classifier::is_reading_mcp_tool(tool),
            _ if self.call().is_own() => false,
            ToolKind::PowerShell => false,
            ToolKind::Other => tool == "Skill",
            _ => true,
        };
        // `bash -c 'make'` and `python -m pytest` are judged by what they start.
        let starts_another =
            |at| steps.iter().any(|step| step.launcher.is_some_and(|launcher| launcher.step == at));
        is_understood
            && steps.iter().all(is_harmless)
            && steps.iter().enumerate().all(|(at, step)| !is_interpreter(step) || starts_another(at))
            && model::risk(self.analysis()) < model::THRESHOLD
    }
}

fn is_harmless(step: &Step) -> bool {
    step.findings.iter().all(|finding| finding.effect == Effect::Network)
        && step.files.iter().all(|file| file.access != Access::Remove)
        && step.program != Program::Hidden
        && step.uncertain.is_none()
        && step.caution.is_none()
        && step.inline_script.is_none()
}

fn is_interpreter(step: &Step) -> bool {
    step.program.base_name().is_some_and(|name| {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS.split(' ').any(|known| known == name || known == unversioned)
    })
}
