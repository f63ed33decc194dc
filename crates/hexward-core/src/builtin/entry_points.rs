//! Entry points: files that a person's own tools run unasked, known by their names.

use std::path::{Path, PathBuf};

use super::names::holds_dependencies;
use crate::path::{Access, is_below};

/// The files that git runs from a folder of hooks.
pub(super) const GIT_HOOKS: &[&str] = &[
    "applypatch-msg",
    "pre-applypatch",
    "post-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-checkout",
    "post-merge",
    "pre-push",
    "pre-receive",
    "update",
    "proc-receive",
    "post-receive",
    "post-update",
    "reference-transaction",
    "push-to-checkout",
    "pre-auto-gc",
    "post-rewrite",
    "sendemail-validate",
    "p4-changelist",
    "p4-prepare-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "post-index-change",
];

/// Hook managers' folders of scripts.
const FOLDERS: &[&str] =
    &[".husky", ".githooks", ".git-hooks", ".lefthook", ".lefthook-local", ".cargo-husky", ".vite-hooks"];

/// Hook managers' and editors' files, each with any of [`FORMATS`].
const STEMS: &[&str] = &[
    ".pre-commit-config",
    "lefthook",
    ".lefthook",
    "lefthook-local",
    ".lefthook-local",
    ".overcommit",
    ".local-overcommit",
    ".huskyrc",
    "husky.config",
    "simple-git-hooks",
    ".simple-git-hooks",
    ".lintstagedrc",
    "lint-staged.config",
    ".nano-staged",
    "grumphp",
    "grumphp.dist",
    ".rusty-hook",
];
const FORMATS: &[&str] = &["yaml", "yml", "toml", "json", "jsonc", "js", "cjs", "mjs", "ts"];

const FILES: &[&str] =
    &[".huskyrc", ".lintstagedrc", "prek.toml", "hk.pkl", "captainhook.json", "grumphp.yml.dist"];
const EDITORS_FILES: &[&str] = &[
    // Its `initializeCommand` runs on the host.
    "devcontainer.json",
    ".devcontainer.json",
    ".exrc",
    ".lvimrc",
    ".nvimrc",
    ".nvim.lua",
];
/// VS Code's workspace files hold tasks too.
const WORKSPACE: &str = ".code-workspace";

/// An editor's folder, and the files in it from which tasks start by themselves.
const EDITORS: &[(&str, &[&str])] = &[
    (".vscode", &["tasks.json"]),
    (".theia", &["tasks.json"]),
    (".zed", &["tasks.json"]),
    (".idea", &["startup.xml", "watchertasks.xml", "workspace.xml"]),
];

/// Whether a path is, or lies in, an entry point. It is in lower case, and begins at the project if it is in one.
pub(super) fn is_named_in(path: &str, access: Access) -> bool {
    // Packages ship such files by accident, and nobody commits or opens an editor there.
    let mut names = path.split('/').take_while(|name| !holds_dependencies(name)).peekable();
    let last = path.rsplit('/').next().unwrap_or_default();
    while let Some(name) = names.next() {
        let is_last = std::ptr::eq(name, last);
        let by_editor = |(folder, files): &(&str, &[&str])| {
            *folder == name
                && match names.peek() {
                    Some(inner) => files.contains(inner),
                    // It must not be swapped for a link or a filled folder.
                    None => is_last && access != Access::MakeFolder,
                }
        };
        if FOLDERS.contains(&name) || (is_last && is_file(name)) || EDITORS.iter().any(by_editor) {
            return true;
        }
    }
    false
}

/// Whether an entry point can begin at an entry of this name, which is in lower case.
pub(super) fn may_begin_at(name: &str) -> bool {
    FOLDERS.contains(&name) || EDITORS.iter().any(|(folder, _)| *folder == name) || is_file(name)
}

/// Whether an entry point, which is in lower case, is an editor's and none of git's.
pub(super) fn is_editors(path: &str) -> bool {
    let is_folder = |name| EDITORS.iter().any(|(folder, _)| *folder == name);
    path.rsplit('/').take(2).any(is_folder) || path.rsplit('/').next().is_some_and(is_editors_file)
}

fn is_editors_file(name: &str) -> bool {
    EDITORS_FILES.contains(&name) || name.ends_with(WORKSPACE)
}

fn is_file(name: &str) -> bool {
    FILES.contains(&name)
        || is_editors_file(name)
        || name
            .rsplit_once('.')
            .is_some_and(|(stem, format)| STEMS.contains(&stem) && FORMATS.contains(&format))
}

/// The changes to entry points that a person has approved for one call.
#[derive(Clone, Debug, Default)]
pub(super) struct Approved(pub(super) Vec<(PathBuf, Access)>);

impl Approved {
    pub(super) fn covers(&self, path: &Path, access: Access) -> bool {
        self.0.iter().any(|(approved, how)| {
            (access == Access::MakeFolder && is_below(approved, path))
                || (*how != Access::MakeFolder && (is_below(path, approved) || is_draft_of(path, approved)))
        })
    }
}

/// Whether it is the temporary file by which a program replaces `file`.
fn is_draft_of(path: &Path, file: &Path) -> bool {
    let [name, own] = [path, file].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    let extends_it =
        name.trim_start_matches('.').strip_prefix(&*own).is_some_and(|rest| rest.starts_with(['.', '~']));
    path.parent() == file.parent() && (extends_it || (name.starts_with("sed") && name.len() == 9))
}
