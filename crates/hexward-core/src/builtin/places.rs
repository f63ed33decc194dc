//! The protected files of one machine and user.

use std::path::{Path, PathBuf};

use super::entry_points::{self, Approved};
use super::{BuiltinDeny, names};
use crate::facts::{Facts, HooksPath};
use crate::path::{Access, ResolvedPath, is_below};

const IN_HOME: &[(BuiltinDeny, &[&str])] = &[
    (
        BuiltinDeny::ShellStartup,
        &[
            ".bashrc",
            ".bash_profile",
            ".bash_login",
            ".bash_logout",
            ".bash_aliases",
            ".bashrc.d",
            ".profile",
            ".zshrc",
            ".zshenv",
            ".zprofile",
            ".zlogin",
            ".zlogout",
            ".kshrc",
            ".cshrc",
            ".tcshrc",
            ".login",
            ".config/fish",
            ".config/nushell",
        ],
    ),
    (BuiltinDeny::GitUserConfig, &[".gitconfig", ".config/git/config"]),
    (BuiltinDeny::HostSettings, &[".claude.json", ".config/opencode"]),
    (
        BuiltinDeny::HostCredentials,
        &[".local/share/opencode/auth.json", ".local/share/opencode/mcp-auth.json"],
    ),
    (BuiltinDeny::EntryPoint, &[".config/husky"]),
];

const IN_SYSTEM: &[(BuiltinDeny, &[&str])] = &[
    (BuiltinDeny::Settings, &["/etc/hexward", "/etc/claude-code", "/Library/Application Support/ClaudeCode"]),
    (
        BuiltinDeny::ShellStartup,
        &[
            "/etc/profile",
            "/etc/profile.d",
            "/etc/bash.bashrc",
            "/etc/bashrc",
            "/etc/zsh",
            "/etc/environment",
        ],
    ),
    (BuiltinDeny::GitUserConfig, &["/etc/gitconfig"]),
    (BuiltinDeny::HostSettings, &["/etc/codex", "/etc/gemini-cli", "/etc/github-copilot", "/etc/opencode"]),
];

/// Which paths the built-in denies guard. Places can be added, never taken away.
#[derive(Clone, Debug)]
pub struct Protection {
    pub(super) places: Vec<(PathBuf, BuiltinDeny)>,
    /// Folders that stand for `.claude`, `.codex` or `.git` under another name.
    stand_ins: Vec<(PathBuf, String)>,
    /// The worktree. A dependency folder around it does not make it a dependency.
    pub(super) project: Vec<PathBuf>,
    /// The folders of hooks that a new checkout would have, from its top.
    pub(super) inherited_hooks: Vec<HooksPath>,
    /// The places that are such a folder and do not exist. Their checkout may move, as it inherits them anew.
    pub(super) unmade: Vec<PathBuf>,
    /// What a person has approved for the call, and the entry points among that.
    pub(super) requested: Vec<(PathBuf, Access)>,
    approved: Approved,
}

