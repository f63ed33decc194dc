//! `hexward init`: a commented starter policy for the project at hand.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use hexward::Places;
use hexward_core::text::printable;
use hexward_env::files::Draft;
use hexward_sandbox::{ProjectHost, project_hosts};
use serde_json::Value;

use crate::failure::Failure;

const STARTER: &str = r#"// hexward's policy for this project. `deny` and `ask` apply at once; `allow` and the
// sandbox's grants wait until you run `hexward trust`. Try it: hexward check -- 'COMMAND'
{
  "permissions": {
    // Refused in every mode, whichever tool or program asks. `.env` files, private keys and
    // credential files are hidden with no rule; sandbox.filesystem.allowRead opens one.
    "deny": [
      "Read(*.tfstate)",
      "Read(*.tfstate.backup)"
    ],
    // A person decides, however the command is spelled.
    "ask": [
      "Effect(destroys-work)",
      "Effect(publishes)",
      "Effect(reads-secrets)",
      "Effect(raises-privilege)",
      "Effect(runs-downloaded-code)"
    ],
    // Builds and tests need no rule in the sandbox. An entry looks like "Bash(make lint)".
    "allow": []
  },
  "sandbox": {
    "network": {
      // Any sandboxed command can reach these, and so send data to them. Take one out, and
      // only an approved command that needs it gets it.
      "allowedDomains": [HOSTS]
    }
  }
}
"#;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward init && hexward trust
  hexward init --print

`hexward policy` has ready policies for a person, a team and an organisation.")]
pub struct Args {
    /// Print the policy instead of writing .hexward/settings.json
    #[arg(long)]
    print: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let places = Places::current()?;
    let hosts = project_hosts(&hexward_settings::Settings::load(&places, &[])?);
    let policy = STARTER.replace("HOSTS", &entries(&hosts));
    let mut out = io::stdout().lock();
    if args.print {
        out.write_all(policy.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let folder = places.worktree().join(".hexward");
    let file = folder.join("settings.json");
    let shown = printable(&file.to_string_lossy()).into_owned();
    let is_new_folder = !folder.exists();
    fs::create_dir_all(&folder)
        .and_then(|()| Draft::create_new(&file, 0o666, policy.as_bytes()))
        .inspect_err(|_| drop(is_new_folder.then(|| fs::remove_dir(&folder))))
        .map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::new(format!(
                "{shown} exists and was left as it is; `hexward init --print` shows the starter policy"
            )),
            _ => Failure::new(format!("cannot write {shown}: {error}")),
        })?;
    writeln!(out, "Wrote {shown}: risky commands ask.")?;
    for host in &hosts {
        writeln!(out, "  lists {} ({})", host.pattern(), printable(host.origin()))?;
    }
    writeln!(out, "Read it, then run `hexward trust`.")?;
    Ok(ExitCode::SUCCESS)
}

/// The inside of the list, each host with where it was learnt.
fn entries(hosts: &[ProjectHost]) -> String {
    let entry = |(position, host): (usize, &ProjectHost)| {
        let comma = if position + 1 < hosts.len() { "," } else { "" };
        format!(
            "\n        {}{comma} // {}",
            Value::from(host.pattern().to_string()),
            printable(host.origin())
        )
    };
    let entries: String = hosts.iter().enumerate().map(entry).collect();
    if entries.is_empty() { entries } else { entries + "\n      " }
}
