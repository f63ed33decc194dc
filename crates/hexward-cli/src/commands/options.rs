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

/// Reads a time such as `90s`, `5m`, `12h` or `30d`.
pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let in_unit =
        |(unit, seconds): (char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
    units.into_iter().find_map(in_unit).ok_or("write a number and a unit, as in 90s, 5m, 12h or 30d")
}
