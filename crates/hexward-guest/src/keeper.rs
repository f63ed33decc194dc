//! The keeper: a small process on the host that starts a container or VM, and sees to it that it is removed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hexward_protocol::guest::keeper::{
    Commission, END, ENDING, GRANTED, LEAVE, LOG, Program, READY, RETIRE, Recipe, SHARE, SOCKET, TAKE,
    log_tail, remove,
};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};

const AWAIT_TIMEOUT: Duration = Duration::from_secs(60);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Silent,
    /// Has asked with this byte, and is answered once the instance is ready.
    Asking(u8),
    Holding(u8),
    /// Waits for the instance to be gone.
    Watching,
}

struct Keeper {
    clients: Vec<(UnixStream, Standing)>,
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
    let Commission { recipe, keep_warm, is_taken, owner } = serde_json::from_slice(&line)?;
    let owner = owner.and_then(|owner| Pid::from_raw(i32::try_from(owner).ok()?));
    let owner = owner.and_then(|owner| rustix::process::pidfd_open(owner, PidfdFlags::empty()).ok());
    // A folder that is not locked has lost its keeper.
    let presence = File::open(".")?;
    presence.lock_shared()?;
    let (mut log, listener) =
        (File::options().create(true).append(true).open(LOG)?, UnixListener::bind(SOCKET)?);
    let _ = first.write_all(&[GRANTED]);

    let clients = vec![(first, Standing::Holding(if is_taken { TAKE } else { SHARE }))];
    let mut keeper = Keeper { clients, children: Vec::new(), is_ready: false, is_retired: false, owner };
    let started = recipe.programs.iter().try_for_each(|program| keeper.start(program, &recipe, &log));
    if let Err(error) = started.and_then(|()| keeper.lend(&listener, keep_warm)) {
        let _ = writeln!(log, "{error}");
    }
    drop(listener);
    keeper.take_down(&recipe);
    recipe.leftovers.iter().chain([&folder]).for_each(|folder| remove(folder));
    Ok(())
}

/// Becomes a program that the kernel kills when the keeper has gone.
pub(crate) fn become_tied(arguments: &[OsString]) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let (program, arguments) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    Err(naming(program, Command::new(program).args(arguments).exec()))
}

impl Keeper {
    fn start(&mut self, program: &Program, recipe: &Recipe, log: &File) -> io::Result<()> {
        let since = Instant::now();
        while let Some(path) = program.awaits.as_ref().filter(|path| !path.exists()) {
            if since.elapsed() > AWAIT_TIMEOUT || self.ready(&[], Some(Duration::from_millis(2))).is_none() {
                return Err(io::Error::other(format!("{} did not appear", path.display())));
            }
        }
        let tie = program.is_tied.then(|| ["/proc/self/exe", "tied"].map(OsString::from));
        let words: Vec<_> = tie.into_iter().flatten().chain(program.arguments.iter().cloned()).collect();
        self.children.push(spawn(&words, recipe, Some(log))?);
        Ok(())
    }

    /// Returns when the instance is to end.
    fn lend(&mut self, listener: &UnixListener, keep_warm: Duration) -> io::Result<()> {
        let mut last_used = Instant::now();
        loop {
            let is_held = self.clients.iter().any(|(_, standing)| matches!(standing, Standing::Holding(_)));
            let left = keep_warm.saturating_sub(last_used.elapsed());
            if !is_held && (left.is_zero() || self.is_retired || !self.is_ready) {
                return Ok(());
            }
            // Only now, so that the last holder sees its connection close when the instance is gone.
            self.clients.retain(|(_, standing)| *standing != Standing::Watching);
            let clients = self.clients.iter().map(|(client, _)| client.as_fd());
            let awaited: Vec<_> =
                clients.chain(self.owner.as_ref().map(AsFd::as_fd)).chain([listener.as_fd()]).collect();
            let Some(ready) = self.ready(&awaited, (!is_held).then_some(left)) else { return Ok(()) };
            if is_held {
                last_used = Instant::now();
            }
            self.is_retired |= self.owner.take_if(|_| ready.get(self.clients.len()) == Some(&true)).is_some();
            for ((client, standing), _) in
                self.clients.iter_mut().zip(&ready).filter(|(_, is_ready)| **is_ready)
            {
                let mut word = [0];
                match (client.read(&mut word).unwrap_or(0), word) {
                    (1, [END]) => return Ok(()),
                    (1, [READY]) => self.is_ready = true,
                    (1, [RETIRE]) => self.is_retired = true,
                    (1, [wish @ (SHARE | TAKE)]) => *standing = Standing::Asking(wish),
                    (1, [LEAVE]) => *standing = Standing::Watching,
                    _ => {
                        self.is_retired |= matches!(standing, Standing::Holding(_));
                        *standing = Standing::Watching;
                    }
                }
            }
            self.answer();
            if ready.last() == Some(&true) {
                self.clients.push((listener.accept()?.0, Standing::Silent));
            }
        }
    }