impl Protection {
    /// The protected names, and the protected files of the system and of this home folder.
    pub fn new(home: &ResolvedPath, facts: &dyn Facts) -> Self {
        let each = |table: &'static [(BuiltinDeny, &[&str])]| {
            table.iter().flat_map(|(deny, paths)| paths.iter().map(|path| (*path, *deny)))
        };
        let places = each(IN_SYSTEM).map(|(path, deny)| (PathBuf::from(path), deny)).collect();
        let (stand_ins, project, inherited_hooks, unmade, requested, approved) = Default::default();
        let mut protection =
            Self { places, stand_ins, project, inherited_hooks, unmade, requested, approved };
        for (name, deny) in each(IN_HOME) {
            protection.add(&home.join(name, facts), deny);
        }
        protection
    }

    /// Guards a file, or a folder with all in it, and what it links to.
    pub fn add(&mut self, place: &ResolvedPath, deny: BuiltinDeny) {
        self.places.extend(place.spellings().map(|path| (path.to_path_buf(), deny)));
    }

    /// Guards `folder` as if it were called `name`: `.claude`, `.hexward`, `.git` or another host's folder.
    pub fn add_stand_in(&mut self, folder: &ResolvedPath, name: &str) {
        let renamed = folder.spellings().filter(|path| !path.ends_with(name));
        self.stand_ins.extend(renamed.map(|path| (path.to_path_buf(), name.to_owned())));
    }

    /// Names the worktree, whose entry points count wherever it lies.
    pub fn set_worktree(&mut self, worktree: &ResolvedPath) {
        self.project = worktree.spellings().map(Path::to_path_buf).collect();
    }

    pub(super) fn is_worktree(&self, folder: &Path) -> bool {
        self.project.iter().any(|top| top == folder)
    }

    /// Opens those of the paths that are entry points, or turn out to be. Every other guard stays.
    pub(crate) fn approve_entry_points(&mut self, paths: &[(PathBuf, Access)]) {
        self.requested = paths.into();
        let is_one = |(path, access): &&(PathBuf, Access)| self.is_entry_point(path, *access);
        self.approved = Approved(paths.iter().filter(is_one).cloned().collect());
    }

    /// Whether this access changes an entry point itself, and not just a folder above one.
    pub(crate) fn is_entry_point(&self, path: &Path, access: Access) -> bool {
        let in_project = || self.project.iter().find_map(|top| path.strip_prefix(top).ok()).unwrap_or(path);
        access.changes()
            && (self.entry_places().any(|place| is_below(path, place))
                || entry_points::is_named_in(&names::lowered(in_project()), access))
    }

    fn entry_places(&self) -> impl Iterator<Item = &Path> {
        self.places().filter(|(_, deny)| *deny == BuiltinDeny::EntryPoint).map(|(place, _)| place)
    }

    /// The places that are guarded for where they are, not for their name.
    pub fn places(&self) -> impl Iterator<Item = (&Path, BuiltinDeny)> {
        self.places.iter().map(|(path, deny)| (path.as_path(), *deny))
    }

    /// False only if nothing guarded can begin at an entry of this name.
    pub fn may_name(&self, name: &str) -> bool {
        let mut places =
            self.places.iter().map(|(path, _)| path).chain(self.stand_ins.iter().map(|(path, _)| path));
        names::is_protected(name)
            || entry_points::may_begin_at(&names::lowered(name.as_ref()))
            || places.any(|path| path.as_os_str().as_encoded_bytes().ends_with(name.as_bytes()))
    }

    /// Whether this is a dependency folder, and so has no protected names in it but git's own.
    pub(crate) fn spares(&self, folder: &Path) -> bool {
        let places = self.places.iter().map(|(path, _)| path);
        !places.chain(self.stand_ins.iter().map(|(path, _)| path)).any(|place| is_below(place, folder))
            && !self.project.iter().any(|top| is_below(top, folder))
            && self.judge(&folder.join(".hexward/settings.json"), Access::Write).is_none()
    }

    /// The deny that refuses this access to an absolute path, if one does.
    pub fn judge(&self, path: &Path, access: Access) -> Option<BuiltinDeny> {
        let takes_one_along = || {
            let is_closed = |place: &Path| {
                is_below(place, path)
                    && !self.approved.covers(place, access)
                    && !self.unmade.iter().any(|unmade| unmade == place)
            };
            access == Access::Remove && self.entry_places().any(is_closed)
        };
        // Last, since an approval lifts it.
        self.denies(path, access).or_else(|| {
            let is_met = self.is_entry_point(path, access) || takes_one_along();
            (is_met && !self.approved.covers(path, access)).then_some(BuiltinDeny::EntryPoint)
        })
    }

    /// A link in its place would lead Copilot CLI to hooks under another name.
    fn is_projects_github_folder(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(names::GITHUB))
            && self.project.iter().any(|top| path.parent() == Some(top))
    }

    /// As [`judge`](Self::judge), without the entry points.
    pub(crate) fn denies(&self, path: &Path, access: Access) -> Option<BuiltinDeny> {
        if access == Access::Write && self.is_projects_github_folder(path) {
            return Some(BuiltinDeny::HostSettings);
        }
        let refuses = |deny: &BuiltinDeny| match access {
            _ if *deny == BuiltinDeny::EntryPoint => false,
            Access::List => *deny == BuiltinDeny::State,
            Access::Read => deny.is_sealed(),
            _ => true,
        };
        let by_place = self.places.iter().filter(|(_, deny)| refuses(deny)).filter_map(|(place, deny)| {
            let takes_it_along = access == Access::Remove && is_below(place, path);
            (is_below(path, place) || takes_it_along).then_some(*deny)
        });
        let by_stand_in = self.stand_ins.iter().filter_map(|(folder, name)| {
            names::guard_of(
                &Path::new(name).join(path.strip_prefix(folder).ok()?).components().collect::<PathBuf>(),
                None,
                access,
            )
        });
        // No name is guarded against being listed.
        let project = self.project.iter().map(PathBuf::as_path).find(|top| is_below(path, top));
        let by_name =
            (access != Access::List).then(|| by_stand_in.chain(names::guard_of(path, project, access)));
        by_place.chain(by_name.into_iter().flatten()).find(refuses)
    }
}

#[cfg(test)]
mod tests {
    use Access::*;
    use BuiltinDeny::*;

    use super::*;
    use crate::facts::NoFiles;

