//! `hexward hooks`: the hooks in force, and a way for plug-ins to raise an extension event.

use std::io::{self, Write};
use std::process::ExitCode;

use hexward::hooks::{Event, HookDescriptor};
use hexward::{Checker, SessionId};
use hexward_core::redact::Redactor;
use hexward_core::text::printable;
use serde_json::{Value, json};

use super::options::PolicyArgs;
use crate::failure::{Failure, REFUSED, tell};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:
  hexward hooks
  hexward hooks --event PreToolUse --json")]
pub struct Args {
    /// List only this event's hooks
    #[arg(long)]
    event: Option<Event>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Raise an extension event, and print its data as the hooks leave it
    #[command(
        after_help = "Examples:\n  hexward hooks raise Extension1 deployed --data '{\"to\": \"staging\"}'"
    )]
    Raise(Raise),
}

#[derive(clap::Args)]
struct Raise {
    /// Extension1, Extension2 or Extension3
    #[arg(value_parser = extension)]
    slot: Event,
    /// What happened; matchers are tested against it
    name: String,
    /// Any JSON value, for the hooks
    #[arg(long, value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    data: Option<Value>,
    /// The session in whose log the hooks' calls are recorded
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    #[command(flatten)]
    policy: PolicyArgs,
}

fn extension(name: &str) -> Result<Event, &'static str> {
    name.parse()
        .ok()
        .filter(|event: &Event| event.is_extension())
        .ok_or("use Extension1, Extension2 or Extension3")
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    if let Some(Verb::Raise(args)) = args.verb {
        return raise(args);
    }
    let checker = args.policy.builder().checker()?;
    let events = Event::ALL.iter().filter(|&&event| args.event.is_none_or(|wanted| wanted == event));
    let hooks: Vec<HookDescriptor> = events.flat_map(|&event| checker.hooks().list_hooks(event)).collect();
    let mut out = io::stdout().lock();
    if args.json {
        let mut listing = json!({"hooks": serde_json::to_value(hooks)?, "notices": serde_json::to_value(checker.notices())?});
        Redactor::new().value(&mut listing);
        writeln!(out, "{listing:#}")?;
    } else {
        write_listing(&mut out, &hooks, &checker)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_listing(out: &mut impl Write, hooks: &[HookDescriptor], checker: &Checker) -> io::Result<()> {
    let redactor = Redactor::new();
    let shown = |text: &str| printable(&redactor.text(text)).into_owned();
    let mut heading = None;
    for hook in hooks {
        if heading.replace(hook.event) != Some(hook.event) {
            writeln!(out, "{}", hook.event)?;
        }
        let priority = if hook.priority == i32::MAX { "last".into() } else { hook.priority.to_string() };
        writeln!(out, "  {priority:>4}  {:<8}  {}", hook.kind, shown(&hook.name))?;
        let details = [
            hook.veto.then(|| "veto".to_owned()),
            hook.matcher.as_ref().map(|matcher| format!("for {matcher}")),
            hook.file.as_ref().map(|file| format!("from {}", file.display())),
        ];
        let details: Vec<String> = details.into_iter().flatten().collect();
        if !details.is_empty() {
            writeln!(out, "{:18}{}", "", shown(&details.join(", ")))?;
        }
    }
    if hooks.is_empty() {
        writeln!(out, "No hook is in force for that event.")?;
    }
    checker.notices().iter().try_for_each(|notice| writeln!(out, "! {}", shown(&notice.to_string())))
}

fn raise(args: Raise) -> Result<ExitCode, Failure> {
    let is_own_session = args.session.is_none();
    let mut builder = args.policy.builder();
    if let Some(session) = args.session {
        builder = builder.session(session);
    }
    let guard = builder.open()?;
    let payload = json!({"name": args.name, "source": "command line", "data": args.data});
    let outcome = guard.hooks().raise(args.slot, payload, guard.session())?;
    if is_own_session {
        guard.audit().end()?;
    }
    outcome.notes().unreported().for_each(|message| tell(printable(message)));
    if let Some(refusal) = outcome.refusal() {
        tell(printable(refusal));
        return Ok(ExitCode::from(REFUSED));
    }
    writeln!(io::stdout(), "{}", outcome.payload().get("data").unwrap_or(&Value::Null))?;
    Ok(ExitCode::SUCCESS)
}
