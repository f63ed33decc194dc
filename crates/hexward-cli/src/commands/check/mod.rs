//! `hexward check`: explains a decision, and runs nothing but hooks.

mod batch;
mod projects;

use std::io::{self, Write};
use std::process::ExitCode;

use hexward::{Checker, Decision, Mode, ToolCall};
use hexward_core::redact::Redactor;
use hexward_core::text::printable;

use super::options::PolicyArgs;
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward check -- 'git -C . push --force'
  echo '{\"tool_name\": \"Read\", \"tool_input\": {\"file_path\": \".env\"}, \"cwd\": \".\"}' | hexward check --batch

The status is 0 whatever the decision, and 125 if none could be made.")]
pub struct Args {
    /// Decide one call for each JSON line of standard input, and answer each with one
    #[arg(long, conflicts_with_all = ["command", "json", "unsandboxed"])]
    batch: bool,
    /// default, accept_edits, plan, dont_ask, bypass_permissions or accept_all
    #[arg(long, default_value_t, hide_default_value = true)]
    mode: Mode,
    /// Decide as for a host whose commands do not run in hexward's sandbox
    #[arg(long)]
    unsandboxed: bool,
    /// Print the decision as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    /// A shell command in quotes, or a program with its arguments
    #[arg(required_unless_present = "batch", trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let builder = args.policy.builder().mode(args.mode);
    if args.batch {
        return batch::run(builder.sandboxed(false));
    }
    let checker = builder.sandboxed(!args.unsandboxed).checker()?;
    tell_about_settings(&checker);
    let call = match args.command.as_slice() {
        [command] => ToolCall::bash(command),
        argv => ToolCall::exec(argv),
    };
    let decision = checker.check(&call, checker.session())?.decision;
    let text = if args.json {
        serde_json::to_string(&decision)? + "\n"
    } else {
        explained(&decision, !args.unsandboxed)
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// A fault in the sandbox's settings leaves a decision possible, so nothing else here would name it.
fn tell_about_settings(checker: &Checker) {
    checker.notices().iter().for_each(tell);
    if let Err(fault) = checker.sandbox().and_then(|sandbox| Ok(sandbox.validate_network_settings()?)) {
        tell(format_args!("no command can run in the sandbox: {fault}"));
    }
}

fn explained(decision: &Decision, sandboxed: bool) -> String {
    let place = if sandboxed { "in the sandbox" } else { "with no sandbox" };
    let mut text = format!("{}: {decision}\n\nMode {}, {place}:\n", decision.action(), decision.mode());
    for step in decision.chain() {
        let mark = if step.level == decision.level() { '>' } else { ' ' };
        let action = step.action.map_or("-", |action| action.as_str());
        let detail = printable(step.matched_rule.as_deref().unwrap_or(&step.reason));
        let line =
            format!("{mark} {} {:<18}  {action:<5}  {detail}", u8::from(step.level), step.level.title());
        text += line.trim_end();
        text.push('\n');
    }
    Redactor::new().text(&text).into_owned()
}
