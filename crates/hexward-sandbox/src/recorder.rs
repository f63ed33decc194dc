//! A command's recording for undo. The back end announces changes to it, and the supervisor finishes it.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hexward_audit::Permit;
use hexward_core::sandbox::FsPolicy;
use hexward_core::text::{printable, shortened};
use hexward_env::Places;
use hexward_undo::{Call, Config, Record, Recording, Store, Target, UndoError};
use rustix::fs::OFlags;

use crate::Exit;
use crate::context::Context;
use crate::error::{REFUSED, SandboxError};
use crate::report::Reporter;

/// So soon after a change it is noted how the command has left the file.
const SETTLING: Duration = Duration::from_millis(20);
/// While a file stays open, the journal shows this often that the command is alive.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// What background jobs have changed is listed when they have paused this long, or after the longer time.
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_UNLISTED: Duration = Duration::from_secs(30);
const LONGEST_COMMAND: usize = 4000;
/// As many held files are named in the notice.
const NAMED: usize = 3;

pub(crate) struct Recorder {
    state: Mutex<State>,
    reporter: Arc<Reporter>,
    places: Places,
    session_dir: PathBuf,
    store: Store,
}

struct State {
    /// Until the last process has gone.
    recording: Option<Recording>,
    settle_at: Option<Instant>,
    /// The first and the last change that are not listed yet.
    changed: Option<(Instant, Instant)>,
    in_background: bool,
    /// Why the command is refused whole.
    refusal: Option<String>,
    heeds_complaints: bool,
    /// What the person is to hear of held changes.
    held_notice: Option<String>,
}

