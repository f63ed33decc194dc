//! The `bubblewrap` back end: starts bwrap, and does from outside what bwrap has no option for.
//!
//! ```text
//! supervisor ── hexward-init (`launch`) ─┬─ bwrap ── hexward-init (`inside`, pid 1) ── command
//!                                        └─ a copy that enters the namespaces (`complete`)
//! ```
//!
//! The first process has no capability. It sends its namespaces out over its standard output, and waits there until
//! the sandbox is complete.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use hexward_protocol::init::mounts::Entry;
use hexward_protocol::init::{
    Bwrap, Channel, Fault, Incoming, ListenerSpec, PATH_IN_BWRAP, Report, Setup, Step, Word,
};
use hexward_sys::{mount, process};
use rustix::fs::{CWD, MemfdFlags};
use rustix::io::{Errno, FdFlags};
use rustix::mount::MountAttrFlags;
use rustix::process::WaitOptions;

use crate::setup::{self, ControlGroups};
use crate::{first_process, mounts, namespaces, network};

/// Makes the program the first process of a sandbox that bwrap has made.
pub(crate) const INSIDE_FLAG: &str = "--inside-bwrap";

/// The host's own, which bwrap mounts one by one.
const DEVICES: [&CStr; 7] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty", c"/dev/console"];

/// Returns when bwrap has ended.
pub(crate) fn launch(
    supervisor: &Channel,
    mut setup: Setup,
    bwrap: &Bwrap,
    mut descriptors: Incoming,
) -> Result<(), Fault> {
    let groups = ControlGroups::of(&setup, &mut descriptors)?;
    let listeners = setup::listeners(&mut setup, &mut descriptors)?;
    let has_joined = setup::join_session(&setup, &mut descriptors)?;
    if !bwrap.shares_terminal {
        rustix::process::setsid().map_err(Step::Streams.failed())?;
    }
    let (mut child, first, mut errors) = match spawn(bwrap, descriptors) {
        Ok(spawned) => spawned,
        Err(error) => {
            supervisor.notify(&Report::BwrapFailed(format!("it cannot be executed: {error}")), &[]);
            return Ok(());
        }
    };
    match first.receive::<bool>().and_then(|(_, sent)| sent.try_into().ok()) {
        Some(sandbox) => {
            if in_copy(supervisor, || complete(sandbox, has_joined, listeners, &setup.mounts)) {
                first.notify(&true, &[]);
            }
        }
        None => {
            let mut said = String::new();
            let _ = errors.rewind().and_then(|()| errors.take(1000).read_to_string(&mut said));
            supervisor.notify(&Report::BwrapFailed(said.trim().trim_start_matches("bwrap: ").into()), &[]);
        }
    }
    drop(first);
    let _ = child.wait();
    groups.remove();
    Ok(())
}

/// Also returns the channel to the first process, and the file that takes bwrap's complaints.
fn spawn(bwrap: &Bwrap, mut descriptors: Incoming) -> io::Result<(Child, Channel, File)> {
    let (mut text, mut inherited) = (Vec::new(), Vec::new());
    for word in &bwrap.options {
        match word {
            Word::Text(word) => text.extend(word.as_bytes()),
            Word::Descriptor(slot) => {
                let descriptor = descriptors.take(*slot)?;
                rustix::io::fcntl_setfd(&descriptor, FdFlags::empty())?;
                text.extend(descriptor.as_raw_fd().to_string().bytes());
                inherited.push(descriptor);
            }
        }
        text.push(0);
    }
    let mut options = File::from(rustix::fs::memfd_create(c"options", MemfdFlags::empty())?);
    options.write_all(&text).and_then(|()| options.rewind())?;
    let errors = File::from(rustix::fs::memfd_create(c"errors", MemfdFlags::CLOEXEC)?);
    let (first, theirs) = Channel::pair()?;
    #[expect(clippy::disallowed_methods, reason = "the supervisor found it as a `HostProgram`")]
    let child = Command::new(&bwrap.program)
        .arg0("bwrap")
        .args(["--args", &options.as_raw_fd().to_string(), "--", PATH_IN_BWRAP, INSIDE_FLAG])
        .env_clear()
        .stdout(OwnedFd::from(theirs))
        .stderr(errors.try_clone()?)
        .spawn()?;
    Ok((child, first, errors))
}

/// Runs `work` in a copy, since a process cannot leave a user namespace again. Says whether it succeeded.
fn in_copy(supervisor: &Channel, work: impl FnOnce() -> Result<(), Fault>) -> bool {
    let report = |fault: &Fault| supervisor.notify(&Report::Failed(*fault), &[]);
    let copy = process::fork_alone(|| work().inspect_err(report).is_err().into());
    let ended = copy.and_then(|copy| rustix::process::waitpid(Some(copy), WaitOptions::empty()));
    let ended = ended.map_err(Step::Limits.failed()).inspect_err(report);
    matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0))
}

/// The steps that follow bwrap's own.
fn complete(
    [network, mount_namespace]: [OwnedFd; 2],
    has_joined: bool,
    listeners: Option<(ListenerSpec, OwnedFd)>,
    covers: &[Entry],
) -> Result<(), Fault> {
    if !has_joined {
        let owner = hexward_sys::owner_of_namespace(network.as_fd());
        owner
            .and_then(|user| namespaces::join_network(&user, &network))
            .map_err(Step::Namespaces.failed())?;
    }
    // While the host's /proc is there to name the namespaces.
    if let Some((spec, socket)) = listeners {
        network::open_listeners(&spec, !has_joined, socket).map_err(Step::Network.failed())?;
    }
    namespaces::join_mounts(&mount_namespace).map_err(Step::Root.failed())?;
    let root = mounts::locate(CWD, c"/").map_err(Step::Root.failed())?;
    mounts::fill(root.as_fd(), covers)?;
    // Last, because the covers are made in the root.
    seal().map_err(Step::Root.failed())
}

/// Root owns the host's devices and `/proc/sys`, and needs no capability to change them. bwrap's own `--remount-ro`
/// would make the devices unusable.
fn seal() -> Result<(), Errno> {
    for path in [c"/", c"/proc", c"/dev"].into_iter().chain(DEVICES) {
        match mounts::locate(CWD, path) {
            Err(Errno::NOENT) => {}
            found => mount::restrict(found?.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY, path == c"/proc")?,
        }
    }
    Ok(())
}

/// The first process, in bwrap's sandbox.
pub(crate) fn inside(supervisor: &Channel) -> io::Result<()> {
    let outside = Channel::from(io::stdout().as_fd().try_clone_to_owned()?);
    outside.send(&true, &[namespaces::own("net")?.as_fd(), namespaces::own("mnt")?.as_fd()])?;
    outside.receive::<bool>().ok_or_else(|| io::Error::other("the sandbox was not completed"))?;
    first_process::run(supervisor, mounts::locate(CWD, c"/").map_err(Step::Root.failed()), false);
    Ok(())
}
