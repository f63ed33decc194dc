//! The thread that attends to a running command's network.
//!
//! Until the command touches one of its sockets, this is all that there is: no proxy runs.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};

use hexward_protocol::proxy::{Order, Report};
use rustix::event::{PollFd, PollFlags, poll};

use super::link::Link;
use super::listeners::{Reach, Sockets};
use super::loopback::Membership;
use super::reporter::ConsoleReporter;

const MAX_RESTARTS: u8 = 3;

/// A running command's network. Its grants and stand-ins end when this is finished or dropped.
#[derive(Default)]
pub(crate) struct LiveNetwork {
    /// With the socket that stops it.
    thread: Option<(JoinHandle<()>, UnixStream)>,
}

impl LiveNetwork {
    pub(super) fn start(
        pid: u32,
        sockets: Sockets,
        membership: Option<Membership>,
        link: Link,
        reporter: ConsoleReporter,
    ) -> io::Result<Self> {
        let (stop, stopped) = UnixStream::pair()?;
        let mut watch = Watch { _membership: membership, pid, sockets, link, reporter };
        if watch.link.socket().is_some() {
            watch.hand_over()?;
        }
        let thread = thread::Builder::new().name("network".into()).spawn(move || {
            if let Err(error) = watch.run(&stopped) {
                watch
                    .reporter
                    .tell(&format!("the sandbox's network is closed for the rest of this command: {error}"));
            }
            let _ = stopped.shutdown(Shutdown::Both);
        })?;
        Ok(Self { thread: Some((thread, stop)) })
    }

    /// Returns when everything has been reported and recorded. The sockets are closed meanwhile.
    pub(crate) fn finish(&self) {
        if let Some((_, stop)) = &self.thread {
            let _ = stop.shutdown(Shutdown::Write).and_then(|()| io::copy(&mut &*stop, &mut io::sink()));
        }
    }
}

impl Drop for LiveNetwork {
    fn drop(&mut self) {
        if let Some((thread, stop)) = self.thread.take() {
            let _ = stop.shutdown(Shutdown::Both);
            let _ = thread.join();
        }
    }
}

struct Watch {
    /// First, so that it goes before the namespaces in `sockets`.
    _membership: Option<Membership>,
    pid: u32,
    sockets: Sockets,
    link: Link,
    reporter: ConsoleReporter,
}

impl Watch {
    fn run(&mut self, stopped: &UnixStream) -> io::Result<()> {
        let mut restarts = MAX_RESTARTS;
        loop {
            let [stop, reports, is_contacted] = self.wait(stopped)?;
            // A host that kills another command's process tree may take the shared host process with it.
            let lost = reports && self.link.fill().is_err();
            if lost {
                restarts =
                    restarts.checked_sub(1).ok_or_else(|| io::Error::other("its proxy keeps ending"))?;
                self.reporter
                    .tell("the sandbox's proxy ended and is started again; open connections are lost.");
            }
            if is_contacted || lost {
                let mut notices = Vec::new();
                self.link.open(&mut notices)?;
                notices.iter().for_each(|notice| self.reporter.tell(notice));
                self.hand_over()?;
            }
            for address in self.sockets.refused() {
                if !self.reporter.refused_directly(address)? && self.link.socket().is_some() {
                    self.link.send(&Order::Refused(address), &[])?;
                }
            }
            if stop {
                return self.finish();
            }
            while let Some(report) = self.link.take()? {
                match report {
                    Report::Ask(endpoint) => {
                        let allowed = self.reporter.ask(&endpoint)?;
                        self.link.send(&Order::Answer { endpoint, allowed }, &[])?;
                    }
                    report => self.reporter.report(report)?,
                }
            }
        }
    }

    /// Whether it is time to stop, whether reports have come, and whether a listener has been touched.
    fn wait(&self, stopped: &UnixStream) -> io::Result<[bool; 3]> {
        let listeners = self
            .sockets
            .listeners
            .iter()
            .filter(|_| self.link.socket().is_none())
            .map(|(_, socket)| socket.as_fd());
        let groups: [Vec<BorrowedFd<'_>>; 4] = [
            vec![stopped.as_fd()],
            self.link.socket().into_iter().collect(),
            listeners.collect(),
            self.sockets.watcher.iter().map(AsFd::as_fd).collect(),
        ];
        let mut polled: Vec<_> =
            groups.iter().flatten().map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        let mut ready = polled.iter().map(|polled| !polled.revents().is_empty());
        let [stop, reports, is_contacted, _] = groups
            .each_ref()
            .map(|group| ready.by_ref().take(group.len()).filter(|&ready| ready).count() > 0);
        Ok([stop, reports, is_contacted])
    }

    fn hand_over(&self) -> io::Result<()> {
        let (listeners, mut descriptors): (Vec<_>, Vec<_>) =
            self.sockets.listeners.iter().map(|(kind, socket)| (*kind, socket.as_fd())).unzip();
        if let Reach::Namespaces { user, net } = &self.sockets.reach {
            descriptors.extend([user.as_fd(), net.as_fd()]);
        }
        self.link.send(&Order::Listeners { pid: self.pid, listeners }, &descriptors)
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.link.socket().is_none() {
            return Ok(());
        }
        // First, so that no other command's connection can queue here once the host process has let go.
        self.sockets.listeners.clear();
        self.link.send(&Order::Finish, &[])?;
        loop {
            match self.link.wait()? {
                Report::Finished { last } => {
                    self.link.close(last);
                    return Ok(());
                }
                report => self.reporter.report(report)?,
            }
        }
    }
}
