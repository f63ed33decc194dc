//! Guarding what mounts cannot, where no broker judges each write.
//!
//! Empty folders hold the most important names during the command. Afterwards the allowed folders are searched,
//! and whatever harmful thing has come to stand at a guarded name is moved aside.

mod inventory;
mod journal;
mod placeholders;
mod restoration;
mod walls;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use self::inventory::Inventory;
use self::journal::Journal;
use self::placeholders::Placeholders;
pub(super) use self::placeholders::end_session;
use self::restoration::Restoration;
use crate::SandboxError;
use crate::backend::Job;
use crate::report::Reporter;
use crate::survey::{Finding, Trail, short_hash};
use crate::warden::Warden;
use crate::warden::modes::Readable;
use crate::warden::tree::Tree;

pub(super) struct Aftercare {
    warden: Warden,
    trail: Trail,
    before: Inventory,
    readable: Readable,
    quarantine: PathBuf,
    reporter: Arc<Reporter>,
    is_due: Cell<bool>,
    _journal: Journal,
    _placeholders: Placeholders,
}

impl Aftercare {
    /// Adds to the job what must be mounted. The placeholders last as long as the session, for a warm sandbox.
    pub(super) fn begin(job: &mut Job) -> Result<Self, SandboxError> {
        Self::new(job, !job.is_only_command)
    }

    /// The same for a sandbox that ends with its command.
    pub(super) fn begin_alone(job: &mut Job) -> Result<Self, SandboxError> {
        Self::new(job, false)
    }

    fn new(job: &mut Job, stays_warm: bool) -> Result<Self, SandboxError> {
        let state = job.places.state_dir();
        let folder = state.join("sandbox").join(format!("aftercare-{}", short_hash(job.places.worktree())));
        let quarantine = state.join("quarantine");
        walls::narrow_grants(job);
        let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let warden = Warden {
            tree: Tree { root: root.map_err(SandboxError::at("open /"))? },
            policy: job.plan.fs_policy.clone(),
            anchors: job.survey.anchors.clone(),
            repository: job.survey.repository.clone(),
        };
        let trail = std::mem::take(&mut job.survey.trail);
        for (before, during) in journal::abandoned(&folder) {
            let reporter = &job.reporter;
            Restoration {
                warden: &warden,
                before: &before,
                during: Some(during),
                quarantine: &quarantine,
                reporter,
            }
            .carry_out(&trail);
            job.survey.findings.retain(|path, _| path.symlink_metadata().is_ok());
        }
        let placeholders = Placeholders::hold(job, &folder, stays_warm)
            .map_err(SandboxError::at("hold the protected names"))?;
        job.survey.findings.retain(|_, finding| *finding != Finding::GitsOwn);
        let mut before = Inventory::before(&warden, &trail, &job.survey.findings);
        walls::complete(job, &warden, &mut before);
        let journal =
            Journal::open(&folder, &before).map_err(SandboxError::at("note the protected files"))?;
        Ok(Self {
            readable: Readable::note(&warden, before.0.keys().map(PathBuf::as_path)),
            warden,
            trail,
            before,
            quarantine,
            reporter: job.reporter.clone(),
            is_due: Cell::new(true),
            _journal: journal,
            _placeholders: placeholders,
        })
    }

    /// Undoes what the command has done at guarded names. It costs one `stat` for each folder.
    pub(super) fn inspect(&self, reporter: &Reporter) {
        self.readable.restore(reporter);
        let Self { warden, before, quarantine, .. } = self;
        Restoration { warden, before, during: None, quarantine, reporter }.carry_out(&self.trail);
        self.is_due.set(false);
    }
}

impl Drop for Aftercare {
    fn drop(&mut self) {
        if self.is_due.get() {
            self.inspect(&self.reporter);
        }
    }
}
