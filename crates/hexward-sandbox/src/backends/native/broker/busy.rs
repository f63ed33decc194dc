//! Taking calls in while the broker is busy. Until a call has been received, a signal can fail it with `EINTR`.

use std::io::{self, PipeReader};
use std::thread;

use hexward_sys::seccomp::{Listener, Notification};
use rustix::event::{PollFd, PollFlags, poll};

/// Does `work`, and returns the calls that came meanwhile. Without a thread, they wait at the listener as usual.
pub(super) fn receive_during(listener: &Listener, work: impl FnOnce()) -> Vec<Notification> {
    thread::scope(|scope| {
        let receiver = io::pipe().and_then(|(done, working)| {
            Ok((thread::Builder::new().spawn_scoped(scope, move || receive_until(listener, &done))?, working))
        });
        work();
        let calls = receiver.ok().and_then(|(thread, working)| {
            drop(working);
            thread.join().ok()
        });
        calls.unwrap_or_default()
    })
}

fn receive_until(listener: &Listener, done: &PipeReader) -> Vec<Notification> {
    let mut calls = Vec::new();
    loop {
        let mut events = [PollFd::new(listener, PollFlags::IN), PollFd::new(done, PollFlags::IN)];
        let _ = rustix::io::retry_on_intr(|| poll(&mut events, None));
        match events.map(|event| event.revents()) {
            [call, done] if call.contains(PollFlags::IN) && done.is_empty() => {
                calls.extend(listener.receive())
            }
            _ => return calls,
        }
    }
}
