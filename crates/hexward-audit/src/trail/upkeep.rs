//! Work that no call may wait for: forwarding, the webhook, and once a day verifying and pruning.
//!
//! A writer only looks whether someone is at it already, and if not starts them.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use hexward_env::program::HostProgram;

use crate::config::Protocol;
use crate::store::{create, options};
use crate::{Alert, AuditError, Trail, Verify};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// An agent's next call usually comes within this time, and then finds the work under way.
const LINGER: Duration = Duration::from_secs(10);
/// After this much of an outage, the rest is left to whoever is started next.
const TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

static IN_CHILD_PROCESSES: AtomicBool = AtomicBool::new(false);
static CHILDREN: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// For the `hexward` program, whose processes end too soon for a thread to finish the work.
pub fn run_upkeep_in_child_processes() {
    IN_CHILD_PROCESSES.store(true, Ordering::Relaxed);
}

impl Trail {
    pub(crate) fn after_write(&self, is_new_session: bool) {
        let forwards = self.config.destinations.iter().any(|to| to.protocol != Protocol::Webhook);
        if forwards || (is_new_session && self.is_daily_work_due()) {
            let _ = self.start_upkeep();
        }
    }

    pub(crate) fn after_alert(&self) {
        if !self.config.destinations.is_empty() {
            let _ = self.start_upkeep();
        }
    }

    /// A failure here loses nothing: the cursors stay, and the next writer tries again.
    fn start_upkeep(&self) -> io::Result<()> {
        let turn = create(&self.store.state_path("upkeep.lock"), options().write(true))?;
        turn.try_lock()?;
        if !self.works_in_children() {
            let trail = self.clone();
            let upkeep = move || drop(trail.upkeep(&turn, &|_| {}));
            return thread::Builder::new().name("audit upkeep".to_owned()).spawn(upkeep).map(drop);
        }
        // The lock travels as standard input, so it is held from this moment on.
        self.start_child(&[], turn.into())
    }

    /// A service lives long, and a child could not rebuild its tenant's places from the environment.
    pub(crate) fn works_in_children(&self) -> bool {
        IN_CHILD_PROCESSES.load(Ordering::Relaxed) && !self.places.is_hosted()
    }

    pub(crate) fn start_child(&self, args: &[&str], stdin: Stdio) -> io::Result<()> {
        let mut command = HostProgram::current()?.command();
        command.args(["audit", "upkeep"]).args(args).envs(self.places.vars()).current_dir(self.places.cwd());
        for file in &self.extra_settings {
            command.arg("--settings").arg(file);
        }
        let child =
            command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        let mut children = CHILDREN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        children.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        children.push(child);
        Ok(())
    }

    /// The body of `hexward audit upkeep`. `turn` is the lock that keeps others from starting.
    pub fn upkeep(&self, turn: &File, notify: &dyn Fn(&Alert)) -> Result<(), AuditError> {
        let daily = if self.is_daily_work_due() { self.do_daily_work(notify) } else { Ok(()) };
        let (mut worked, mut failures) = (Instant::now(), 0);
        while !self.config.destinations.is_empty()
            && worked.elapsed() < if failures > 0 { TIMEOUT } else { LINGER }
        {
            let began = Instant::now();
            let deliveries = self.forward();
            let has_failed = deliveries.iter().any(|delivery| delivery.error.is_some());
            failures = if has_failed { failures + 1 } else { 0 };
            if deliveries.is_empty() {
                break;
            } else if deliveries.iter().any(|delivery| delivery.sent > 0) {
                worked = Instant::now();
            }
            // Looking through many sessions must not keep a processor busy.
            thread::sleep(
                (SHORTEST_PAUSE * (1 << failures.min(4))).max((began.elapsed() * 4).min(LINGER / 2)),
            );
        }
        // Whoever wrote until now has left the work to us.
        let _ = turn.unlock();
        self.forward();
        daily
    }

    fn is_daily_work_due(&self) -> bool {
        let stamp = self.store.state_path("upkeep.done");
        match stamp.metadata().and_then(|metadata| metadata.modified()) {
            Ok(done) => done.elapsed().unwrap_or_else(|ahead| ahead.duration()) >= DAY,
            Err(_) => {
                let _ = create(&stamp, options().write(true));
                false
            }
        }
    }

    fn do_daily_work(&self, notify: &dyn Fn(&Alert)) -> Result<(), AuditError> {
        let stamp = self.store.state_path("upkeep.done");
        let stamped =
            create(&stamp, options().write(true)).and_then(|file| file.set_modified(SystemTime::now()));
        stamped.map_err(AuditError::writing(&stamp))?;
        self.alert_on(&self.verify(&Verify::default())?)?.iter().for_each(notify);
        self.prune(false).map(drop)
    }
}
