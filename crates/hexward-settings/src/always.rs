//! Keeping a person's "always", and the grants that they pick from `hexward suggest`.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use hexward_env::{Places, files};

use crate::{Grant, SettingsError, trust};

const LOCAL_FILE: &str = ".hexward/settings.local.json";

/// Adds allow rules to the project's `.hexward/settings.local.json`, keeping its comments and keeping it out of git.
/// Returns that file.
pub fn save_allow_rules(places: &Places, rules: &[String]) -> Result<PathBuf, SettingsError> {
    save_grants(places, &rules.iter().cloned().map(Grant::Rule).collect::<Vec<_>>())
}

/// The same for any grants. They apply at once, and all else in the file stays as trusted as it was.
pub fn save_grants(places: &Places, grants: &[Grant]) -> Result<PathBuf, SettingsError> {
    let file = places.worktree().join(LOCAL_FILE);
    let fault = |message: String| SettingsError::new(&file, None, message);
    if !trust::is_untracked(&file, places) {
        return Err(fault("git tracks this file, or it is a link, so a rule in it would wait; add the rule to your own settings".to_owned()));
    }
    let text = crate::read(&file, hexward_core::permission::SourceKind::Local)?.unwrap_or_default();
    let text = Grant::add_all(grants, &text).map_err(|error| fault(format!("{error}; mend it first")))?;
    files::replace(&file, text.as_bytes())
        .and_then(|()| trust::answers::accept(&file, grants, places))
        .map_err(|error| fault(format!("it cannot be written: {error}")))?;
    exclude_from_git(places)
        .map_err(|error| fault(format!("it cannot be kept out of git: {error}; add it to .gitignore")))?;
    Ok(file)
}

fn exclude_from_git(places: &Places) -> std::io::Result<()> {
    let Some((_, git_dir)) = places.git_dirs() else { return Ok(()) };
    let list = git_dir.join("info/exclude");
    let known = files::read_text(&list).unwrap_or_default();
    if known.lines().any(|line| line == LOCAL_FILE) {
        return Ok(());
    }
    std::fs::create_dir_all(git_dir.join("info"))?;
    let start = if known.is_empty() || known.ends_with('\n') { "" } else { "\n" };
    // The list is the agent's to change, so a link in its place is not followed.
    let mut options = OpenOptions::new();
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW);
    writeln!(options.append(true).create(true).open(list)?, "{start}{LOCAL_FILE}")
}
