//! Finds the session's warm container or VM, or has a monitor start one.
//!
//! Each instance has a folder in hexward's state. A session has a link to each of its own, named by the back end
//! and by a fingerprint of the walls.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use hexward_core::call::SessionId;
use hexward_env::files::make_private_folder;
use hexward_env::program::HostProgram;
use hexward_env::{Places, Sha256};
use hexward_protocol::guest::VERSION;
use hexward_protocol::guest::monitor::{self, InstanceSpec, MonitorSpec};
use hexward_protocol::unix::{encode, short_path};
use hexward_sys::process::peer_of;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::SandboxError;
use crate::job::Job;
use crate::quota::Claim;

/// How long a removal is waited for. The monitor goes on regardless.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);
/// A folder without a monitor may be one whose monitor is about to start.
const ORPHANED_AFTER: Duration = Duration::from_secs(600);

/// What a command needs of an instance.
pub(crate) struct Instance<'a> {
    job: &'a Job<'a>,
    name: String,
    keep_warm: Duration,
}

impl<'a> Instance<'a> {
    /// `fingerprint` changes whenever an instance that was made for one job will not do for the next.
    pub fn of(job: &'a Job<'a>, backend: &str, fingerprint: &[u8], keep_warm: Duration) -> Self {
        let digest = Sha256::digest([&VERSION.to_be_bytes(), fingerprint].concat());
        Self { job, name: format!("{backend}-{}", hex::encode(digest)), keep_warm }
    }

    /// `instance_spec` is called for a cold start only, with the instance's empty folder.
    pub fn lease(
        &self,
        instance_spec: impl FnOnce(&Path) -> Result<InstanceSpec, SandboxError>,
    ) -> Result<Lease, SandboxError> {
        let is_taken = self.job.network.guest().is_some_and(|gateway| gateway.is_privileged);
        if self.job.is_only_command || self.keep_warm.is_zero() {
            return self.monitor_spec(instance_spec, Duration::ZERO, is_taken);
        }
        let links = links(self.job.places, self.job.host_env.session());
        let link = links.join(&self.name);
        loop {
            let lock = lock(&links).map_err(SandboxError::at("find the session's sandbox"))?;
            let Some((folder, mut line)) = dial(&link) else {
                tell_all(&links, monitor::RETIRE);
                let lease = self.monitor_spec(instance_spec, self.keep_warm, is_taken)?;
                std::os::unix::fs::symlink(&lease.folder, &link)
                    .map_err(SandboxError::at("note the session's sandbox"))?;
                return Ok(lease);
            };
            self.job
                .quota
                .zip(peer_of(line.as_fd()))
                .into_iter()
                .for_each(|(quota, monitor)| quota.use_machine(monitor));
            // The answer waits for the instance to boot.
            drop(lock);
            let request = if is_taken { monitor::TAKE } else { monitor::SHARE };
            if line.write_all(&[request]).is_ok() && is_granted(&mut line) {
                return Ok(Lease { folder, line, monitor: None });
            }
            if dial(&link).is_some() {
                // It is in use by a command with other rights.
                return self.monitor_spec(instance_spec, Duration::ZERO, is_taken);
            }
        }
    }

    fn monitor_spec(
        &self,
        instance_spec: impl FnOnce(&Path) -> Result<InstanceSpec, SandboxError>,
        keep_warm: Duration,
        is_taken: bool,
    ) -> Result<Lease, SandboxError> {
        let (program, all) =
            (self.job.host_env.sibling(super::AGENT)?, self.job.places.state_dir().join("guests"));
        clear_orphans(&all);
        // Held until the new monitor can be counted.
        let _counting =
            self.job.quota.map(|_| lock(&all)).transpose().map_err(SandboxError::at("count the machines"))?;
        let others = self.job.quota.map_or(Ok(0), |quota| make_room(&all, quota))?;
        let adopt = |monitor| self.job.quota.map_or(Ok(()), |quota| quota.adopt_machine(monitor, others + 1));
        let number = getrandom::u64().map_err(SandboxError::failed)?;
        let folder = all.join(format!("{:012x}", number >> 16));
        make_private_folder(&folder).map_err(SandboxError::at("make a folder for the sandbox"))?;
        // A program that lives on has its sessions to itself. `hexward run` and the hooks come and go.
        let owner = (!self.job.host_env.is_own_program).then(std::process::id);
        let started = instance_spec(&folder).and_then(|instance_spec| {
            start_monitor(
                &program,
                &folder,
                &MonitorSpec { instance_spec, keep_warm, is_taken, owner },
                adopt,
            )
            .map_err(SandboxError::at(&format!("start {}", program.path().display())))
        });
        let (line, monitor) = started.inspect_err(|_| monitor::remove(&folder))?;
        Ok(Lease { folder, line, monitor: Some(monitor) })
    }
}

/// The use of an instance. If nothing keeps that warm, dropping this returns when it has been removed.
pub(crate) struct Lease {
    folder: PathBuf,
    line: UnixStream,
    monitor: Option<Child>,
}

impl Lease {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the instance was started for this lease. Nobody else gets it before [`Self::ready`].
    pub fn is_fresh(&self) -> bool {
        self.monitor.is_some()
    }

    pub fn ready(&self) {
        let _ = (&self.line).write_all(&[monitor::READY]);
    }

    /// No further command gets the instance.
    pub fn retire(&self) {
        let _ = (&self.line).write_all(&[monitor::RETIRE]);
    }

