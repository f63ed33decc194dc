//! One command, from the host's first message until its last process has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use hexward_protocol::guest::mux::Multiplexer;
use hexward_protocol::guest::{Channel, Failure, OWN_FOLDER, Order, Report, Start, TERMINAL, VERSION};
use rustix::process::Signal;

use super::group::Group;
use super::listeners::{self, Listeners};
use super::processes::{Commands, Event, Family};
use super::refusals::Watcher;
use super::streams::{self, Master};
use super::{at, launch};

/// The most that a pipe can have held when the command ended. What comes after that is a background job's.
const LARGEST_PIPE: u64 = 1 << 20;
/// How long connections may take to deliver what the command wrote just before it ended.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const BETWEEN_KILLS: Duration = Duration::from_millis(10);
const MOST_REFUSALS: usize = 256;

pub(super) fn attend(connection: OwnedFd, commands: &Commands) -> io::Result<()> {
    let mut mux = Multiplexer::new(connection)?;
    let start = loop {
        mux.wait(&[], None)?;
        mux.transfer()?;
        match mux.take()? {
            Some(Order::Start(start)) => break start,
            None if !mux.is_closed() => {}
            _ => return Ok(()),
        }
    };
    match Command::start(&start, commands, &mut mux) {
        Ok(mut command) => command.follow(&mut mux)?,
        Err(failure) => mux.send(&Report::Failed(failure))?,
    }
    mux.send(&Report::Gone)?;
    // The host hangs up first: a vsock bridge may drop what is on its way when the guest closes.
    while !mux.is_closed() {
        mux.wait(&[], None)?;
        mux.transfer()?;
        while mux.take::<Order>()?.is_some() {}
    }
    Ok(())
}

/// Dropping it kills its processes, so they also end when the host goes away.
struct Command<'a> {
    family: Family<'a>,
    group: Group,
    listeners: Listeners,
    watcher: Option<Watcher>,
    refused: BTreeSet<SocketAddr>,
    terminal: Master,
    keeps_background: bool,
    status: Option<i32>,
}

impl<'a> Command<'a> {
    fn start(start: &Start, commands: &'a Commands, mux: &mut Multiplexer) -> Result<Self, Failure> {
        if start.version != VERSION {
            return Err(Failure::Preparation(
                "use the agent of another version; install hexward again".into(),
            ));
        }
        let (copy, line) = launch::prepare().map_err(at("start a process"))?;
        let user = start.process.user.map(|(user, _)| user);
        let family = commands.start(user, copy).map_err(at("start a process"))?;
        write_files(&start.files, family.first.as_raw_pid())
            .map_err(at(format_args!("write in {OWN_FOLDER}")))?;
        let (inner, terminal) = streams::open(start, mux).map_err(at("make the command's streams"))?;
        let command = Self {
            group: Group::around(family.first, start.group).map_err(at("make a control group"))?,
            listeners: Listeners::open(&start.listeners).map_err(at("open the ways to the proxy"))?,
            watcher: Watcher::new().ok(),
            refused: BTreeSet::new(),
            keeps_background: start.keeps_background,
            status: None,
            family,
            terminal,
        };
        launch::order(line, &start.process, inner).map(|()| command)
    }

    fn follow(&mut self, mux: &mut Multiplexer) -> io::Result<()> {
        let status = loop {
            self.turn(mux, None)?;
            if let Some(status) = self.status {
                break status;
            }
        };
        let reached = self.group.reached();
        if !self.keeps_background {
            self.kill();
        }
        self.drain(mux)?;
        if self.watcher.as_ref().is_some_and(Watcher::has_seen_unroutable) {
            mux.send(&Report::Unroutable)?;
        }
        mux.send(&Report::Ended { status, reached })?;
        if self.keeps_background {
            // The last process is an orphan, so the agent reaps it and this is woken.
            while self.family.signal(None) {
                while !self.turn(mux, None)? {}
            }
            self.drain(mux)?;
        }
        Ok(())
    }

