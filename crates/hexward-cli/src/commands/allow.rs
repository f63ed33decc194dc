//! `hexward allow`: a person lets sandboxed commands reach a host.

use std::io::{self, Write};
use std::process::ExitCode;

use hexward::Places;
use hexward_core::net::{Endpoint, HostError, HostPattern};
use hexward_core::text::printable;
use hexward_sandbox::{AllowedHosts, accept_project_hosts, project_hosts};

use crate::failure::Failure;

const EXAMPLES: &str = "\
Examples:
  hexward allow api.example.com     # ports 80 and 443, in this project
  hexward allow localhost:5432      # a server on this machine
  hexward allow -g '*.example.com'  # in every project
  hexward allow --remove api.example.com
  hexward allow                     # what has been allowed";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A name, address, wildcard, range or URL; without a port, 80 and 443
    #[arg(value_name = "HOST[:PORT]", value_parser = pattern)]
    hosts: Vec<HostPattern>,
    /// Allow it in every project, not only this one
    #[arg(short, long, requires = "hosts")]
    global: bool,
    /// Take back what was allowed
    #[arg(long, requires = "hosts", conflicts_with = "global")]
    remove: bool,
    /// Accept the project's present git remotes and package hosts as its own
    #[arg(long, conflicts_with = "hosts")]
    project_hosts: bool,
    /// List as JSON
    #[arg(long, conflicts_with_all = ["hosts", "project_hosts"])]
    json: bool,
}

fn pattern(text: &str) -> Result<HostPattern, HostError> {
    Endpoint::from_url(text).map_or_else(|| HostPattern::parse(text), |endpoint| Ok(endpoint.into()))
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let places = Places::current()?;
    require_outside(&places, "allow")?;
    let allowed = AllowedHosts::of(&places);
    let mut out = io::stdout().lock();
    if args.project_hosts {
        let settings = hexward_settings::Settings::load(&places, &[])?;
        accept_project_hosts(&settings)?;
        writeln!(out, "A call that a rule or mode approves may now reach, if it names them:")?;
        for host in project_hosts(&settings) {
            writeln!(out, "  {}  ({})", host.endpoint(), printable(host.origin()))?;
        }
    } else if args.json {
        writeln!(out, "{}", serde_json::to_string(&allowed.list()?)?)?;
    } else if args.hosts.is_empty() {
        let hosts = allowed.list()?;
        if hosts.is_empty() {
            writeln!(out, "Nothing has been allowed here beyond the settings. See `hexward allow --help`.")?;
        }
        for host in hosts {
            writeln!(out, "{}  ({})", host.pattern(), scope(host.project().is_none()))?;
        }
    }
    for host in args.hosts {
        if !args.remove {
            allowed.add(host.clone(), args.global)?;
            writeln!(out, "Commands that start from now on may reach {host} {}.", scope(args.global))?;
        } else if allowed.remove(&host)? {
            writeln!(out, "Took back {host}.")?;
        } else {
            return Err(Failure::new(format!("{host} was not allowed here; `hexward allow` lists what is")));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// An agent's request is carried out only if it is the whole call.
pub fn require_outside(places: &Places, verb: &str) -> Result<(), Failure> {
    places.var("HEXWARD_SANDBOX").map_or(Ok(()), |_| {
        Err(Failure::new(format!(
            "`hexward {verb}` has no effect in the sandbox. Run it as a call by itself, so that a person is asked."
        )))
    })
}

fn scope(global: bool) -> &'static str {
    if global { "in every project" } else { "in this project" }
}