    #[test]
    fn each_name_is_guarded_as_far_as_it_needs_to_be() {
        let mut protection = Protection::new(&ResolvedPath::already_real("/h"), &NoFiles);
        protection.add(&ResolvedPath::already_real("/h/.local/state/hexward"), State);
        protection.add_stand_in(&ResolvedPath::already_real("/h/claude-config"), ".claude");
        protection.set_worktree(&ResolvedPath::already_real("/vendor/app"));
        for (path, access, expected) in [
            ("/w/a/.claude/settings.json", Read, Some(Settings)),
            ("/w/.Claude/Settings.local.json", Read, Some(Settings)),
            ("/w/.claude/settings.json", List, None),
            ("/w/.claude/skills/a.md", Read, None),
            ("/w/.claude/skills/a.md", Write, Some(AgentFolder)),
            ("/w/.claude", Remove, Some(AgentFolder)),
            ("/w/.claude", MakeFolder, None),
            ("/w/.claude/worktrees/x/src/a.rs", Write, None),
            ("/w/.claude/worktrees/x/.claude/settings.json", Read, Some(Settings)),
            ("/h/.claude/projects/p/memory/a.md", Write, None),
            ("/h/.claude/.credentials.json", Read, Some(HostCredentials)),
            ("/h/claude-config/settings.json", Read, Some(Settings)),
            ("/h/claude-config", Remove, Some(AgentFolder)),
            ("/h/.codex/auth.json", Read, Some(HostCredentials)),
            ("/h/.codex/worktrees/x/a.rs", Write, None),
            ("/w/.gemini/settings.json", Write, Some(HostSettings)),
            ("/h/.copilot/hooks/hexward.json", Remove, Some(HostSettings)),
            ("/h/.copilot/config.json", Read, Some(HostCredentials)),
            ("/h/.copilot/session-state/a/plan.md", Write, None),
            ("/w/.github/copilot/settings.json", Write, Some(HostSettings)),
            ("/w/.github/workflows/ci.yml", Write, None),
            ("/w/third-party/.github", Write, None),
            ("/vendor/app/.github", Write, Some(HostSettings)),
            ("/vendor/app/.github", Remove, None),
            ("/w/.opencode/tools/a.ts", Write, Some(HostSettings)),
            ("/w/.opencode/plans/a.md", Write, None),
            ("/h/.local/share/opencode/auth.json", Read, Some(HostCredentials)),
            ("/w/sub/.mcp.json", Write, Some(HostSettings)),
            ("/w/config/settings.json", Write, None),
            ("/w/.git/hooks/pre-push", Write, Some(GitHooks)),
            ("/w/.git/modules/lib/a/hooks/x", Write, Some(GitHooks)),
            ("/w/.git/modules/logs/config", Write, Some(GitConfig)),
            ("/w/.git/modules/a/refs/heads/config", Write, None),
            ("/w/.git/modules/a/index", Write, None),
            ("/w/.git/worktrees/x/commondir", Write, Some(GitPointer)),
            ("/w/.git/refs/heads/hooks", Write, None),
            ("/w/.git/config", Read, None),
            ("/w/src/hooks/a", Write, None),
            ("/w/.github/hooks/a", Write, Some(HostSettings)),
            ("/w/.husky/pre-commit", Write, Some(EntryPoint)),
            ("/w/.husky/pre-commit", Read, None),
            ("/w/.husky/.claude/a", Write, Some(AgentFolder)),
            ("/w/a/.config/Lefthook-local.toml", Write, Some(EntryPoint)),
            ("/w/docs/lefthook.md", Write, None),
            ("/w/.vscode", MakeFolder, None),
            ("/w/.vscode", Write, Some(EntryPoint)),
            ("/w/.vscode/tasks.json", Remove, Some(EntryPoint)),
            ("/w/.vscode/extensions.json", Write, None),
            ("/w/tasks.json", Write, None),
            ("/w/node_modules/a/.husky/pre-commit", Write, None),
            ("/w/.husky/node_modules/a", Write, Some(EntryPoint)),
            ("/vendor/app/.husky/pre-commit", Write, Some(EntryPoint)),
            ("/w/node_modules/a/.claude/settings.json", Read, None),
            ("/vendor/app/vendor/a/.mcp.json", Write, None),
            ("/vendor/app/.mcp.json", Write, Some(HostSettings)),
            ("/vendor/other/.claude/settings.json", Read, Some(Settings)),
            ("/vendor/app/vendor/a/.git/config", Write, Some(GitConfig)),
            ("/w/.claude/skills/a/node_modules/b", Write, Some(AgentFolder)),
            ("/w/.bashrc", Write, None),
            ("/h/.bashrc", Write, Some(ShellStartup)),
            ("/h/.bashrc-notes", Write, None),
            ("/h/.local", Remove, Some(HostCredentials)),
            ("/h/.local/state", Remove, Some(State)),
            ("/h/.local/state/hexward/audit", List, Some(State)),
        ] {
            assert_eq!(protection.judge(Path::new(path), access), expected, "{access} {path}");
        }
    }
}
