//! `hexward run`: decides a command, runs it in the sandbox, and records it.

use std::ffi::OsString;
use std::process::ExitCode;

use hexward::sandbox::{Exit, Guarantee, RunOptions, Stream};
use hexward::{Action, Answer, Error, Mode, SessionId, ToolCall};
use hexward_core::redact::Redactor;
use rustix::process::Signal;
use serde_json::json;

use super::options::PolicyArgs;
use crate::failure::{Failure, REFUSED, tell};
use crate::terminal::Terminal;

#[derive(Default, clap::Args)]
#[command(after_help = "Examples:
  hexward run -- cargo test
  hexward run --backend docker -- make
  hexward run --mode plan -- bash -c 'git log | head'

Output to a file, and binary output, is exact. Text in a pipe loses what is certainly a secret, with a notice.
The status is the command's own, or: 124 time limit, 125 hexward failed, 126 refused, 127 not found.")]
pub struct Args {
    /// default, accept_edits, plan, dont_ask, bypass_permissions or accept_all
    #[arg(long, default_value_t, hide_default_value = true)]
    mode: Mode,
    /// native, bubblewrap, docker, gvisor, wasm, firecracker or kubernetes
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Run even if the back end cannot enforce these guarantees; a refusal names them
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    accept_weaker: Vec<Guarantee>,
    /// Share the log, /tmp and loopback with other commands of this session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Take no secrets out of text that goes into a pipe
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Does not pay for describing the other subcommands.
#[derive(clap::Parser)]
enum OnlyRun {
    Run(Args),
}

impl Args {
    /// The arguments, if they are those of a valid `run`. With no option they need no parser at all.
    pub fn among(words: &[OsString]) -> Option<Self> {
        match words {
            [_, verb, ..] if verb != "run" => None,
            [_, _, end, command @ ..] if end == "--" && !command.is_empty() => {
                Some(Self { command: command.into(), ..Self::default() })
            }
            _ => clap::Parser::try_parse_from(words).ok().map(|OnlyRun::Run(args)| args),
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let stream = || if args.raw { Stream::Raw } else { Stream::Data };
    let options = RunOptions::new().stdout(stream()).stderr(stream());
    let mut options = args.accept_weaker.into_iter().fold(options, RunOptions::accept_weaker);
    let ask =
        |decision: &_| Terminal::open().map_or(Answer::Nobody, |mut terminal| terminal.approve(decision));
    let mut builder = args.policy.builder().mode(args.mode).asker(ask);
    if let Some(backend) = args.backend {
        builder = builder.backend(backend);
    }
    let is_one_off = args.session.is_none();
    if let Some(session) = args.session {
        builder = builder.session(session);
    }
    let guard = builder.open()?;
    guard.news().iter().for_each(tell);
    if is_one_off {
        options = options.only_command();
        guard.start_session()?;
    }
    let is_quoted_whole =
        matches!(args.command.as_slice(), [only] if only.as_encoded_bytes().contains(&b' '));
    let ran = guard.call(&ToolCall::exec(args.command), guard.session(), |permit| {
        let exit = guard.sandbox()?.run_in_foreground(permit, options)?;
        Ok((json!({"exit_code": exit.code()}), exit))
    });
    // How the command ended, or the status that says why it did not start.
    let ending = match ran {
        Ok((_, exit)) => Ok(exit),
        Err(Error::Sandbox(error)) => {
            tell(&error);
            Err(error.exit_code())
        }
        Err(Error::Refused(decision)) => {
            let lead = if decision.action() == Action::Ask { "not approved" } else { "refused" };
            tell(format_args!("{lead}: {}", Redactor::new().text(&decision.to_string())));
            Err(REFUSED)
        }
        Err(error) => return Err(error.into()),
    };
    if is_quoted_whole && matches!(ending, Err(127)) {
        tell("`run` takes a program and its arguments; for shell text, use `hexward run -- bash -c 'TEXT'`");
    }
    if is_one_off {
        guard.end_session()?;
    }
    if ending.is_ok_and(|exit| exit.signal() == Some(Signal::INT.as_raw())) {
        // A shell leaves its loop only if the program died of the interrupt, not if it merely says so.
        drop(guard);
        let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::INT);
    }
    Ok(ending.map_or_else(|status| status, Exit::code).into())
}
