//! Three threads do the gateway's work. [`Inbound`] reads the client, [`Judge`] decides its calls, and [`Outbound`]
//! passes on what the server says. This module starts them, and ends the session.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::gateway::Gateway;
use super::inbound::Inbound;
use super::judge::Judge;
use super::outbound::Outbound;
use super::server::ServerEvent;
use super::{client, lock};
use crate::error::{FAILED, tell};

/// How long a client that has closed its end still gets responses.
const DRAIN_TIME: Duration = Duration::from_secs(30);
/// How long a server with nothing left to answer has to notice the end of its input.
const GRACE: Duration = Duration::from_secs(2);

enum End {
    /// The client has closed its end, and all its calls are judged.
    Client,
    /// With the gateway's status.
    Server(u8),
    Signal(u8),
    Panic,
}

/// Serves until either side ends. Returns the exit status.
pub fn run(gateway: &Arc<Gateway>, events: Receiver<ServerEvent>) -> io::Result<u8> {
    let (ends, end) = mpsc::channel();
    let (judge, jobs) = mpsc::channel();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let outbound_busy = Arc::new(Mutex::new(()));
    let busy = Arc::clone(&outbound_busy);
    start(gateway, &ends, move |_| signals.forever().next()?.try_into().ok().map(End::Signal))?;
    start(gateway, &ends, move |gateway| forward(gateway, &events, &busy))?;
    start(gateway, &ends, move |gateway| {
        Judge::run(gateway, jobs);
        Some(End::Client)
    })?;
    start(gateway, &ends, move |gateway| {
        Inbound { gateway, judge }.run();
        None
    })?;

    let mut ending = end.recv().unwrap_or(End::Panic);
    if let End::Client = ending {
        gateway.server.close_input();
        ending = drain(gateway, &end, &outbound_busy);
    }
    let (status, grace, why) = match ending {
        End::Client => (0, GRACE, "The client closed the connection before the server answered."),
        End::Server(status) => (status, Duration::ZERO, "The server has ended."),
        End::Signal(signal) => (128 + signal, Duration::ZERO, "The gateway was told to stop."),
        End::Panic => (FAILED, Duration::ZERO, "A fault in hexward stopped the gateway. Please report it."),
    };
    gateway.server.stop(grace);
    // Whoever sends a signal may no longer read, and a write would wait for ever.
    if !matches!(ending, End::Signal(_)) {
        Outbound(gateway).fail_all(why);
    }
    Ok(if client::has_lost_output() { FAILED } else { status })
}

fn start(
    gateway: &Arc<Gateway>,
    ends: &Sender<End>,
    work: impl FnOnce(&Gateway) -> Option<End> + Send + 'static,
) -> io::Result<()> {
    let (gateway, ends) = (Arc::clone(gateway), ends.clone());
    let run = move || {
        let end = panic::catch_unwind(AssertUnwindSafe(|| work(&gateway))).unwrap_or(Some(End::Panic));
        end.map(|end| ends.send(end));
    };
    thread::Builder::new().spawn(run).map(drop)
}

fn forward(gateway: &Gateway, events: &Receiver<ServerEvent>, busy: &Mutex<()>) -> Option<End> {
    let outbound = Outbound(gateway);
    for event in events {
        let _busy = lock(busy);
        match event {
            ServerEvent::Message(Ok(message)) => outbound.route(message),
            ServerEvent::Message(Err(malformed)) => outbound.reject(&malformed),
            ServerEvent::Lost(id, reason) => outbound.fail(&id, &reason),
            ServerEvent::Gone(status) => {
                let reason = format!(
                    "The server {} ended with status {status} before it answered. The request may have taken \
                     effect. Its standard error may say why; restart it from the client.",
                    gateway.name
                );
                let left_open = outbound.fail_all(&reason);
                if left_open {
                    tell(reason);
                }
                return Some(End::Server(if left_open && status == 0 { FAILED } else { status }));
            }
        }
    }
    None
}

/// Waits for the responses that are still to come, as a script that pipes its requests in expects.
fn drain(gateway: &Gateway, end: &Receiver<End>, outbound_busy: &Mutex<()>) -> End {
    let since = Instant::now();
    // A response that has left the table may still be with the hooks.
    let is_idle = || lock(&gateway.pending).awaited().is_empty() && outbound_busy.try_lock().is_ok();
    while !is_idle() && since.elapsed() < DRAIN_TIME {
        if let Ok(ending) = end.recv_timeout(Duration::from_millis(5)) {
            return ending;
        }
    }
    end.try_recv().unwrap_or(End::Client)
}
