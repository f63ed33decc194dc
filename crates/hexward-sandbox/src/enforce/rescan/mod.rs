//! Guarding what mounts cannot, where no broker judges each write.
//!
//! Empty folders hold the most important names during the command. Afterwards the allowed folders are searched,
//! and whatever harmful thing has come to stand at a guarded name is moved aside. What has changed besides is
//! recorded for undo, and taken back if the command has changed a protected file or was stopped at one.

mod halfway;
mod inventory;
mod journal;
mod placeholders;
mod restoration;
mod walls;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use self::halfway::GitState;
use self::inventory::Inventory;
use self::journal::Journal;
use self::placeholders::Placeholders;
pub(crate) use self::placeholders::end_session;
use self::restoration::Restoration;
use super::saving::Baselines;
use super::unheld;
use super::write_policy::WritePolicy;
use super::write_policy::modes::Readable;
use crate::SandboxError;
use crate::job::Job;
use crate::plan::survey::{Finding, SearchRecord, short_hash};
use crate::recorder::{Recorder, why_unheld};
use crate::report::Reporter;
use crate::tree::Tree;

pub(crate) struct Rescan {
    write_policy: WritePolicy,
    search_record: SearchRecord,
    before: Inventory,
    readable: Readable,
    quarantine: PathBuf,
    reporter: Arc<Reporter>,
    recorder: Arc<Recorder>,
    git: Option<GitState>,
    is_due: Cell<bool>,
    baselines: RefCell<Baselines>,
    _journal: Journal,
    _placeholders: Placeholders,
}

impl Rescan {
    /// Adds to the job what must be mounted. The placeholders last as long as the session, for a warm sandbox.
    pub(crate) fn begin(job: &mut Job) -> Result<Self, SandboxError> {
        Self::new(job, !job.is_only_command)
    }

    /// The same for a sandbox that ends with its command.
    pub(crate) fn begin_alone(job: &mut Job) -> Result<Self, SandboxError> {
        Self::new(job, false)
    }

    fn new(job: &mut Job, stays_warm: bool) -> Result<Self, SandboxError> {
        unheld::require_none_foreseen(job)?;
        job.recorder.heed_complaints();
        let state = job.places.state_dir();
        let folder = state.join("sandbox").join(format!("aftercare-{}", short_hash(job.places.worktree())));
        let quarantine = state.join("quarantine");
        walls::narrow_grants(job);
        let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let write_policy = WritePolicy {
            tree: Tree { root: root.map_err(SandboxError::at("open /"))? },
            policy: job.plan.fs_policy.clone(),
            anchors: job.survey.anchors.clone(),
            repository: job.survey.repository.clone(),
        };
        let search_record = std::mem::take(&mut job.survey.search_record);
        for (before, during) in journal::abandoned(&folder) {
            let reporter = &job.reporter;
            Restoration {
                write_policy: &write_policy,
                before: &before,
                during: Some(during),
                quarantine: &quarantine,
                reporter,
            }
            .carry_out(&search_record);
            job.survey.findings.retain(|path, _| path.symlink_metadata().is_ok());
        }
        let placeholders = Placeholders::hold(job, &folder, stays_warm)
            .map_err(SandboxError::at("hold the protected names"))?;
        job.survey.findings.retain(|_, finding| *finding != Finding::GitsOwn);
        let mut before = Inventory::before(&write_policy, &search_record, &job.survey.findings);
        walls::complete(job, &write_policy, &mut before);
        let baselines = Baselines::take(
            &job.plan.fs_policy,
            &job.recorder,
            &job.reporter,
            job.host_env,
            job.keeps_background,
        )?;
        let journal =
            Journal::open(&folder, &before).map_err(SandboxError::at("note the protected files"))?;
        Ok(Self {
            readable: Readable::note(&write_policy, before.0.keys().map(PathBuf::as_path)),
            write_policy,
            search_record,
            before,
            quarantine,
            reporter: job.reporter.clone(),
            recorder: job.recorder.clone(),
            git: GitState::note(job.places),
            is_due: Cell::new(true),
            baselines: baselines.into(),
            _journal: journal,
            _placeholders: placeholders,
        })
    }

    /// Undoes what the command has done at guarded names, and records the rest.
    pub(crate) fn inspect(&self, reporter: &Reporter) {
        self.readable.restore(reporter);
        let Self { write_policy, before, quarantine, .. } = self;
        let offender = Restoration { write_policy, before, during: None, quarantine, reporter }
            .carry_out(&self.search_record);
        // Once the command has ended, the person's own git may have been at work.
        let halfway = || self.git.as_ref().filter(|_| self.is_due.get())?.left_behind(&write_policy.policy);
        if let Some(path) = offender.filter(|_| self.is_due.get()).or_else(halfway) {
            self.recorder.refuse_whole(why_unheld(&path));
        }
        self.baselines.borrow_mut().compare();
        self.is_due.set(false);
    }
}

impl Drop for Rescan {
    fn drop(&mut self) {
        if self.is_due.get() {
            self.inspect(&self.reporter);
        }
    }
}
