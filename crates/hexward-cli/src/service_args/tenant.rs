//! The options of `hexward tenant`.

#![expect(missing_docs, reason = "clap would show the comments on groups of options as help")]

use std::path::PathBuf;

use super::StorageArgs;
use crate::duration::seconds;
use crate::export;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward tenant add acme --worktree /srv/acme
  hexward tenant token acme --role approver --user on-call
  hexward tenant set acme --settings acme.json --rate 200")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub storage: StorageArgs,
}

#[derive(clap::Subcommand)]
pub enum Command {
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
  hexward tenant set acme --settings acme.json --rate 200
  hexward tenant set acme --processes 256 --memory-mb 2048 --disk-mb 10240")]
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
    /// Let an agent's JWTs in again, after their token was revoked
    #[command(after_help = "Examples:
  hexward tenant readmit acme ID")]
    Readmit {
        /// The tenant's name
        name: String,
        /// The token's id
        id: String,
    },
    /// Write a tenant's records as JSON Lines, CSV or OCSF, or as a signed bundle
    #[command(after_help = "Examples:
  hexward tenant export acme --format bundle -o acme.bundle")]
    Export {
        /// The tenant's name
        name: String,
        #[command(flatten)]
        export: export::Args,
    },
    /// Write one HTML page about a tenant's records
    #[command(after_help = "Examples:
  hexward tenant report acme --since 7d -o report.html")]
    Report {
        /// The tenant's name
        name: String,
        #[command(flatten)]
        report: export::ReportArgs,
    },
    /// Print the public key that checks a tenant's bundles
    #[command(after_help = "Examples:
  hexward tenant key acme --all >acme.pub")]
    Key {
        /// The tenant's name
        name: String,
        /// Add a line for each retired key, so that older bundles verify with the same file
        #[arg(long)]
        all: bool,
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
pub struct ProfileArgs {
    /// A folder in which it works; the first is the default
    #[arg(long, value_name = "DIR")]
    pub worktree: Vec<PathBuf>,
    /// Its own settings, which are copied into the storage
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// The sandbox's back end
    #[arg(long, value_name = "NAME")]
    pub backend: Option<String>,
    /// Give it the service's variable FROM as NAME, for a credential or a toolchain
    #[arg(long, value_name = "NAME[=FROM]")]
    pub env: Vec<String>,
    /// An origin to which its admins may point HTTP hooks
    #[arg(long, value_name = "URL")]
    pub hook_origin: Vec<String>,
    /// Requests a second, for each role on each replica [default: 0, no limit]
    #[arg(long, value_name = "N")]
    pub rate: Option<u32>,
    /// Commands and waiting asks at once, for each role on each replica [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub concurrency: Option<u32>,
    /// How long an ask waits for a person [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub approval_timeout: Option<u64>,
    #[command(flatten)]
    pub quotas: QuotaArgs,
}

#[derive(clap::Args)]
pub struct QuotaArgs {
    /// Processes and threads of all its commands together; 0 for no limit [default: 1024]
    #[arg(long, value_name = "N")]
    pub processes: Option<u32>,
    /// Memory of all its commands together; 0 for no limit [default: 4096]
    #[arg(long, value_name = "N")]
    pub memory_mb: Option<u32>,
    /// Its share of busy processors against other tenants, from 1 to 10000 [default: 100]
    #[arg(long, value_name = "N")]
    pub cpu_weight: Option<u32>,
    /// The most processor time that it gets, where 100 is one processor [default: 0, no limit]
    #[arg(long, value_name = "N")]
    pub cpu_percent: Option<u32>,
    /// Its worktrees, home, caches, temporary files and undo store; 0 for no limit [default: 20480]
    #[arg(long, value_name = "N")]
    pub disk_mb: Option<u32>,
    /// What its calls may add to the audit log in a day; 0 for no limit [default: 2048]
    #[arg(long, value_name = "N")]
    pub daily_log_mb: Option<u32>,
    /// Open sessions; 0 for no limit [default: 1000]
    #[arg(long, value_name = "N")]
    pub sessions: Option<u32>,
    /// Virtual machines, containers or pods at once; 0 for no limit [default: 16]
    #[arg(long, value_name = "N")]
    pub machines: Option<u32>,
}

#[derive(clap::Args)]
pub struct TokenArgs {
    /// What it may do
    #[arg(long, default_value = "agent", value_parser = ["agent", "approver", "admin"])]
    pub role: String,
    /// On whose behalf it acts [default: the role]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// How long it works
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = seconds)]
    pub expires: u64,
}
