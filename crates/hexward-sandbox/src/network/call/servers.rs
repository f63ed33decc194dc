//! Notices the ports on which a command listens, and keeps track of those that a person has exposed.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use hexward_env::files;
use hexward_protocol::unix;
use hexward_sys::process::{descendants, has_tcp_socket, sockets_of};

use super::refusals;
use crate::network::servers::{self, Server};
use crate::network::{Network, credential};

/// The pause between looks grows from the first to the second, so that a short command pays for none.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(2));
/// From here up the kernel picks the ports, as for a test's server. Nobody would open one in a browser.
const EPHEMERAL: u16 = 32768;

/// What a session's commands leave for each other about their servers: a file for each port and fact.
#[derive(Clone, Default)]
pub(super) struct Notes(Option<PathBuf>);

impl Notes {
    /// `session` is the session's folder, unless the command is alone.
    pub fn of(session: Option<&Path>) -> Self {
        Self(session.map(|session| session.join("servers")))
    }

    /// The host's port that a person has chosen for this one.
    pub fn exposed_as(&self, port: u16) -> Option<u16> {
        files::read_text(&self.0.as_ref()?.join(format!("{port}.exposed")))?.parse().ok()
    }

    /// Takes the hints that background jobs have left. Their own standard error may have no reader any more.
    pub fn take_hints(&self) -> Vec<String> {
        let notes = self.0.iter().flat_map(fs::read_dir).flatten().flatten();
        let port = |note: fs::DirEntry| {
            let port = note.file_name().to_str()?.strip_suffix(".untold")?.parse().ok()?;
            fs::remove_file(note.path()).ok().map(|()| port)
        };
        notes.filter_map(port).map(hint).collect()
    }

    fn set(&self, port: u16, fact: &str, content: Option<&str>) {
        let Some(folder) = &self.0 else { return };
        let file = folder.join(format!("{port}.{fact}"));
        // Without the note, a later command only knows less.
        let _ = match content {
            Some(content) => files::make_private_folder(folder).and_then(|()| fs::write(file, content)),
            None => fs::remove_file(file),
        };
    }
}

fn hint(port: u16) -> String {
    format!(
        "a server listens on port {port} in the sandbox, where only the session's commands reach it. \
         To open it in a browser, run `hexward expose {port}`; that needs a person's yes."
    )
}

/// What a look has found to do.
pub(super) enum News {
    Hint(String),
    /// A person has exposed this port before, as that one.
    Expose(u16, u16),
}

pub(super) struct Servers {
    /// All but the port.
    template: Server,
    folder: PathBuf,
    notes: Notes,
    /// Open by the settings.
    configured: Vec<u16>,
    due: Instant,
    pause: Duration,
    /// The inodes of the session's listening sockets, and the ports of this command's.
    sockets: BTreeSet<u64>,
    ports: BTreeSet<u16>,
    attended: BTreeSet<u16>,
    /// For each exposed port, the host's.
    pub exposed: BTreeMap<u16, u16>,
    offer: Option<UnixListener>,
}

impl Servers {
    pub fn new(network: &Network, notes: Notes) -> Self {
        let template = Server {
            port: 0,
            exposed_as: None,
            session: network.session.id().as_str().into(),
            project: network.places.worktree().to_string_lossy().into(),
            supervisor: PathBuf::new(),
        };
        Self {
            template,
            folder: servers::folder(&network.places),
            notes,
            configured: network.config.expose.clone(),
            due: Instant::now() + PAUSES.0,
            pause: PAUSES.0,
            sockets: BTreeSet::new(),
            ports: BTreeSet::new(),
            attended: BTreeSet::new(),
            exposed: BTreeMap::new(),
            offer: None,
        }
    }

    pub fn until_due(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// Readable when `hexward expose` has come.
    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.offer.as_ref().map(AsFd::as_fd)
    }

    pub fn accept(&self) -> Option<UnixStream> {
        Some(self.offer.as_ref()?.accept().ok()?.0)
    }

    /// `ancestor` is that of all the command's processes.
    pub fn look(&mut self, ancestor: u32) -> Vec<News> {
        self.pause = (self.pause + self.pause / 16).min(PAUSES.1);
        self.due = Instant::now() + self.pause;
        let (processes, before) = (descendants(ancestor), self.ports.clone());
        // The kernel takes many milliseconds for a table, and most commands have no socket to find in it.
        let with_socket = processes.iter().rev().filter(|pid| has_tcp_socket(**pid));
        let mut tables = with_socket.map(|pid| refusals::listening(&pid.to_string()));
        let listening = tables.find_map(Result::ok).unwrap_or_default();
        let sockets = listening.iter().map(|(_, inode)| *inode).collect();
        if self.sockets != sockets {
            let own: BTreeSet<u64> = processes.into_iter().flat_map(sockets_of).collect();
            self.ports =
                listening.iter().filter(|(_, inode)| own.contains(inode)).map(|(port, _)| *port).collect();
            self.sockets = sockets;
        }
        if self.offer.is_none() && !self.ports.is_empty() {
            self.offer = self.bind().ok();
        }
        let mut news = Vec::new();
        for &port in self.ports.iter().filter(|port| !self.configured.contains(port)) {
            match self.notes.exposed_as(port) {
                Some(outer) if self.attended.insert(port) => news.push(News::Expose(port, outer)),
                // One that is there only for a moment is a test's.
                None if port < EPHEMERAL && before.contains(&port) && self.attended.insert(port) => {
                    self.notes.set(port, "untold", Some(""));
                    news.push(News::Hint(hint(port)));
                }
                _ => {}
            }
        }
        news
    }

    pub fn list(&self) -> Vec<Server> {
        let ports: BTreeSet<u16> = self.ports.iter().chain(self.exposed.keys()).copied().collect();
        let exposed_as =
            |port| self.configured.contains(&port).then_some(port).or(self.exposed.get(&port).copied());
        ports
            .into_iter()
            .map(|port| Server { port, exposed_as: exposed_as(port), ..self.template.clone() })
            .collect()
    }

    /// The port is open as `outer` now, or closed. So it will be when the server is started again.
    pub fn note_exposed(&mut self, port: u16, outer: Option<u16>) {
        self.exposed.remove(&port);
        self.exposed.extend(outer.map(|outer| (port, outer)));
        self.attended.insert(port);
        self.notes.set(port, "untold", None);
        self.notes.set(port, "exposed", outer.map(|outer| outer.to_string()).as_deref());
    }

    fn bind(&mut self) -> io::Result<UnixListener> {
        files::make_private_folder(&self.folder)?;
        self.template.supervisor =
            self.folder.join(hex::encode(credential::random::<8>().map_err(io::Error::other)?));
        let (_folder, short) = unix::short_path(&self.template.supervisor)?;
        let listener = UnixListener::bind(short)?;
        listener.set_nonblocking(true).map(|()| listener)
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.attended.iter().for_each(|port| self.notes.set(*port, "untold", None));
        if self.offer.is_some() {
            let _ = fs::remove_file(&self.template.supervisor);
        }
    }
}
