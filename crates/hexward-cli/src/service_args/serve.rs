//! The options of `hexward serve`.

#![expect(missing_docs, reason = "clap would show the comments on groups of options as help")]

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::StorageArgs;
use crate::duration::seconds;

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
    pub listen: SocketAddr,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// One more settings file that holds for every tenant
    #[arg(long, value_name = "FILE")]
    pub settings: Vec<PathBuf>,
    /// How long commands may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = seconds)]
    pub grace: u64,
    /// The providers by which people sign in and agents bring a JWT
    #[arg(long, value_name = "FILE")]
    pub identity: Option<PathBuf>,
    /// Serve the operator's API, to the tokens from `hexward serve operator add`
    #[arg(long)]
    pub operator_api: bool,
    #[command(flatten)]
    pub storage: StorageArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(clap::Subcommand)]
pub enum Command {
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
    /// Replace the audit keys while the service runs; in PostgreSQL, as its owner
    #[command(after_help = "Examples:
  hexward serve rotate-key
  hexward serve rotate-key --database \"$OWNER_URL\" --prepare")]
    RotateKey {
        /// With PostgreSQL, only add the next key to the key file, which every replica must then get
        #[arg(long)]
        prepare: bool,
        #[command(flatten)]
        storage: StorageArgs,
    },
    /// Manage the tokens for the operator's API
    #[command(after_help = "Examples:
  hexward serve operator add provisioner >operator.token")]
    Operator {
        #[command(subcommand)]
        command: OperatorCommand,
        #[command(flatten)]
        storage: StorageArgs,
    },
    /// Print the OpenAPI document
    #[command(after_help = "Examples:
  hexward serve openapi >openapi.json")]
    Openapi,
}

#[derive(clap::Subcommand)]
pub enum OperatorCommand {
    /// Issue a token, and print it
    #[command(after_help = "Examples:
  hexward serve operator add provisioner --expires 30d")]
    Add {
        /// Whom the records name for what it does
        name: String,
        /// How long it works
        #[arg(long, value_name = "TIME", default_value = "90d", value_parser = seconds)]
        expires: u64,
    },
    /// List the tokens
    #[command(after_help = "Examples:
  hexward serve operator list")]
    List,
    /// Revoke a token, by the id that `list` shows
    #[command(after_help = "Examples:
  hexward serve operator revoke ID")]
    Revoke {
        /// The token's id
        id: String,
    },
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or("write it as 127.0.0.1:7439")
}
