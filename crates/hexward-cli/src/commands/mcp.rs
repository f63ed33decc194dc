//! `hexward mcp`: stands between an MCP client and one server.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use hexward::audit::{Actor, Event, Layer};
use hexward::sandbox::{FsPolicy, RunOptions};
use hexward::{Error, Guard, Mode, Places, SessionId};
use hexward_core::text::printable;
use serde_json::json;

use super::options::PolicyArgs;
use crate::failure::{Failure, NOT_FOUND, REFUSED, tell};
use crate::mcp::approvals::Approvals;
use crate::mcp::name::ServerName;
use crate::mcp::server::Server;
use crate::mcp::server::http::HttpServer;
use crate::mcp::server::stdio::StdioServer;
use crate::mcp::{self, Gateway};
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
    /// default, accept_edits, plan, bypass_permissions or accept_all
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
    let actor = Actor::local(&places).with_agent("mcp");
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
    let not_started = |status, reason: &dyn Display| {
        tell(format!("the server {} was not started: {reason}", args.name));
        Ok(status)
    };
    let (inbox, heard) = mpsc::sync_channel(8);
    let server: Box<dyn Server> = match &args.url {
        Some(url) => Box::new(HttpServer::new(url, &args.headers, guard.places(), inbox)?),
        None if args.sandbox => {
            match StdioServer::start_sandboxed(&args.server, grants(args, guard.places())?, &guard, inbox) {
                Ok(server) => Box::new(server),
                Err(Error::Refused(decision)) => return not_started(REFUSED, &decision),
                Err(Error::Sandbox(error)) => return not_started(error.exit_code(), &error),
                Err(error) => return Err(error.into()),
            }
        }
        None => match StdioServer::start(&args.server, guard.places(), inbox) {
            Ok(server) => Box::new(server),
            Err(error) => {
                let program =
                    args.server.first().map(|program| program.to_string_lossy()).unwrap_or_default();
                let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { REFUSED };
                return not_started(
                    status,
                    &format!("{}: {error}; check the command after `--`", printable(&program)),
                );
            }
        },
    };
    let gateway = Arc::new(Gateway::new(args.name.clone(), guard, server)?);
    let status = mcp::serve(&gateway, heard)?;
    if args.sandbox && args.session.is_none() {
        gateway.guard().sandbox()?.end_session()?;
    }
    Ok(status)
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

/// Approves the very definition that was refused, whatever the server has said since.
fn accept(guard: &Guard, server: &ServerName, tool: &str) -> Result<u8, Failure> {
    let (approvals, name) = (Approvals::of(guard.places(), server, tool), server.qualify(tool));
    let nothing = || Failure::new(format!("no call of {name} has been refused for a changed definition"));
    let definition = approvals.held()?.ok_or_else(nothing)?;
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
    let context = json!({ "kind": "approval", "tool": name, "definition": definition, "approver": "person" });
    guard.audit().append(Event::new(Layer::Permission, "allow", context))?;
    approvals.approve(Some(&definition))?;
    writeln!(output, "Approved for {name}.")?;
    Ok(0)
}
