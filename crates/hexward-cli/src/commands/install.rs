//! `hexward install` and `hexward uninstall`.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hexward::Places;
use hexward_hosts::{Host, Scope};

use super::hook::host_parser;
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hexward install claude\n  sudo hexward install claude --managed")]
pub struct Args {
    #[command(flatten)]
    target: UninstallArgs,
    /// Claude Code: decide and record Bash calls, but run them outside hexward's sandbox
    #[arg(long)]
    without_sandbox: bool,
}

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// The client
    #[arg(value_parser = host_parser())]
    host: Host,
    /// Use the machine's managed settings, which a project's files cannot switch off
    #[arg(long)]
    managed: bool,
    /// With --managed: the folder that stands for /, as when building an image
    #[arg(long, value_name = "DIR", requires = "managed")]
    root: Option<PathBuf>,
}

impl UninstallArgs {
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
    let (host, program) = (args.target.host, std::env::current_exe()?);
    let is_open = |path: &Path| path.metadata().is_ok_and(|found| found.permissions().mode() & 0o001 != 0);
    if scope == Scope::Managed && !program.ancestors().all(is_open) {
        tell(format_args!(
            "other users cannot run {}, so their calls will be blocked; copy it to /usr/local/bin and install from there",
            program.display()
        ));
    }
    let changes = host.install(scope, !args.without_sandbox, &places)?;

    let mut out = io::stdout().lock();
    for file in &changes.files {
        writeln!(out, "Updated {}", file.display())?;
    }
    if changes.files.is_empty() {
        writeln!(out, "Already installed; nothing was changed.")?;
    }
    changes.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
    for finding in host.examine(&places) {
        writeln!(
            out,
            "{}{}: {}",
            if finding.healthy { "" } else { "Warning: " },
            finding.subject,
            finding.message
        )?;
        finding.advice.iter().try_for_each(|advice| writeln!(out, "  {advice}"))?;
    }
    if !changes.files.is_empty() {
        writeln!(out, "Restart {host} for it to take effect. `hexward doctor` checks this machine.")?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn uninstall(args: UninstallArgs) -> Result<ExitCode, Failure> {
    let (scope, places) = args.resolve()?;
    let changes = args.host.uninstall(scope, &places)?;
    let mut out = io::stdout().lock();
    for file in &changes.files {
        writeln!(out, "Took hexward out of {}", file.display())?;
    }
    if changes.files.is_empty() {
        writeln!(out, "hexward is not in {}; nothing was changed.", changes.settings_file.display())?;
    } else {
        writeln!(out, "Restart {} for it to take effect.", args.host)?;
    }
    Ok(ExitCode::SUCCESS)
}
