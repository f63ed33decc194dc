//! The allow-list that every command starts from: system, toolchains, caches and the allowed folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::environment::AUTHORITIES;
use super::files::CREDENTIALS;
use super::{Exposure, FsPolicy, Grant, Origin, Secret};
use crate::facts::{Entry, Facts};
use crate::path::{Access, ResolvedPath};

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
    ".pypirc",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".bash_history",
    ".zsh_history",
    ".mozilla",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".config/gh",
    ".config/gcloud",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/chromium",
    ".local/share/keyrings",
    ".local/share/uv/credentials",
];

/// Where an installation may keep a registry's token.
const INSTALLATION_SECRETS: &[&str] =
    &["credentials", "credentials.toml", "etc/npmrc", ".npmrc", "pip.conf", ".condarc", ".netrc", ".env"];

/// Where version managers keep what their shims and links on `PATH` run, and the variable that moves it.
const MANAGED: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
    ("", ".local/share/mise/installs"),
    ("", ".local/lib"),
    ("", ".bun/install/global"),
    ("JAVA_HOME", ".sdkman/candidates"),
    ("GOROOT", ".go"),
];

/// A folder that a package manager must be able to write.
struct Cache {
    program: &'static str,
    /// The variable that moves it, and otherwise its place in the home folder.
    place: (&'static str, &'static str),
    /// The parts in which the host's downloads show through, in projects that have `manifest`.
    shared: &'static [&'static str],
    manifest: &'static str,
}

const CACHES: &[Cache] = &[
    Cache {
        program: "cargo",
        place: ("CARGO_HOME", ".cargo"),
        shared: &["registry", "git"],
        manifest: "Cargo.toml",
    },
    Cache { program: "npm", place: ("", ".npm"), shared: &["_cacache"], manifest: "package.json" },
    Cache { program: "go", place: ("GOPATH", "go"), shared: &["pkg/mod"], manifest: "go.mod" },
    Cache { program: "java", place: ("", ".m2"), shared: &["repository"], manifest: "pom.xml" },
    Cache { program: "java", place: ("", ".gradle"), shared: &[], manifest: "" },
    Cache { program: "yarn", place: ("", ".yarn"), shared: &[], manifest: "" },
    Cache { program: "pnpm", place: ("", ".local/share/pnpm/store"), shared: &[], manifest: "" },
    Cache { program: "bun", place: ("", ".bun/install/cache"), shared: &[], manifest: "" },
];

/// Shown without their credentials. Cargo's lie in its own folder.
const CONFIGURATION: &[&str] = &[
    ".npmrc",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/go/env",
    ".tool-versions",
];

/// Whether a file of this name says which package manager a project uses.
pub fn is_manifest(name: &str) -> bool {
    CACHES.iter().any(|cache| cache.manifest == name)
}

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

    /// Grants what `path` leads to, if anything is there, and lets the path as written lead there too.
    pub fn grant(&self, policy: &mut FsPolicy, path: &ResolvedPath, exposure: Exposure, origin: Origin) {
        if path.real().parent().is_none() || self.facts.entry(path.real()) == Entry::Missing {
            return;
        }
        let shown = policy.grant_over(path.written()).is_some_and(|(_, grant)| grant.exposure.is_hosts());
        if path.written() != path.real() && !shown {
            policy.grant(path.written(), Exposure::Link(path.real().into()), origin.clone());
        }
        policy.grant(path.real(), exposure, origin);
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
        let managed = MANAGED.iter().map(|place| self.place(*place));
        for folder in managed.chain(AUTHORITIES.iter().filter_map(|name| self.variable(name))) {
            if self.is_trusted(policy, &folder) {
                self.grant(policy, &folder, Exposure::Read, Origin::Toolchain);
            }
        }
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

    /// A private folder below `store` for each package manager's cache.
    pub fn add_caches(&self, policy: &mut FsPolicy, store: &Path) {
        let installed = CACHES.iter().filter(|cache| self.is_on_path(cache.program));
        for place in installed.map(|cache| cache.place).chain([("", ".cache")]) {
            let folder = self.place(place);
            if policy.grant_over(folder.real()).is_none_or(|(_, grant)| grant.exposure != Exposure::Write) {
                let kept = store.join(place.1.trim_start_matches('.').replace('/', "-"));
                if folder.written() != folder.real() {
                    policy.grant(folder.written(), Exposure::Link(folder.real().into()), Origin::Toolchain);
                }
                policy.grant(folder.real(), Exposure::Private(Some(kept)), Origin::Toolchain);
            }
        }
    }

    /// Lets the host's downloads show through the private caches, for the package managers that are `in_use`.
    /// That is asked with the names of a manager's program and manifest.
    pub fn share_downloads(&self, policy: &mut FsPolicy, in_use: &dyn Fn(&str, &str) -> bool) {
        for cache in CACHES.iter().filter(|cache| in_use(cache.program, cache.manifest)) {
            let folder = self.place(cache.place);
            let Some(Exposure::Private(Some(kept))) =
                policy.grant_over(folder.real()).map(|(_, grant)| grant.exposure.clone())
            else {
                continue;
            };
            for part in cache.shared {
                let layer = kept.with_extension(part.replace('/', "-"));
                self.grant(
                    policy,
                    &folder.join(part, self.facts),
                    Exposure::Layered(layer),
                    Origin::Toolchain,
                );
            }
        }
    }

    /// The configuration files of package managers, which are to be shown without their credentials.
    pub fn configuration_files(&self) -> Vec<PathBuf> {
        let cargo = self.place(("CARGO_HOME", ".cargo"));
        let of_cargo = ["config.toml", "config"].map(|name| cargo.real().join(name));
        CONFIGURATION.iter().map(|name| self.home.real().join(name)).chain(of_cargo).collect()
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
        let mut names = vec![path.strip_prefix(folder).unwrap_or(path).iter().take(1).collect::<PathBuf>()];
        if let Some((granted, Grant { exposure: Exposure::WriteOnly(earlier), .. })) =
            policy.grant_over(folder)
            && granted == folder
        {
            names.extend(earlier.iter().cloned());
        }
        policy.grant(folder, Exposure::WriteOnly(names), Origin::Approval);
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
            policy.withhold(path, Secret::unless_granted("sandbox:allow-list"));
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
        let is_writable =
            |path| policy.grant_over(path).is_some_and(|(_, grant)| grant.exposure.writes_through());
        !self.home.real().starts_with(path.real())
            && path.real() != Path::new("/tmp")
            && !path.spellings().any(is_writable)
    }

    fn is_on_path(&self, program: &str) -> bool {
        self.search_path().iter().any(|folder| self.facts.entry(&folder.join(program)) != Entry::Missing)
    }

    /// The absolute folders of `PATH`.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let listed = self.variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        listed.filter(|folder| folder.is_absolute()).collect()
    }

    fn variable(&self, name: &str) -> Option<ResolvedPath> {
        let first = std::env::split_paths(self.variables.get(OsStr::new(name))?).next()?;
        first.is_absolute().then(|| self.resolved(first))
    }

    fn place(&self, (variable, in_home): (&str, &str)) -> ResolvedPath {
        self.variable(variable).unwrap_or_else(|| self.home.join(in_home, self.facts))
    }

    fn resolved(&self, path: impl AsRef<Path>) -> ResolvedPath {
        ResolvedPath::new(path.as_ref(), self.facts)
    }
}
