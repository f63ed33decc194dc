//! Reading from git's configuration files where a checkout's hooks and further configuration are.

use std::path::{Path, PathBuf};

use hexward_core::builtin::git_config;
use hexward_core::facts::{GitSetup, HooksPath};

use crate::{GitFolders, Places, files};

/// Files can include each other.
const MOST_FILES: usize = 32;

/// The user's and the system's git configuration, which count in every repository.
pub struct GitConfigs<'a> {
    home: &'a Path,
    shared: GitSetup,
}

impl<'a> GitConfigs<'a> {
    /// Reads those files. No git is started.
    pub fn read(places: &'a Places) -> Self {
        let home = places.home();
        let moved = |variable, usual: PathBuf| places.var(variable).map_or(usual, PathBuf::from);
        let files = vec![
            moved("GIT_CONFIG_SYSTEM", "/etc/gitconfig".into()),
            moved("GIT_CONFIG_GLOBAL", home.join(".gitconfig")),
            moved("XDG_CONFIG_HOME", home.join(".config")).join("git/config"),
        ];
        let mut shared = GitSetup::default();
        gather(&mut shared, files, home, Path::new("/"));
        Self { home, shared }
    }

    /// Of the checkout or bare repository at `top`. `None` if it is neither.
    pub fn setup_at(&self, top: &Path) -> Option<GitSetup> {
        let bare =
            || top.join("objects").is_dir().then(|| GitFolders { own: top.into(), common: top.into() });
        Some(self.setup(top, Some(GitFolders::of(top).or_else(bare)?)))
    }

    /// Of a checkout with these git folders, or else of one that `git init` would make at `top`.
    pub fn setup(&self, top: &Path, folders: Option<GitFolders>) -> GitSetup {
        let mut setup = GitSetup { top: top.into(), git_folder: top.join(".git"), ..self.shared.clone() };
        if let Some(GitFolders { own, common }) = folders {
            let files = vec![own.join("config.worktree"), common.join("config")];
            gather(&mut setup, files, self.home, &common.join("worktrees"));
            setup.git_folder = own;
        }
        setup
    }
}

/// Every value counts, whatever overrides it and whatever an include's condition is.
fn gather(setup: &mut GitSetup, mut pending: Vec<PathBuf>, home: &Path, inherited_in: &Path) {
    for _ in 0..MOST_FILES {
        let Some(file) = pending.pop() else { break };
        let content = files::read_if_present(&file).ok().flatten().unwrap_or_default();
        for setting in git_config::parse(&content).unwrap_or_default() {
            let named = || match setting.value.strip_prefix("~/") {
                Some(below) => home.join(below),
                None => PathBuf::from(&setting.value),
            };
            // `/dev/null` and an empty value name nothing.
            if setting.value.is_empty() || setting.value.starts_with("/dev/") {
                continue;
            } else if setting.key == "core.hookspath" {
                setup.hooks.push(HooksPath { folder: named(), inherited_in: inherited_in.into() });
            } else if setting.key.starts_with("include") && setting.key.ends_with(".path") {
                let included = file.parent().unwrap_or(&file).join(named());
                setup.includes.push(included.clone());
                pending.push(included);
            }
        }
    }
}
