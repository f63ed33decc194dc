//! `hexward tenant`: the operator's side of the service. It works whether or not a server runs.

use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;

use hexward_cli::export;
use hexward_cli::failure::{Failure, tell};
use hexward_cli::service_args::tenant::{Args, Command, ProfileArgs, QuotaArgs, TokenArgs};
use hexward_cli::summary::{counted, print_keys};
use hexward_core::text::printable;
use hexward_serve::{Profile, Quotas, Registry, Tenant, TokenInfo};
use serde_json::{Value, json};

use crate::storage;

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let (registry, mut out) = (storage::open(args.storage)?, io::stdout().lock());
    match args.command {
        Command::Add { name, profile, token } => {
            let tenant = registry.add_tenant(&name, changed_profile(profile, Profile::default())?)?;
            writeln!(out, "{}", issue(token, &registry, &tenant)?)?;
        }
        Command::Set { name, profile } => {
            registry.set_profile(&name, changed_profile(profile, registry.tenant(&name)?.profile)?)?;
        }
        Command::List { json } => list_tenants(&mut out, &registry, json)?,
        Command::Remove { name } => registry.remove_tenant(&name)?,
        Command::Token { name, token } => {
            writeln!(out, "{}", issue(token, &registry, &registry.tenant(&name)?)?)?
        }
        Command::Tokens { name, json } => list_tokens(&mut out, &registry, &name, json)?,
        Command::Revoke { name, id } => drop(registry.revoke(&registry.tenant(&name)?, &id)?),
        Command::Readmit { name, id } => drop(registry.readmit(&registry.tenant(&name)?, &id)?),
        Command::Export { name, export } => return export::run(export, &registry.trail(&name)?),
        Command::Report { name, report } => return export::report(report, &registry.trail(&name)?),
        Command::Key { name, all } => print_keys(&registry.key_history(&name)?, all, &mut out)?,
        Command::Verify { name, json } => return verify(&mut out, &registry, name, json),
    }
    Ok(ExitCode::SUCCESS)
}

fn changed_profile(args: ProfileArgs, mut profile: Profile) -> Result<Profile, Failure> {
    if let Some(file) = &args.settings {
        let unreadable = |error| Failure::new(format!("cannot read {}: {error}", file.display()));
        profile.settings = Some(fs::read_to_string(file).map_err(unreadable)?);
    }
    if !args.worktree.is_empty() {
        profile.worktrees = args.worktree;
    }
    if !args.env.is_empty() {
        let pairs = args
            .env
            .iter()
            .filter(|text| !text.is_empty())
            .map(|text| text.split_once('=').unwrap_or((text, text)));
        profile.variables = pairs.map(|(name, from)| (name.to_owned(), from.to_owned())).collect();
    }
    if !args.hook_origin.is_empty() {
        profile.hook_origins = args.hook_origin.into_iter().filter(|text| !text.is_empty()).collect();
    }
    profile.backend = args.backend.or(profile.backend);
    profile.rate = args.rate.unwrap_or(profile.rate);
    profile.concurrency = args.concurrency.unwrap_or(profile.concurrency);
    profile.approval_seconds = args.approval_timeout.unwrap_or(profile.approval_seconds);
    profile.quotas = changed_quotas(&args.quotas, profile.quotas);
    Ok(profile)
}

fn changed_quotas(args: &QuotaArgs, mut quotas: Quotas) -> Quotas {
    quotas.processes = args.processes.unwrap_or(quotas.processes);
    quotas.memory_mb = args.memory_mb.unwrap_or(quotas.memory_mb);
    quotas.cpu_weight = args.cpu_weight.unwrap_or(quotas.cpu_weight);
    quotas.cpu_percent = args.cpu_percent.unwrap_or(quotas.cpu_percent);
    quotas.disk_mb = args.disk_mb.unwrap_or(quotas.disk_mb);
    quotas.daily_log_mb = args.daily_log_mb.unwrap_or(quotas.daily_log_mb);
    quotas.sessions = args.sessions.unwrap_or(quotas.sessions);
    quotas.machines = args.machines.unwrap_or(quotas.machines);
    quotas
}

fn issue(args: TokenArgs, registry: &Registry, tenant: &Tenant) -> Result<String, Failure> {
    let user = args.user.unwrap_or_else(|| args.role.clone());
    Ok(registry.issue(tenant, &user, args.role.parse()?, args.expires)?.1)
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
        let issuer = match (token.issued_by.as_deref(), &token.subject) {
            (Some("operator"), Some(subject)) => &subject.issuer,
            (issuer, _) => issuer.unwrap_or_default(),
        };
        let (standing, user) = (standing(&token), printable(&token.user));
        writeln!(out, "{}  {:<8}  {standing}  {user}  (issued by {issuer})", token.id, token.role)?;
    }
    Ok(())
}

pub fn standing(token: &TokenInfo) -> String {
    match token.revoked_at {
        Some(time) => format!("revoked {time}"),
        None if token.is_live() => format!("expires {}", token.expires_at),
        None => format!("expired {}", token.expires_at),
    }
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
