//! `hexward init`: a commented starter policy for the project at hand.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use hexward::Places;
use hexward_core::net::RequestRule;
use hexward_core::text::printable;
use hexward_env::files::Draft;
use hexward_sandbox::{ProjectReads, project_reads};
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
      // Sandboxed commands can send these requests unasked, and no others: nothing here lets
      // them push or publish. A `login` goes only to a call that does nothing but read.
      "allowedRequests": [REQUESTS],
      // Any sandboxed command can send these hosts anything.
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
    let reads = project_reads(&hexward_settings::Settings::load(&places, &[])?);
    let policy = starter(&reads)?;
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
    for (rule, purpose) in &reads.rules {
        writeln!(out, "  lists {}: {}", rule.host, printable(purpose))?;
    }
    for (host, why) in &reads.unlisted {
        writeln!(out, "  leaves out {host}: {}", printable(why))?;
    }
    writeln!(out, "Read it, then run `hexward trust`.")?;
    Ok(ExitCode::SUCCESS)
}

fn starter(reads: &ProjectReads) -> io::Result<String> {
    let rules =
        reads.rules.iter().map(|(rule, purpose)| entry(rule, purpose)).collect::<io::Result<Vec<_>>>()?;
    let hosts = reads
        .unlisted
        .iter()
        .map(|(host, why)| format!("// {}, {}", Value::from(host.to_string()), comment(why)));
    let (start, end) = STARTER.split_once("HOSTS").unwrap_or_default();
    Ok(start.replace("REQUESTS", &indented(&rules.join(",\n")))
        + &indented(&hosts.collect::<Vec<_>>().join("\n"))
        + end)
}

fn entry(rule: &RequestRule, purpose: &str) -> io::Result<String> {
    Ok(format!("{}\n{}", comment(purpose), serde_json::to_string_pretty(rule)?))
}

/// A remote's name or a file's must not end the comment.
fn comment(text: &str) -> String {
    format!("// {}", printable(text).replace(['\n', '\u{2028}', '\u{2029}'], " "))
}

/// The inside of a list.
fn indented(text: &str) -> String {
    let lines: String = text.lines().map(|line| format!("\n        {line}")).collect();
    if lines.is_empty() { lines } else { lines + "\n      " }
}
