//! `hexward expose`: a person opens a sandboxed server's port on this machine.

use std::io::{self, Write};
use std::num::NonZeroU16;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use hexward::Places;
use hexward_core::text::printable;
use hexward_sandbox::network::Server;

use super::allow::require_outside;
use crate::failure::Failure;

/// A supervisor takes up to two seconds to notice a new server.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(3);

const EXAMPLES: &str = "\
Examples:
  hexward expose 3000            # then browse to http://localhost:3000
  hexward expose 3000 --as 3001  # if this machine's 3000 is taken
  hexward expose --remove 3000
  hexward expose                 # the servers that run in sandboxes";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The port on which a sandboxed command listens
    port: Option<NonZeroU16>,
    /// Open it as this port of the machine
    #[arg(long = "as", value_name = "PORT", requires = "port")]
    outer: Option<NonZeroU16>,
    /// Close it again
    #[arg(long, requires = "port", conflicts_with = "outer")]
    remove: bool,
    /// Look only in this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let places = Places::current()?;
    require_outside(&places, "expose")?;
    let matching = || {
        let mut servers = Server::all(&places);
        servers.retain(|server| {
            args.port.is_none_or(|port| port.get() == server.port)
                && args.session.as_ref().is_none_or(|session| *session == server.session)
        });
        servers
    };
    let mut out = io::stdout().lock();
    let Some(port) = args.port else {
        let servers = matching();
        if servers.is_empty() {
            writeln!(out, "No sandboxed command listens on a port.")?;
        }
        servers.iter().try_for_each(|server| writeln!(out, "{}", described(server)))?;
        return Ok(ExitCode::SUCCESS);
    };
    let (deadline, mut servers) = (Instant::now() + LISTEN_TIMEOUT, matching());
    while servers.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(100));
        servers = matching();
    }
    let servers = of_one_session(servers, port, places.worktree())?;
    let outer = (!args.remove).then(|| args.outer.unwrap_or(port).get());
    servers.iter().try_for_each(|server| server.expose_as(outer))?;
    match outer.zip(servers.first()) {
        Some((outer, server)) => writeln!(
            out,
            "http://localhost:{outer}/ leads to port {port} in the sandbox of {}, for the rest of that session.",
            printable(&server.project)
        )?,
        None => writeln!(out, "Closed port {port}.")?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Those of this project come first. Several commands of a session may share a port.
fn of_one_session(
    mut servers: Vec<Server>,
    port: NonZeroU16,
    project: &Path,
) -> Result<Vec<Server>, Failure> {
    let is_here = |server: &Server| Path::new(&server.project) == project;
    if servers.iter().any(is_here) {
        servers.retain(is_here);
    }
    let Some(first) = servers.first() else {
        return Err(Failure::new(format!(
            "no sandboxed command listens on port {port}; start the server first. `hexward expose` lists those that do"
        )));
    };
    if servers.iter().all(|server| server.session == first.session) {
        return Ok(servers);
    }
    let sessions: Vec<String> = servers.iter().map(described).collect();
    Err(Failure::new(format!(
        "several sessions use that port; choose one with --session: {}",
        sessions.join("; ")
    )))
}

fn described(Server { port, exposed_as, session, project, .. }: &Server) -> String {
    let state = exposed_as.map_or_else(|| "not exposed".into(), |outer| format!("http://localhost:{outer}/"));
    printable(&format!("{port}  {state}  {project}  (session {session})")).to_string()
}
