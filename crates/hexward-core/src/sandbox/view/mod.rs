//! The allow-list that every command starts from: system, toolchains and the allowed folders.

pub mod tools;
mod writable;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub use self::tools::is_manifest;
pub use self::writable::is_pattern;
use super::files::CREDENTIALS;
use super::{Exposure, FsPolicy, Grant, Origin, Secret};
use crate::facts::{Entry, Facts};
use crate::path::{Access, ResolvedPath};

/// The name under which the other entries of a folder are hidden, when only some in it are granted.
const UNAPPROVED: &str = "sandbox:allow-list";

const SYSTEM: &[&str] = &[
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/run/current-system",
    "/sys/devices/system/cpu",
    "/var/lib/dpkg",
];

/// The folders that all programs share, each with the variable that moves it.
const XDG_FOLDERS: [(&str, &str); 4] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];

/// Hidden even where a granted folder holds them.
const HOME_SECRETS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".bash_history",
    ".zsh_history",
    ".mozilla",
    ".config/gh",
    ".config/gcloud",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/chromium",
    ".local/share/keyrings",
];

/// Where an installation may keep a registry's token.
const INSTALLATION_SECRETS: &[&str] =
    &["credentials", "credentials.toml", "etc/npmrc", ".npmrc", "pip.conf", ".condarc", ".netrc", ".env"];

/// The machine, as far as the allow-list depends on it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    home: &'a ResolvedPath,
    variables: &'a BTreeMap<OsString, OsString>,
    facts: &'a dyn Facts,
}

impl<'a> View<'a> {
    /// `variables` is the command's environment.
    pub fn new(
        home: &'a ResolvedPath,
        variables: &'a BTreeMap<OsString, OsString>,
        facts: &'a dyn Facts,
    ) -> Self {
        Self { home, variables, facts }
    }

    /// The same machine, looked at anew.
    #[must_use]
    pub fn seeing(self, facts: &'a dyn Facts) -> Self {
        Self { facts, ..self }
    }

    /// Grants what `path` leads to, if anything is there, and lets the path as written lead there too.
    pub fn grant(&self, policy: &mut FsPolicy, path: &ResolvedPath, exposure: Exposure, origin: Origin) {
        if path.real().parent().is_none() || self.facts.entry(path.real()) == Entry::Missing {
            return;
        }
        self.add_link(policy, path, origin.clone());
        policy.grant(path.real(), exposure, origin);
    }

    /// Lets a path as written lead where it does on the host.
    fn add_link(&self, policy: &mut FsPolicy, path: &ResolvedPath, origin: Origin) {
        let is_shown =
            || policy.grant_over(path.written()).is_some_and(|(_, grant)| grant.exposure.is_hosts());
        if path.written() != path.real() && !is_shown() {
            policy.grant(path.written(), Exposure::Link(path.real().into()), origin);
        }
    }

    /// The system's folders, and the secrets of the home folder.
    pub fn add_system(&self, policy: &mut FsPolicy) {
        for folder in SYSTEM {
            self.grant(policy, &self.resolved(folder), Exposure::Read, Origin::System);
        }
        for name in HOME_SECRETS {
            policy.withhold(self.home.real().join(name), Secret::unless_named(CREDENTIALS));
        }
    }

    /// The programs on `PATH` and what they need to run. Call it once the writable folders are granted.
    pub fn add_toolchains(&self, policy: &mut FsPolicy) {
        for folder in self.search_path() {
            if folder.starts_with("/usr") && folder != Path::new("/usr/local/bin") {
                continue;
            }
            let folder = self.resolved(folder);
            let is_distributions =
                folder.real().starts_with("/usr") && !folder.real().starts_with("/usr/local");
            if !is_distributions
                && self.is_trusted(policy, &folder)
                && !self.add_installation(policy, &folder)
            {
                self.grant(policy, &folder, Exposure::Read, Origin::Toolchain);
                self.add_linked_programs(policy, &folder);
            }
        }
    }

    /// Grants one call what a person approved, and as little around it as the kernel allows.
    pub fn add_approved(&self, policy: &mut FsPolicy, needs: &[(PathBuf, Access)]) {
        let before = policy.clone();
        let (changes, reads): (Vec<_>, Vec<_>) = needs.iter().partition(|(_, access)| access.changes());
        changes.into_iter().for_each(|(path, access)| self.add_approved_path(policy, path, *access));
        self.hide_unapproved(policy, &before);
        reads.into_iter().for_each(|(path, access)| self.add_approved_path(policy, path, *access));
    }

    fn add_approved_path(&self, policy: &mut FsPolicy, path: &Path, access: Access) {
        let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        let is_granted = policy.judge(path, access).is_ok_and(|grant| grant.exposure.is_hosts());
        if is_kernels || is_granted {
            return;
        }
        let is_folder = self.facts.entry(path) == Entry::Folder;
        if !access.changes() || (is_folder && access != Access::Remove) {
            let exposure = if access.changes() { Exposure::Write } else { Exposure::Read };
            return self.grant(policy, &ResolvedPath::already_real(path), exposure, Origin::Approval);
        }
        // Making, replacing or removing a name changes its folder, so that must be there, less its other entries.
        let existing = path.ancestors().skip(1).find(|folder| self.facts.entry(folder) == Entry::Folder);
        let Some(folder) = existing.filter(|folder| folder.parent().is_some()) else { return };
        let name = path.strip_prefix(folder).unwrap_or(path).iter().take(1).collect();
        Self::grant_names(policy, folder, vec![name], Origin::Approval);
    }

