//! `hexward install` and `hexward uninstall`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward::Places;
use hexward_core::text::printable;
use hexward_hosts::{Changes, Host, Scope};

use super::hook::host_parser;
use crate::failure::{FAILED, Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward install                 # every agent that you have
  hexward install claude
  sudo hexward install claude --managed")]
pub struct Args {
    #[command(flatten)]
    target: UninstallArgs,
    /// Decide and record shell commands, but run them outside hexward's sandbox
    #[arg(long)]
    without_sandbox: bool,
}

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// The client [default: every one that is present]
    #[arg(value_parser = host_parser())]
    host: Option<Host>,
    /// Use the machine's managed settings, which a project's files cannot switch off
    #[arg(long)]
    managed: bool,
    /// With --managed: the folder that stands for /, as when building an image
    #[arg(long, value_name = "DIR", requires = "managed")]
    root: Option<PathBuf>,
}

impl UninstallArgs {
    /// The host that is named, or else those that count.
    fn hosts(&self, counts: impl Fn(&Host) -> bool) -> Vec<Host> {
        self.host.map_or_else(|| Host::all().filter(counts).collect(), |host| vec![host])
    }

    fn resolve(&self) -> Result<(Scope, Places), Failure> {
        let mut places = Places::current()?;
        if let Some(root) = &self.root {
            places = places.with_system_root(std::path::absolute(root)?);
        }
        let scope = if self.managed { Scope::Managed } else { Scope::User };
        Ok((scope, places))
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let (scope, places) = args.target.resolve()?;
    let hosts = args.target.hosts(|host| host.is_present(&places));
    if hosts.is_empty() {
        let names: Vec<&str> = Host::all().map(Host::name).collect();
        return Err(Failure::new(format!(
            "no agent is on PATH or has settings in your home folder; name one of {}",
            names.join(", ")
        )));
    }
    let mut out = io::stdout().lock();
    let mut outcome = Outcome::default();
    for host in hosts {
        let Some(changes) = outcome.note(host, host.install(scope, !args.without_sandbox, &places)) else {
            continue;
        };
        changes.files.iter().try_for_each(|file| writeln!(out, "Updated {}", file.display()))?;
        if changes.files.is_empty() {
            writeln!(out, "Already installed; nothing was changed.")?;
        }
        changes.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        for finding in host.examine(&places) {
            let warning = if finding.healthy { "" } else { "Warning: " };
            writeln!(out, "{warning}{}: {}", finding.subject, finding.message)?;
            finding.advice.iter().try_for_each(|advice| writeln!(out, "  {advice}"))?;
        }
    }
    if let Some(restart) = outcome.restart() {
        writeln!(out, "{restart} `hexward doctor` checks this machine.")?;
    }
    Ok(outcome.status())
}

pub fn uninstall(args: UninstallArgs) -> Result<ExitCode, Failure> {
    let (scope, places) = args.resolve()?;
    let mut out = io::stdout().lock();
    let mut outcome = Outcome::default();
    for host in args.hosts(|_| true) {
        let Some(changes) = outcome.note(host, host.uninstall(scope, &places)) else { continue };
        changes.files.iter().try_for_each(|file| writeln!(out, "Took hexward out of {}", file.display()))?;
        changes.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        if changes.files.is_empty() && args.host.is_some() {
            writeln!(out, "hexward is not in {}; nothing was changed.", changes.settings_file.display())?;
        }
    }
    match outcome.restart() {
        Some(restart) => writeln!(out, "{restart}")?,
        None if args.host.is_none() && !outcome.has_failed => {
            writeln!(out, "hexward is in no agent's settings; nothing was changed.")?;
        }
        None => {}
    }
    Ok(outcome.status())
}

/// Lets these programs take over from those that agents called before an upgrade.
pub fn follow_upgrade() {
    Places::current().iter().flat_map(hexward_hosts::follow_upgrade).for_each(|news| tell(printable(&news)));
}

/// How it went with the hosts so far. One whose files are broken does not hold up the others.
#[derive(Default)]
struct Outcome {
    changed: Vec<String>,
    has_failed: bool,
}

impl Outcome {
    fn note(&mut self, host: Host, result: Result<Changes, hexward_hosts::Error>) -> Option<Changes> {
        self.has_failed |= result.is_err();
        let changes = result.map_err(|error| tell(format_args!("{host}: {error}"))).ok()?;
        self.changed.extend((!changes.files.is_empty()).then(|| host.to_string()));
        Some(changes)
    }

    fn restart(&self) -> Option<String> {
        let hosts = match self.changed.split_last()? {
            (only, []) => only.clone(),
            (last, others) => format!("{} and {last}", others.join(", ")),
        };
        Some(format!("Restart {hosts} for it to take effect."))
    }

    fn status(&self) -> ExitCode {
        if self.has_failed { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
    }
}
