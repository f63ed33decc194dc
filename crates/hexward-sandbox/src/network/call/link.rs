//! A supervisor's connection to the session's `hexward-proxy`, which it starts if there is none.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use hexward_env::program::HostProgram;
use hexward_env::{Places, files};
use hexward_protocol::proxy::{Order, Report, Terms};
use hexward_protocol::unix;
use hexward_protocol::unix::Inbox;

use crate::members::Lock;

/// A proxy that is just exiting closes the connection; the next try starts another.
const TRIES: usize = 5;

pub(super) struct Origin {
    pub places: Places,
    /// The session's folder, unless the command is alone.
    pub folder: Option<PathBuf>,
}

pub(super) struct Link {
    origin: Origin,
    opening: Order,
    stream: Option<UnixStream>,
    inbox: Inbox,
    started: Option<Child>,
}

impl Link {
    pub fn new(origin: Origin, terms: Terms) -> Self {
        Self {
            origin,
            opening: Order::Open(Box::new(terms)),
            stream: None,
            inbox: Inbox::default(),
            started: None,
        }
    }

    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.stream.as_ref().map(AsFd::as_fd)
    }

    /// Connects and states the terms. Returns the session's authority, if they need it.
    pub fn open(&mut self, notices: &mut Vec<String>) -> io::Result<Option<String>> {
        for _ in 0..TRIES {
            self.close(false);
            self.stream = Some(self.connect()?);
            let mut troubles = Vec::new();
            let mut answer = self.send(&self.opening, &[]).and_then(|()| self.wait());
            while let Ok(Report::Trouble(trouble)) = answer {
                troubles.push(trouble);
                answer = self.wait();
            }
            match answer {
                Ok(Report::Ready { authority }) => {
                    notices.extend(troubles);
                    return Ok(authority);
                }
                Ok(_) => return Err(io::Error::other(troubles.join("; "))),
                Err(_) => {}
            }
        }
        Err(io::Error::other("it keeps ending at once; install hexward again"))
    }

    pub fn send(&self, order: &Order, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        unix::send(self.socket().ok_or(io::ErrorKind::NotConnected)?, &unix::encode(order)?, descriptors)
    }

    /// Reads once; it blocks unless the socket is readable.
    pub fn fill(&mut self) -> io::Result<()> {
        self.inbox.fill(self.stream.as_ref().ok_or(io::ErrorKind::NotConnected)?.as_fd())
    }

    /// The next report that has been read.
    pub fn take(&mut self) -> io::Result<Option<Report>> {
        self.inbox.take()
    }

    pub fn wait(&mut self) -> io::Result<Report> {
        loop {
            match self.take()? {
                Some(report) => return Ok(report),
                None => self.fill()?,
            }
        }
    }

    /// Hangs up, which ends the command's access. If the proxy is `exiting`, waits until it has.
    pub fn close(&mut self, exiting: bool) {
        if let Some(stream) = self.stream.take() {
            let _ = stream.shutdown(std::net::Shutdown::Both);
        }
        self.inbox = Inbox::default();
        match self.started.take() {
            Some(mut child) if exiting => drop(child.wait()),
            // It serves other commands still, and must not be left a zombie in a program that lives on.
            Some(mut child) => drop(std::thread::Builder::new().spawn(move || child.wait())),
            None => {}
        }
    }

    fn connect(&mut self) -> io::Result<UnixStream> {
        let Some(folder) = self.origin.folder.clone() else {
            let (ours, theirs) = UnixStream::pair()?;
            self.start(theirs.into(), None)?;
            return Ok(ours);
        };
        files::make_private_folder(&folder)?;
        let _lock = Lock::take(File::create(folder.join("host.lock"))?)?;
        let socket = folder.join("host.sock");
        let (_folder, short) = unix::short_path(&socket)?;
        UnixStream::connect(&short).or_else(|_| {
            let _ = fs::remove_file(&socket);
            let listener = UnixListener::bind(&short)?;
            // First, so that the process finds a connection to outlive even if this one is killed now.
            let stream = UnixStream::connect(&short)?;
            self.start(listener.into(), Some(&socket))?;
            Ok(stream)
        })
    }

    fn start(&mut self, socket: OwnedFd, path: Option<&Path>) -> io::Result<()> {
        let mut command = HostProgram::own("hexward-proxy", &self.origin.places)?.command();
        command.args(path);
        // A group of its own, so that Ctrl-C reaches the command and leaves it a network to clean up with.
        command.stdin(socket).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        self.started = Some(command.spawn()?);
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close(false);
    }
}
