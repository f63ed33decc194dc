//! `hexward serve`: decides and runs calls for tenants, over HTTP.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use hexward::Places;
use hexward_cli::failure::{Failure, tell};
use hexward_cli::service_args::serve::{Args, Command};
use hexward_cli::summary::print_pruning;
use hexward_serve::{Server, ServerOptions};

use crate::storage::{self, DATABASE_VARIABLE};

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
        None => {
            let mut options = ServerOptions::new(args.listen);
            options.tls = args.tls_cert.zip(args.tls_key);
            options.settings_files = args.settings;
            options.grace = Duration::from_secs(args.grace);
            let server = Server::bind(storage::open(args.storage)?, options)?;
            tell(format_args!("listening on {}", server.url()?));
            server.serve()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
