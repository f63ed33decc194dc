//! The file system as a command finds it: an allow-list, less the walls and the secrets in it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::facts::{Facts, GitSetup};
use crate::glob::{Case, name_matches};
use crate::obstacle::Obstacle;
use crate::path::{Access, is_below};
use crate::permission::{FileWalls, PermissionRule, Refusal};
use crate::secret_files;
use crate::secret_files::{Kind, SecretFiles};

/// The name under which the credentials of the home folder and of installations are hidden.
pub(super) const CREDENTIALS: &str = "sandbox:credentials";

/// How a path appears in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// The host's file or folder, read-only.
    Read,
    /// The host's file or folder, writable as far as the walls allow.
    Write,
    /// The host's folder, in which only the entries of these names can be changed.
    WriteOnly(Vec<PathBuf>),
    /// The host's Unix socket, or a folder of them.
    Socket,
    /// A writable folder that is not the host's. Its content is kept at the given place, or else in memory.
    Private(Option<PathBuf>),
    /// The host's folder, with every change going to a private layer at the given place.
    Layered(PathBuf),
    /// What the host has at another path, read-only.
    Borrowed(PathBuf),
    /// A read-only file with this content.
    Text(Vec<u8>),
    /// A symbolic link.
    Link(PathBuf),
}

impl Exposure {
    /// Whether changes reach the host's own files.
    pub fn writes_through(&self) -> bool {
        matches!(self, Self::Write | Self::WriteOnly(_))
    }

    /// The host's files and folders that can be changed with all in them, if `top` is exposed in this way.
    pub fn writable_trees(&self, top: &Path) -> Vec<PathBuf> {
        match self {
            Self::Write => vec![top.into()],
            Self::WriteOnly(names) => names.iter().map(|name| top.join(name)).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it shows what the host has at the same path.
    pub fn is_hosts(&self) -> bool {
        self.writes_through() || matches!(self, Self::Read | Self::Socket | Self::Layered(_))
    }

    /// Whether it is a folder of the sandbox's own, in place of the host's.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::Private(_))
    }

    /// Whether anything can be changed there.
    pub fn is_writable(&self) -> bool {
        self.writes_through() || matches!(self, Self::Private(_) | Self::Layered(_))
    }
}

/// Why a path is in the sandbox. It displays as the name of a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A system folder.
    System,
    /// A toolchain, its configuration or its cache.
    Toolchain,
    /// The session's own `/tmp`, or something that hexward provides.
    Session,
    /// The worktree, its git folder or a further allowed folder.
    AllowedFolder,
    /// A key in a settings file.
    Setting(String),
    /// A person's approval of this call.
    Approval,
    /// The program that embeds hexward.
    Caller,
}

impl Origin {
    /// Whether somebody named the path, rather than hexward choosing it.
    pub fn is_named(&self) -> bool {
        !matches!(self, Self::System | Self::Toolchain)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::System => "sandbox:system",
            Self::Toolchain => "sandbox:toolchain",
            Self::Session => "sandbox:session",
            Self::AllowedFolder => "sandbox:allowed-folder",
            Self::Setting(key) => key,
            Self::Approval => "sandbox:approval",
            Self::Caller => "sandbox:caller",
        })
    }
}

/// One entry of the allow-list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// How the path appears.
    pub exposure: Exposure,
    /// Why it does.
    pub origin: Origin,
}

/// A path that stays hidden although a grant covers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    rule: String,
    yields: Yields,
}

/// To which grants of the secret, or of something in it, a secret gives way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Yields {
    Never,
    ToNamed,
    ToAny,
}

impl Secret {
    /// Hidden whatever is granted.
    pub fn always(rule: impl Into<String>) -> Self {
        Self { rule: rule.into(), yields: Yields::Never }
    }

    /// Hidden unless a setting or a person grants it, or something in it, by name.
    pub fn unless_named(rule: impl Into<String>) -> Self {
        Self { rule: rule.into(), yields: Yields::ToNamed }
    }

    /// Hidden but for what is granted in it anyway.
    pub fn unless_granted(rule: impl Into<String>) -> Self {
        Self { rule: rule.into(), yields: Yields::ToAny }
    }
}

