//! `hexward audit key` and `hexward audit rotate-key`.

use std::io;
use std::process::ExitCode;

use hexward_cli::summary::print_keys;

use super::Site;
use crate::failure::{Failure, tell};

pub fn print(all: bool, site: &Site) -> Result<ExitCode, Failure> {
    print_keys(&site.trail().key_history()?, all, &mut io::stdout())?;
    Ok(ExitCode::SUCCESS)
}

/// Needs no settings, since a leaked key must be replaced also while those are broken.
pub fn rotate(site: &Site) -> Result<ExitCode, Failure> {
    let keys =
        site.trail().rotate_key().inspect_err(|_| tell("the rotation is not complete; run it again"))?;
    tell("the key was replaced; keep these public keys on another machine");
    print_keys(&keys, true, &mut io::stdout())?;
    Ok(ExitCode::SUCCESS)
}
