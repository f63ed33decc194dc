//! `hexward serve`: decides and runs calls for tenants, over HTTP.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use hexward::Places;
use hexward_cli::failure::{Failure, tell};
use hexward_cli::service_args::StorageArgs;
use hexward_cli::service_args::serve::{Args, Command, OperatorCommand};
use hexward_cli::summary::print_pruning;
use hexward_core::text::printable;
use hexward_serve::{Registry, Rotation, Server, ServerOptions};

use crate::storage::{self, DATABASE_VARIABLE};
use crate::tenant::standing;

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.command {
        Some(Command::Openapi) => writeln!(io::stdout(), "{:#}", hexward_serve::openapi())?,
        Some(Command::Migrate { role, storage }) => {
            let missing =
                || Failure::new(format!("name the database with --database or {DATABASE_VARIABLE}"));
            let url = storage::locate(storage, &Places::current()?).database.ok_or_else(missing)?;
            let (before, after) = hexward_serve::migrate(&url, &role)?;
            writeln!(io::stdout(), "The database had version {before}, and has version {after}.")?;
        }
        Some(Command::Prune { dry_run, settings, storage }) => {
            let (operator, mut out) = (Places::current()?, io::stdout().lock());
            let storage = storage::locate(storage, &operator);
            for (tenant, pruning) in hexward_serve::prune(operator, &storage, settings, dry_run)? {
                writeln!(out, "tenant {tenant}:")?;
                print_pruning(&pruning, dry_run, false, &mut out)?;
            }
        }
        Some(Command::RotateKey { prepare, storage }) => rotate_key(prepare, storage)?,
        Some(Command::Operator { command, storage }) => manage_operators(command, &storage::open(storage)?)?,
        None => {
            let mut options = ServerOptions::new(args.listen);
            options.tls = args.tls_cert.zip(args.tls_key);
            options.settings_files = args.settings;
            (options.identity, options.operator_api) = (args.identity, args.operator_api);
            options.grace = Duration::from_secs(args.grace);
            let server = Server::bind(storage::open(args.storage)?, options)?;
            tell(format_args!("listening on {}", server.url()?));
            server.serve()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn rotate_key(prepare: bool, storage: StorageArgs) -> Result<(), Failure> {
    let (operator, mut out) = (Places::current()?, io::stdout().lock());
    let storage = storage::locate(storage, &operator);
    if prepare {
        writeln!(
            out,
            "The key file holds the next key, {}.",
            hexward_serve::prepare_key(operator, &storage)?
        )?;
        return Ok(writeln!(
            out,
            "Give every replica this file, and then run this again without --prepare."
        )?);
    }
    for Rotation { tenant, key, secret_kept, .. } in hexward_serve::rotate_keys(operator, &storage)? {
        match (tenant, secret_kept) {
            (Some(tenant), _) => writeln!(out, "{tenant}: the key is now {key}")?,
            (None, None) => writeln!(
                out,
                "The key is now {key}.\nThe old secret is gone from this key file. Give every replica this file."
            )?,
            (None, Some(error)) => writeln!(
                out,
                "The key is now {key}.\nThe key file could not be changed ({error}). In every copy, keep only its last line."
            )?,
        }
    }
    Ok(())
}

fn manage_operators(command: OperatorCommand, registry: &Registry) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    match command {
        OperatorCommand::Add { name, expires } => {
            writeln!(out, "{}", registry.issue_for_operator(&name, expires)?)?
        }
        OperatorCommand::List => {
            for token in registry.operator_tokens()? {
                writeln!(out, "{}  {}  {}", token.id, standing(&token), printable(&token.user))?;
            }
        }
        OperatorCommand::Revoke { id } => registry.revoke_for_operator(&id)?,
    }
    Ok(())
}