impl From<Refusal<'_>> for Obstacle {
    fn from(refusal: Refusal<'_>) -> Self {
        let builtin = match refusal {
            Refusal::Builtin(deny) => Some(deny),
            Refusal::Rule(_) => None,
        };
        Self { builtin, ..Self::new(refusal.rule(), refusal.to_string(), refusal.remedy()) }
    }
}

/// Which files a command can see and change. All paths in it are absolute and have no link in them.
#[derive(Clone, Debug)]
pub struct FsPolicy {
    walls: FileWalls,
    grants: BTreeMap<PathBuf, Grant>,
    secrets: Vec<(PathBuf, Secret)>,
    /// Other names of guarded things, each with the name under which the walls know it.
    aliases: Vec<(PathBuf, PathBuf)>,
    secret_files: Option<Arc<dyn SecretFiles>>,
    /// The secret files that commands get as they are, and folders of them.
    revealed: Vec<PathBuf>,
    revealed_patterns: Vec<PermissionRule>,
}

impl FsPolicy {
    /// A policy in which nothing exists yet.
    pub fn new(walls: FileWalls) -> Self {
        let (grants, secrets, aliases, secret_files, revealed, revealed_patterns) = Default::default();
        Self { walls, grants, secrets, aliases, secret_files, revealed, revealed_patterns }
    }

    /// Adds to the allow-list, in place of any grant for the same path. Reading never takes writing away.
    pub fn grant(&mut self, path: impl Into<PathBuf>, exposure: Exposure, origin: Origin) {
        let path = path.into();
        if self.is_named_for_its_secrets(&path, &exposure, &origin) {
            self.revealed.push(path.clone());
        }
        let above = self.grant_over(&path).map(|(_, grant)| &grant.exposure);
        let exposure = match (exposure, above) {
            (Exposure::Read | Exposure::WriteOnly(_), Some(Exposure::Write)) => Exposure::Write,
            (exposure, _) => exposure,
        };
        let adds_nothing = matches!(exposure, Exposure::Read | Exposure::Write)
            && above == Some(&exposure)
            && (!origin.is_named() || self.secret_over(&path).is_none());
        if !adds_nothing {
            self.grants.insert(path, Grant { exposure, origin });
        }
    }

    /// Takes back the read-only grants of toolchains in a folder, for one of the whole.
    pub(super) fn withdraw_toolchains_in(&mut self, folder: &Path) {
        self.grants.retain(|path, grant| {
            !(is_below(path, folder) && grant.exposure == Exposure::Read && grant.origin == Origin::Toolchain)
        });
    }

    /// Whether a wall, or a secret other than those of the rules `ignored`, stops a path from being read.
    pub(super) fn hides_beyond(&self, ignored: &[&str], path: &Path) -> bool {
        self.walls.judge(path, Access::Read).is_some()
            || self.secret_over(path).is_some_and(|secret| !ignored.contains(&secret.rule.as_str()))
    }

    /// A grant of a whole project is not meant for its `.env`. One of the file is, and so is one of a folder that
    /// holds only credentials, or that could be read anyway.
    fn is_named_for_its_secrets(&self, path: &Path, exposure: &Exposure, origin: &Origin) -> bool {
        let is_inside_allowed = || {
            self.grant_over(path).is_some_and(|(top, grant)| top != path && grant.exposure == Exposure::Write)
        };
        matches!(origin, Origin::Setting(_) | Origin::Approval | Origin::Caller)
            && (Kind::of(path).is_some()
                || self.secret_over(path).is_some_and(|secret| secret.rule == CREDENTIALS)
                || (*exposure == Exposure::Read && is_inside_allowed()))
    }

    /// Hides the secret files in every folder that somebody granted by name.
    pub fn hide_secret_files(&mut self, files: Arc<dyn SecretFiles>) {
        self.secret_files = Some(files);
    }

    /// Gives commands the secret file at a path, unless a rule or a setting hides it.
    pub fn reveal(&mut self, path: impl Into<PathBuf>) {
        self.revealed.push(path.into());
    }

    /// The same for the files that a `Read` rule matches.
    pub fn reveal_matching(&mut self, pattern: PermissionRule) {
        self.revealed_patterns.push(pattern);
    }

