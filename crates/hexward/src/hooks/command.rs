//! Hooks that are programs.

use std::io::{self, ErrorKind};
use std::process::Output;
use std::time::Duration;

use hexward_core::text::shortened;
use hexward_env::program::{HostProgram, host_variables};
use hexward_settings::hook_programs::{PROJECT_VARIABLES, expand};

use super::hook::timed_out;
use super::{Around, HookInput, Reply, process};

/// The exit status by which a hook refuses.
const REFUSES: i32 = 2;

#[derive(Clone)]
pub(super) enum CommandLine {
    Shell(String),
    /// A program and its arguments, with no shell in between.
    Exec(String, Vec<String>),
}

impl CommandLine {
    pub(super) fn call(&self, input: &HookInput, around: Around, limit: Duration) -> Result<Reply, String> {
        let places = around.places;
        let (program, arguments) = match self {
            // Bash reads ~/.bashrc even here if it takes its caller for a remote shell.
            Self::Shell(text) => ("bash".into(), vec!["--norc".into(), "-c".into(), text.clone()]),
            Self::Exec(program, args) => {
                (expand(program, places), args.iter().map(|arg| expand(arg, places)).collect())
            }
        };
        let program = HostProgram::named_by_person(program, places.worktree(), places);
        let mut command = program.map_err(|error| format!("it could not be run: {error}"))?.command();
        command.args(arguments).envs(host_variables(places));
        command.envs(PROJECT_VARIABLES.map(|name| (name, places.worktree())));
        // Not the call's folder: the agent chooses that, and could put its own `./check.sh` there.
        command.current_dir(places.worktree());
        converse(input, limit, |payload| {
            process::run(command, payload, limit)
                .map_err(|error| io::Error::new(error.kind(), format!("it could not be run: {error}")))
        })
    }
}

/// Hands the payload to `run`, and reads the answer from the streams and the exit status.
pub(super) fn converse(
    input: &HookInput,
    limit: Duration,
    run: impl FnOnce(&[u8]) -> io::Result<Output>,
) -> Result<Reply, String> {
    let output = run(format!("{}\n", input.payload).as_bytes()).map_err(|error| match error.kind() {
        ErrorKind::TimedOut => timed_out(limit),
        _ => error.to_string(),
    })?;
    let stderr = String::from_utf8_lossy(output.stderr.trim_ascii());
    match output.status.code() {
        Some(0) => Reply::parse(input.event, &output.stdout),
        Some(REFUSES) if stderr.is_empty() => {
            let printed = Reply::parse(input.event, &output.stdout).ok().and_then(|reply| reply.reason);
            Ok(Reply::deny(printed.unwrap_or_default()))
        }
        Some(REFUSES) => Ok(Reply::deny(stderr)),
        _ if stderr.is_empty() => Err(format!("it ended with {}", output.status)),
        _ => Err(format!("it ended with {}: {}", output.status, shortened(&stderr, 400))),
    }
}
