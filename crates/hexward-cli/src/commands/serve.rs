//! `hexward serve`: decides and runs calls for tenants, over HTTP.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use hexward::Places;
use hexward_serve::{Registry, Server, ServerOptions, Storage};

use super::options::seconds;
use crate::failure::{Failure, tell};

const DATABASE_VARIABLE: &str = "HEXWARD_DATABASE_URL";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:
  hexward tenant add acme --worktree /srv/acme
  hexward serve
  hexward serve --listen 0.0.0.0:7443 --tls-cert cert.pem --tls-key key.pem

The page for approvers is at /, and the API is described at /openapi.json.")]
pub struct Args {
    /// Anything but loopback needs TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7439", value_parser = address)]
    listen: SocketAddr,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// One more settings file that holds for every tenant
    #[arg(long, value_name = "FILE")]
    settings: Vec<PathBuf>,
    /// How long commands may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = seconds)]
    grace: u64,
    #[command(flatten)]
    storage: StorageArgs,
    #[command(subcommand)]
    instead: Option<Chore>,
}

#[derive(clap::Subcommand)]
enum Chore {
    /// Bring a PostgreSQL database up to date, as its owner
    #[command(after_help = "Examples:
  hexward serve migrate --database \"$OWNER_URL\" --role hexward")]
    Migrate {
        /// The role that the service connects as, which gets no right to change a record
        #[arg(long, value_name = "NAME")]
        role: String,
        #[command(flatten)]
        storage: StorageArgs,
    },
    /// Remove the sessions in PostgreSQL that are past audit.retentionDays, as its owner
    #[command(after_help = "Examples:
  hexward serve prune --database \"$OWNER_URL\" --dry-run")]
    Prune {
        /// Say what would be removed, and change nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
        /// A settings file that the replicas are given
        #[arg(long, value_name = "FILE")]
        settings: Vec<PathBuf>,
        #[command(flatten)]
        storage: StorageArgs,
    },
    /// Print the OpenAPI document
    #[command(after_help = "Examples:
  hexward serve openapi >openapi.json")]
    Openapi,
}

/// Where the service keeps its tenants.
#[derive(clap::Args)]
pub(super) struct StorageArgs {
    /// Use PostgreSQL in place of files [default: $HEXWARD_DATABASE_URL, which keeps a password out of `ps`]
    #[arg(long, value_name = "URL", global = true)]
    database: Option<String>,
    /// With PostgreSQL, the signing key that all replicas share [default: $HEXWARD_AUDIT_KEY_FILE]
    #[arg(long, value_name = "FILE", global = true)]
    audit_key: Option<PathBuf>,
}

impl StorageArgs {
    pub(super) fn open(self) -> Result<Registry, Failure> {
        let operator = Places::current()?;
        let storage = self.or_environment(&operator);
        Ok(Registry::open(operator, &storage)?)
    }

    fn or_environment(self, places: &Places) -> Storage {
        let mut storage = Storage::default();
        storage.database =
            self.database.or_else(|| Some(places.var(DATABASE_VARIABLE)?.to_string_lossy().into()));
        storage.audit_key =
            self.audit_key.or_else(|| places.var("HEXWARD_AUDIT_KEY_FILE").map(PathBuf::from));
        storage
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.instead {
        Some(Chore::Openapi) => writeln!(io::stdout(), "{:#}", hexward_serve::openapi())?,
        Some(Chore::Migrate { role, storage }) => {
            let missing =
                || Failure::new(format!("name the database with --database or {DATABASE_VARIABLE}"));
            let url = storage.or_environment(&Places::current()?).database.ok_or_else(missing)?;
            let (before, after) = hexward_serve::migrate(&url, &role)?;
            writeln!(io::stdout(), "The database had version {before}, and has version {after}.")?;
        }
        Some(Chore::Prune { dry_run, settings, storage }) => {
            let (operator, mut out) = (Places::current()?, io::stdout().lock());
            let storage = storage.or_environment(&operator);
            for (tenant, pruning) in hexward_serve::prune(operator, &storage, settings, dry_run)? {
                writeln!(out, "tenant {tenant}:")?;
                super::audit::print_pruning(&pruning, dry_run, false, &mut out)?;
            }
        }
        None => {
            let mut options = ServerOptions::new(args.listen);
            options.tls = args.tls_cert.zip(args.tls_key);
            options.settings_files = args.settings;
            options.grace = Duration::from_secs(args.grace);
            let server = Server::bind(args.storage.open()?, options)?;
            tell(format_args!("listening on {}", server.url()?));
            server.serve()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or("write it as 127.0.0.1:7439")
}
