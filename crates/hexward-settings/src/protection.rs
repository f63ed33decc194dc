//! Where this user's and this project's protected files really are.

use std::path::{Path, PathBuf};

use hexward_core::builtin::{BuiltinDeny, Protection};
use hexward_core::facts::Facts;
use hexward_env::program::{HostProgram, ORIGIN_LINK, OWN_PROGRAMS};
use hexward_env::{GitConfigs, GitFolders, Places};

use crate::Settings;

/// Variables that move a protected file, and the file below the place that they name.
const MOVED_BY_VARIABLE: &[(&str, &str, BuiltinDeny)] = &[
    ("XDG_CONFIG_HOME", "git/config", BuiltinDeny::GitUserConfig),
    ("XDG_CONFIG_HOME", "fish", BuiltinDeny::ShellStartup),
    ("XDG_CONFIG_HOME", "husky", BuiltinDeny::EntryPoint),
    ("LEFTHOOK_CONFIG", "", BuiltinDeny::EntryPoint),
    ("GIT_CONFIG_GLOBAL", "", BuiltinDeny::GitUserConfig),
    ("GIT_CONFIG_SYSTEM", "", BuiltinDeny::GitUserConfig),
    ("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "", BuiltinDeny::HostSettings),
    ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "", BuiltinDeny::HostSettings),
    ("GEMINI_CLI_TRUSTED_FOLDERS_PATH", "", BuiltinDeny::HostSettings),
    ("XDG_CONFIG_HOME", "opencode", BuiltinDeny::HostSettings),
    ("XDG_DATA_HOME", "opencode/auth.json", BuiltinDeny::HostCredentials),
    ("XDG_DATA_HOME", "opencode/mcp-auth.json", BuiltinDeny::HostCredentials),
    ("OPENCODE_CONFIG", "", BuiltinDeny::HostSettings),
    ("OPENCODE_CONFIG_DIR", "", BuiltinDeny::HostSettings),
    ("BASH_ENV", "", BuiltinDeny::ShellStartup),
    ("ZDOTDIR", ".zshrc", BuiltinDeny::ShellStartup),
    ("ZDOTDIR", ".zshenv", BuiltinDeny::ShellStartup),
    ("ZDOTDIR", ".zprofile", BuiltinDeny::ShellStartup),
    ("ZDOTDIR", ".zlogin", BuiltinDeny::ShellStartup),
];

pub(super) fn of(settings: &Settings, facts: &dyn Facts) -> Protection {
    let (places, home) = (&settings.places, settings.folders.home());
    let resolved = |path: &Path| settings.resolved(path, facts);
    let mut protection = Protection::new(home, facts);
    protection.set_worktree(settings.folders.worktree());
    let mut guard = |path: &Path, deny| protection.add(&resolved(path), deny);
    guard(places.config_dir(), BuiltinDeny::Settings);
    guard(places.state_dir(), BuiltinDeny::State);
    if places.is_hosted() {
        guard(places.owner().state_dir(), BuiltinDeny::State);
    }
    for (variable, below, deny) in MOVED_BY_VARIABLE {
        let named = places
            .var(variable)
            .map(Path::new)
            .filter(|path| path.is_absolute() && !path.starts_with("/dev"));
        named.into_iter().for_each(|path| guard(&path.join(below), *deny));
    }
    for program in own_programs(places) {
        guard(&program, BuiltinDeny::Programs);
    }
    for document in &settings.documents {
        // The file may be a link, or have any name.
        guard(document.file(), BuiltinDeny::Settings);
        let own_hooks =
            document.entries.iter().filter(|entry| entry.key.path == "hooks").map(|entry| &entry.value);
        for program in own_hooks
            .chain(&document.host_hooks)
            .flat_map(|hooks| crate::hook_programs::programs(hooks, places))
        {
            guard(&program, BuiltinDeny::Programs);
        }
    }
    let git_dirs = places.git_dirs();
    let git_folders = git_dirs.clone().map(|(own, common)| GitFolders { own, common });
    protection.add_git_setup(&GitConfigs::read(places).setup(places.worktree(), git_folders), facts);
    let codex = places.var("CODEX_HOME").map_or_else(|| places.home().join(".codex"), PathBuf::from);
    let worktree = places.worktree();
    let agent_folders = [
        (places.claude_dir(), ".claude"),
        (codex, ".codex"),
        (worktree.join(".claude"), ".claude"),
        (worktree.join(".hexward"), ".hexward"),
    ];
    let copilot = places.var("COPILOT_HOME").map(|folder| (PathBuf::from(folder), ".copilot"));
    for (folder, name) in
        agent_folders.into_iter().chain(copilot).chain(git_dirs.map(|(_, common)| (common, ".git")))
    {
        protection.add_stand_in(&resolved(&folder), name);
    }
    protection
}

/// The copy that agents call, the programs that it was made from, and those beside the running one. Any of them may lie
/// in a project's virtualenv or `node_modules`.
fn own_programs(places: &Places) -> Vec<PathBuf> {
    let copy = places.programs_dir();
    let running = HostProgram::running_own().and_then(|program| Some(program.parent()?.to_owned()));
    let origin = copy.join(ORIGIN_LINK).read_link().ok().filter(|origin| Some(origin) != running.as_ref());
    let mut programs = Vec::new();
    for folder in running.into_iter().chain(origin).filter(|folder| *folder != copy) {
        programs.extend(OWN_PROGRAMS.map(|name| folder.join(name)));
        // npm keeps them in `@hexward/PLATFORM/bin`, and a person starts them through the package `hexward`.
        let scope = folder.ancestors().nth(2).filter(|scope| scope.ends_with("node_modules/@hexward"));
        programs.extend(
            scope.iter().flat_map(|scope| ["hexward", ".bin/hexward"].map(|it| scope.with_file_name(it))),
        );
    }
    programs.push(copy);
    programs
}