    /// Sends what has been written so far.
    fn drain(&mut self, mux: &mut Multiplexer) -> io::Result<()> {
        self.listeners.admit(std::iter::repeat(true), &self.family, mux)?;
        self.report_refusals(mux)?;
        let (since, owed): (_, BTreeMap<Channel, u64>) = (Instant::now(), mux.unread().collect());
        let is_owed = |(channel, sent): (Channel, u64)| match owed.get(&channel) {
            Some(before) if channel <= TERMINAL => sent - before < LARGEST_PIPE,
            Some(_) => since.elapsed() < DRAIN_TIME,
            None => false,
        };
        while mux.unread().any(is_owed) {
            self.turn(mux, Some(DRAIN_TIME))?;
        }
        Ok(())
    }

    /// Waits for anything to happen and deals with it. Says whether a process has ended.
    fn turn(&mut self, mux: &mut Multiplexer, max_wait: Option<Duration>) -> io::Result<bool> {
        // Orders may have come along with the first.
        self.handle_order(mux)?;
        let watched = self.watcher.as_ref().map(Watcher::awaited);
        let watcher = watched.and_then(Result::ok);
        let max_wait = max_wait.into_iter().chain(watched.and_then(Result::err)).min();
        let awaited: Vec<_> = watcher
            .into_iter()
            .chain([self.family.bell.as_fd()])
            .chain(self.listeners.awaited(mux))
            .collect();
        let mut ready = mux.wait(&awaited, max_wait)?.into_iter();
        if watcher.is_some() && ready.next() == Some(true) {
            self.report_refusals(mux)?;
        }
        let events = if ready.next() == Some(true) { self.family.events() } else { Vec::new() };
        self.listeners.admit(ready, &self.family, mux)?;
        let has_reaped = events.iter().any(|event| matches!(event, Event::Exited(_) | Event::Reaped));
        for event in events {
            match event {
                Event::Exited(status) => self.status = Some(status),
                event => self.listeners.take(event, mux)?,
            }
        }
        mux.transfer()?;
        self.handle_order(mux).map(|()| has_reaped)
    }

    fn handle_order(&mut self, mux: &mut Multiplexer) -> io::Result<()> {
        while let Some(order) = mux.take()? {
            match order {
                Order::Signal(number) => {
                    // Once it has been reaped, its number may be another's.
                    if let Some(signal) = Signal::from_named_raw(number).filter(|_| self.status.is_none()) {
                        let _ = rustix::process::kill_process_group(self.family.first, signal);
                    }
                }
                Order::SignalAll(libc::SIGKILL) => self.kill(),
                Order::SignalAll(number) => drop(self.family.signal(Signal::from_named_raw(number))),
                Order::Resize(size) => self.terminal.resize(size),
                Order::Listen(address) => self.listeners.listen(address),
                Order::Answer { to, packet } => self.listeners.answer(to, &packet),
                Order::Visit { channel, port } => listeners::visit(channel, port, mux),
                Order::Start(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        if mux.is_closed() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn report_refusals(&mut self, mux: &mut Multiplexer) -> io::Result<()> {
        for address in self.watcher.iter_mut().flat_map(Watcher::refused) {
            if self.refused.len() < MOST_REFUSALS && self.refused.insert(address) {
                mux.send(&Report::Refused(address))?;
            }
        }
        Ok(())
    }

    /// Returns when no process is left.
    fn kill(&self) {
        self.group.kill();
        let mut pause = BETWEEN_KILLS / 32;
        while self.family.signal(Some(Signal::KILL)) {
            std::thread::sleep(pause);
            pause = BETWEEN_KILLS.min(pause * 2);
        }
    }
}

impl Drop for Command<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Each file is replaced whole, since other commands may be reading it.
fn write_files(files: &[(String, String)], unique: i32) -> io::Result<()> {
    let draft = Path::new(OWN_FOLDER).join(format!(".{unique}"));
    files.iter().try_for_each(|(name, content)| {
        io::Write::write_all(&mut fs::File::create_new(&draft)?, content.as_bytes())?;
        fs::rename(&draft, Path::new(OWN_FOLDER).join(name))
    })
}
