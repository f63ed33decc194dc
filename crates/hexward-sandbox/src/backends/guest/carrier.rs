//! The thread that serves a command's connection to its guest.

use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use hexward_protocol::guest::wire::Wire;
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

pub(super) enum Wish {
    Signal(Signal),
    /// The sender is dropped when the signal is on its way.
    SignalAll(Signal, mpsc::Sender<()>),
}

/// `Ended` comes at most once, and before `Gone`. `Gone` or `Lost` is the last.
pub(super) enum News {
    Unroutable,
    Ended(Result<(i32, Vec<Limit>), Failure>),
    Gone,
    Lost { how: String, was_killed: bool },
}

pub(super) struct Carrier {
    wire: Wire,
    streams: Streams,
    traffic: Traffic,
    has_proxy: bool,
    wishes: Receiver<Wish>,
    news: Sender<News>,
    /// Held back until the output before it has been written.
    ending: Option<News>,
    has_ended: bool,
    has_told_unroutable: bool,
    killed: Option<Instant>,
    gone: Option<Instant>,
}

impl Carrier {
    pub fn new(
        wire: Wire,
        streams: Streams,
        traffic: Traffic,
        wishes: Receiver<Wish>,
        news: Sender<News>,
    ) -> Self {
        let (ending, has_ended, has_told_unroutable, killed, gone) = Default::default();
        Self {
            wire,
            streams,
            traffic,
            has_proxy: true,
            wishes,
            news,
            ending,
            has_ended,
            has_told_unroutable,
            killed,
            gone,
        }
    }

    pub fn run(mut self) {
        let last = match self.carry() {
            Ok(()) => News::Gone,
            Err(error) => News::Lost { how: error.to_string(), was_killed: self.killed.is_some() },
        };
        drop(self.streams);
        self.news.send(last);
    }

    fn carry(&mut self) -> io::Result<()> {
        loop {
            let is_handed_over = self.traffic.hand_over();
            if self.killed.is_some_and(|since| since.elapsed() > KILLED_OUTPUT) {
                self.wire
                    .undelivered()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|stalled| self.wire.reset(stalled));
            }
            let owes_output = self.wire.undelivered().any(|channel| channel <= TERMINAL);
            if let Some(ending) = self.ending.take_if(|_| !owes_output) {
                self.wire.pause(0, true);
                self.streams.take_back(&mut self.wire);
                self.news.send(ending);
            }
            let is_drained = is_handed_over && self.wire.undelivered().next().is_none();
            match self.gone {
                Some(since) if !owes_output && (is_drained || since.elapsed() > DRAIN_TIME) => return Ok(()),
                Some(_) => {}
                None if self.wire.is_closed() && !owes_output => return Err(io::Error::other("it hung up")),
                None if self.killed.is_some_and(|since| since.elapsed() > KILLED_GUEST) => {
                    return Err(io::Error::other("it did not obey a kill"));
                }
                None => {}
            }
            self.turn((!is_handed_over || self.killed.or(self.gone).is_some()).then_some(TICK))?;
        }
    }

    fn turn(&mut self, patience: Option<Duration>) -> io::Result<()> {
        let door = self.has_proxy.then(|| self.traffic.door.as_fd());
        let awaited: Vec<_> = [self.wishes.bell.as_fd()].into_iter().chain(door).collect();
        let ready = self.wire.wait(&awaited, patience)?;
        while let Some(wish) = ready.first().filter(|is_ready| **is_ready).and_then(|_| self.wishes.take()) {
            self.grant(wish)?;
        }
        // Before the channels, so that a refusal arrives as a reset and not as an empty answer.
        if ready.get(1) == Some(&true) {
            self.has_proxy = self.traffic.run_errands(&mut self.wire)?;
        }
        self.wire.transfer()?;
        while let Some(report) = self.wire.take()? {
            self.hear(report)?;
        }
        Ok(())
    }

    fn grant(&mut self, wish: Wish) -> io::Result<()> {
        let (Wish::Signal(signal) | Wish::SignalAll(signal, _)) = wish;
        match signal {
            Signal::STOP => self.streams.take_back(&mut self.wire),
            Signal::CONT if !self.has_ended => self.streams.lend(&mut self.wire),
            Signal::KILL => self.killed = self.killed.or(Some(Instant::now())),
            _ => {}
        }
        let size = self.streams.size().filter(|_| matches!(signal, Signal::WINCH | Signal::CONT));
        size.map(|size| self.wire.send(&Order::Resize(size))).transpose()?;
        match wish {
            Wish::Signal(Signal::WINCH) if size.is_some() => {}
            Wish::Signal(_) => self.wire.send(&Order::Signal(signal.as_raw()))?,
            Wish::SignalAll(_, _done) => {
                self.wire.send(&Order::SignalAll(signal.as_raw()))?;
                self.wire.flush();
            }
        }
        Ok(())
    }

    fn hear(&mut self, report: Report) -> io::Result<()> {
        let had_ended = self.has_ended;
        let mut end = |ended| (self.ending, self.has_ended) = (Some(News::Ended(ended)), true);
        match (report, self.gone) {
            (Report::Connection { channel, door }, None) => {
                self.traffic.connect(channel, door, &mut self.wire)?
            }
            (Report::Query { from, packet }, None) => self.traffic.ask(from, packet),
            (Report::Refused(address), None) => self.traffic.door.note_refused(address),
            (Report::Unroutable, None) if !std::mem::replace(&mut self.has_told_unroutable, true) => {
                self.news.send(News::Unroutable);
            }
            (Report::Ended { status, reached }, None) if !had_ended => end(Ok((status, reached))),
            (Report::Failed(failure), None) if !had_ended => end(Err(failure)),
            (Report::Gone, None) if had_ended => self.gone = Some(Instant::now()),
            _ => return Err(io::Error::other("it sent a message out of turn")),
        }
        Ok(())
    }
}
