//! The command lines of `serve` and `tenant`. `hexward` checks and describes them, and `hexward-serve` carries them out.

pub mod serve;
pub mod tenant;

use std::path::PathBuf;

/// Where the service keeps its tenants.
#[derive(clap::Args)]
pub struct StorageArgs {
    /// Use PostgreSQL in place of files [default: $HEXWARD_DATABASE_URL, which keeps a password out of `ps`]
    #[arg(long, value_name = "URL", global = true)]
    pub database: Option<String>,
    /// With PostgreSQL, the signing key that all replicas share [default: $HEXWARD_AUDIT_KEY_FILE]
    #[arg(long, value_name = "FILE", global = true)]
    pub audit_key: Option<PathBuf>,
}
