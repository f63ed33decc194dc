//! Which session a subagent belongs to. Copilot tells its hooks only its parent, and its shells nothing at all.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hexward::{Places, SessionId};
use hexward_env::files::Draft;

/// A folder in hexward's state. Each file holds a session's name, and lasts until that session ends.
pub(super) struct Subagents(PathBuf);

impl Subagents {
    pub fn of(places: &Places) -> Self {
        Self(places.state_dir().join("copilot-subagents"))
    }

    pub fn add_agent(&self, agent: &str, session: &SessionId) -> io::Result<()> {
        self.add(agent.as_bytes(), session)
    }

    pub fn session_of_agent(&self, agent: &str) -> Option<SessionId> {
        session_in(&self.0.join(hexward_env::sha256(agent.as_bytes())))
    }

    /// Notes that one of the session's subagents is about to run this command in this folder.
    pub fn add_command(&self, command: &str, cwd: &Path, session: &SessionId) -> io::Result<()> {
        self.add(&key(command, cwd), session)
    }

    pub fn session_of_command(&self, command: &str, cwd: &Path) -> Option<SessionId> {
        session_in(&self.0.join(hexward_env::sha256(key(command, cwd))))
    }

    pub fn forget(&self, session: &SessionId) {
        for file in fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if session_in(&file).as_ref() == Some(session) {
                let _ = fs::remove_file(file);
            }
        }
    }

    fn add(&self, key: &[u8], session: &SessionId) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        Draft::of(&self.0.join(hexward_env::sha256(key)), 0o600)?.commit_with(session.as_str().as_bytes())
    }
}

fn key(command: &str, cwd: &Path) -> Vec<u8> {
    [cwd.as_os_str().as_encoded_bytes(), b"\0", command.as_bytes()].concat()
}

fn session_in(file: &Path) -> Option<SessionId> {
    fs::read_to_string(file).ok()?.parse().ok()
}
