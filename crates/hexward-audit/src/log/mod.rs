//! The writing side: one session's log.

pub(crate) mod permit;
mod queue;

use std::borrow::Cow;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use hexward_core::call::SessionId;
use hexward_core::permission::DecisionId;
use hexward_core::redact::Redactor;
use hexward_env::Places;
use hexward_settings::Settings;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use self::queue::{Queue, Ticket, locked};
use crate::alert::{Counted, Denials, broken_chain, is_denial};
use crate::chain::event::{Staged, end_event};
use crate::chain::{Draft, State};
use crate::store::Appended;
use crate::{Actor, Alert, AuditError, Event, External, Layer, Trail};

/// How long a queued record waits for others to share its write.
const GATHER: Duration = Duration::from_millis(20);
/// How often a log in use is flushed to the disk.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// How long the queue rests after a write has failed.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// A process that guards one call writes fewer. It starts no thread, and leaves flushing to the kernel.
const WRITES_WITHOUT_THREAD: u64 = 16;

type Listener = Arc<dyn Fn(&Alert) + Send + Sync>;

/// A session's log. Clones, threads and other processes may all append to it at once.
#[derive(Clone)]
pub struct AuditLog(Arc<Handle>);

/// Counts the callers' clones alone, so that the last of them writes what is still queued.
struct Handle(Arc<Session>);

struct Session {
    id: SessionId,
    trail: Trail,
    /// Where the chain is kept instead of the trail's files.
    external: Option<External>,
    redactor: Redactor,
    queue: Queue,
    listeners: Mutex<Vec<Listener>>,
    byte_counter: OnceLock<Arc<AtomicU64>>,
    /// The decisions that are written, and have not been settled.
    unsettled: Mutex<Vec<DecisionId>>,
    writes: AtomicU64,
    unsynced: AtomicBool,
    has_flusher: AtomicBool,
    waits_out_failures: AtomicBool,
    /// Whether the latest write has failed.
    is_failing: AtomicBool,
}

impl AuditLog {
    /// Touches no file: a session exists from its first record on. An ended session may be opened again.
    pub fn open(
        places: &Places,
        session: &SessionId,
        actor: Actor,
        settings: &Settings,
    ) -> Result<Self, AuditError> {
        Self::open_in(None, places, session, actor, settings)
    }

    /// The same, with the chain kept in a storage of the caller's if one is given. Forwarding and retention are
    /// then the caller's business.
    pub fn open_in(
        external: Option<&External>,
        places: &Places,
        session: &SessionId,
        actor: Actor,
        settings: &Settings,
    ) -> Result<Self, AuditError> {
        let trail = Trail::acting_for(places, actor).with_settings(settings)?;
        Ok(Self(Arc::new(Handle(Arc::new(Session {
            id: session.clone(),
            trail,
            external: external.cloned(),
            redactor: places.redactor(),
            queue: Queue::default(),
            listeners: Mutex::default(),
            byte_counter: OnceLock::new(),
            unsettled: Mutex::default(),
            writes: AtomicU64::new(0),
            unsynced: AtomicBool::new(false),
            has_flusher: AtomicBool::new(false),
            waits_out_failures: AtomicBool::new(false),
            is_failing: AtomicBool::new(false),
        })))))
    }

    /// Redacts and writes the record. Once this returns, killing the process cannot lose it. It does not wait
    /// for the disk. After an error the call that the record is about must not run.
    pub fn append(&self, event: Event) -> Result<(), AuditError> {
        self.append_all([event])
    }

    /// As [`append`](Self::append), for several records that stand together and share one write and one signature.
    pub fn append_all(&self, events: impl IntoIterator<Item = Event>) -> Result<(), AuditError> {
        self.stage(events.into_iter().map(Staged::Event).collect())?()
    }

    /// As [`append`](Self::append), for what has happened already, and so cannot be refused any more. After
    /// [`wait_out_failures`](Self::wait_out_failures), a record that cannot be written now is queued instead.
    pub fn append_outcome(&self, mut event: Event) -> Result<(), AuditError> {
        let session = self.session();
        if !session.waits_out_failures.load(Ordering::Relaxed) {
            return self.append(event);
        }
        session.admit(vec![session.draft(&mut event)])?;
        if session.is_failing.load(Ordering::SeqCst) || session.write(None).is_err() {
            session.start_flusher();
        }
        // An alert that cannot be recorded has still been passed on.
        let _ = session.watch(&event);
        Ok(())
    }

