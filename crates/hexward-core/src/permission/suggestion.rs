//! The narrowest allow rules that would settle an ask.

use std::path::Path;

use super::coverage::Coverage;
use super::request::Request;
use super::rule::{CommandPattern, ToolPattern};
use crate::analysis::{Effect, FileUse, Reach, Step};
use crate::call::tool::{ToolKind, main_field};
use crate::path::Access;
use crate::redact::Redactor;

/// More, or longer ones, are one-off commands and not worth keeping.
const MOST_RULES: usize = 5;
const LONGEST_RULE: usize = 300;

/// Empty if some part of the call has no narrow rule, or a rule would hold a secret.
pub(super) fn narrow_rules(request: &Request<'_>, coverage: &Coverage<'_>) -> Vec<String> {
    if coverage.open_steps.len() + coverage.open_files.len() > 4 * MOST_RULES {
        return Vec::new();
    }
    // No rule for a folder answers for the secret files in it.
    let searches = |file: &&FileUse| file.named().is_some_and(|path| request.is_folder(path));
    if request.kind != ToolKind::Shell
        && request.steps().iter().any(|step| step.has(Effect::ReadsSecrets))
        && coverage.open_files.iter().any(searches)
    {
        return Vec::new();
    }
    // The rule for a runner, such as `python -m`, covers what it starts.
    let has_open_runner = |step: &Step| {
        let runner = step.launcher.filter(|launcher| launcher.is_runner);
        let runner = runner.and_then(|launcher| request.steps().get(launcher.step));
        runner.is_some_and(|runner| coverage.open_steps.iter().any(|open| std::ptr::eq(*open, runner)))
    };
    let steps = coverage.open_steps.iter().filter(|step| !has_open_runner(step));
    let steps = steps.map(|step| rule_for_step(step, request));
    let files = coverage.open_files.iter().map(|file| rule_for_file(file, request));
    let mut rules: Vec<String> = Vec::new();
    for rule in steps.chain(files) {
        match rule.filter(|rule| rule.len() <= LONGEST_RULE && !rule.contains(char::is_control)) {
            Some(rule) if rules.contains(&rule) => {}
            Some(rule) if rules.len() < MOST_RULES && Redactor::new().text(&rule) == rule => rules.push(rule),
            _ => return Vec::new(),
        }
    }
    rules
}

/// What to add to the reason if the name of an author's tool leaves it without a narrow rule.
pub(super) fn advice_for_own_tool(request: &Request<'_>) -> Option<String> {
    let tool = request.call.tool_name();
    if !request.needs_own_rule() {
        return None;
    }
    if !can_be_named(tool) {
        let advice = " No rule can name this tool. Rename it with letters, digits, `_` and `-`, starting with a letter.";
        return Some(advice.to_owned());
    }
    let whole_tool_suffices = !matches!(request.kind, ToolKind::Shell | ToolKind::WebFetch)
        && !request.steps().iter().any(|step| step.has(Effect::ReadsSecrets));
    (has_powerful_namesake(tool) && whole_tool_suffices).then(|| {
        format!(" The rule {tool} in permissions.allow would allow it, and every call of the built-in {tool} too. Rename the tool to allow it alone.")
    })
}

fn can_be_named(tool: &str) -> bool {
    tool != "Effect" && ToolPattern::parse(tool, false).is_ok()
}

/// Whether a rule for the whole tool would also open any command, file or host to a host's tool.
fn has_powerful_namesake(tool: &str) -> bool {
    !matches!(ToolKind::of(tool), ToolKind::Planning | ToolKind::WebSearch | ToolKind::Mcp | ToolKind::Other)
}

fn rule_for_step(step: &Step, request: &Request<'_>) -> Option<String> {
    let (tool, is_own) = (request.call.tool_name(), request.needs_own_rule());
    match (request.kind, step.reaches.as_slice()) {
        (ToolKind::Shell, _) => {
            let name = if is_own { tool } else { "Bash" };
            CommandPattern::narrowest(step).map(|specifier| format!("{name}({specifier})"))
        }
        (ToolKind::WebFetch, [Reach::Host { host, .. }]) if !host.contains('*') => {
            Some(format!("WebFetch(domain:{host})"))
        }
        (ToolKind::WebFetch, _) => None,
        _ if is_own && !can_be_named(tool) => None,
        _ if is_own && has_powerful_namesake(tool) => {
            let file = step.files.first().filter(|_| request.kind != ToolKind::Other)?;
            rule_for_file(file, request).filter(|rule| rule.split('(').next() == Some(tool))
        }
        _ => match main_field(tool).and_then(|field| request.call.field(field)) {
            Some(subject) => Some(format!("{tool}({subject})")),
            None => Some(tool.to_owned()),
        }
        .filter(|rule| !rule.contains('*')),
    }
}

fn rule_for_file(file: &FileUse, request: &Request<'_>) -> Option<String> {
    // A rule that lets a folder be listed would let all in it be read.
    let path = file
        .named()
        .filter(|_| file.access != Access::List)
        .filter(|path| path.written() == path.real())?
        .real();
    let folders = request.policy.folders();
    // A rule for a folder covers all below it, and these hold everything.
    if folders.home().real().starts_with(path) {
        return None;
    }
    let below = |folder: &Path, anchor: &str| {
        Some(format!("{anchor}{}", escaped(path.strip_prefix(folder).ok()?.to_str()?)))
    };
    let specifier = below(folders.worktree().real(), "./")
        .or_else(|| below(folders.home().real(), "~/"))
        .or_else(|| below(Path::new("/"), "//"))?;
    Some(format!("{}({specifier})", if file.access.changes() { "Edit" } else { "Read" }))
}

fn escaped(name: &str) -> String {
    name.chars().flat_map(|c| "*?[\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
