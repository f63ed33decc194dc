//! Which settings files there can be.

use std::fs;
use std::path::{Path, PathBuf};

use hexward_core::permission::SourceKind;
use hexward_env::Places;

/// Whose format a file is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Claude,
    Hexward,
}

/// A folder, and the settings files that it may hold.
#[derive(Clone, Debug)]
pub(super) struct Location {
    pub(super) folder: PathBuf,
    pub(super) dialect: Dialect,
    /// Where `/x` starts in a path rule.
    pub(super) anchor: PathBuf,
    pub(super) files: Vec<(String, SourceKind)>,
    /// Whether any `*.json` in the folder counts.
    pub(super) is_drop_in: bool,
}

const CLAUDE_MANAGED: &str =
    if cfg!(target_os = "macos") { "Library/Application Support/ClaudeCode" } else { "etc/claude-code" };

/// Where Claude Code keeps the settings that an organisation's server sends, in the user's folder.
pub(super) const SERVER_MANAGED: &str = "remote-settings.json";

pub(super) fn all(places: &Places, extra: &[PathBuf]) -> Vec<Location> {
    let one = |folder: PathBuf, dialect, name: &str, kind| Location {
        anchor: folder.clone(),
        folder,
        dialect,
        files: vec![(name.to_owned(), kind)],
        is_drop_in: false,
    };
    let mut claude = one(places.claude_dir(), Dialect::Claude, "settings.json", SourceKind::User);
    claude.files.push((SERVER_MANAGED.to_owned(), SourceKind::Managed));
    let mut locations = vec![
        claude,
        one(places.config_dir().to_owned(), Dialect::Hexward, "settings.json", SourceKind::User),
    ];
    // Claude Code reads only the start folder's; a deny at the top must hold in a subfolder too.
    let mut project: Vec<&Path> =
        places.cwd().ancestors().take_while(|folder| folder.starts_with(places.worktree())).collect();
    project.reverse();
    for anchor in project {
        for (name, dialect) in [(".claude", Dialect::Claude), (".hexward", Dialect::Hexward)] {
            let folder = anchor.join(name);
            let shared =
                (folder != places.claude_dir()).then(|| ("settings.json".to_owned(), SourceKind::Project));
            let files =
                shared.into_iter().chain([("settings.local.json".to_owned(), SourceKind::Local)]).collect();
            locations.push(Location { folder, dialect, anchor: anchor.to_owned(), files, is_drop_in: false });
        }
    }
    for file in extra {
        let (folder, name) = (file.parent().unwrap_or(file), file.file_name().unwrap_or_default());
        locations.push(one(
            folder.to_owned(),
            Dialect::Hexward,
            &name.to_string_lossy(),
            SourceKind::CommandLine,
        ));
    }
    let managed = places.system_root().join(CLAUDE_MANAGED);
    locations.push(one(managed.clone(), Dialect::Claude, "managed-settings.json", SourceKind::Managed));
    let drop_ins = managed.join("managed-settings.d");
    let files = json_files(&drop_ins);
    locations.push(Location {
        folder: drop_ins,
        dialect: Dialect::Claude,
        anchor: managed,
        files,
        is_drop_in: true,
    });
    locations.push(one(
        places.system_root().join("etc/hexward"),
        Dialect::Hexward,
        "settings.json",
        SourceKind::Managed,
    ));
    locations
}

fn json_files(folder: &Path) -> Vec<(String, SourceKind)> {
    let names = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<String> =
        names.filter(|name| name.ends_with(".json") && !name.starts_with('.')).collect();
    names.sort();
    names.into_iter().map(|name| (name, SourceKind::Managed)).collect()
}
