//! Who uses the pod, from whichever replica, and so when it ends. A pod needs nobody outside to end.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hexward_protocol::guest::monitor::{END, GRANTED, LEAVE, RETIRE};

pub(super) struct Leases {
    state: Mutex<State>,
    has_changed: Condvar,
    keep_warm: Duration,
}

struct State {
    holders: usize,
    /// The one holder has rights that other commands lack.
    is_taken: bool,
    is_retired: bool,
    is_ended: bool,
    unused_since: Instant,
    /// How long it may stay unused.
    idle_timeout: Duration,
}

impl Leases {
    pub fn new(start_timeout: Duration, keep_warm: Duration) -> Self {
        let (holders, is_taken, is_retired, is_ended) = Default::default();
        let state = State {
            holders,
            is_taken,
            is_retired,
            is_ended,
            unused_since: Instant::now(),
            idle_timeout: start_timeout,
        };
        Self { state: state.into(), has_changed: Condvar::new(), keep_warm }
    }

    /// Gives the connection a lease if it can have one, and returns when that has ended.
    pub fn serve(&self, mut holder: &UnixStream, is_exclusive: bool) -> io::Result<()> {
        let mut state = self.state();
        if state.is_retired || state.is_ended || (state.holders > 0 && (is_exclusive || state.is_taken)) {
            return Ok(());
        }
        (state.holders, state.is_taken) = (state.holders + 1, is_exclusive);
        drop(state);
        let mut follow = || {
            holder.write_all(&[GRANTED])?;
            loop {
                let mut word = [0];
                holder.read_exact(&mut word)?;
                match word {
                    [LEAVE] => return Ok(()),
                    [RETIRE] => self.state().is_retired = true,
                    [END] => self.end(),
                    _ => return Err(io::ErrorKind::InvalidData.into()),
                }
            }
        };
        let left = follow();
        let mut state = self.state();
        // A holder that has died leaves changes behind, which must not pass for the next command's.
        state.is_retired |= left.is_err();
        (state.holders, state.unused_since, state.idle_timeout) =
            (state.holders - 1, Instant::now(), self.keep_warm);
        self.has_changed.notify_all();
        left
    }

    pub fn end(&self) {
        self.state().is_ended = true;
        self.has_changed.notify_all();
    }

    /// Returns when the pod is to end. No lease is given after that.
    pub fn await_end(&self) {
        let mut state = self.state();
        while !state.is_ended {
            let left = state.idle_timeout.saturating_sub(state.unused_since.elapsed());
            if state.holders > 0 {
                state = self.has_changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            } else if state.is_retired || left.is_zero() {
                state.is_ended = true;
            } else {
                state = self.has_changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{Scope, scope};

    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);

    fn ask<'a>(threads: &'a Scope<'a, '_>, leases: &'a Leases, is_exclusive: bool) -> Option<UnixStream> {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        threads.spawn(move || leases.serve(&theirs, is_exclusive));
        ours.read_exact(&mut [0]).ok().map(|()| ours)
    }

    fn leave(mut lease: UnixStream) {
        lease.write_all(&[LEAVE]).unwrap();
        assert_eq!(lease.read(&mut [0]).unwrap(), 0);
    }

    #[test]
    fn a_command_with_rights_of_its_own_shares_the_pod_with_no_other() {
        let leases = Leases::new(NEVER, NEVER);
        scope(|threads| {
            let shared = [(); 2].map(|()| ask(threads, &leases, false).unwrap());
            assert!(ask(threads, &leases, true).is_none());
            shared.into_iter().for_each(leave);
            let taken = ask(threads, &leases, true).unwrap();
            assert!(ask(threads, &leases, false).is_none());
            leave(taken);
            leave(ask(threads, &leases, false).unwrap());
        });
    }

    #[test]
    fn the_pod_ends_when_nobody_comes_when_it_is_idle_and_when_a_holder_has_died() {
        Leases::new(Duration::ZERO, NEVER).await_end();
        for (keep_warm, end_lease) in [(Duration::ZERO, leave as fn(_)), (NEVER, drop)] {
            let leases = Leases::new(NEVER, keep_warm);
            scope(|threads| {
                end_lease(ask(threads, &leases, false).unwrap());
                leases.await_end();
                assert!(ask(threads, &leases, false).is_none());
            });
        }
    }
}
