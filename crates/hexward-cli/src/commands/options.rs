//! Options that several commands share.

use std::path::PathBuf;

use hexward::Builder;

/// Where the policy comes from.
#[derive(Default, clap::Args)]
pub struct PolicyArgs {
    /// Read this settings file as well as the usual ones
    #[arg(long = "settings", value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl PolicyArgs {
    pub fn builder(&self) -> Builder {
        self.files.iter().fold(Builder::default(), Builder::settings_file)
    }
}
