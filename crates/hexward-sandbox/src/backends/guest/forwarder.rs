//! The thread that serves a command's connection to its guest.

use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use hexward_protocol::guest::mux::Multiplexer;
use hexward_protocol::guest::{Failure, Limit, Order, Report, TERMINAL};
use rustix::process::Signal;

use super::streams::Streams;
use super::traffic::Traffic;
use super::{Receiver, Sender};

/// After a kill, how long output may wait for its reader, and the guest take to obey.
const KILLED_OUTPUT: Duration = Duration::from_secs(1);
const KILLED_GUEST: Duration = Duration::from_secs(15);
/// How long the proxy has to take what the command wrote just before it ended.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(20);

pub(super) enum SignalRequest {
    Signal(Signal),
    /// The sender is dropped when the signal is on its way.
    SignalAll(Signal, mpsc::Sender<()>),
}

/// `Ended` comes at most once, and before `Gone`. `Gone` or `Lost` is the last.
pub(super) enum Update {
    Unroutable,
    Ended(Result<(i32, Vec<Limit>), Failure>),
    Gone,
    Lost { how: String, was_killed: bool },
}

pub(super) struct Forwarder {
    mux: Multiplexer,
    streams: Streams,
    traffic: Traffic,
    has_proxy: bool,
    signal_requests: Receiver<SignalRequest>,
    update: Sender<Update>,
    /// Held back until the output before it has been written.
    ending: Option<Update>,
    has_ended: bool,
    has_told_unroutable: bool,
    killed: Option<Instant>,
    gone: Option<Instant>,
}

impl Forwarder {
    pub fn new(
        mux: Multiplexer,
        streams: Streams,
        traffic: Traffic,
        signal_requests: Receiver<SignalRequest>,
        update: Sender<Update>,
    ) -> Self {
        let (ending, has_ended, has_told_unroutable, killed, gone) = Default::default();
        Self {
            mux,
            streams,
            traffic,
            has_proxy: true,
            signal_requests,
            update,
            ending,
            has_ended,
            has_told_unroutable,
            killed,
            gone,
        }
    }

    pub fn run(mut self) {
        let last = match self.carry() {
            Ok(()) => Update::Gone,
            Err(error) => Update::Lost { how: error.to_string(), was_killed: self.killed.is_some() },
        };
        drop(self.streams);
        self.update.send(last);
    }

    fn carry(&mut self) -> io::Result<()> {
        loop {
            let is_handed_over = self.traffic.hand_over();
            if self.killed.is_some_and(|since| since.elapsed() > KILLED_OUTPUT) {
                self.mux
                    .undelivered()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|stalled| self.mux.reset(stalled));
            }
            let owes_output = self.mux.undelivered().any(|channel| channel <= TERMINAL);
            if let Some(ending) = self.ending.take_if(|_| !owes_output) {
                self.mux.pause(0, true);
                self.streams.take_back(&mut self.mux);
                self.update.send(ending);
            }
            let is_drained = is_handed_over && self.mux.undelivered().next().is_none();
            match self.gone {
                Some(since) if !owes_output && (is_drained || since.elapsed() > DRAIN_TIME) => return Ok(()),
                Some(_) => {}
                None if self.mux.is_closed() && !owes_output => return Err(io::Error::other("it hung up")),
                None if self.killed.is_some_and(|since| since.elapsed() > KILLED_GUEST) => {
                    return Err(io::Error::other("it did not obey a kill"));
                }
                None => {}
            }
            self.turn((!is_handed_over || self.killed.or(self.gone).is_some()).then_some(TICK))?;
        }
    }

    fn turn(&mut self, max_wait: Option<Duration>) -> io::Result<()> {
        let gateway = self.has_proxy.then(|| self.traffic.gateway.as_fd());
        let awaited: Vec<_> = [self.signal_requests.wakeup.as_fd()].into_iter().chain(gateway).collect();
        let ready = self.mux.wait(&awaited, max_wait)?;
        while let Some(request) =
            ready.first().filter(|is_ready| **is_ready).and_then(|_| self.signal_requests.take())
        {
            self.grant(request)?;
        }
        // Before the channels, so that a refusal arrives as a reset and not as an empty answer.
        if ready.get(1) == Some(&true) {
            self.has_proxy = self.traffic.serve_requests(&mut self.mux)?;
        }
        self.mux.transfer()?;
        while let Some(report) = self.mux.take()? {
            self.hear(report)?;
        }
        Ok(())
    }

    fn grant(&mut self, request: SignalRequest) -> io::Result<()> {
        let (SignalRequest::Signal(signal) | SignalRequest::SignalAll(signal, _)) = request;
        match signal {
            Signal::STOP => self.streams.take_back(&mut self.mux),
            Signal::CONT if !self.has_ended => self.streams.lend(&mut self.mux),
            Signal::KILL => self.killed = self.killed.or(Some(Instant::now())),
            _ => {}
        }
        let size = self.streams.size().filter(|_| matches!(signal, Signal::WINCH | Signal::CONT));
        size.map(|size| self.mux.send(&Order::Resize(size))).transpose()?;
        match request {
            SignalRequest::Signal(Signal::WINCH) if size.is_some() => {}
            SignalRequest::Signal(_) => self.mux.send(&Order::Signal(signal.as_raw()))?,
            SignalRequest::SignalAll(_, _done) => {
                self.mux.send(&Order::SignalAll(signal.as_raw()))?;
                self.mux.flush();
            }
        }
        Ok(())
    }

    fn hear(&mut self, report: Report) -> io::Result<()> {
        let had_ended = self.has_ended;
        let mut end = |ended| (self.ending, self.has_ended) = (Some(Update::Ended(ended)), true);
        match (report, self.gone) {
            (Report::Connection { channel, kind }, None) => {
                self.traffic.connect(channel, kind, &mut self.mux)?
            }
            (Report::Query { from, packet }, None) => self.traffic.ask(from, packet),
            (Report::Refused(address), None) => self.traffic.gateway.note_refused(address),
            (Report::Unroutable, None) if !std::mem::replace(&mut self.has_told_unroutable, true) => {
                self.update.send(Update::Unroutable);
            }
            (Report::Ended { status, reached }, None) if !had_ended => end(Ok((status, reached))),
            (Report::Failed(failure), None) if !had_ended => end(Err(failure)),
            (Report::Gone, None) if had_ended => self.gone = Some(Instant::now()),
            _ => return Err(io::Error::other("it sent a message out of turn")),
        }
        Ok(())
    }
}
