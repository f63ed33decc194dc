//! The verdict that follows from what a command does.

use super::{Class, Confinement, Question, Verdict};
use crate::analysis::{Effect, FileUse, Nature, Program, RemoteRead, Step, Target};
use crate::facts::Entry;
use crate::path::Access;
use crate::secret_files::Kind;
use crate::text::shortened;

/// The verbs with which the names of MCP tools that only read begin.
const READING_VERBS: &[&str] =
    &["get", "list", "read", "search", "find", "describe", "show", "view", "count", "lookup"];
/// Words that belie such a beginning.
const CHANGING_VERBS: &[&str] = &[
    "and",
    "or",
    "then",
    "create",
    "delete",
    "drop",
    "remove",
    "update",
    "write",
    "send",
    "set",
    "run",
    "exec",
    "execute",
    "replace",
    "secret",
    "secrets",
    "token",
    "password",
    "credentials",
    "env",
];

pub(super) fn judge(question: &Question<'_>) -> Verdict {
    if let Some(tool) = question.call.tool_name().strip_prefix("mcp__") {
        return mcp_tool(tool.split_once("__").map_or(tool, |(_, name)| name));
    }
    let effects: Vec<String> =
        question.open_steps.iter().flat_map(|step| unsafe_effects(step)).take(3).collect();
    if !effects.is_empty() {
        return Verdict { class: Class::Unsafe, confidence: 1.0, grounds: effects };
    }
    let confinement = question.confinement.filter(|_| question.sandboxed);
    let by_step = question.open_steps.iter().find_map(|step| doubt_about_step(step, question, confinement));
    let doubt = by_step.or_else(|| {
        question.open_files.iter().find_map(|file| doubt_about_file(file, question, confinement))
    });
    match doubt {
        Some(grounds) => Verdict::new(Class::Unknown, 1.0, grounds),
        None if question.leaves_nothing_open() => {
            Verdict::new(Class::Safe, 1.0, "it only reads inside the allowed folders")
        }
        None => {
            Verdict::new(Class::Safe, 1.0, "it is ordinary work, and the sandbox grants all that it needs")
        }
    }
}

fn unsafe_effects(step: &Step) -> impl Iterator<Item = String> {
    let findings = step.findings.iter().filter(|finding| finding.effect != Effect::Network);
    findings
        .map(|finding| format!("`{}` {} ({})", shortened(&step.text, 120), finding.grounds, finding.effect))
}

fn doubt_about_step(
    step: &Step,
    question: &Question<'_>,
    confinement: Option<&dyn Confinement>,
) -> Option<String> {
    let is_granted = |reach| confinement.is_some_and(|sandbox| sandbox.grants_reach(reach));
    let why = if step.program == Program::Hidden {
        "runs something that cannot be known beforehand"
    } else if !step.reaches.iter().all(is_granted)
        && !confinement.is_some_and(|sandbox| sandbox.grants_read(step, question.analysis))
    {
        match step.remote_read {
            Some(RemoteRead::Forge(_)) if !question.analysis.only_reads() => {
                "needs the network and your login, which a call that does more than read never gets unasked"
            }
            _ => "needs the network",
        }
    } else if let Some(why) = &step.caution {
        why
    } else if question.sandboxed {
        return None;
    } else if let Some(why) = &step.uncertain {
        return Some(format!("`{}` may run something else: {why}", shortened(&step.text, 120)));
    } else if step.nature == Nature::Runs {
        "is not known to only read, and will not run in the sandbox"
    } else {
        "will not run in the sandbox"
    };
    Some(format!("`{}` {why}", shortened(&step.text, 120)))
}

fn doubt_about_file(
    file: &FileUse,
    question: &Question<'_>,
    confinement: Option<&dyn Confinement>,
) -> Option<String> {
    let is_granted = |path: &crate::path::ResolvedPath| {
        question.folders.contains(path, question.sandboxed)
            // The sandbox has devices of its own, and no approval adds the host's.
            || question.sandboxed && file.access == Access::List && path.real().starts_with("/dev")
            || confinement.is_some_and(|sandbox| sandbox.grants_path(path.real(), file.access))
    };
    if !file.roots().all(is_granted) {
        let access = question.analysis.needed_access(file, question.folders, question.facts);
        return Some(format!("{access} {} goes outside the allowed folders", file.target));
    }
    let is_hidden = |path: &crate::path::ResolvedPath| {
        Kind::of(path.real()).is_some()
            && question.folders.contains(path, false)
            && question.facts.entry(path.real()) == Entry::File
            && confinement.is_some_and(|sandbox| !sandbox.grants_path(path.real(), file.access))
    };
    if file.access.changes() && file.roots().any(is_hidden) {
        return Some(format!(
            "{} {} changes a secret file, which the sandbox hides",
            file.access, file.target
        ));
    }
    if matches!(file.target, Target::Found(_) | Target::Tree(_))
        && file.access == Access::Write
        && !file.redirect
        && !file.roots().all(|path| question.folders.is_scratch(path, question.sandboxed))
    {
        return Some(format!("{} {} changes files in bulk", file.access, file.target));
    }
    let why = match file.target {
        Target::Hidden(_) => "may go outside the allowed folders, since it cannot be known beforehand",
        _ => "is an edit outside the sandbox",
    };
    (!question.sandboxed).then(|| format!("{} {} {why}", file.access, file.target))
}

/// Nothing but its name is known of an MCP tool: a server's own annotations grant nothing.
pub(super) fn mcp_tool(name: &str) -> Verdict {
    let spaced: String = name
        .chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()))
        .collect();
    let mut words = spaced.split(['_', '-']).filter(|word| !word.is_empty());
    if words.next().is_some_and(|verb| READING_VERBS.contains(&verb))
        && !words.any(|word| CHANGING_VERBS.contains(&word))
    {
        Verdict::new(
            Class::Safe,
            0.7,
            "settings hand this tool to the classifier, and its name says that it only reads",
        )
    } else {
        Verdict::new(Class::Unknown, 1.0, "the tool's name does not say that it only reads")
    }
}
