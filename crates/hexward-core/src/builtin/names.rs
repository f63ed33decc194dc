//! Names that are protected wherever they stand, at any depth.

use std::borrow::Cow;
use std::path::Path;

use super::BuiltinDeny;
use crate::path::Access;
use crate::secret_files::DEPENDENCY_FOLDERS;

/// What agents make in `.claude` and `.hexward` in the course of their work.
const WORK_PRODUCTS: &[&str] = &["worktrees", "plans", "memory", "agent-memory", "agent-memory-local"];

/// A host's folder, the settings in it, and its credentials.
const OTHER_HOSTS: &[(&str, &[&str], &[&str])] = &[
    (
        ".codex",
        &[
            "config.toml",
            "hooks.json",
            "hooks",
            "rules",
            ".env",
            "environments.toml",
            "managed_config.toml",
            "cloud-config-bundle-cache.json",
        ],
        &["auth.json", ".credentials.json"],
    ),
    (
        ".gemini",
        &["settings.json", "policies", "extensions", "hooks", "trustedfolders.json", "trusted_hooks.json"],
        &["oauth_creds.json", "mcp-oauth-tokens.json", ".env"],
    ),
    (".cursor", &["hooks.json", "hooks", "mcp.json", "cli.json", "cli-config.json"], &[]),
    (
        ".copilot",
        &[
            "settings.json",
            "hooks",
            "agents",
            "extensions",
            "installed-plugins",
            "pkg",
            "mcp-config.json",
            "lsp-config.json",
            "permissions-config.json",
        ],
        // Without a keychain, the login's token is in `config.json`.
        &["config.json", "mcp-oauth-config", "mcp-secrets"],
    ),
    (GITHUB, &["hooks", "copilot", "agents", "extensions", "mcp.json", "lsp.json"], &[]),
    (
        ".opencode",
        &[
            "opencode.json",
            "opencode.jsonc",
            "tui.json",
            "tui.jsonc",
            "plugin",
            "plugins",
            "tool",
            "tools",
            "agent",
            "agents",
            "mode",
            "modes",
            "command",
            "commands",
            // It installs these packages at every start.
            "package.json",
            "package-lock.json",
            ".npmrc",
        ],
        &[],
    ),
];

/// It holds Copilot CLI's files. But nearly every source tree has one, and those must stay free to move and to go.
pub(super) const GITHUB: &str = ".github";

const HOST_FILES: &[&str] = &[".mcp.json", "opencode.json", "opencode.jsonc"];

/// What makes git run a program, in any folder that it takes for a repository.
pub const GUARDED_IN_REPOSITORY: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// Dependency folders whose names a project or a user may have too.
const AMBIGUOUS: &[&str] = &["vendor", "pods", "_deps"];

/// The deny that guards a path because of a name in it. `project` is the worktree, if the path lies in that.
pub(super) fn guard_of(path: &Path, project: Option<&Path>, access: Access) -> Option<BuiltinDeny> {
    let names = lowered(path);
    let names: Vec<&str> = names.split('/').collect();
    let mut found = None;
    let mut rest = names.as_slice();
    let (mut is_dependency, mut above) = (false, "");
    while let [name, below @ ..] = rest {
        let here = match *name {
            // The person's git goes into a submodule wherever that lies, and reads its configuration.
            ".git" => in_git_folder(below, access),
            // Packages ship agents' files by accident, and no agent starts there.
            _ if is_dependency => None,
            // A checkout may be named after its branch, and agents start in it.
            name if holds_dependencies(name) && !["worktrees", ".worktrees"].contains(&above) => {
                let is_own = |top: &Path| names.len() - below.len() > top.iter().count();
                is_dependency = project.map_or(!AMBIGUOUS.contains(&name), is_own);
                None
            }
            ".claude" | ".hexward" => in_agent_folder(below, access),
            name if below.is_empty() && HOST_FILES.contains(&name) => Some(BuiltinDeny::HostSettings),
            name => in_host_folder(name, below, access),
        };
        if here.is_some_and(BuiltinDeny::is_sealed) {
            return here;
        }
        found = found.or(here);
        (above, rest) = (*name, below);
    }
    found
}

pub(super) fn holds_dependencies(name: &str) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|folder| folder.eq_ignore_ascii_case(name))
}

pub(super) fn is_protected(name: &str) -> bool {
    let folders = [".claude", ".hexward", ".git"].iter().chain(OTHER_HOSTS.iter().map(|(folder, ..)| folder));
    folders.chain(HOST_FILES).any(|protected| protected.eq_ignore_ascii_case(name))
}

/// The path in lower case, since some file systems ignore case.
pub(super) fn lowered(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text }
}

fn in_agent_folder(below: &[&str], access: Access) -> Option<BuiltinDeny> {
    match below {
        ["settings.json" | "settings.local.json", ..] => Some(BuiltinDeny::Settings),
        [".credentials.json"] => Some(BuiltinDeny::HostCredentials),
        [first, ..] if WORK_PRODUCTS.contains(first) => None,
        ["projects", _, "memory", ..] => None,
        // The way to a work product.
        [] | ["projects"] | ["projects", _] if access == Access::MakeFolder => None,
        _ => Some(BuiltinDeny::AgentFolder),
    }
}

fn in_host_folder(folder: &str, below: &[&str], access: Access) -> Option<BuiltinDeny> {
    let (_, settings, credentials) = OTHER_HOSTS.iter().find(|(name, ..)| *name == folder)?;
    match below.first() {
        None => (access != Access::MakeFolder && folder != GITHUB).then_some(BuiltinDeny::HostSettings),
        Some(name) if credentials.contains(name) => Some(BuiltinDeny::HostCredentials),
        Some(name) => settings.contains(name).then_some(BuiltinDeny::HostSettings),
    }
}

fn in_git_folder(below: &[&str], access: Access) -> Option<BuiltinDeny> {
    match below {
        ["hooks"] if access == Access::MakeFolder => None,
        ["hooks", ..] => Some(BuiltinDeny::GitHooks),
        ["config" | "config.worktree"] => Some(BuiltinDeny::GitConfig),
        ["commondir"] => Some(BuiltinDeny::GitPointer),
        // A git folder, or a folder of them, must not be swapped for another.
        [] | ["modules" | "worktrees"] => (access != Access::MakeFolder).then_some(BuiltinDeny::GitPointer),
        ["worktrees", _, inner @ ..] => in_git_folder(inner, access),
        ["modules", _, inner @ ..] => in_submodule(inner, access),
        _ => None,
    }
}

/// A submodule's name may hold slashes, so its git folder may begin at any depth.
fn in_submodule(mut below: &[&str], access: Access) -> Option<BuiltinDeny> {
    loop {
        if let Some(deny) = in_git_folder(below, access) {
            return Some(deny);
        }
        match below {
            [] | [_] | ["refs" | "logs" | "objects", ..] => return None,
            [_, deeper @ ..] => below = deeper,
        }
    }
}
