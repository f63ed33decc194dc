//! Sockets in the sandbox's network namespace, for a process that must stay outside it.
//!
//! A socket keeps the namespace that it was made in. So a small child enters the namespace and makes blank
//! sockets on request; everything else is done to them out here.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Mutex;

use hexward_protocol::unix;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::lock;

/// Starts this program as that child.
pub(crate) const HELPER_FLAG: &str = "--make-sockets";
const TCP4: u8 = b'4';
const TCP6: u8 = b'6';
const DIAGNOSTICS: u8 = b'd';

pub(crate) struct Namespace {
    /// An ancestor of all the command's processes.
    pub pid: u32,
    user: OwnedFd,
    net: OwnedFd,
    helper: Mutex<Option<Helper>>,
}

struct Helper {
    child: Child,
    channel: UnixStream,
}

impl Namespace {
    pub fn new(pid: u32, user: OwnedFd, net: OwnedFd) -> Self {
        Self { pid, user, net, helper: Mutex::new(None) }
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.tcp(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    }

    /// Connects to a server on the session's loopback.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let attempt = async |address: SocketAddr| self.tcp(address)?.connect(address).await;
        let stream = match attempt((Ipv4Addr::LOCALHOST, port).into()).await {
            Ok(stream) => stream,
            Err(error) => attempt((Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| error)?,
        };
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// A netlink socket that answers questions about the namespace's sockets.
    pub fn diagnostics(&self) -> io::Result<OwnedFd> {
        self.socket(DIAGNOSTICS)
    }

    pub fn close(&self) {
        *lock(&self.helper) = None;
    }

    fn tcp(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        Ok(TcpSocket::from_std_stream(self.socket(if address.is_ipv4() { TCP4 } else { TCP6 })?.into()))
    }

    /// Blocks, for as long as one system call takes in the child.
    fn socket(&self, kind: u8) -> io::Result<OwnedFd> {
        let mut helper = lock(&self.helper);
        let channel = match &*helper {
            Some(helper) => helper.channel.as_fd(),
            None => helper.insert(Helper::start(self.user.as_fd(), self.net.as_fd())?).channel.as_fd(),
        };
        unix::send(channel, &[kind], &[])?;
        let mut made = Vec::new();
        unix::receive(channel, &mut [0], &mut made)?;
        made.pop().ok_or_else(|| io::Error::other("no socket could be made in the sandbox's network"))
    }
}

impl Helper {
    fn start(user: BorrowedFd<'_>, net: BorrowedFd<'_>) -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        unix::send(channel.as_fd(), &[0], &[user, net])?;
        let child = hexward_env::program::HostProgram::current()?
            .command()
            .arg0("hexward-proxy")
            .arg(HELPER_FLAG)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self { child, channel })
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The child's side: enters the namespaces that arrive on `channel`, and makes sockets until that closes.
pub(crate) fn make_sockets(channel: BorrowedFd<'_>) -> io::Result<()> {
    let mut namespaces = Vec::new();
    unix::receive(channel, &mut [0], &mut namespaces)?;
    for (namespace, kind) in namespaces.iter().zip([LinkNameSpaceType::User, LinkNameSpaceType::Network]) {
        move_into_link_name_space(namespace.as_fd(), Some(kind))?;
    }
    let mut request = [0];
    while namespaces.len() == 2 && unix::receive(channel, &mut request, &mut Vec::new())? > 0 {
        let (family, kind, protocol) = match request {
            [TCP4] => (AddressFamily::INET, SocketType::STREAM, None),
            [TCP6] => (AddressFamily::INET6, SocketType::STREAM, None),
            _ => (AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::SOCK_DIAG)),
        };
        let made = socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, protocol).ok();
        unix::send(channel, &request, made.as_ref().map(AsFd::as_fd).as_slice())?;
    }
    Ok(())
}
