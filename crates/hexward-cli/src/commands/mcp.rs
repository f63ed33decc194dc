//! `hexward mcp`: stands between an MCP client and one server.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward::audit::Actor;
use hexward::sandbox::{FsPolicy, RunOptions};
use hexward::{Guard, Mode, Places, SessionId};
use hexward_core::text::printable;
use hexward_hosts::mcp::{self, RefusedDefinition, ServerName, Upstream};

use super::options::PolicyArgs;
use crate::failure::{Failure, tell};
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).args(["server", "url", "accept"]))]
#[command(override_usage = "hexward mcp --name <NAME> [OPTIONS] -- <SERVER>...
       hexward mcp --name <NAME> [OPTIONS] --url <URL>
       hexward mcp --name <NAME> --accept <TOOL>")]
#[command(after_help = "Examples, as the command of a server in a client's configuration:
  hexward mcp --name files --sandbox -- mcp-server-filesystem .
  hexward mcp --name docs --url https://mcp.example.com/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'

The status is the server's own, 125 if hexward failed, 126 if the server may not start, 127 if it is not found.")]
pub struct Args {
    /// The server's name in rules: its tools are judged as mcp__NAME__TOOL
    #[arg(long)]
    name: ServerName,
    /// Front the Streamable HTTP server at this address
    #[arg(long)]
    url: Option<String>,
    /// Send this header to it; ${VARIABLE} is taken from the environment
    #[arg(long = "header", value_name = "NAME: VALUE", conflicts_with_all = ["server", "accept"])]
    headers: Vec<String>,
    /// Run the server in the sandbox
    #[arg(long, conflicts_with_all = ["url", "accept"])]
    sandbox: bool,
    /// Let this variable of the environment into the sandbox
    #[arg(long = "env", value_name = "VARIABLE", requires = "sandbox")]
    variables: Vec<String>,
    /// Let it read this path too, such as the folder in which it is installed
    #[arg(long = "read", value_name = "PATH", requires = "sandbox")]
    readable: Vec<PathBuf>,
    /// The sandbox's back end
    #[arg(long, requires = "sandbox")]
    backend: Option<String>,
    /// default, accept_edits, plan, dont_ask, bypass_permissions or accept_all
    #[arg(long, default_value_t, hide_default_value = true)]
    mode: Mode,
    /// Record in this session's log, not in a new one
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Show the changed definition for which a call of this tool was refused, and approve it
    #[arg(long, value_name = "TOOL")]
    accept: Option<String>,
    /// The server's program and its arguments
    #[arg(last = true)]
    server: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    hexward_hosts::restore_environment()?;
    let places = Places::current()?;
    let actor = Actor::local().with_agent("mcp");
    let mut builder =
        args.policy.builder().places(places).actor(actor).mode(args.mode).sandboxed(args.sandbox);
    if let Some(session) = &args.session {
        builder = builder.session(session.clone());
    }
    if let Some(backend) = &args.backend {
        builder = builder.backend(backend);
    }
    let guard = builder.open()?;
    guard.news().iter().for_each(tell);
    let log = guard.audit().clone();
    let status = match &args.accept {
        Some(tool) => accept(&guard, &args.name, tool),
        None => serve(guard, &args),
    };
    if args.session.is_none() {
        log.end()?;
    }
    status.map(ExitCode::from)
}

fn serve(guard: Guard, args: &Args) -> Result<u8, Failure> {
    let upstream = match &args.url {
        Some(url) => Upstream::Http { url, headers: &args.headers },
        None if args.sandbox => Upstream::Sandboxed {
            command: &args.server,
            options: Box::new(grants(args, guard.places())?),
            ends_session: args.session.is_none(),
        },
        None => Upstream::Program(&args.server),
    };
    Ok(mcp::serve(&args.name, guard, upstream)?)
}

/// What this one server gets beyond the sandbox's policy.
fn grants(args: &Args, places: &Places) -> Result<RunOptions, Failure> {
    let mut options = RunOptions::new();
    for name in &args.variables {
        let unset = || Failure::new(format!("--env names {}, which is not set; set it", printable(name)));
        options = options.env(name, places.var(name).ok_or_else(unset)?);
    }
    let mut files = FsPolicy::new();
    for path in &args.readable {
        let missing = |error| Failure::new(format!("--read {}: {error}; check the path", path.display()));
        files = files.readable(path.canonicalize().map_err(missing)?);
    }
    Ok(options.fs_policy(files))
}

fn accept(guard: &Guard, server: &ServerName, tool: &str) -> Result<u8, Failure> {
    let refused = RefusedDefinition::find(guard, server, tool)?;
    let (name, definition) = (refused.tool(), refused.definition());
    let mut output = io::stdout();
    if definition.is_null() {
        writeln!(output, "The server no longer lists {name}.")?;
    } else {
        format!("{definition:#}").lines().try_for_each(|line| writeln!(output, "{}", printable(line)))?;
    }
    if let Some(mut terminal) = Terminal::open()
        && !terminal.confirm(&format!("Approve this for {name}?"))?
    {
        return Ok(1);
    }
    refused.approve()?;
    writeln!(output, "Approved for {name}.")?;
    Ok(0)
}
