//! The two named pipes at which one call's proxy and runner meet.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use hexward::{Places, SessionId};
use rustix::fs::{CWD, Mode};

/// The path names them both, and ends in the call's ticket.
pub(super) struct Pipes(pub PathBuf);

impl Pipes {
    pub fn of(places: &Places, session: &SessionId, ticket: &str) -> Self {
        Self(places.session_dir(session).join("handover").join(ticket))
    }

    /// The proxy writes a byte to it.
    pub fn start(&self) -> PathBuf {
        self.0.with_extension("start")
    }

    /// The runner writes the exit status to it, and then any message. The proxy holds a lock on it, by which the
    /// kernel tells the runner who the proxy is and when it has gone.
    pub fn end(&self) -> PathBuf {
        self.0.with_extension("end")
    }

    /// Returns `start` and `end`, each open in both directions so that neither side waits for the other to open it.
    pub fn make(&self) -> io::Result<[File; 2]> {
        self.0.parent().map_or(Ok(()), hexward_env::files::make_private_folder)?;
        let make = |path: PathBuf| {
            rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
            File::options().read(true).write(true).open(path)
        };
        Ok([make(self.start())?, make(self.end())?])
    }

    pub fn remove(&self) {
        let _ = (fs::remove_file(self.start()), fs::remove_file(self.end()));
    }
}