    /// Whether the instance is ending, or does so within `max_wait`.
    pub fn ends_within(&self, max_wait: Duration) -> bool {
        let max_wait = Timespec::try_from(max_wait).unwrap_or_default();
        rustix::event::poll(&mut [PollFd::new(&self.line, PollFlags::IN)], Some(&max_wait)) == Ok(1)
    }

    /// Ends the instance for all its users and waits until it is gone. Returns what its programs last wrote.
    pub fn destroy(&self) -> String {
        let _ = (&self.line).write_all(&[monitor::END]);
        let said = read_until_closed(&self.line);
        last_words(&String::from_utf8_lossy(said.get(1..).unwrap_or_default()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.line.write_all(&[monitor::LEAVE]);
        read_until_closed(&self.line);
        // It must not be left a zombie in a program that lives on.
        if let Some(mut monitor) = self.monitor.take() {
            drop(std::thread::Builder::new().spawn(move || monitor.wait()));
        }
    }
}

/// Removes the session's instances, of every back end.
pub(crate) fn end_session(places: &Places, session: &SessionId) {
    tell_all(&links(places, session), monitor::END).iter().for_each(|line| drop(read_until_closed(line)));
}

fn links(places: &Places, session: &SessionId) -> PathBuf {
    places.session_dir(session).join("guests")
}

/// Unlocks expressly, because a process that was forked meanwhile may still have the descriptor.
pub(super) struct Lock(pub(super) File);

impl Lock {
    pub(super) fn on(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn lock(folder: &Path) -> io::Result<Lock> {
    make_private_folder(folder)?;
    Lock::on(File::open(folder)?)
}

fn dial(link: &Path) -> Option<(PathBuf, UnixStream)> {
    let folder = fs::read_link(link).ok()?;
    connect(&folder).map(|line| (folder, line))
}

fn connect(folder: &Path) -> Option<UnixStream> {
    let (_folder, socket) = short_path(&folder.join(monitor::SOCKET)).ok()?;
    UnixStream::connect(socket).ok()
}

/// Ends idle instances until the tenant may have another. Returns how many are left.
fn make_room(all: &Path, quota: &Claim) -> Result<usize, SandboxError> {
    let folders = fs::read_dir(all).into_iter().flatten().flatten();
    let mut lines: Vec<UnixStream> = folders.filter_map(|entry| connect(&entry.path())).collect();
    while quota.limits().machines.is_some_and(|most| lines.len() as u64 >= most.get()) {
        let idle = lines
            .iter()
            .position(|line| peer_of(line.as_fd()).is_some_and(|monitor| !quota.is_machine_busy(monitor)));
        let mut line = lines.swap_remove(idle.ok_or_else(|| quota.refuse_machine())?);
        let _ = line.write_all(&[monitor::RETIRE]);
        read_until_closed(&line);
    }
    Ok(lines.len())
}

/// Says one word to each monitor of a session, and forgets those that have gone.
fn tell_all(links: &Path, word: u8) -> Vec<UnixStream> {
    let tell = |link: PathBuf| {
        let line = dial(&link).and_then(|(_, mut line)| line.write_all(&[word]).ok().map(|()| line));
        // A retired instance may still be busy at the session's end, but must not be found by its name.
        let _ = match (&line, fs::read_link(&link)) {
            (Some(_), Ok(folder)) => fs::rename(&link, links.join(folder.file_name()?)),
            _ => fs::remove_file(&link),
        };
        line
    };
    let all: Vec<PathBuf> =
        fs::read_dir(links).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    all.into_iter().filter_map(tell).collect()
}

/// The end of a log, where the cause is, on one line.
fn last_words(log: &str) -> String {
    let words = log.split_whitespace().collect::<Vec<_>>().join(" ");
    let backwards = hexward_core::text::shortened(&words.chars().rev().collect::<String>(), 600).into_owned();
    hexward_core::text::printable(&backwards.chars().rev().collect::<String>()).to_string()
}

fn is_granted(line: &mut UnixStream) -> bool {
    let mut answer = [0];
    line.read_exact(&mut answer).is_ok() && answer == [monitor::GRANTED]
}

/// All that a monitor says until it closes the connection.
fn read_until_closed(mut line: &UnixStream) -> Vec<u8> {
    let mut said = Vec::new();
    let _ = line.set_read_timeout(Some(REMOVAL_TIMEOUT)).and_then(|()| line.read_to_end(&mut said));
    said
}

/// `adopt` gets the monitor's id before that starts anything.
fn start_monitor(
    program: &HostProgram,
    folder: &Path,
    monitor_spec: &MonitorSpec,
    adopt: impl FnOnce(u32) -> io::Result<()>,
) -> io::Result<(UnixStream, Child)> {
    let (mut line, theirs) = UnixStream::pair()?;
    let mut monitor = program
        .command()
        .arg0(super::AGENT)
        .arg("keep")
        .current_dir(folder)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    if let Err(error) = adopt(monitor.id()) {
        let _ = (monitor.kill(), monitor.wait());
        return Err(error);
    }
    if line.write_all(&encode(monitor_spec)?).is_ok() && is_granted(&mut line) {
        return Ok((line, monitor));
    }
    drop(line);
    Err(io::Error::other(format!("it ended at once ({}); install hexward again", monitor.wait()?)))
}

/// Removes the folders that killed monitors have left.
fn clear_orphans(all: &Path) {
    for entry in fs::read_dir(all).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(ORPHANED_AFTER)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            monitor::remove(&entry.path());
        }
    }
}
