//! `hexward tenant`: the operator's side of the service. It works whether or not a server runs.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward_core::text::printable;
use hexward_serve::{Profile, Registry, Role, Tenant};
use serde_json::{Value, json};

use super::audit::counted;
use super::options::seconds;
use super::serve::StorageArgs;
use crate::failure::{Failure, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward tenant add acme --worktree /srv/acme
  hexward tenant token acme --role approver --user on-call
  hexward tenant set acme --settings acme.json --rate 200")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    storage: StorageArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a tenant, and print its first token
    #[command(after_help = "Examples:
  hexward tenant add acme --worktree /srv/acme >acme.token")]
    Add {
        /// The tenant's name
        name: String,
        #[command(flatten)]
        profile: ProfileArgs,
        #[command(flatten)]
        token: TokenArgs,
    },
    /// Change a tenant; a list that is given replaces the old one
    #[command(after_help = "Examples:
  hexward tenant set acme --settings acme.json --rate 200")]
    Set {
        /// The tenant's name
        name: String,
        #[command(flatten)]
        profile: ProfileArgs,
    },
    /// List the tenants
    #[command(after_help = "Examples:
  hexward tenant list --json")]
    List {
        /// Print all about them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Shut a tenant out; its records and worktrees stay
    #[command(after_help = "Examples:
  hexward tenant remove acme")]
    Remove {
        /// The tenant's name
        name: String,
    },
    /// Issue a token, and print it
    #[command(after_help = "Examples:
  hexward tenant token acme --role approver --user on-call --expires 30d")]
    Token {
        /// The tenant's name
        name: String,
        #[command(flatten)]
        token: TokenArgs,
    },
    /// List a tenant's tokens
    #[command(after_help = "Examples:
  hexward tenant tokens acme")]
    Tokens {
        /// The tenant's name
        name: String,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token and all that it issued, by the id that `tokens` shows
    #[command(after_help = "Examples:
  hexward tenant revoke acme ID")]
    Revoke {
        /// The tenant's name
        name: String,
        /// The token's id
        id: String,
    },
    /// Verify a tenant's audit chains, or every tenant's; status 1 if one is broken
    #[command(after_help = "Examples:
  hexward tenant verify acme")]
    Verify {
        /// The tenant's name
        name: Option<String>,
        /// Print one JSON object for each tenant
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
struct ProfileArgs {
    /// A folder in which it works; the first is the default
    #[arg(long, value_name = "DIR")]
    worktree: Vec<PathBuf>,
    /// Its own settings, which are copied into the storage
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// The sandbox's back end
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Give it the service's variable FROM as NAME, for a credential or a toolchain
    #[arg(long, value_name = "NAME[=FROM]")]
    env: Vec<String>,
    /// An origin to which its admins may point HTTP hooks
    #[arg(long, value_name = "URL")]
    hook_origin: Vec<String>,
    /// Requests a second, on each replica [default: 0, no limit]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Commands and waiting asks at once, on each replica [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    concurrency: Option<u32>,
    /// How long an ask waits for a person [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    approval_timeout: Option<u64>,
}

#[derive(clap::Args)]
struct TokenArgs {
    /// agent, approver or admin
    #[arg(long, default_value = "agent")]
    role: Role,
    /// On whose behalf it acts [default: the role]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// How long it works
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = seconds)]
    expires: u64,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let (registry, mut out) = (args.storage.open()?, io::stdout().lock());
    match args.command {
        Command::Add { name, profile, token } => {
            let tenant = registry.add_tenant(&name, profile.applied_to(Profile::default())?)?;
            writeln!(out, "{}", token.issue(&registry, &tenant)?)?;
        }
        Command::Set { name, profile } => {
            registry.set_profile(&name, profile.applied_to(registry.tenant(&name)?.profile)?)?;
        }
        Command::List { json } => list_tenants(&mut out, &registry, json)?,
        Command::Remove { name } => registry.remove_tenant(&name)?,
        Command::Token { name, token } => {
            writeln!(out, "{}", token.issue(&registry, &registry.tenant(&name)?)?)?
        }
        Command::Tokens { name, json } => list_tokens(&mut out, &registry, &name, json)?,
        Command::Revoke { name, id } => drop(registry.revoke(&registry.tenant(&name)?, &id)?),
        Command::Verify { name, json } => return verify(&mut out, &registry, name, json),
    }
    Ok(ExitCode::SUCCESS)
}

impl ProfileArgs {
    fn applied_to(self, mut profile: Profile) -> Result<Profile, Failure> {
        if let Some(file) = &self.settings {
            let unreadable = |error| Failure::new(format!("cannot read {}: {error}", file.display()));
            profile.settings = Some(fs::read_to_string(file).map_err(unreadable)?);
        }
        if !self.worktree.is_empty() {
            profile.worktrees = self.worktree;
        }
        if !self.env.is_empty() {
            let pairs = self
                .env
                .iter()
                .filter(|text| !text.is_empty())
                .map(|text| text.split_once('=').unwrap_or((text, text)));
            profile.variables = pairs.map(|(name, from)| (name.to_owned(), from.to_owned())).collect();
        }
        if !self.hook_origin.is_empty() {
            profile.hook_origins = self.hook_origin.into_iter().filter(|text| !text.is_empty()).collect();
        }
        profile.backend = self.backend.or(profile.backend);
        profile.rate = self.rate.unwrap_or(profile.rate);
        profile.concurrency = self.concurrency.unwrap_or(profile.concurrency);
        profile.approval_seconds = self.approval_timeout.unwrap_or(profile.approval_seconds);
        Ok(profile)
    }
}

impl TokenArgs {
    fn issue(self, registry: &Registry, tenant: &Tenant) -> Result<String, Failure> {
        let user = self.user.unwrap_or_else(|| self.role.to_string());
        Ok(registry.issue(tenant, &user, self.role, self.expires)?.1)
    }
}

fn list_tenants(out: &mut impl Write, registry: &Registry, as_json: bool) -> Result<(), Failure> {
    let tenants = registry.tenants()?;
    if as_json {
        let one = |tenant: &Tenant| {
            let state_home = registry.state_home(tenant);
            json!({ "name": tenant.name, "added_at": tenant.added_at, "profile": tenant.profile, "state_home": state_home.to_string_lossy() })
        };
        return Ok(writeln!(out, "{:#}", tenants.iter().map(one).collect::<Value>())?);
    }
    if tenants.is_empty() {
        tell("there is no tenant yet; `hexward tenant add NAME --worktree DIR` adds one");
    }
    for Tenant { name, profile, .. } in &tenants {
        let worktrees: Vec<_> = profile.worktrees.iter().map(|folder| folder.to_string_lossy()).collect();
        writeln!(out, "{name:<20} {}", printable(&worktrees.join(", ")))?;
    }
    Ok(())
}

fn list_tokens(out: &mut impl Write, registry: &Registry, name: &str, as_json: bool) -> Result<(), Failure> {
    let tokens = registry.tokens(&registry.tenant(name)?)?;
    if as_json {
        return Ok(writeln!(out, "{:#}", json!(tokens))?);
    }
    for token in tokens {
        let standing = match token.revoked_at {
            Some(time) => format!("revoked {time}"),
            None if token.is_live() => format!("expires {}", token.expires_at),
            None => format!("expired {}", token.expires_at),
        };
        let (issuer, user) = (token.issued_by.as_deref().unwrap_or_default(), printable(&token.user));
        writeln!(out, "{}  {:<8}  {standing}  {user}  (issued by {issuer})", token.id, token.role)?;
    }
    Ok(())
}

fn verify(
    out: &mut impl Write,
    registry: &Registry,
    name: Option<String>,
    as_json: bool,
) -> Result<ExitCode, Failure> {
    let names = match name {
        Some(name) => vec![name],
        None => registry.every_tenant()?.into_iter().map(|tenant| tenant.name).collect(),
    };
    let mut status = ExitCode::SUCCESS;
    for name in names {
        let verification = registry.verify(&name)?;
        let is_whole = verification.is_whole();
        if !is_whole {
            status = ExitCode::FAILURE;
        }
        if as_json {
            writeln!(out, "{}", json!({ "tenant": name, "whole": is_whole, "verification": verification }))?;
            continue;
        }
        if is_whole {
            writeln!(
                out,
                "{name}: the chains are whole: {} in {}",
                counted(verification.records, "record"),
                counted(verification.sessions, "session")
            )?;
        }
        for finding in &verification.findings {
            writeln!(out, "{name}: {finding}")?;
        }
    }
    Ok(status)
}
