//! The command's own process, from its start inside the new root to `execve`.

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use hexward_protocol::init::{Channel, CommandSpec, Fault, Filter, Incoming, Report, Rights, Slot, Step};
use hexward_sys::landlock::Ruleset;
use hexward_sys::process::Image;
use hexward_sys::signal::Signals;
use hexward_sys::{privileges, seccomp};
use rustix::fs::{Access, FileType};
use rustix::io::Errno;
use rustix::stdio;

use crate::mounts;

/// Returns an exit status only if the command cannot start.
pub(crate) fn start(supervisor: &Channel, spec: CommandSpec, descriptors: Incoming, root: OwnedFd) -> i32 {
    let Err(fault) = confine_and_execute(supervisor, spec, descriptors, root.as_fd());
    supervisor.notify(&Report::Failed(fault), &[]);
    127
}

fn confine_and_execute(
    supervisor: &Channel,
    spec: CommandSpec,
    mut descriptors: Incoming,
    root: BorrowedFd,
) -> Result<Infallible, Fault> {
    let shell = [c"sh", c"-c", c"exec \"$0\" \"$@\""].map(CString::from);
    let as_script = Image::new([shell.as_slice(), &spec.arguments].concat(), spec.environment.clone());
    let image = Image::new(spec.arguments, spec.environment);

    connect_streams(spec.streams, &mut descriptors).map_err(Step::Streams.failed())?;
    if !spec.shares_terminal {
        rustix::process::setsid().map_err(Step::Streams.failed())?;
    }
    join_control_groups(&spec.control_groups, &mut descriptors).map_err(Step::Limits.failed())?;
    privileges::lower_limits(spec.limits.cpu_seconds, spec.limits.data_bytes, spec.limits.processes)
        .map_err(Step::Limits.failed())?;
    privileges::lock_out_root().map_err(Step::Privileges.failed())?;
    privileges::drop_all(None).map_err(Step::Privileges.failed())?;
    // Without capabilities from here on, so that these see what the command will see.
    rustix::process::chdir(&spec.folder).map_err(Step::Folder.failed())?;
    let find = || find_program(&spec.program_candidates).map_err(Step::Program.failed());
    let program = (!spec.awaits_held).then(find).transpose()?;
    if let Some(rights) = &spec.rights {
        apply_landlock(rights, root).map_err(Step::Landlock.failed())?;
    }
    // Last, because nobody answers the listener until it has been sent.
    let listener = install_filter(&spec.filter)?;
    let sent: Vec<BorrowedFd> = [root].into_iter().chain(listener.as_ref().map(AsFd::as_fd)).collect();
    supervisor.send(&Report::Confined, &sent).map_err(Step::Init.failed())?;
    if spec.awaits_held {
        rustix::process::chdir(&spec.folder).map_err(Step::Program.failed())?;
    }
    let program = program.map_or_else(find, Ok)?;
    Err(Step::Program.failed()(execute(program, &image, &as_script)))
}

fn connect_streams([input, output, errors]: [Slot; 3], descriptors: &mut Incoming) -> Result<(), Errno> {
    stdio::dup2_stdin(descriptors.take(input)?)?;
    stdio::dup2_stdout(descriptors.take(output)?)?;
    stdio::dup2_stderr(descriptors.take(errors)?)
}

fn join_control_groups(groups: &[Slot], descriptors: &mut Incoming) -> Result<(), Errno> {
    groups.iter().try_for_each(|members| rustix::io::write(descriptors.take(*members)?, b"0").map(drop))
}

fn find_program(candidates: &[CString]) -> Result<&CStr, Errno> {
    let mut cause = Errno::NOENT;
    for candidate in candidates {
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

fn apply_landlock(rights: &Rights, root: BorrowedFd) -> Result<(), Errno> {
    let ruleset = Ruleset::new(rights.withheld, rights.scopes)?;
    for (path, given) in &rights.given {
        match mounts::locate(root, path) {
            Err(Errno::NOENT) => {}
            found => ruleset.allow(found?.as_fd(), *given)?,
        }
    }
    for (stream, given) in [stdio::stdin(), stdio::stdout(), stdio::stderr()].into_iter().zip(rights.streams)
    {
        // So that `> /dev/stdout` works. Pipes and sockets take no rule, and need none.
        let _ = ruleset.allow(stream, given);
    }
    ruleset.enforce()
}

/// Returns the listener, if the filter has one.
fn install_filter(filter: &Filter) -> Result<Option<OwnedFd>, Fault> {
    let program: Vec<_> =
        filter.program.iter().map(|&(code, jt, jf, k)| libc::sock_filter { code, jt, jf, k }).collect();
    if filter.has_listener {
        seccomp::install_with_listener(&program).map(Some).map_err(Step::Listener.failed())
    } else {
        seccomp::install(&program).map(|()| None).map_err(Step::Filter.failed())
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the command, and it is confined")]
fn execute(program: &CStr, image: &Image, as_script: &Image) -> Errno {
    Signals::NONE.become_mask();
    match image.execute(program) {
        // As shells do, take a text file without `#!` for a script.
        Errno::NOEXEC => as_script.execute(c"/bin/sh"),
        cause => cause,
    }
}
