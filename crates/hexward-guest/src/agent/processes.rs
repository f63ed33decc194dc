//! Which process belongs to which command.
//!
//! A container without capabilities has no namespaces or control groups to give out. So each command gets a
//! mark that every descendant inherits: its own huge value of `RLIMIT_RSS`, which no kernel enforces. A process
//! that changes its mark is nobody's, and is killed when a command that runs alone ends.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::{fs, io};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

const FIRST_MARK: u64 = 1 << 60;

/// What other threads have for a command.
pub(super) enum Event {
    /// Its first process has ended.
    Exited(i32),
    /// Some process has.
    Reaped,
    Connection(TcpStream),
    Query(SocketAddr, Vec<u8>),
}

#[derive(Default)]
pub(super) struct Commands {
    state: Mutex<State>,
    has_spawned: Condvar,
}

#[derive(Default)]
struct State {
    started: u64,
    running: BTreeMap<u64, Entry>,
}

struct Entry {
    first: Option<Pid>,
    events: mpsc::Sender<Event>,
    bell: Arc<OwnedFd>,
}

impl Entry {
    fn tell(&self, event: Event) {
        let _ = self.events.send(event);
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }
}

impl Commands {
    /// Starts a command's first process, which must wait to be told what to do.
    pub fn start(&self, user: Option<u32>, mut first: std::process::Command) -> io::Result<Family<'_>> {
        if user.is_none_or(|user| user == 0) && !rustix::process::getpid().is_init() {
            return Err(io::Error::other("beside other processes, commands need a user of their own"));
        }
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (sender, events) = mpsc::channel();
        // Locked throughout, so that nobody reaps the process or takes it for a stray meanwhile.
        let mut state = self.state();
        if state.running.is_empty() && rustix::process::getpid().is_init() {
            // Two commands that ended at once may each have left a stray to the other.
            let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
        }
        let pid = Pid::from_child(&first.spawn()?);
        state.started += 1;
        self.has_spawned.notify_one();
        let mark = FIRST_MARK + (state.started << 10);
        rlimit::prlimit(pid.as_raw_pid(), rlimit::Resource::RSS, Some((mark, mark)), None)?;
        state.running.insert(mark, Entry { first: Some(pid), events: sender, bell: bell.clone() });
        Ok(Family { commands: self, mark, user, first: pid, events, bell })
    }

    pub fn reap(&self) {
        loop {
            let started = self.state().started;
            match rustix::process::wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) => {
                    let status = status.exit_status().or(status.terminating_signal().map(|signal| -signal));
                    for entry in self.state().running.values_mut() {
                        let first = entry.first.take_if(|first| *first == pid);
                        entry.tell(first.and(status).map_or(Event::Reaped, Event::Exited));
                    }
                }
                Err(Errno::CHILD) => {
                    drop(self.has_spawned.wait_while(self.state(), |now| now.started == started))
                }
                _ => {}
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// All the processes of one command.
pub(super) struct Family<'a> {
    commands: &'a Commands,
    mark: u64,
    user: Option<u32>,
    pub first: Pid,
    events: mpsc::Receiver<Event>,
    /// Readable when there are events.
    pub bell: Arc<OwnedFd>,
}

impl Family<'_> {
    pub fn events(&self) -> Vec<Event> {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        self.events.try_iter().collect()
    }

    /// Sends the signal, if any, to each process, and says whether there was one.
    pub fn signal(&self, signal: Option<Signal>) -> bool {
        let state = self.commands.state();
        let is_alone = state.running.len() == 1;
        if let Some(signal) = signal.filter(|_| is_alone && rustix::process::getpid().is_init()) {
            // Group 1 means every process, in one step that no fork can outrun.
            let _ = rustix::process::kill_process_group(Pid::INIT, signal);
            return self.everybody().next().is_some();
        }
        let own: Vec<Pid> =
            self.everybody().filter(|pid| is_alone || hash_of(*pid) == Some(self.mark)).collect();
        let first =
            state.running.get(&self.mark).and_then(|entry| entry.first).filter(|pid| !own.contains(pid));
        for (pid, signal) in own.iter().chain(&first).zip(signal.into_iter().cycle()) {
            let _ = rustix::process::kill_process(*pid, signal);
        }
        !own.is_empty() || first.is_some()
    }

    /// Commands share the resolver and the listed addresses. This passes what has come in by one of those to the
    /// command that sent it, and returns it if that is this one.
    pub fn pass_to_sender(&self, event: Event) -> Option<Event> {
        let state = self.commands.state();
        if state.running.len() == 1 {
            return Some(event);
        }
        let socket = match &event {
            Event::Connection(client) => {
                let ends = client.peer_addr().ok().zip(client.local_addr().ok());
                ends.and_then(|(from, to)| socket_inode("tcp", from.port(), Some(to.port())))
            }
            Event::Query(from, _) => socket_inode("udp", from.port(), None),
            Event::Exited(_) | Event::Reaped => None,
        };
        let sender = socket.and_then(|socket| self.everybody().find(|pid| holds(*pid, &socket)));
        match sender
            .and_then(hash_of)
            .filter(|mark| *mark != self.mark)
            .and_then(|mark| state.running.get(&mark))
        {
            Some(other) => other.tell(event),
            None => return Some(event),
        }
        None
    }

    /// The processes of all commands.
    fn everybody(&self) -> impl Iterator<Item = Pid> {
        let (agent, user) = (rustix::process::getpid(), self.user);
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        pids.filter(move |pid| {
            *pid != agent && (agent.is_init() || user_of(*pid).is_some_and(|id| user == Some(id)))
        })
    }
}

impl Drop for Family<'_> {
    fn drop(&mut self) {
        self.commands.state().running.remove(&self.mark);
    }
}

fn hash_of(pid: Pid) -> Option<u64> {
    let (mut soft, mut hard) = (0, 0);
    rlimit::prlimit(pid.as_raw_pid(), rlimit::Resource::RSS, None, Some((&mut soft, &mut hard))).ok()?;
    Some(hard)
}

fn user_of(pid: Pid) -> Option<u32> {
    // A process's name need not be UTF-8.
    let status = fs::read(format!("/proc/{}/status", pid.as_raw_pid())).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix("Uid:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

/// How `/proc/PID/fd` names the socket with these ports.
fn socket_inode(protocol: &str, local: u16, remote: Option<u16>) -> Option<String> {
    let port = |address: &str| u16::from_str_radix(address.rsplit(':').next()?, 16).ok();
    let tables = ["", "6"].map(|family| fs::read_to_string(format!("/proc/net/{protocol}{family}")));
    tables.iter().flatten().flat_map(|table| table.lines()).find_map(|line| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [_, from, to, _, _, _, _, _, _, inode, ..] = fields.as_slice() else { return None };
        let is_it = port(from) == Some(local) && (remote.is_none() || port(to) == remote) && *inode != "0";
        is_it.then(|| format!("socket:[{inode}]"))
    })
}

fn holds(pid: Pid, socket: &str) -> bool {
    let mut descriptors =
        fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())).into_iter().flatten().flatten();
    descriptors.any(|entry| fs::read_link(entry.path()).is_ok_and(|target| target == Path::new(socket)))
}
