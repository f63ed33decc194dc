//! The narrowest allow rules that would settle an ask.

use std::path::Path;

use super::coverage::Coverage;
use super::request::Request;
use super::rule::CommandPattern;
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

fn rule_for_step(step: &Step, request: &Request<'_>) -> Option<String> {
    let tool = request.call.tool_name();
    match (request.kind, step.reaches.as_slice()) {
        (ToolKind::Shell, _) => CommandPattern::narrowest(step).map(|specifier| format!("Bash({specifier})")),
        (ToolKind::WebFetch, [Reach::Host { host, .. }]) if !host.contains('*') => {
            Some(format!("WebFetch(domain:{host})"))
        }
        (ToolKind::WebFetch, _) => None,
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
