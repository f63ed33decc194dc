//! hexward's own command line, when the agent issues it.

use super::Call;
use crate::analysis::shell::{Outcome, Value, Walker};
use crate::analysis::{Analysis, ArgKind, HostAction, Nature};
use crate::builtin::BuiltinDeny;

/// What only a person may do. Each changes what the agent is allowed, or what is known of it.
const OPERATOR_COMMANDS: &[&str] = &[
    "trust",
    "review",
    "approve",
    "wrap",
    "install",
    "uninstall",
    "init",
    "tenant",
    "serve",
    "mcp",
    "guard",
    "hook",
    "vm",
    "suggest",
];
const FLAGS_WITH_VALUE: &[&str] =
    &["--mode", "--backend", "--session", "--settings", "--name", "--cwd", "--listen", "--accept-weaker"];
/// The variables by which hexward finds its settings and its state.
const PLACES: &[&str] = &["HOME=", "XDG_", "HEXWARD_", "CLAUDE_CONFIG_DIR="];

impl Analysis {
    /// The host action and the arguments after its verb, if the call is that and nothing else.
    pub fn lone_host_action(&self) -> Option<(HostAction, Vec<&str>)> {
        let [step] = self.steps.as_slice() else { return None };
        let (verb, rest) = step.args.split_first()?;
        let is_plain =
            step.uncertain.is_none() && step.assignments.is_empty() && rest.iter().all(|arg| arg.known);
        let host_action =
            step.host_action.filter(|host_action| verb.text == host_action.verb() && is_plain)?;
        Some((host_action, rest.iter().map(|arg| arg.text.as_str()).collect()))
    }
}

impl Walker<'_> {
    pub(super) fn hexward(&mut self, call: &mut Call<'_>) -> Option<Outcome> {
        let end = call.args.iter().position(|arg| arg.text() == "--").unwrap_or(call.args.len());
        let own = call.args.get(..end)?;
        let is_value = |at: usize| {
            at.checked_sub(1)
                .and_then(|at| own.get(at))
                .is_some_and(|flag| FLAGS_WITH_VALUE.contains(&flag.text()))
        };
        let mut words =
            own.iter().enumerate().filter(|(at, arg)| !arg.text().starts_with('-') && !is_value(*at));
        let (first, second) = (words.next().map(|(_, word)| word), words.next());
        let subcommand = first.map_or("", Value::text);
        let has = |test: &dyn Fn(&str) -> bool| own.iter().any(|arg| test(arg.text()));

        if matches!(own, [.., last] if matches!(last.text(), "--help" | "-h" | "--version" | "-V"))
            && own.len() <= 3
            && subcommand != "run"
        {
            call.step.nature = Nature::Reads;
            return None;
        }
        if OPERATOR_COMMANDS.contains(&subcommand)
            || subcommand == "audit" && has(&|word| matches!(word, "prune" | "rotate-key" | "upkeep"))
            || matches!(&*call.read.name, "hexward-prefix" | "hexward-proxy")
        {
            call.step.forbid(BuiltinDeny::OperatorCommand, "it changes what hexward allows or remembers");
        }
        let lifts_prompts = subcommand != "check"
            && has(&|word| {
                ["bypass", "accept_all", "acceptAll"]
                    .iter()
                    .any(|mode| word.trim_start_matches("--mode=").starts_with(mode))
            });
        let moves_places =
            self.state.steering.iter().any(|word| PLACES.iter().any(|place| word.starts_with(place)));
        if has(&|word| word.starts_with("--settings") || word.starts_with("--accept-weaker"))
            || lifts_prompts
            || moves_places
        {
            call.step.forbid(BuiltinDeny::OperatorCommand, "it starts hexward with other settings");
        }
        if subcommand == "run" && has(&|word| word == "--raw") {
            call.step.forbid(BuiltinDeny::OperatorCommand, "it turns redaction off");
        }
        if own.iter().any(Value::may_be_flag) || first.is_some_and(Value::is_hidden) {
            self.hidden(&call.step.text);
        }
        call.step.host_action =
            HostAction::ALL.into_iter().find(|host_action| host_action.verb() == subcommand);
        match subcommand {
            "rules" | "help" | "completions" | "schema" => call.step.nature = Nature::Reads,
            "man" if !has(&|word| word.starts_with('-')) => call.step.nature = Nature::Reads,
            "check" => call.step.args.iter_mut().skip(1).for_each(|arg| arg.kind = ArgKind::Message),
            "run" => {
                let start = if end < call.args.len() { end + 1 } else { second?.0 };
                call.step.args.iter_mut().skip(start).for_each(|arg| arg.kind = ArgKind::Passed);
                let argv = call.args.get(start..)?;
                return Some(self.apart(|walker| walker.start(call, argv, Some(start), false)).output.into());
            }
            _ => {}
        }
        None
    }
}