    /// Whether a secret at this path would be hidden with no rule.
    pub fn may_be_secret_file(&self, path: &Path) -> bool {
        let is_the_users = |(top, grant): (&Path, &Grant)| {
            grant.origin.is_named()
                && grant.exposure.is_hosts()
                && !secret_files::is_in_dependency(path.strip_prefix(top).unwrap_or(path))
        };
        Kind::of(path).is_some()
            && self.grant_over(path).is_some_and(is_the_users)
            && !self.revealed.iter().any(|revealed| is_below(path, revealed))
            && !self.revealed_patterns.iter().any(|rule| rule.matches_path(path, Access::Read))
    }

    /// The command is about to write this file, which makes it the command's own.
    pub fn note_write(&self, path: &Path) {
        if let Some(files) = self.secret_files.as_ref().filter(|_| self.may_be_secret_file(path)) {
            files.note_write(path);
        }
    }

    /// Hides a path.
    pub fn withhold(&mut self, path: impl Into<PathBuf>, secret: Secret) {
        self.secrets.push((path.into(), secret));
    }

    /// Lets the command change the entry points among the paths that a person has approved.
    pub fn approve_entry_points(&mut self, paths: &[(PathBuf, Access)]) {
        self.walls.approve_entry_points(paths);
    }

    /// Guards the hooks and the included files of a nested checkout. Returns the new places.
    pub fn add_git_setup(&mut self, setup: &GitSetup, facts: &dyn Facts) -> Vec<PathBuf> {
        self.walls.add_git_setup(setup, facts)
    }

    /// Guards `alias` like `original`: the target of a symbolic link, or a hard link.
    /// False if that was known.
    pub fn add_alias(&mut self, alias: impl Into<PathBuf>, original: impl Into<PathBuf>) -> bool {
        let pair = (alias.into(), original.into());
        let is_new = pair.0 != pair.1 && !self.aliases.contains(&pair);
        self.aliases.extend(is_new.then_some(pair));
        is_new
    }

    /// The name under which the walls know a path that may lie in the target of a link.
    pub fn guarded_name(&self, path: &Path) -> PathBuf {
        let by_alias = |(alias, original): &(PathBuf, PathBuf)| {
            Some(original.iter().chain(path.strip_prefix(alias).ok()?).collect())
        };
        let is_known = self.barrier_by_name(path, Access::Write).is_some();
        self.aliases.iter().filter(|_| !is_known).find_map(by_alias).unwrap_or_else(|| path.into())
    }

    /// The allow-list, folders before what is in them, without what a wall or a secret takes back.
    pub fn grants(&self) -> impl Iterator<Item = (&Path, &Grant)> {
        let grants = self.grants.iter().map(|(path, grant)| (path.as_path(), grant));
        grants
            .filter(|(path, grant)| !grant.exposure.is_hosts() || self.barrier(path, Access::Read).is_none())
    }

    /// The innermost grant that covers a path.
    pub fn grant_over(&self, path: &Path) -> Option<(&Path, &Grant)> {
        let mut inner_first = self.grants.iter().rev().map(|(granted, grant)| (granted.as_path(), grant));
        inner_first.find(|(granted, _)| is_below(path, granted))
    }

    /// Whether the path, or anything below it, has a grant of its own.
    pub fn has_grant_within(&self, path: &Path) -> bool {
        self.grants.keys().any(|granted| is_below(granted, path))
    }

    /// Whether this is a folder of installed packages in which nothing is hidden, and only git's own names are guarded.
    pub fn spares(&self, folder: &Path) -> bool {
        folder.file_name().and_then(OsStr::to_str).is_some_and(secret_files::holds_only_packages)
            && !self.has_grant_within(folder)
            && !self.marked_paths().any(|marked| is_below(marked, folder) || is_below(folder, marked))
            && self.walls.spare(folder)
    }

    /// The built-in denies and the path deny rules.
    pub fn walls(&self) -> &FileWalls {
        &self.walls
    }

    /// The paths that are guarded although the walls do not know them: secrets and aliases.
    pub fn marked_paths(&self) -> impl Iterator<Item = &Path> {
        let secrets = self.secrets.iter().map(|(path, _)| path.as_path());
        secrets.chain(self.aliases.iter().map(|(alias, _)| alias.as_path()))
    }

