//! Saving for undo where no broker does it: by announcing each change, or from a private copy of the folders.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use hexward_core::sandbox::{FsPolicy, Obstacle};
use hexward_env::Places;
use hexward_sys::signal::Signals;
use hexward_undo::{Baseline, Intent};

use crate::SandboxError;
use crate::error::REFUSED;
use crate::host_env::HostEnv;
use crate::recorder::Recorder;
use crate::report::Reporter;

const HEARTBEAT: Duration = Duration::from_millis(500);

/// Saves what the change would lose, and makes it. The outer error says why it must not be made.
pub(crate) fn save_and<T, E>(
    recorder: Option<&Recorder>,
    intent: Intent,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<Result<T, E>, Obstacle> {
    let Some(recorder) = recorder else { return Ok(make()) };
    recorder.with(|recording| recording.before(intent)).map_err(|error| {
        let (grounds, remedy) = error.grounds_and_remedy();
        Obstacle::new("undo", format!("undo, which cannot save it first: {grounds}"), remedy)
    })?;
    Ok(make().inspect_err(|_| {
        let _ = recorder.with(|recording| {
            recording.cancel();
            Ok(())
        });
    }))
}

/// A command's hold on the private copies of the folders that it can write.
pub(crate) struct Baselines {
    baselines: Vec<Baseline>,
    recorder: Arc<Recorder>,
    reporter: Arc<Reporter>,
    keeps_background: bool,
    /// Whether the last comparison worked. If not, they are left as a killed command's would be.
    is_compared: Option<bool>,
    _life: Sender<()>,
}

impl Baselines {
    pub(crate) fn take(
        policy: &FsPolicy,
        recorder: &Arc<Recorder>,
        reporter: &Arc<Reporter>,
        host_env: HostEnv,
        keeps_background: bool,
    ) -> Result<Self, SandboxError> {
        let writable = policy.grants().filter(|(_, grant)| grant.exposure.writes_through());
        let (files, mut folders): (Vec<_>, Vec<_>) =
            writable.map(|(top, _)| top).partition(|top| top.is_file());
        folders.sort_unstable();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let (skipped, mut baselines) = (own_folders(host_env.places()), Vec::new());
        // The first copy can take minutes, and no command is there yet to pass a Ctrl-C on to.
        let interruptible = host_env.is_own_program.then(|| Signals::ALL.unblock());
        let taken = recorder.with(|recording| {
            files.iter().try_for_each(|file| recording.expose(file))?;
            folders
                .iter()
                .try_for_each(|top| recording.baseline(top, &skipped).map(|taken| baselines.extend(taken)))
        });
        drop(interruptible);
        let (life, ended) = mpsc::channel();
        let heartbeats: Vec<_> = baselines.iter().map(Baseline::heartbeat).collect();
        // No command has run, so a failure leaves nothing to compare.
        let mut held = Self {
            baselines,
            recorder: recorder.clone(),
            reporter: reporter.clone(),
            keeps_background,
            is_compared: Some(true),
            _life: life,
        };
        taken.map_err(|error| {
            let why =
                "the command did not run: no broker sees its changes, so its folders are copied first, and";
            SandboxError::new(REFUSED, format_args!("{why} {error}"))
        })?;
        let beat = move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                heartbeats.iter().for_each(|heartbeat| heartbeat());
            }
        };
        std::thread::Builder::new().spawn(beat).map_err(SandboxError::at("start a thread"))?;
        held.is_compared = None;
        Ok(held)
    }

    /// Tells the recording what has changed. To be called when the command has ended, and again after its jobs.
    pub(crate) fn compare(&mut self) {
        self.is_compared = Some(true);
        for baseline in &mut self.baselines {
            if let Err(error) =
                self.recorder.with(|recording| recording.compare(baseline, self.keeps_background))
            {
                self.is_compared = Some(false);
                self.reporter.insist(format!("not all that the command changes may be listed yet: {error}"));
            }
        }
    }
}

impl Drop for Baselines {
    fn drop(&mut self) {
        if self.is_compared.is_none() {
            self.compare();
        }
        self.baselines.drain(..).filter(|_| self.is_compared == Some(true)).for_each(Baseline::release);
    }
}

fn own_folders(places: &Places) -> Vec<PathBuf> {
    [places.state_dir(), places.cache_dir()].iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}
