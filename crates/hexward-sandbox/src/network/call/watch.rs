//! The thread that attends to a running command's network.
//!
//! Until the command touches one of its sockets, this is all that there is: no proxy runs.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};

use hexward_protocol::proxy::{Order, Report};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::link::Link;
use super::listeners::{Reach, Sockets};
use super::reporter::ConsoleReporter;
use super::servers::{News, Servers};
use crate::members::Membership;
use crate::network::servers::{self, Question};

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
        servers: Option<Servers>,
    ) -> io::Result<Self> {
        let (stop, stopped) = UnixStream::pair()?;
        let mut watch = Watch { _membership: membership, pid, sockets, link, reporter, servers };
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
    servers: Option<Servers>,
}

impl Watch {
    fn run(&mut self, stopped: &UnixStream) -> io::Result<()> {
        let mut restarts = MAX_RESTARTS;
        loop {
            let [stop, reports, is_contacted, is_asked] = self.wait(stopped)?;
            // A host that kills another command's process tree may take the shared host process with it.
            let lost = reports && self.link.fill().is_err();
            if lost {
                restarts =
                    restarts.checked_sub(1).ok_or_else(|| io::Error::other("its proxy keeps ending"))?;
                self.reporter
                    .tell("the sandbox's proxy ended and is started again; open connections are lost.");
            }
            if is_contacted || lost {
                self.open_link()?;
            }
            for address in self.sockets.refused() {
                if !self.reporter.refused_directly(address)? && self.link.socket().is_some() {
                    self.link.send(&Order::Refused(address), &[])?;
                }
            }
            if stop {
                return self.finish();
            }
            self.attend_to_servers(is_asked)?;
            while let Some(report) = self.link.take()? {
                self.attend_to(report)?;
            }
        }
    }

    fn open_link(&mut self) -> io::Result<()> {
        let mut notices = Vec::new();
        self.link.open(&mut notices)?;
        notices.iter().for_each(|notice| self.reporter.tell(notice));
        self.hand_over()?;
        let exposed = self.servers.as_ref().map(|servers| servers.exposed.clone()).unwrap_or_default();
        exposed.into_iter().try_for_each(|(port, outer)| self.expose_again(port, outer))
    }

    fn attend_to(&mut self, report: Report) -> io::Result<()> {
        let Report::Ask(endpoint) = report else { return self.reporter.report(report) };
        let allowed = self.reporter.ask(&endpoint)?;
        self.link.send(&Order::Answer { endpoint, allowed }, &[])
    }

    fn attend_to_servers(&mut self, is_asked: bool) -> io::Result<()> {
        let Some(servers) = self.servers.as_mut().filter(|servers| is_asked || servers.until_due().is_zero())
        else {
            return Ok(());
        };
        let client = servers.accept();
        for news in servers.look(self.pid) {
            match news {
                News::Hint(hint) => self.reporter.tell(&hint),
                News::Expose(port, outer) => self.expose_again(port, outer)?,
            }
        }
        let Some(client) = client else { return Ok(()) };
        // A client that has gone is no fault of the command's network.
        let _ = match servers::receive(&client) {
            Ok(Question::List) => servers::send(&client, &self.servers.as_ref().map(Servers::list)),
            Ok(Question::Expose(port, outer)) => servers::send(&client, &self.expose(port, outer)?),
            Err(error) => Err(error),
        };
        Ok(())
    }

    fn expose_again(&mut self, port: u16, outer: u16) -> io::Result<()> {
        self.expose(port, Some(outer))?.iter().for_each(|fault| self.reporter.tell(fault));
        Ok(())
    }

    /// Returns why not, if the host's port cannot be opened.
    fn expose(&mut self, port: u16, outer: Option<u16>) -> io::Result<Option<String>> {
        if self.link.socket().is_none() {
            self.open_link()?;
        }
        self.reporter.expose(port, outer)?;
        self.link.send(&Order::Expose(port, outer), &[])?;
        loop {
            match self.link.wait()? {
                Report::Exposed(None) => break,
                Report::Exposed(Some(fault)) => {
                    return Ok(Some(format!(
                        "port {} of this machine cannot be opened: {fault}. Choose another with `hexward expose {port} --as PORT`",
                        outer.unwrap_or(port)
                    )));
                }
                report => self.attend_to(report)?,
            }
        }
        self.servers.iter_mut().for_each(|servers| servers.note_exposed(port, outer));
        Ok(None)
    }

    /// Whether it is time to stop, reports have come, a listener has been touched, and `hexward expose` asks.
    fn wait(&self, stopped: &UnixStream) -> io::Result<[bool; 4]> {
        let listeners = self
            .sockets
            .listeners
            .iter()
            .filter(|_| self.link.socket().is_none())
            .map(|(_, socket)| socket.as_fd());
        let groups: [Vec<BorrowedFd<'_>>; 5] = [
            vec![stopped.as_fd()],
            self.link.socket().into_iter().collect(),
            listeners.collect(),
            self.servers.iter().filter_map(Servers::socket).collect(),
            self.sockets.watcher.iter().map(AsFd::as_fd).collect(),
        ];
        let mut polled: Vec<_> =
            groups.iter().flatten().map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        let timeout = self.servers.as_ref().and_then(|servers| Timespec::try_from(servers.until_due()).ok());
        rustix::io::retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
        let mut ready = polled.iter().map(|polled| !polled.revents().is_empty());
        let [stop, reports, is_contacted, is_asked, _] = groups
            .each_ref()
            .map(|group| ready.by_ref().take(group.len()).filter(|&ready| ready).count() > 0);
        Ok([stop, reports, is_contacted, is_asked])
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