    fn answer(&mut self) {
        let held = |(_, standing): &(_, Standing)| {
            if let Standing::Holding(how) = standing { Some(*how) } else { None }
        };
        let mut held = self.clients.iter().find_map(held);
        for (client, standing) in self.clients.iter_mut().filter(|_| self.is_ready) {
            let Standing::Asking(wish) = *standing else { continue };
            let is_free = !self.is_retired && held.is_none_or(|held| held == SHARE && wish == SHARE);
            *standing = Standing::Watching;
            if is_free && client.write_all(&[GRANTED]).is_ok() {
                (*standing, held) = (Standing::Holding(wish), Some(wish));
            }
        }
    }

    /// Which of `awaited` are readable, or `None` if a program has ended.
    fn ready(&self, awaited: &[BorrowedFd<'_>], patience: Option<Duration>) -> Option<Vec<bool>> {
        let all = awaited.iter().copied().chain(self.children.iter().map(|(_, exit)| exit.as_fd()));
        let mut ready = readable(all, patience);
        (!ready.split_off(awaited.len()).contains(&true)).then_some(ready)
    }

    fn take_down(&mut self, recipe: &Recipe) {
        // Those who wait for a lease can make another instance meanwhile.
        self.clients.retain(|(_, standing)| !matches!(standing, Standing::Asking(_)));
        let farewell = [&[ENDING][..], &log_tail(Path::new(LOG))].concat();
        self.clients.iter_mut().for_each(|(client, _)| drop(client.write_all(&farewell)));
        self.children.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
        let endings: Vec<bool> =
            self.children.drain(..).rev().map(|child| finish(child, recipe.grace)).collect();
        for words in recipe.cleanup.iter().filter(|_| endings.contains(&false)) {
            let _ = spawn(words, recipe, None).map(|child| finish(child, CLEANUP_TIMEOUT));
        }
    }
}

/// Also returns a descriptor that becomes readable when the program ends.
fn spawn(words: &[OsString], recipe: &Recipe, log: Option<&File>) -> io::Result<(Child, OwnedFd)> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let output = || log.map_or(Ok(Stdio::null()), |log| log.try_clone().map(Stdio::from));
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(recipe.environment.iter().cloned()).process_group(0);
    command.stdin(Stdio::piped()).stdout(output()?).stderr(output()?);
    let mut child = command.spawn().map_err(|error| naming(program, error))?;
    let exit = rustix::process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
    let exit = exit.inspect_err(|_| drop(child.kill()))?;
    Ok((child, exit))
}

/// Whether the program ends by itself, with success. Otherwise its group is killed.
fn finish((mut child, exit): (Child, OwnedFd), patience: Duration) -> bool {
    if readable([exit.as_fd()].into_iter(), Some(patience)) != [true] {
        let _ = (rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL), child.kill());
    }
    child.wait().is_ok_and(|status| status.success())
}

fn readable<'a>(descriptors: impl Iterator<Item = BorrowedFd<'a>>, patience: Option<Duration>) -> Vec<bool> {
    let mut polled: Vec<_> = descriptors.map(|one| PollFd::from_borrowed_fd(one, PollFlags::IN)).collect();
    let patience = patience.and_then(|time| Timespec::try_from(time).ok());
    let _ = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, patience.as_ref()));
    polled.iter().map(|polled| !polled.revents().is_empty()).collect()
}

fn naming(program: &OsStr, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start {}: {error}", program.display()))
}
