//! The real machine, as decisions see it.

mod git;

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::facts::{Arrival, Entry, Facts, GitSetup, Tracking};
use hexward_core::path::Folders;
use hexward_core::redact::Redactor;

pub use self::git::Git;
use crate::{GitConfigs, Places};

/// A larger file is not read for a decision.
const LARGEST_TEXT: u64 = 8 << 20;

/// Answers a decision's questions from the file system.
#[derive(Clone, Debug)]
pub struct HostFacts {
    places: Places,
    session_tmp: Option<PathBuf>,
    /// The allowed folders beyond the worktree, once a policy has named them.
    further: Vec<PathBuf>,
    /// What has been found at each path, if each is to be looked at only once.
    seen: Option<Arc<Mutex<BTreeMap<OsString, Entry>>>>,
}

impl HostFacts {
    /// The machine as a program outside the sandbox sees it.
    pub fn new(places: &Places) -> Self {
        Self { places: places.clone(), session_tmp: None, further: Vec::new(), seen: None }
    }

    /// The same for one short task, which passes through the same folders again and again.
    pub fn at_a_glance(places: &Places) -> Self {
        Self { seen: Some(Arc::default()), ..Self::new(places) }
    }

    /// The machine as the sandbox shows it, with `session_tmp` as `/tmp`.
    #[must_use]
    pub fn in_sandbox(self, session_tmp: PathBuf) -> Self {
        Self { session_tmp: Some(session_tmp), ..self }
    }

    /// The machine as this call will see it.
    pub fn for_call(places: &Places, folders: &Folders, call: &ToolCall, context: &SessionContext) -> Self {
        Self {
            places: places.clone(),
            session_tmp: (call.is_shell() && context.sandboxed()).then(|| places.session_tmp(context.id())),
            further: folders.further().iter().map(|folder| folder.real().to_path_buf()).collect(),
            seen: None,
        }
    }

    fn allowed_folders(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.places.worktree()).chain(self.further.iter().map(PathBuf::as_path))
    }

    /// The path on the host, unless it is a neighbour's: not even its names may show in a reason.
    fn open_to_view<'a>(&self, path: &'a Path) -> Option<Cow<'a, Path>> {
        let path = self.on_host(path);
        let mut open = self.allowed_folders().chain(self.session_tmp.as_deref());
        (!self.places.is_hosted() || open.any(|folder| path.starts_with(folder))).then_some(path)
    }

    fn git<T>(&self, around: &Path, ask: impl FnOnce(Git<'_>) -> Option<T>) -> Option<T> {
        // Git's answers are paths on the host, so it is not asked about the sandbox's own `/tmp`.
        self.open_to_view(around).filter(|on_host| *on_host == around)?;
        ask(Git::around(around, &self.places)?)
    }

    fn on_host<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        let is_kept =
            |kept: &Path| kept.starts_with("/tmp") && (path.starts_with(kept) || kept.starts_with(path));
        match (&self.session_tmp, path.strip_prefix("/tmp")) {
            (Some(tmp), Ok(below)) if !self.allowed_folders().chain([self.places.home()]).any(is_kept) => {
                tmp.join(below).into()
            }
            _ => path.into(),
        }
    }
}

impl Facts for HostFacts {
    fn entry(&self, path: &Path) -> Entry {
        let path = self.on_host(path);
        let look =
            || path.symlink_metadata().map_or(Entry::Missing, |found| entry_of(&path, found.file_type()));
        match self.seen.as_ref().and_then(|seen| seen.lock().ok()) {
            Some(mut seen) => seen.entry(path.as_os_str().into()).or_insert_with(look).clone(),
            None => look(),
        }
    }

    fn is_in_hosts_tmp(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real == path) && (path.is_file() || path.is_dir())
    }

    fn list(&self, folder: &Path) -> Vec<(OsString, Entry)> {
        let entries = self
            .open_to_view(folder)
            .and_then(|folder| fs::read_dir(folder).ok())
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter_map(|entry| Some((entry.file_name(), entry_of(&entry.path(), entry.file_type().ok()?))))
            .collect()
    }

    fn text(&self, file: &Path) -> Option<String> {
        let file = self.open_to_view(file)?;
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_TEXT)?;
        Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
    }

    fn redactor(&self) -> Redactor {
        self.places.redactor()
    }

    fn is_ignored(&self, path: &Path) -> bool {
        path.parent().and_then(|folder| self.git(folder, |git| Some(git.is_ignored(path)))).unwrap_or(false)
    }

    fn ignored_below(&self, folder: &Path) -> Vec<PathBuf> {
        self.git(folder, |git| Some(git.ignored())).unwrap_or_default()
    }

    fn tracking(&self, file: &Path) -> Tracking {
        self.git(file, |git| Some(git.tracking(file.file_name()?))).unwrap_or(Tracking::Untracked)
    }

    fn git_setups(&self, tops: &[PathBuf]) -> Vec<GitSetup> {
        let configs = LazyCell::new(|| GitConfigs::read(&self.places));
        let on_host =
            tops.iter().filter(|top| self.open_to_view(top).is_some_and(|on_host| on_host == **top));
        on_host.filter_map(|top| configs.setup_at(top)).collect()
    }

    fn git_alias(&self, folder: &Path, name: &str) -> Option<String> {
        self.git(folder, |git| git.alias(name))
    }

    fn git_changes(&self, folder: &Path, revision: &str, arrival: Arrival) -> Option<Vec<PathBuf>> {
        self.git(folder, |git| git.changes(revision, arrival))
    }
}

fn entry_of(path: &Path, kind: fs::FileType) -> Entry {
    if kind.is_symlink() {
        fs::read_link(path).map_or(Entry::Missing, Entry::Link)
    } else if kind.is_dir() {
        Entry::Folder
    } else {
        Entry::File
    }
}
