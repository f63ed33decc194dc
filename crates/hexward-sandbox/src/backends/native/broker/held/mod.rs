//! Holding changes to protected files: the command sees its own version, and the host's stays as it is.
//!
//! The first such change puts a *layer* over the path: an overlay for a folder that is protected with all in it, and
//! otherwise a private copy of the one file. The broker then makes the change there. Layers last as long as their
//! command. What they show of each touched path is collected into the store, from which later commands' layers are
//! filled.

mod calls;
mod collecting;
mod layers;
mod listing;
mod login;
mod mounting;
mod moves;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hexward_core::path::Access;
use hexward_env::program::HostProgram;
use hexward_undo::held::{Entry, Held, Lease, Version};

use self::collecting::Touched;
use self::layers::Layer;
use crate::SandboxError;
use crate::job::Job;
use crate::plan::survey::Finding;

/// One command's part in the held changes.
pub(crate) struct Holding {
    store: Held,
    init: HostProgram,
    /// What git tracks of hidden files.
    committed: BTreeMap<PathBuf, Finding>,
    /// What was held when the command started.
    earlier: BTreeMap<PathBuf, Entry>,
    /// Until that has been mounted.
    is_due: bool,
    /// Where the command starts, if that is protected.
    protected_start: Option<PathBuf>,
    corrects_listings: bool,
    namespace: Namespace,
    /// By the path at which each is mounted. None lies in another.
    layers: BTreeMap<PathBuf, Layer>,
    layers_made: usize,
    /// What has been put into overlays that are not mounted yet.
    seeded: Vec<PathBuf>,
    /// Layers of single files, whose mounts may be out of date.
    changed_files: Vec<PathBuf>,
    /// The deleted files that git has been told to ignore, since their folders still list them.
    ignored: BTreeSet<PathBuf>,
    /// Folders that the command was told it had removed. They stay, for the host's files in them.
    spared: BTreeSet<PathBuf>,
    touched: BTreeMap<PathBuf, Touched>,
    collect_at: Option<Instant>,
    collecting_takes: Duration,
    /// Newly held, and not announced yet.
    untold: BTreeSet<PathBuf>,
    /// A change could not be held, and the command is being ended.
    has_failed: bool,
    lease: Option<Lease>,
}

/// The sandbox's mount namespace, which only its first process can give.
enum Namespace {
    Unasked,
    Asked,
    Known(Option<OwnedFd>),
}

impl Holding {
    pub(crate) fn new(job: &mut Job, init: &HostProgram) -> Result<Self, SandboxError> {
        let store = job.recorder.store().held();
        let writable: Vec<_> =
            job.plan.fs_policy.grants().flat_map(|(top, grant)| grant.exposure.writable_trees(top)).collect();
        let earlier = store.shown_in(&writable.iter().map(PathBuf::as_path).collect::<Vec<_>>());
        let mut earlier = earlier.map_err(SandboxError::at("read the held changes"))?;
        if !earlier.is_empty() {
            job.survey.search_packages(&mut job.plan.fs_policy);
        }
        if job.network.has_login {
            login::keep_from_login(job, &mut earlier)?;
        }
        let policy = &job.plan.fs_policy;
        let starts_in_protected =
            job.cwd != job.places.worktree() && policy.barrier(job.cwd, Access::Write).is_some();
        // An overlay lists what it shows. Elsewhere a deleted name stays, and a new file has its placeholder's kind.
        let is_listed_wrongly = |(path, entry): (&PathBuf, &Entry)| {
            let is_overlaid = |folder: &Path| {
                folder.ends_with(".git/hooks") || policy.barrier(folder, Access::MakeFolder).is_some()
            };
            (entry.held == Version::Absent
                || (entry.base == Version::Absent && entry.held != Version::Folder))
                && !path.parent().is_some_and(is_overlaid)
        };
        Ok(Self {
            store,
            init: init.clone(),
            committed: job.survey.committed.clone(),
            is_due: !earlier.is_empty() || starts_in_protected,
            protected_start: starts_in_protected.then(|| job.cwd.into()),
            corrects_listings: earlier.iter().any(is_listed_wrongly),
            earlier,
            namespace: Namespace::Unasked,
            layers: BTreeMap::new(),
            layers_made: 0,
            seeded: Vec::new(),
            changed_files: Vec::new(),
            ignored: BTreeSet::new(),
            spared: BTreeSet::new(),
            touched: BTreeMap::new(),
            collect_at: None,
            collecting_takes: Duration::ZERO,
            untold: BTreeSet::new(),
            has_failed: false,
            lease: None,
        })
    }

    /// Whether there is something to mount before the command's program starts.
    pub(crate) fn is_due(&self) -> bool {
        self.is_due
    }

    /// Whether the command starts with folders whose listings the broker must put right.
    pub(crate) fn corrects_listings(&self) -> bool {
        self.corrects_listings
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn collect_at(&self) -> Option<Instant> {
        self.collect_at
    }

    /// Whether a change at the path goes to a layer.
    pub(super) fn covers(&self, path: &Path) -> bool {
        self.layer_over(path).is_some()
    }

    /// Whether the command sees anything at or below the path otherwise than the host does.
    pub(super) fn is_involved(&self, path: &Path) -> bool {
        let from = (Bound::Included(path), Bound::Unbounded);
        let firsts = [
            self.layers.range::<Path, _>(from).next().map(|(top, _)| top),
            self.spared.range::<Path, _>(from).next(),
        ];
        self.covers(path) || firsts.into_iter().flatten().any(|first| first.starts_with(path))
    }

    fn layer_over(&self, path: &Path) -> Option<(&Path, &Layer)> {
        let (top, layer) =
            self.layers.range::<Path, _>((Bound::Unbounded, Bound::Included(path))).next_back()?;
        path.starts_with(top).then_some((top.as_path(), layer))
    }
}