    /// For a process that outlives its calls: outcomes wait in memory while the storage fails. Decisions never do.
    pub fn wait_out_failures(&self) {
        self.session().waits_out_failures.store(true, Ordering::Relaxed);
    }

    /// Whether records are waiting for a storage that has failed.
    pub fn is_behind(&self) -> bool {
        self.session().is_failing.load(Ordering::SeqCst) && !self.session().queue.is_empty()
    }

    /// A record for [`stage`](Self::stage), from a context that serialises as an object with a `kind`.
    pub(crate) fn prepare(
        &self,
        layer: Layer,
        decision: impl Into<Cow<'static, str>>,
        context: &impl Serialize,
    ) -> Staged {
        let Session { id, trail, redactor, .. } = &**self.session();
        Staged::of((id.as_str(), trail.store.actor(), redactor), layer, decision.into(), context)
    }

    /// Queues the records, and returns the rest of appending them. Records that are queued together share a write.
    pub(crate) fn stage(
        &self,
        records: Vec<Staged>,
    ) -> Result<impl Fn() -> Result<(), AuditError> + use<>, AuditError> {
        let session = Arc::clone(self.session());
        let mut events = Vec::new();
        let draft = |record| match record {
            Staged::Drafted(draft) => draft,
            Staged::Event(mut event) => {
                let draft = session.draft(&mut event);
                events.push(event);
                draft
            }
        };
        let ticket = session.admit(records.into_iter().map(draft).collect())?;
        Ok(move || {
            session.write(Some(ticket))?;
            events.iter().try_for_each(|event| session.watch(event))
        })
    }

    /// Queues a record that nothing waits for, to be written within moments, in order. If the queue is full,
    /// this waits for room; if that cannot be made, it fails. A record that was accepted is never dropped.
    pub fn enqueue(&self, mut event: Event) -> Result<(), AuditError> {
        let session = self.session();
        session.admit(vec![session.draft(&mut event)])?;
        if !session.start_flusher() {
            session.write(None)?;
        }
        session.watch(&event)
    }

    /// Writes what is queued, and waits until the whole log is on the disk.
    pub fn flush(&self) -> Result<(), AuditError> {
        let session = self.session();
        session.write(None)?;
        session.sync()
    }

    /// Records an alert and passes it on.
    pub fn alert(&self, alert: Alert) -> Result<(), AuditError> {
        self.session().raise(&alert)
    }

    /// Hears of each alert that this log or a clone records. The listener runs on the recording thread, with no
    /// lock held; it should hand slow work to another.
    pub fn on_alert(&self, listener: impl Fn(&Alert) + Send + Sync + 'static) {
        locked(&self.session().listeners).push(Arc::new(listener));
    }

    /// For hexward's own service: adds the size of each later record to `counter`. Only the first counter is kept.
    #[doc(hidden)]
    pub fn count_bytes_in(&self, counter: Arc<AtomicU64>) {
        self.session().byte_counter.get_or_init(|| counter);
    }

    /// Marks the session as ended, from which moment its retention counts. A later call resumes it.
    pub fn end(&self) -> Result<(), AuditError> {
        let session = self.session();
        session.write(None)?;
        let (store, id) = (&session.trail.store, session.id.as_str());
        let has_begun = session
            .external
            .as_ref()
            .map_or_else(|| Ok(store.head_path(id).exists()), |kept| kept.has_chain(id))?;
        if has_begun {
            let draft = Draft::new(id, store.actor(), &end_event("ended"));
            session.follow_up(session.store(&[&draft], State::Ended)?)?;
        }
        Ok(())
    }

    pub(crate) fn unsettled(&self) -> MutexGuard<'_, Vec<DecisionId>> {
        locked(&self.session().unsettled)
    }

    /// All of the user's sessions.
    pub fn trail(&self) -> &Trail {
        &self.session().trail
    }

    fn session(&self) -> &Arc<Session> {
        &self.0.0
    }
}

impl Session {
    fn draft(&self, event: &mut Event) -> Draft {
        event.draft(self.id.as_str(), self.trail.store.actor(), &self.redactor)
    }

    fn admit(self: &Arc<Self>, mut drafts: Vec<Draft>) -> Result<Ticket, AuditError> {
        if let Some(counter) = self.byte_counter.get() {
            counter.fetch_add(drafts.iter().map(Draft::length).sum::<usize>() as u64, Ordering::Relaxed);
        }
        loop {
            match self.queue.offer(drafts) {
                Ok(ticket) => return Ok(ticket),
                Err(refused) => drafts = refused,
            }
            self.write(None)?;
        }
    }

