//! Lines about destroyed work and held changes that wait in a session's folder, until a host's hook can show them to the person.

use std::path::Path;
use std::{fs, io};

use crate::state::now;
use crate::store::names_in;

const FOLDER: &str = "losses";

/// Leaves a line for [`take_notices`].
pub fn leave_notice(session_dir: &Path, line: &str) -> io::Result<()> {
    hexward_env::files::replace(&session_dir.join(FOLDER).join(now().to_string()), line.as_bytes())
}

/// The lines that wait, oldest first. Each is given out once.
pub fn take_notices(session_dir: &Path) -> Vec<String> {
    let folder = session_dir.join(FOLDER);
    let mut names = names_in(&folder).unwrap_or_default();
    names.retain(|name| name.parse::<u64>().is_ok());
    names.sort_unstable();
    let files = names.iter().map(|name| folder.join(name));
    files
        .filter_map(|file| fs::read_to_string(&file).ok().filter(|_| fs::remove_file(&file).is_ok()))
        .collect()
}
