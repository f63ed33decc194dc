//! Ending a session's commands from another process.
//!
//! Each supervisor holds a named pipe open for reading. A byte that nobody reads wakes them all, and the pipe
//! has no reader left once the last has gone.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hexward_core::call::SessionId;
use hexward_env::Places;
use hexward_env::files::{make_private_folder, remove_tree};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{CWD, FileType, Mode, OFlags};

use crate::SandboxError;

const TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 800_000_000 };

const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

fn end_pipe(places: &Places, session: &SessionId) -> PathBuf {
    places.session_dir(session).join("end")
}

/// A descriptor that becomes readable when the session ends.
pub(super) fn listen_for_end(places: &Places, session: &SessionId) -> std::io::Result<OwnedFd> {
    let end_pipe = end_pipe(places, session);
    make_private_folder(&places.session_dir(session))?;
    // If it exists already, so much the better; any other fault shows in the next step.
    let is_first = rustix::fs::mknodat(CWD, &end_pipe, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).is_ok();
    let pipe = fs::File::from(rustix::fs::open(
        end_pipe,
        OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    pipe.set_modified(SystemTime::now())?;
    if is_first {
        clear_abandoned(places, &places.session_dir(session));
    }
    Ok(pipe.into())
}

/// Nobody ends a session whose host has crashed, or one that was only named to `hexward run`.
fn clear_abandoned(places: &Places, own: &Path) {
    let sessions = own.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    for session in sessions.filter_map(|entry| entry.file_name().to_str()?.parse::<SessionId>().ok()) {
        let end_pipe = end_pipe(places, &session);
        let last_used = fs::metadata(&end_pipe)
            .or_else(|_| fs::metadata(places.session_dir(&session)))
            .and_then(|found| found.modified());
        if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|idle| idle > ABANDONED_AFTER))
            && open_end_pipe(&end_pipe).is_err()
        {
            let _ = remove_leftovers(places, &session);
        }
    }
}

/// Opens the pipe for writing, which fails unless a supervisor listens.
fn open_end_pipe(end_pipe: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(end_pipe, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
}

fn remove_leftovers(places: &Places, session: &SessionId) -> std::io::Result<()> {
    crate::backends::end_session(places, session);
    remove_tree(&places.session_tmp(session)).and_then(|()| remove_tree(&places.session_dir(session)))
}

pub(crate) fn end_session(places: &Places, session: &SessionId) -> Result<(), SandboxError> {
    let end_pipe = end_pipe(places, session);
    let rung = open_end_pipe(&end_pipe);
    // A resumed session makes a new one.
    let _ = fs::remove_file(&end_pipe);
    if let Ok(pipe) = rung
        && rustix::io::write(&pipe, b".").is_ok()
    {
        let _ = rustix::event::poll(&mut [PollFd::new(&pipe, PollFlags::empty())], Some(&TIMEOUT));
    }
    remove_leftovers(places, session).map_err(SandboxError::at("remove the session's temporary files"))
}