    /// Adds to the entries of a folder that can be changed.
    fn grant_names(policy: &mut FsPolicy, folder: &Path, mut names: Vec<PathBuf>, origin: Origin) {
        if let Some((granted, Grant { exposure: Exposure::WriteOnly(earlier), .. })) =
            policy.grant_over(folder)
            && granted == folder
        {
            names.extend(earlier.iter().cloned());
        }
        policy.grant(folder, Exposure::WriteOnly(names), origin);
    }

    /// Hides the other entries of each folder that an approval had to bring in.
    /// `before` is the policy without any approval.
    fn hide_unapproved(&self, policy: &mut FsPolicy, before: &FsPolicy) {
        let mut others = Vec::new();
        for (folder, grant) in policy.grants() {
            let Exposure::WriteOnly(names) = &grant.exposure else { continue };
            let entries = self.facts.list(folder).into_iter().map(|(name, _)| PathBuf::from(name));
            others.extend(entries.filter(|name| !names.contains(name)).map(|name| folder.join(name)));
        }
        for path in others.into_iter().filter(|path| before.grant_over(path).is_none()) {
            policy.withhold(path, Secret::unless_granted(UNAPPROVED));
        }
    }

    /// Grants the whole installation that a `bin` folder belongs to. False if it belongs to none.
    fn add_installation(&self, policy: &mut FsPolicy, programs: &ResolvedPath) -> bool {
        let name = programs.real().file_name().and_then(OsStr::to_str).unwrap_or_default();
        let Some(top) = programs.written().parent().map(|top| self.resolved(top)) else { return false };
        let has = |name: &str| self.facts.entry(&top.real().join(name)) != Entry::Missing;
        let is_shared = top.real().starts_with("/usr") || top.real() == self.home.real().join(".local");
        // A project with a `bin` folder is not one, nor is a folder that holds everything else of the user's.
        let is_installation = !is_shared
            && self.is_trusted(policy, &top)
            && (name == "shims"
                || programs.real().ends_with("node_modules/.bin")
                || (name == "bin" && (has("lib") || has("libexec") || has("pkg/tool")) && !has(".git")));
        if is_installation {
            self.grant(policy, &top, Exposure::Read, Origin::Toolchain);
            for name in INSTALLATION_SECRETS {
                policy.withhold(top.real().join(name), Secret::unless_named(CREDENTIALS));
            }
        }
        is_installation
    }

    fn add_linked_programs(&self, policy: &mut FsPolicy, folder: &ResolvedPath) {
        for (_, entry) in self.facts.list(folder.real()) {
            let Entry::Link(target) = entry else { continue };
            if target.starts_with("/usr") || target.components().count() == 1 {
                continue;
            }
            let program = folder.join(target, self.facts);
            let is_shown =
                policy.judge(program.real(), Access::Read).is_ok_and(|grant| grant.exposure.is_hosts());
            let Some(beside) = program.real().parent().map(ResolvedPath::already_real) else { continue };
            if !is_shown && self.is_trusted(policy, &program) {
                self.add_installation(policy, &beside);
                self.grant(policy, &program, Exposure::Read, Origin::Toolchain);
            }
        }
    }

    /// False for a path that a command could have steered, and for one that would bring the home folder in.
    fn is_trusted(&self, policy: &FsPolicy, path: &ResolvedPath) -> bool {
        !self.home.real().starts_with(path.real())
            && path.real() != Path::new("/tmp")
            && !self.is_steerable(policy, path)
    }

    /// Whether a command could have chosen what a path leads to.
    fn is_steerable(&self, policy: &FsPolicy, path: &ResolvedPath) -> bool {
        path.spellings().any(|name| match policy.grant_over(name).map(|(_, grant)| &grant.exposure) {
            Some(Exposure::WriteOnly(_)) => policy.judge(name, Access::Write).is_ok(),
            exposure => exposure == Some(&Exposure::Write),
        })
    }

    /// Whether the folder is, or holds, one that all programs share.
    fn holds_shared_folder(&self, folder: &Path) -> bool {
        let usual = XDG_FOLDERS.iter().map(|(usual, _)| self.home.real().join(usual));
        let moved = XDG_FOLDERS.iter().filter_map(|(_, variable)| self.path_in(variable));
        usual.chain(moved).any(|shared| self.resolved(shared).real().starts_with(folder))
    }

    fn is_on_path(&self, program: &str) -> bool {
        self.search_path().iter().any(|folder| self.facts.entry(&folder.join(program)) != Entry::Missing)
    }

    /// The absolute folders of `PATH`.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let listed = self.variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        listed.filter(|folder| folder.is_absolute()).collect()
    }

    /// The first path in a variable, if it is absolute.
    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        self.absolute(self.variables.get(OsStr::new(variable))?.to_str()?.split(':').next()?)
    }

    /// A path as tools' settings write it, unless it is relative.
    fn absolute(&self, path: &str) -> Option<PathBuf> {
        let homes = ["~/", "$HOME/", "${HOME}/", "${user.home}/"];
        let in_home = || Path::new(path).strip_prefix(self.home.written()).ok()?.to_str();
        match homes.iter().find_map(|home| path.strip_prefix(home)).or_else(in_home) {
            Some(below) => Some(self.home.real().join(below)),
            None => path.starts_with('/').then(|| path.into()),
        }
    }

    fn home(&self) -> &ResolvedPath {
        self.home
    }

    fn entry(&self, path: &ResolvedPath) -> Entry {
        self.facts.entry(path.real())
    }

    fn list(&self, folder: &ResolvedPath) -> Vec<(OsString, Entry)> {
        self.facts.list(folder.real())
    }

    fn resolved(&self, path: impl AsRef<Path>) -> ResolvedPath {
        match path.as_ref().strip_prefix(self.home.real()) {
            Ok(below) => ResolvedPath::already_real(self.home.real()).join(below, self.facts),
            Err(_) => ResolvedPath::new(path.as_ref(), self.facts),
        }
    }
}
