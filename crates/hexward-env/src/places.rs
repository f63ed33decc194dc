//! Where things are: the project, the home folder, and hexward's own folders.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use hexward_core::call::SessionId;
use hexward_core::redact::Redactor;

use crate::{GitFolders, WritableFolders};

/// The folders cannot be found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlacesError {
    /// `HOME` is unset or relative.
    #[error("HOME is not set to an absolute path; set it to your home folder")]
    NoHome,
    /// The working folder is gone or out of reach.
    #[error("cannot work in {}: {source}; change to a folder that exists", .path.display())]
    #[non_exhaustive]
    NoFolder {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

/// The folders and the environment of one user in one project. Cheap to clone.
#[derive(Clone)]
pub struct Places(Arc<Found>);

#[derive(Clone)]
struct Found {
    variables: Vec<(OsString, OsString)>,
    home: PathBuf,
    cwd: PathBuf,
    worktree: PathBuf,
    config_dir: PathBuf,
    state_dir: PathBuf,
    cache_dir: PathBuf,
    system_root: PathBuf,
    writable: WritableFolders,
    /// The operator of the service of which this is a tenant.
    operator: Option<Places>,
}

impl Places {
    /// From this process's working folder and environment.
    pub fn current() -> Result<Self, PlacesError> {
        Self::new(".", env::vars_os())
    }

    /// From the folder in which a session starts, and an environment.
    pub fn new(
        cwd: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self, PlacesError> {
        let variables: Vec<(OsString, OsString)> =
            variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let folder = |name| {
            lookup(&variables, name)
                .map(|value| Path::new(value).components().collect::<PathBuf>())
                .filter(|path| path.is_absolute())
        };
        let home = folder("HOME").ok_or(PlacesError::NoHome)?;
        let own = |name, default| folder(name).unwrap_or_else(|| home.join(default)).join("hexward");
        let cwd = real_folder(cwd.as_ref())?;
        Ok(Self::of(Found {
            writable: WritableFolders::default(),
            worktree: worktree_of(&cwd, &home),
            config_dir: own("XDG_CONFIG_HOME", ".config"),
            state_dir: own("XDG_STATE_HOME", ".local/state"),
            cache_dir: own("XDG_CACHE_HOME", ".cache"),
            system_root: PathBuf::from("/"),
            operator: None,
            cwd,
            home,
            variables,
        }))
    }

    /// The same user in another project.
    pub fn starting_in(&self, cwd: impl AsRef<Path>) -> Result<Self, PlacesError> {
        let cwd = real_folder(cwd.as_ref())?;
        let worktree = if self.is_hosted() { cwd.clone() } else { worktree_of(&cwd, self.home()) };
        Ok(Self::of(Found { worktree, cwd, ..Found::clone(&self.0) }))
    }

    /// The same as a tenant of `operator`, whose settings and pins apply. The start folder is the worktree,
    /// whatever repository lies around it, and no mode or approval opens a file beyond the allowed folders.
    #[must_use]
    pub fn hosted_by(&self, operator: &Self) -> Self {
        Self::of(Found {
            worktree: self.cwd().to_owned(),
            config_dir: operator.config_dir().to_owned(),
            system_root: operator.system_root().to_owned(),
            operator: Some(operator.clone()),
            ..Found::clone(&self.0)
        })
    }

    /// Whether this is a service's tenant.
    pub fn is_hosted(&self) -> bool {
        self.0.operator.is_some()
    }

    /// Whoever answers for the settings: the operator of a tenant, or else the user.
    pub fn owner(&self) -> &Self {
        self.0.operator.as_ref().unwrap_or(self)
    }

    /// The same with administrators' settings looked for below `root`, not `/`.
    #[must_use]
    pub fn with_system_root(&self, root: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Found { system_root: root.into(), ..Found::clone(&self.0) }))
    }

    /// A variable of the environment, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        lookup(&self.0.variables, name)
    }

    /// The whole environment.
    pub fn vars(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// Knows the values of the environment's secret variables, as well as the usual shapes of secrets.
    pub fn redactor(&self) -> Redactor {
        Redactor::new()
            .with_environment(self.vars().filter_map(|(name, value)| name.to_str().zip(value.to_str())))
    }

    /// Where a command can have left a program.
    pub fn writable_folders(&self) -> &WritableFolders {
        &self.0.writable
    }

    /// The same, where settings let commands write these folders too.
    pub fn granting(&self, folders: &[PathBuf]) -> Self {
        let writable = folders.iter().fold(self.0.writable.clone(), |all, folder| all.with(folder));
        Self(Arc::new(Found { writable, ..Found::clone(&self.0) }))
    }

    fn of(mut found: Found) -> Self {
        let state = found.operator.as_ref().map_or(found.state_dir.as_path(), Self::state_dir);
        found.writable =
            WritableFolders::new(state.join("writable")).with(&found.worktree).with(&found.cache_dir);
        Self(Arc::new(found))
    }

    /// The user's home folder.
    pub fn home(&self) -> &Path {
        &self.0.home
    }

    /// The folder in which the session starts, with no link in it.
    pub fn cwd(&self) -> &Path {
        &self.0.cwd
    }

    /// The top of the git worktree around [`cwd`](Self::cwd), or that folder itself.
    pub fn worktree(&self) -> &Path {
        &self.0.worktree
    }

    /// `$XDG_CONFIG_HOME/hexward`.
    pub fn config_dir(&self) -> &Path {
        &self.0.config_dir
    }

    /// `$XDG_STATE_HOME/hexward`, which no agent may read.
    pub fn state_dir(&self) -> &Path {
        &self.0.state_dir
    }

    /// `$XDG_CACHE_HOME/hexward`.
    pub fn cache_dir(&self) -> &Path {
        &self.0.cache_dir
    }

    /// `$XDG_DATA_HOME/hexward/bin`, the copy of hexward's programs that the owner's agents call.
    pub fn programs_dir(&self) -> PathBuf {
        let owner = self.owner();
        let moved = owner.var("XDG_DATA_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        moved.unwrap_or_else(|| owner.home().join(".local/share")).join("hexward/bin")
    }

    /// The folder that holds `etc`.
    pub fn system_root(&self) -> &Path {
        &self.0.system_root
    }

    /// The folder of Claude Code's user settings.
    pub fn claude_dir(&self) -> PathBuf {
        let owner = self.owner();
        owner
            .var("CLAUDE_CONFIG_DIR")
            .map_or_else(|| owner.home().join(".claude"), |folder| owner.cwd().join(folder))
    }

    /// The folder of the audit logs.
    pub fn audit_dir(&self) -> PathBuf {
        self.state_dir().join("audit")
    }

    /// What the processes of one session share. It need not exist yet.
    pub fn session_dir(&self, session: &SessionId) -> PathBuf {
        self.state_dir().join("sessions").join(session.as_str())
    }

    /// The folder that the session's sandbox shows as `/tmp`. It need not exist yet.
    pub fn session_tmp(&self, session: &SessionId) -> PathBuf {
        self.cache_dir().join("tmp").join(session.as_str())
    }

    /// The worktree's own git folder, and the one that it shares with linked worktrees.
    /// A tenant's must lie inside its worktree, or a pointer would lead to a neighbour's repository.
    pub fn git_dirs(&self) -> Option<(PathBuf, PathBuf)> {
        let is_inside =
            |folder: &PathBuf| fs::canonicalize(folder).is_ok_and(|real| real.starts_with(self.worktree()));
        let GitFolders { own, common } = GitFolders::of(self.worktree())?;
        (!self.is_hosted() || (is_inside(&own) && is_inside(&common))).then_some((own, common))
    }
}

/// The environment is left out, since it holds secrets.
impl std::fmt::Debug for Places {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Places").field("home", &self.home()).field("cwd", &self.cwd()).finish_non_exhaustive()
    }
}

fn lookup<'a>(variables: &'a [(OsString, OsString)], name: &str) -> Option<&'a OsStr> {
    variables
        .iter()
        .rev()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.as_os_str())
        .filter(|value| !value.is_empty())
}

fn real_folder(path: &Path) -> Result<PathBuf, PlacesError> {
    // The kernel knows the real name of this process's own folder, which is mostly the one.
    let real = match env::current_dir() {
        Ok(own) if own == path => Ok(own),
        own if path == Path::new(".") => own,
        _ => fs::canonicalize(path.join(".")),
    };
    real.map_err(|source| PlacesError::NoFolder { path: path.to_owned(), source })
}

/// A repository of dotfiles must not turn the whole home folder into the worktree of a folder below it.
fn worktree_of(cwd: &Path, home: &Path) -> PathBuf {
    let top = cwd.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok());
    let holds_home =
        |top: &&Path| *top != cwd && fs::canonicalize(home).is_ok_and(|home| home.starts_with(top));
    top.filter(|top| !holds_home(top)).unwrap_or(cwd).to_owned()
}