    /// The grant by which an access is possible, or what stands in its way.
    pub fn judge(&self, path: &Path, access: Access) -> Result<&Grant, Obstacle> {
        let covering = self.grant_over(path);
        let is_hosts =
            covering.is_none_or(|(_, grant)| grant.exposure.is_hosts() || !grant.exposure.is_writable());
        if is_hosts && let Some(obstacle) = self.barrier(path, access) {
            return Err(obstacle);
        }
        let permits = |(granted, grant): &(&Path, &Grant)| match &grant.exposure {
            _ if !access.changes() => true,
            Exposure::WriteOnly(names) => {
                let relative = path.strip_prefix(granted).unwrap_or(path);
                // Only settings have patterns. An approved name is a name, whatever it holds.
                is_one_of(relative, names)
                    || matches!(grant.origin, Origin::Setting(_)) && matches_one_of(relative, names)
            }
            exposure => exposure.is_writable(),
        };
        covering.filter(permits).map(|(_, grant)| grant).ok_or_else(|| Obstacle::not_granted(access))
    }

    /// The wall or secret that refuses an access, whatever is granted.
    pub fn barrier(&self, path: &Path, access: Access) -> Option<Obstacle> {
        let by_alias = |(alias, original): &(PathBuf, PathBuf)| {
            if is_below(path, alias) {
                let below = path.strip_prefix(alias).ok()?;
                self.barrier_by_name(&original.iter().chain(below).collect::<PathBuf>(), access)
            } else if matches!(access, Access::Write | Access::Remove) && is_below(alias, path) {
                // Replacing a link or a folder on the way would make the guarded name lead elsewhere.
                self.barrier_by_name(original, access)
            } else {
                None
            }
        };
        self.barrier_by_name(path, access).or_else(|| self.aliases.iter().find_map(by_alias))
    }

    fn barrier_by_name(&self, path: &Path, access: Access) -> Option<Obstacle> {
        // Secrets come first, since a built-in deny alone may have allowances.
        let by_secret = self.secret_over(path).map(|Secret { rule, yields }| {
            let remedy = match yields {
                Yields::Never => "Go on without it: credentials stay outside the sandbox.",
                _ => "If it is needed, ask a person to name it in sandbox.filesystem.allowRead.",
            };
            Obstacle::new(rule, format!("{rule}, which hides it"), remedy)
        });
        let by_wall = || self.walls.judge(path, access).map(Obstacle::from);
        by_secret.or_else(by_wall).or_else(|| self.as_secret_file(path, access))
    }

    fn as_secret_file(&self, path: &Path, access: Access) -> Option<Obstacle> {
        let files = self.secret_files.as_ref()?;
        (self.may_be_secret_file(path) && files.hides(path, access)).then(|| {
            Obstacle::new(
                secret_files::RULE,
                format!("{}, which hides files that hold secrets", secret_files::RULE),
                "If programs need it, ask a person to name it in sandbox.filesystem.allowRead.",
            )
        })
    }

    fn secret_over(&self, path: &Path) -> Option<&Secret> {
        let mut covering = self.secrets.iter().filter(|(hidden, _)| is_below(path, hidden));
        let gives_way = |hidden: &Path, yields: Yields| {
            self.grants.iter().any(|(granted, grant)| {
                let counts =
                    yields == Yields::ToAny || (yields == Yields::ToNamed && grant.origin.is_named());
                counts && is_below(path, granted) && is_below(granted, hidden)
            })
        };
        covering.find(|(hidden, secret)| !gives_way(hidden, secret.yields)).map(|(_, secret)| secret)
    }
}

/// Whether a path begins with one of `names`, or is the temporary file by which a program replaces one.
fn is_one_of(relative: &Path, names: &[PathBuf]) -> bool {
    let first = relative.iter().next().and_then(OsStr::to_str).unwrap_or_default();
    let is_temporary_for = |name: &PathBuf| {
        let beside = name.to_str().and_then(|name| first.trim_start_matches('.').strip_prefix(name));
        beside.is_some_and(|rest| rest.starts_with(['.', '~']))
            || (first.starts_with("sed") && first.len() == 9)
    };
    names.iter().any(|name| relative.starts_with(name) || is_temporary_for(name))
}

fn matches_one_of(relative: &Path, patterns: &[PathBuf]) -> bool {
    let Some(first) = relative.iter().next().and_then(OsStr::to_str) else { return false };
    patterns
        .iter()
        .filter_map(|pattern| pattern.to_str())
        .any(|pattern| name_matches(pattern, first, Case::Exact))
}
