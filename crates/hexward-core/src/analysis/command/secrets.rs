//! Files that are likely to hold keys, tokens or passwords.

use std::path::Path;
use std::sync::Arc;

use crate::analysis::{Effect, FileUse, Reached, Scene, Step, Target};
use crate::facts::Entry;
use crate::path::{Access, ResolvedPath};
use crate::secret_files::{DEPENDENCY_FOLDERS, Kind, is_in_dependency};

/// How many names the walks of one call may look at.
const NAMES_TO_LOOK_AT: usize = 300_000;

// These are worth a question too, though the sandbox does not hide them by their names.
const FOLDERS: &[&str] =
    &[".ssh", ".aws", ".gnupg", ".kube", ".azure", ".password-store", "keyrings", "Keychains"];
const FILES: &[&str] = &[
    ".bash_history",
    ".zsh_history",
    ".secrets",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "secrets.tfvars",
    "terraform.tfvars",
];
const PATH_ENDINGS: &[&str] = &["/etc/shadow", "/etc/gshadow", "/etc/sudoers", "/.config/gcloud"];

/// Whether the name alone makes a secret likely.
pub(super) fn is_secret(path: &Path) -> bool {
    Kind::of(path).is_some_and(|kind| is_likely(kind, path)) || is_sensitive(path)
}

fn is_likely(kind: Kind, path: &Path) -> bool {
    matches!(kind, Kind::Certain | Kind::Key)
        || (kind == Kind::Pem && path.extension() != Some("json".as_ref()))
}

fn is_sensitive(path: &Path) -> bool {
    let text = path.to_str().unwrap_or_default();
    let name = text.rsplit('/').next().unwrap_or_default();
    let is_public = name.ends_with(".pub") || name == "known_hosts";
    FILES.contains(&name)
        || name.split('.').skip(1).any(|part| part == "tfstate")
        || PATH_ENDINGS.iter().any(|ending| text.ends_with(ending))
        || name == "environ" && text.starts_with("/proc/")
        || !is_public && text.split('/').any(|part| FOLDERS.contains(&part))
}

/// Whether the file holds secrets, by any of its names and, where those leave it open, by its content.
fn holds_secrets(path: &ResolvedPath, scene: &Scene<'_>) -> bool {
    let by_kind = |name: &Path| {
        let Some(kind) = Kind::of(name) else { return false };
        let by_content = || scene.facts.text(path.real()).map(|text| kind.is_secret(text.as_bytes()));
        scene.facts.entry(path.real()) != Entry::Folder
            && (kind == Kind::Certain || by_content().unwrap_or_else(|| is_likely(kind, name)))
    };
    let in_worktree = path.real().strip_prefix(scene.folders.worktree().real());
    path.spellings().any(|name| by_kind(name) || is_sensitive(name))
        && !in_worktree.is_ok_and(is_in_dependency)
}

/// The secret file that a use names or searches for.
pub(super) fn secret_in(file: &FileUse, scene: &Scene<'_>) -> Option<String> {
    let named = file.roots().find(|path| holds_secrets(path, scene));
    let mut written =
        file.filter.iter().flat_map(|filter| &filter.names).map(|(name, _)| name).chain(match &file.target {
            Target::Hidden(text) => Some(text),
            _ => None,
        });
    let named = named.map(|path| path.real().display().to_string());
    named.or_else(|| written.find(|text| is_secret(Path::new(text.trim_matches(['"', '*'])))).cloned())
}

/// Notes the secret file that a file tool names.
pub(crate) fn find_named_secret(step: &mut Step, scene: &Scene<'_>) {
    // Where the content decides, a file that is not there has none.
    let is_no_key = |path: &ResolvedPath| {
        Kind::of(path.real()).is_some_and(|kind| kind != Kind::Certain)
            && scene.facts.entry(path.real()) == Entry::Missing
    };
    let mut opened =
        step.files.iter().filter(|file| file.access != Access::List && !file.named().is_some_and(is_no_key));
    if let Some(secret) = opened.find_map(|file| secret_in(file, scene)) {
        step.find(Effect::ReadsSecrets, format!("opens {secret}, which may hold secrets"));
    }
}

/// Notes the secret files that recursive reads come upon. Only for calls from which no sandbox hides them.
pub(crate) fn find_reached_secrets(steps: &mut [Step], scene: &Scene<'_>) {
    let mut budget = NAMES_TO_LOOK_AT;
    let mut reach = |file: &FileUse| {
        let mut filter = file.filter.as_deref().cloned().unwrap_or_default();
        filter.excluded_folders.extend(DEPENDENCY_FOLDERS.iter().chain(&[".git"]).map(ToString::to_string));
        let walk = FileUse { filter: Some(Arc::new(filter)), ..file.clone() };
        let mut test = |path: &ResolvedPath| holds_secrets(path, scene).then(|| path.to_string());
        match walk.reached(scene.facts, &mut budget, &mut test) {
            Reached::Nothing => None,
            Reached::Hit(secret) => Some(format!("reaches {secret}, which may hold secrets")),
            Reached::TooMany => Some("reaches too many files to tell whether one holds secrets".to_owned()),
        }
    };
    for step in steps.iter_mut().filter(|step| !step.has(Effect::ReadsSecrets)) {
        let is_walk = |file: &&FileUse| {
            file.access == Access::Read && matches!(file.target, Target::Tree(_) | Target::Found(_))
        };
        if let Some(grounds) = step.files.iter().filter(is_walk).find_map(&mut reach) {
            step.find(Effect::ReadsSecrets, grounds);
        }
    }
}