    fn write(self: &Arc<Self>, own: Option<Ticket>) -> Result<(), AuditError> {
        let appended = self.queue.write(own, |batch| {
            let stored = self.store(batch, State::Open);
            self.is_failing.store(stored.is_err(), Ordering::SeqCst);
            stored
        })?;
        appended.map_or(Ok(()), |appended| self.follow_up(appended))
    }

    fn store(&self, drafts: &[&Draft], state: State) -> Result<Appended, AuditError> {
        let (files, id) = (&self.trail.store, self.id.as_str());
        match &self.external {
            Some(external) => external.append(id, files.actor(), drafts, state).map(|()| Appended::default()),
            None => files.append(id, drafts.iter().copied(), state),
        }
    }

    fn sync(&self) -> Result<(), AuditError> {
        if self.external.is_some() { Ok(()) } else { self.trail.store.sync(self.id.as_str()) }
    }

    fn follow_up(self: &Arc<Self>, appended: Appended) -> Result<(), AuditError> {
        if self.external.is_some() {
            return Ok(());
        }
        self.unsynced.store(true, Ordering::SeqCst);
        if self.writes.fetch_add(1, Ordering::Relaxed) >= WRITES_WITHOUT_THREAD {
            self.start_flusher();
        }
        self.trail.after_write(appended.opened);
        let what = "the log does not match its signed head; `hexward audit verify` names the place";
        appended.broken.iter().try_for_each(|chain| self.raise(&broken_chain(chain, what)))
    }

    /// Raises the alerts that follow from an event.
    fn watch(self: &Arc<Self>, event: &Event) -> Result<(), AuditError> {
        if !is_denial(event) {
            return Ok(());
        }
        let burst = Counted::of(event).map(|denial| self.count_denial(denial)).transpose()?.flatten();
        Alert::for_built_in_deny(event).iter().chain(&burst).try_for_each(|alert| self.raise(alert))
    }

    fn count_denial(&self, denial: Counted<'_>) -> Result<Option<Alert>, AuditError> {
        let (file, path) =
            (self.trail.store.lock_state_file("denials")?, self.trail.store.state_path("denials"));
        let mut text = Vec::new();
        (&file.0).read_to_end(&mut text).map_err(AuditError::reading(&path))?;
        let mut denials: Denials = serde_json::from_slice(&text).unwrap_or_default();
        let alert = denials.count(denial, Timestamp::now().as_second(), self.trail.config.burst);
        // Padded rather than truncated, which ext4 would answer by flushing the file.
        let padded = format!("{:1$}", json!(denials).to_string(), text.len().min(u16::MAX.into()));
        file.0.write_all_at(padded.as_bytes(), 0).map_err(AuditError::writing(&path))?;
        Ok(alert)
    }

    fn raise(self: &Arc<Self>, alert: &Alert) -> Result<(), AuditError> {
        let alert = Alert::new(alert.kind(), self.redactor.text(alert.message()));
        let written =
            self.admit(vec![self.draft(&mut alert.event())]).and_then(|ticket| self.write(Some(ticket)));
        self.trail.after_alert();
        let listeners = locked(&self.listeners).clone();
        listeners.iter().for_each(|listener| listener(&alert));
        written
    }

    /// Whether a thread now sees to the queue and the disk.
    fn start_flusher(self: &Arc<Self>) -> bool {
        if self.has_flusher.swap(true, Ordering::SeqCst) {
            return true;
        }
        let session = Arc::clone(self);
        let flusher =
            thread::Builder::new().name("audit".to_owned()).spawn(move || session.flush_until_idle());
        flusher.inspect_err(|_| self.has_flusher.store(false, Ordering::SeqCst)).is_ok()
    }

    /// What cannot be written stays queued; the next caller tries again and hears of the failure.
    fn flush_until_idle(self: &Arc<Self>) {
        loop {
            let since = Instant::now();
            while since.elapsed() < SYNC_EVERY {
                thread::sleep(GATHER);
                if self.write(None).is_err() {
                    thread::sleep(RETRY_AFTER);
                }
            }
            if self.unsynced.swap(false, Ordering::SeqCst) {
                let _ = self.sync();
            }
            self.has_flusher.store(false, Ordering::SeqCst);
            let is_idle = self.queue.is_empty() && !self.unsynced.load(Ordering::SeqCst);
            if is_idle || self.has_flusher.swap(true, Ordering::SeqCst) {
                return;
            }
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = self.0.write(None);
    }
}

impl fmt::Debug for AuditLog {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("AuditLog").field("session", &self.session().id).finish_non_exhaustive()
    }
}
