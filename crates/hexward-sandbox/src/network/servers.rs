//! The servers that sandboxed commands run, as `hexward expose` finds and opens them.
//!
//! A supervisor whose command listens on a port offers a socket in hexward's state, where no command reaches.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hexward_env::Places;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A supervisor that is suspended, or waits for a person, does not answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A port on which a sandboxed command listens.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Server {
    /// The port in the sandbox.
    pub port: u16,
    /// The port of this machine that leads to it, if one does.
    pub exposed_as: Option<u16>,
    /// The command's session.
    pub session: String,
    /// Its project.
    pub project: String,
    #[serde(skip)]
    pub(super) supervisor: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// Answered with the command's [`Server`]s.
    List,
    /// Opens a port as this one of the host, or closes it. Answered with why not, if not.
    Expose(u16, Option<u16>),
}

impl Server {
    /// Those of all the user's sessions.
    pub fn all(places: &Places) -> Vec<Self> {
        let sockets =
            std::fs::read_dir(folder(places)).into_iter().flatten().flatten().map(|entry| entry.path());
        let of = |supervisor: PathBuf| {
            let listed: io::Result<Vec<Self>> = ask(&supervisor, &Question::List);
            if listed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
                let _ = std::fs::remove_file(&supervisor);
            }
            listed.into_iter().flatten().map(move |server| Self { supervisor: supervisor.clone(), ..server })
        };
        let mut servers: Vec<Self> = sockets.flat_map(of).collect();
        servers.sort_by(|one, other| (one.port, &one.session).cmp(&(other.port, &other.session)));
        servers
    }

    /// Opens it on this port of the machine's loopback, or with `None` closes it, for the rest of its session.
    pub fn expose_as(&self, port: Option<u16>) -> io::Result<()> {
        let fault: Option<String> = ask(&self.supervisor, &Question::Expose(self.port, port))?;
        fault.map_or(Ok(()), |fault| Err(io::Error::other(fault)))
    }
}

pub(super) fn folder(places: &Places) -> PathBuf {
    super::allowed::folder(places).join("servers")
}

fn ask<T: DeserializeOwned>(supervisor: &Path, question: &Question) -> io::Result<T> {
    #[cfg(target_os = "linux")]
    let (_folder, supervisor) = hexward_protocol::unix::short_path(supervisor)?;
    let stream = UnixStream::connect(supervisor)?;
    send(&stream, question)?;
    receive(&stream)
}

pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

pub(super) fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