impl Recorder {
    /// Saves at once the files that the command can write unseen: single allowed files, and those behind its streams.
    pub(crate) fn begin(
        context: &Context,
        permit: &Permit,
        policy: &FsPolicy,
        streams: &[OwnedFd; 3],
        reporter: &Arc<Reporter>,
        saves_any_size: bool,
    ) -> Result<Arc<Self>, SandboxError> {
        let places = context.places();
        let config = Config::from_settings(&context.settings).map_err(SandboxError::failed)?;
        let store =
            Store::of(places, if saves_any_size { Config { max_size: u64::MAX, ..config } } else { config });
        let command = permit.call().field("command").unwrap_or_default();
        let mut call = Call::new(context.session.id().as_str(), command, places.worktree());
        let writable = policy.grants().filter(|(_, grant)| grant.exposure.writes_through());
        let (files, folders): (Vec<PathBuf>, _) =
            writable.map(|(top, _)| top.to_owned()).partition(|top| top.is_file());
        call.folders = folders;
        let is_allowed = |path: &PathBuf| call.folders.iter().any(|folder| path.starts_with(folder));
        // Output that is passed on cannot empty a file, but may be written over its content.
        let passed_on = [rustix::stdio::stdout(), rustix::stdio::stderr()].into_iter().filter(overwrites);
        let inherited: Vec<PathBuf> = streams
            .iter()
            .map(AsFd::as_fd)
            .chain(passed_on)
            .filter_map(written_file)
            .filter(is_allowed)
            .collect();
        let own_places = places.clone();
        let mut recording = store.record(call).redacting(move |command| {
            shortened(&own_places.redactor().text(command), LONGEST_COMMAND).into()
        });
        files
            .iter()
            .chain(&inherited)
            .try_for_each(|file| recording.expose(file))
            .map_err(|error| SandboxError::new(REFUSED, format_args!("the command did not run: {error}")))?;
        let settle_at = recording.is_unsettled().then(Instant::now);
        let state = State {
            recording: Some(recording),
            settle_at,
            changed: None,
            in_background: false,
            refusal: None,
            heeds_complaints: false,
            held_notice: None,
        };
        Ok(Arc::new(Self {
            state: Mutex::new(state),
            reporter: reporter.clone(),
            places: places.clone(),
            session_dir: places.session_dir(context.session.id()),
            store,
        }))
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// The command, with its secrets redacted.
    pub(crate) fn command(&self) -> String {
        self.state().recording.as_mut().map(|recording| recording.command().into()).unwrap_or_default()
    }

    /// Has all that the command changes taken back when it ends. `why` follows "because".
    pub(crate) fn refuse_whole(&self, why: String) {
        self.state().refusal.get_or_insert(why);
    }

    /// Nothing sees the command's attempts at protected files, so its own word for one must do.
    pub(crate) fn heed_complaints(&self) {
        self.state().heeds_complaints = true;
    }

    /// What the caller is told: how the command has ended, unless it is refused whole.
    pub(crate) fn verdict(&self, ended: Result<Exit, SandboxError>) -> Result<Exit, SandboxError> {
        let has_failed = self.state().heeds_complaints && ended.as_ref().is_ok_and(|exit| !exit.success());
        if let Some(path) = self.reporter.closed_file().filter(|_| has_failed) {
            self.refuse_whole(why_unheld(&path));
        }
        self.state().refusal.as_deref().map_or(ended, |why| Err(refused_whole(why)))
    }

    /// Says that changes to these files have been held.
    pub(crate) fn announce_held(&self, files: &[PathBuf]) {
        let short = |path: &PathBuf| {
            shortened(&path.strip_prefix(self.places.worktree()).unwrap_or(path).to_string_lossy(), 100)
                .into_owned()
        };
        let mut names = files.iter().take(NAMED).map(short).collect::<Vec<_>>().join(", ");
        if files.len() > NAMED {
            names += &format!(" and {} more", files.len() - NAMED);
        }
        let notice = format!(
            "this call's changes to protected files are held ({names}). Commands in the sandbox see them. The files \
             outside are as they were, so `git status` there may list them as changed, until a person applies or \
             discards the changes with `hexward review`."
        );
        self.reporter.note_held(files, &notice);
        self.state().held_notice = Some(notice);
    }

    /// Tells the recording of a change. After an error, the change must not be made.
    pub(crate) fn with(
        &self,
        tell: impl FnOnce(&mut Recording) -> Result<(), UndoError>,
    ) -> Result<(), UndoError> {
        let (mut state, now) = (self.state(), Instant::now());
        state.changed = Some((state.changed.map_or(now, |(first, _)| first), now));
        state.settle_at = state.settle_at.into_iter().chain([now + SETTLING]).min();
        state.recording.as_mut().map_or(Ok(()), tell)
    }

    /// How soon [`attend`](Self::attend) has something to do.
    pub(crate) fn max_wait(&self) -> Option<Duration> {
        let state = self.state();
        let due = state.settle_at.into_iter().chain(state.listing_at()).min()?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    /// To be called between changes.
    pub(crate) fn attend(&self) {
        let mut state = self.state();
        let State { recording: Some(recording), settle_at, .. } = &mut *state else { return };
        if settle_at.is_some_and(|due| due <= Instant::now()) {
            recording.settle();
            *settle_at = recording.is_unsettled().then(|| Instant::now() + HEARTBEAT);
        }
        if state.listing_at().is_some_and(|due| due <= Instant::now()) {
            drop(state);
            self.finish_part();
        }
    }

    /// Lists what has changed so far. Background jobs may change more.
    pub(crate) fn finish_part(&self) {
        let mut state = self.state();
        let finished = state.recording.as_mut().map(Recording::finish_part);
        state.settle_at = state.recording.as_ref().filter(|next| next.is_unsettled()).map(|_| Instant::now());
        (state.changed, state.in_background) = (None, true);
        drop(state);
        finished.into_iter().for_each(|finished| self.report(finished));
    }

    /// To be called when no process is left.
    pub(crate) fn finish(&self) {
        let recording = self.state().recording.take();
        recording.into_iter().for_each(|recording| self.report(recording.finish()));
    }

    fn report(&self, finished: Result<Vec<Record>, UndoError>) {
        let held_notice = self.state().held_notice.take();
        held_notice.iter().for_each(|notice| self.leave_for_person(notice));
        let is_refused = self.state().refusal.is_some();
        match finished {
            Ok(records) if is_refused => self.take_back(&records),
            Ok(records) => records.iter().for_each(|record| {
                let loss = record.loss_notice(&self.places);
                loss.iter().for_each(|loss| self.leave_for_person(loss));
                self.reporter.note_changes(record.audit_context(), loss);
            }),
            Err(error) => self.reporter.insist(format!(
                "what the command changed is saved, but not listed yet: {error}. `hexward changes` tries again."
            )),
        }
    }

    /// Only a host keeps background jobs. Its person does not see standard error, so its hook repeats the line.
    fn leave_for_person(&self, line: &str) {
        if self.state().in_background {
            let _ = hexward_undo::leave_notice(&self.session_dir, line);
        }
    }

    fn take_back(&self, records: &[Record]) {
        records.iter().for_each(|record| self.reporter.note_changes(record.audit_context(), None));
        let Some(call) = records.first().map(|record| &record.summary().call) else {
            if !self.store.config().is_enabled {
                self.reporter.insist(
                    "undo.enabled is false, so what the refused command changed before stays.".into(),
                );
            }
            return;
        };
        let plan = self.store.plan(&call.project, &Target::Call(call.id.clone()).into());
        let line = match plan.and_then(|plan| plan.apply(&call.session, false)) {
            Ok(outcome) => {
                outcome
                    .record
                    .iter()
                    .for_each(|record| self.reporter.note_changes(record.audit_context(), None));
                match outcome.conflicts.first() {
                    None => "all that the refused command had changed has been taken back.".into(),
                    Some(left) => format!(
                        "what the refused command had changed has been taken back, except {} ({}); `hexward undo \
                         --dry-run {}` lists all that is left.",
                        left.path.display(),
                        left.reason,
                        call.id
                    ),
                }
            }
            Err(error) => {
                format!("the refused command cannot be taken back: {error}. Try `hexward undo {}`.", call.id)
            }
        };
        self.reporter.insist(line);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn listing_at(&self) -> Option<Instant> {
        let (first, last) = self.changed.filter(|_| self.in_background && self.recording.is_some())?;
        Some((last + PAUSE).min(first + LONGEST_UNLISTED))
    }
}

/// Why a command is refused on a back end that holds nothing.
pub(crate) fn why_unheld(path: &Path) -> String {
    format!(
        "it changes the protected {}, and this back end cannot hold such a change for review",
        path.display()
    )
}

/// `why` follows "because".
pub(crate) fn refused_whole(why: &str) -> SandboxError {
    let message =
        format!("the command is refused whole, because {why}. Ask a person to run it in their own terminal.");
    SandboxError::new(REFUSED, printable(&message))
}

/// The file that a stream writes to, if it has content to lose.
fn written_file(stream: BorrowedFd) -> Option<PathBuf> {
    let found = rustix::fs::fstat(stream).ok()?;
    let has_content = rustix::fs::FileType::from_raw_mode(found.st_mode).is_file()
        && found.st_size > 0
        && found.st_nlink > 0;
    let writes =
        || rustix::fs::fcntl_getfl(stream).is_ok_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR));
    let entry = || Path::new("/proc/self/fd").join(stream.as_raw_fd().to_string());
    (has_content && writes()).then(|| fs::read_link(entry()).ok())?
}

fn overwrites(stream: &BorrowedFd) -> bool {
    let is_before_end =
        |position| rustix::fs::fstat(stream).is_ok_and(|found| position < found.st_size as u64);
    rustix::fs::tell(stream).is_ok_and(is_before_end)
        && rustix::fs::fcntl_getfl(stream).is_ok_and(|flags| !flags.contains(OFlags::APPEND))
}
