//! The command's own process, from its start inside the new root to `execve`. Nothing here allocates.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd};

use hexward_sys::landlock::Ruleset;
use hexward_sys::seccomp;
use hexward_sys::signal::Signals;
use rustix::fs::{Access, FileType};
use rustix::io::{Errno, Result};
use rustix::process::Rlimit;
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::wire::{Fault, Line, Message, Step};
use super::{Launch, mounts};

pub(super) fn main(launch: &Launch, line: &Line, root: BorrowedFd) -> i32 {
    let fault = match confine(launch, line, root) {
        Ok(program) => Step::Program.failed()(execute(launch, program)),
        Err(fault) => fault,
    };
    line.send(Message::Failed(fault), &[]);
    127
}

fn confine<'a>(launch: &'a Launch, line: &Line, root: BorrowedFd) -> std::result::Result<&'a CStr, Fault> {
    connect_streams(launch).map_err(Step::Streams.failed())?;
    apply_limits(launch).map_err(Step::Limits.failed())?;
    drop_privileges(launch).map_err(Step::Privileges.failed())?;
    // Without capabilities from here on, so that these see what the command will see.
    rustix::process::chdir(&launch.folder).map_err(Step::Folder.failed())?;
    let program = find_program(launch).map_err(Step::Program.failed())?;
    apply_landlock(launch, root).map_err(Step::Landlock.failed())?;
    // Last, because nobody answers the listener until it has been sent.
    if launch.filter.has_listener() {
        let listener = seccomp::install_with_listener(launch.filter.program());
        line.send(Message::Confined, &[root, listener.map_err(Step::Listener.failed())?.as_fd()]);
    } else {
        seccomp::install(launch.filter.program()).map_err(Step::Filter.failed())?;
        line.send(Message::Confined, &[root]);
    }
    Ok(program)
}

fn connect_streams(launch: &Launch) -> Result<()> {
    let [input, output, errors] = launch.streams;
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(output)?;
    rustix::stdio::dup2_stderr(errors)?;
    if !launch.shares_terminal {
        rustix::process::setsid()?;
    }
    Ok(())
}

fn apply_limits(launch: &Launch) -> Result<()> {
    for group in launch.control_groups {
        rustix::io::write(&group.members, b"0")?;
    }
    for (resource, wanted) in &launch.limits {
        let ceiling = rustix::process::getrlimit(*resource).maximum.unwrap_or(u64::MAX);
        let lowered = |limit: Option<u64>| limit.map(|limit| limit.min(ceiling));
        let limit = Rlimit { current: lowered(wanted.current), maximum: lowered(wanted.maximum) };
        rustix::process::setrlimit(*resource, limit)?;
    }
    Ok(())
}

pub(super) fn renounce_capabilities() -> Result<()> {
    // Otherwise root would get every capability back from `execve`.
    let never_again = CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED;
    rustix::thread::set_capabilities_secure_bits(never_again)?;
    for bit in 0..64 {
        match rustix::thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    Ok(())
}

fn drop_privileges(launch: &Launch) -> Result<()> {
    if !launch.has_renounced {
        renounce_capabilities()?;
    }
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    rustix::thread::set_no_new_privs(true)
}

fn find_program<'a>(launch: &'a Launch) -> Result<&'a CStr> {
    let mut cause = Errno::NOENT;
    for candidate in &launch.program_candidates {
        let Ok(found) = rustix::fs::stat(candidate) else { continue };
        if FileType::from_raw_mode(found.st_mode).is_file()
            && rustix::fs::access(candidate, Access::EXEC_OK).is_ok()
        {
            return Ok(candidate);
        }
        cause = Errno::ACCESS;
    }
    Err(cause)
}

fn apply_landlock(launch: &Launch, root: BorrowedFd) -> Result<()> {
    let Some(rights) = &launch.rights else { return Ok(()) };
    let ruleset = Ruleset::new(rights.withheld, rights.scopes)?;
    for (path, given) in &rights.given {
        match mounts::locate(root, path) {
            Err(Errno::NOENT) => {}
            found => ruleset.allow(found?.as_fd(), *given)?,
        }
    }
    for (stream, given) in launch.streams.iter().zip(rights.streams) {
        // So that `> /dev/stdout` works. Pipes and sockets take no rule, and need none.
        let _ = ruleset.allow(*stream, given);
    }
    ruleset.enforce()
}

fn execute(launch: &Launch, program: &CStr) -> Errno {
    Signals::NONE.become_mask();
    match launch.image.execute(program) {
        // As shells do, take a text file without `#!` for a script.
        Errno::NOEXEC => launch.image_as_script.execute(c"/bin/sh"),
        cause => cause,
    }
}
