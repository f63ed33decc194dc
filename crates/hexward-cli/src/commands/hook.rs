//! `hexward hook`, and the names under which a host starts hexward in place of a shell.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use hexward_hosts::Host;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// The client whose payload comes on standard input
    #[arg(value_parser = host_parser())]
    host: Host,
    /// Have the client run its commands in the sandbox, by rewriting them
    #[arg(long)]
    sandbox: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    Ok(args.host.answer_hook())
}

/// Runs the two commands that hosts issue for every call, without the cost of the argument parser.
pub fn intercept(words: &[OsString]) -> Option<Result<ExitCode, Failure>> {
    let (program, arguments) = words.split_first()?;
    if let Some(status) = hexward_hosts::run_as_shell_wrapper(program.as_ref(), arguments) {
        return Some(status.map(ExitCode::from).map_err(Failure::from));
    }
    match arguments {
        [command, host, flags @ ..] if command == "hook" && flags.iter().all(|flag| flag == "--sandbox") => {
            Some(Ok(Host::named(host.to_str()?)?.answer_hook()))
        }
        _ => None,
    }
}

pub fn host_parser() -> impl TypedValueParser<Value = Host> {
    let names = Host::all().map(|host| PossibleValue::new(host.name()).help(host.to_string()));
    PossibleValuesParser::new(names).try_map(|name| Host::named(&name).ok_or("there is no such host"))
}
