//! The monitor: a small process on the host that starts a container or VM, and sees to it that it is removed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hexward_protocol::guest::monitor::{
    END, ENDING, GRANTED, InstanceSpec, LEAVE, LOG, MonitorSpec, Program, READY, RETIRE, SHARE, SOCKET, TAKE,
    log_tail, remove,
};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};

const AWAIT_TIMEOUT: Duration = Duration::from_secs(60);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum ClientState {
    Silent,
    /// Has asked with this byte, and is answered once the instance is ready.
    Asking(u8),
    Holding(u8),
    /// Waits for the instance to be gone.
    Watching,
}

struct Monitor {
    clients: Vec<(UnixStream, ClientState)>,
    children: Vec<(Child, OwnedFd)>,
    is_ready: bool,
    is_retired: bool,
    /// Readable when the owner has ended.
    owner: Option<OwnedFd>,
}

/// Keeps the instance whose folder is the working folder.
pub(crate) fn main() -> io::Result<()> {
    let _ = rustix::process::setsid();
    let (folder, mut first) =
        (std::env::current_dir()?, UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let mut line = Vec::new();
    BufReader::new(&first).read_until(b'\n', &mut line)?;
    let MonitorSpec { instance_spec, keep_warm, is_taken, owner } = serde_json::from_slice(&line)?;
    let owner = owner.and_then(|owner| Pid::from_raw(i32::try_from(owner).ok()?));
    let owner = owner.and_then(|owner| rustix::process::pidfd_open(owner, PidfdFlags::empty()).ok());
    // A folder that is not locked has lost its monitor.
    let presence = File::open(".")?;
    presence.lock_shared()?;
    let (mut log, listener) =
        (File::options().create(true).append(true).open(LOG)?, UnixListener::bind(SOCKET)?);
    let _ = first.write_all(&[GRANTED]);

    let clients = vec![(first, ClientState::Holding(if is_taken { TAKE } else { SHARE }))];
    let mut monitor = Monitor { clients, children: Vec::new(), is_ready: false, is_retired: false, owner };
    let started =
        instance_spec.programs.iter().try_for_each(|program| monitor.start(program, &instance_spec, &log));
    if let Err(error) = started.and_then(|()| monitor.serve_leases(&listener, keep_warm)) {
        let _ = writeln!(log, "{error}");
    }
    drop(listener);
    monitor.take_down(&instance_spec);
    instance_spec.leftovers.iter().chain([&folder]).for_each(|folder| remove(folder));
    Ok(())
}

/// Becomes a program that the kernel kills when the monitor has gone.
pub(crate) fn become_tied(arguments: &[OsString]) -> io::Result<()> {
    // Only the monitor has the other end. A parent-death signal would be lost when the jailer changes its user.
    hexward_sys::hangup::kill_own_group_with_writer(io::stdin().as_fd())?;
    if readable([io::stdin().as_fd()].into_iter(), Some(Duration::ZERO)) == [true] {
        return Err(io::Error::other("the monitor has gone"));
    }
    let (program, arguments) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    Err(naming(program, Command::new(program).args(arguments).exec()))
}

impl Monitor {
    fn start(&mut self, program: &Program, instance_spec: &InstanceSpec, log: &File) -> io::Result<()> {
        let since = Instant::now();
        while let Some(path) = program.awaits.as_ref().filter(|path| !path.exists()) {
            if since.elapsed() > AWAIT_TIMEOUT || self.ready(&[], Some(Duration::from_millis(2))).is_none() {
                return Err(io::Error::other(format!("{} did not appear", path.display())));
            }
        }
        let tie = program.is_tied.then(|| ["/proc/self/exe", "tied"].map(OsString::from));
        let words: Vec<_> = tie.into_iter().flatten().chain(program.arguments.iter().cloned()).collect();
        self.children.push(spawn(&words, instance_spec, Some(log))?);
        Ok(())
    }

    /// Returns when the instance is to end.
    fn serve_leases(&mut self, listener: &UnixListener, keep_warm: Duration) -> io::Result<()> {
        let mut last_used = Instant::now();
        loop {
            let is_held = self.clients.iter().any(|(_, state)| matches!(state, ClientState::Holding(_)));
            let left = keep_warm.saturating_sub(last_used.elapsed());
            if !is_held && (left.is_zero() || self.is_retired || !self.is_ready) {
                return Ok(());
            }
            // Only now, so that the last holder sees its connection close when the instance is gone.
            self.clients.retain(|(_, state)| *state != ClientState::Watching);
            let clients = self.clients.iter().map(|(client, _)| client.as_fd());
            let awaited: Vec<_> =
                clients.chain(self.owner.as_ref().map(AsFd::as_fd)).chain([listener.as_fd()]).collect();
            let Some(ready) = self.ready(&awaited, (!is_held).then_some(left)) else { return Ok(()) };
            if is_held {
                last_used = Instant::now();
            }
            self.is_retired |= self.owner.take_if(|_| ready.get(self.clients.len()) == Some(&true)).is_some();
            for ((client, state), _) in self.clients.iter_mut().zip(&ready).filter(|(_, is_ready)| **is_ready)
            {
                let mut word = [0];
                match (client.read(&mut word).unwrap_or(0), word) {
                    (1, [END]) => return Ok(()),
                    (1, [READY]) => self.is_ready = true,
                    (1, [RETIRE]) => self.is_retired = true,
                    (1, [request @ (SHARE | TAKE)]) => *state = ClientState::Asking(request),
                    (1, [LEAVE]) => *state = ClientState::Watching,
                    _ => {
                        self.is_retired |= matches!(state, ClientState::Holding(_));
                        *state = ClientState::Watching;
                    }
                }
            }
            self.answer();
            if ready.last() == Some(&true) {
                self.clients.push((listener.accept()?.0, ClientState::Silent));
            }
        }
    }

    fn answer(&mut self) {
        let held = |(_, state): &(_, ClientState)| {
            if let ClientState::Holding(how) = state { Some(*how) } else { None }
        };
        let mut held = self.clients.iter().find_map(held);
        for (client, state) in self.clients.iter_mut().filter(|_| self.is_ready) {
            let ClientState::Asking(request) = *state else { continue };
            let is_free = !self.is_retired && held.is_none_or(|held| held == SHARE && request == SHARE);
            *state = ClientState::Watching;
            if is_free && client.write_all(&[GRANTED]).is_ok() {
                (*state, held) = (ClientState::Holding(request), Some(request));
            }
        }
    }

    /// Which of `awaited` are readable, or `None` if a program has ended.
    fn ready(&self, awaited: &[BorrowedFd<'_>], max_wait: Option<Duration>) -> Option<Vec<bool>> {
        let all = awaited.iter().copied().chain(self.children.iter().map(|(_, exit)| exit.as_fd()));
        let mut ready = readable(all, max_wait);
        (!ready.split_off(awaited.len()).contains(&true)).then_some(ready)
    }

    fn take_down(&mut self, instance_spec: &InstanceSpec) {
        // Those who wait for a lease can make another instance meanwhile.
        self.clients.retain(|(_, state)| !matches!(state, ClientState::Asking(_)));
        let last_message = [&[ENDING][..], &log_tail(Path::new(LOG))].concat();
        self.clients.iter_mut().for_each(|(client, _)| drop(client.write_all(&last_message)));
        self.children.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
        let endings: Vec<bool> =
            self.children.drain(..).rev().map(|child| finish(child, instance_spec.grace)).collect();
        for words in instance_spec.cleanup.iter().filter(|_| endings.contains(&false)) {
            let _ = spawn(words, instance_spec, None).map(|child| finish(child, CLEANUP_TIMEOUT));
        }
    }
}

/// Also returns a descriptor that becomes readable when the program ends.
fn spawn(
    words: &[OsString],
    instance_spec: &InstanceSpec,
    log: Option<&File>,
) -> io::Result<(Child, OwnedFd)> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let output = || log.map_or(Ok(Stdio::null()), |log| log.try_clone().map(Stdio::from));
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(instance_spec.environment.iter().cloned()).process_group(0);
    command.stdin(Stdio::piped()).stdout(output()?).stderr(output()?);
    let mut child = command.spawn().map_err(|error| naming(program, error))?;
    let exit = rustix::process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
    let exit = exit.inspect_err(|_| drop(child.kill()))?;
    Ok((child, exit))
}

/// Whether the program ends by itself, with success. Otherwise its group is killed.
fn finish((mut child, exit): (Child, OwnedFd), max_wait: Duration) -> bool {
    if readable([exit.as_fd()].into_iter(), Some(max_wait)) != [true] {
        let _ = (rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL), child.kill());
    }
    child.wait().is_ok_and(|status| status.success())
}

fn readable<'a>(descriptors: impl Iterator<Item = BorrowedFd<'a>>, max_wait: Option<Duration>) -> Vec<bool> {
    let mut polled: Vec<_> = descriptors.map(|one| PollFd::from_borrowed_fd(one, PollFlags::IN)).collect();
    let max_wait = max_wait.and_then(|time| Timespec::try_from(time).ok());
    let _ = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, max_wait.as_ref()));
    polled.iter().map(|polled| !polled.revents().is_empty()).collect()
}

fn naming(program: &OsStr, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start {}: {error}", program.display()))
}
