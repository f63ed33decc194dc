//! One command's side of the guest's name server, over UDP and TCP. The host gives the answers.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use hexward_protocol::guest::RESOLVER;
use socket2::Socket;

pub(super) const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(RESOLVER), 53);

const LONGEST_QUERY: usize = 1024;
const MOST_AT_ONCE: usize = 64;
/// Beyond this, the oldest is hung up on.
const MOST_CLIENTS: usize = 256;

type Query = (SocketAddr, Vec<u8>);

pub(super) struct Resolver {
    socket: Option<UdpSocket>,
    clients: VecDeque<Client>,
}

struct Client {
    stream: TcpStream,
    address: SocketAddr,
    received: Vec<u8>,
}

impl Resolver {
    /// A pod may have no UDP.
    pub fn new(socket: io::Result<Socket>) -> io::Result<Self> {
        let socket = match socket {
            Err(error) if error.raw_os_error() == Some(libc::EPROTONOSUPPORT) => None,
            socket => Some(socket?.into()),
        };
        Ok(Self { socket, clients: VecDeque::new() })
    }

    pub fn admit(&mut self, stream: TcpStream) {
        let Ok(address) = stream.set_nonblocking(true).and_then(|()| stream.peer_addr()) else { return };
        let _ = stream.set_nodelay(true);
        self.clients.push_front(Client { stream, address, received: Vec::new() });
        self.clients.truncate(MOST_CLIENTS);
    }

    pub fn awaited(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.socket.iter().map(AsFd::as_fd).chain(self.clients.iter().map(|client| client.stream.as_fd()))
    }

    /// What has come by UDP, which may be another command's.
    pub fn datagrams(&self) -> impl Iterator<Item = Query> {
        let next = || {
            let mut packet = [0; LONGEST_QUERY];
            let (length, from) = self.socket.as_ref()?.recv_from(&mut packet).ok()?;
            Some((from, packet.into_iter().take(length).collect()))
        };
        std::iter::from_fn(next).take(MOST_AT_ONCE)
    }

    /// What has come by TCP.
    pub fn streamed(&mut self) -> Vec<Query> {
        let mut queries = Vec::new();
        self.clients.retain_mut(|client| client.read(&mut queries));
        queries
    }

    pub fn answer(&self, to: SocketAddr, packet: &[u8]) {
        match self.clients.iter().find(|client| client.address == to) {
            Some(client) => {
                drop((&client.stream).write_all(&[&(packet.len() as u16).to_be_bytes(), packet].concat()))
            }
            None => drop(self.socket.as_ref().map(|socket| socket.send_to(packet, to))),
        }
    }
}

impl Client {
    /// Says whether it is to be kept.
    fn read(&mut self, queries: &mut Vec<Query>) -> bool {
        let mut piece = [0; LONGEST_QUERY];
        match self.stream.read(&mut piece) {
            Ok(0) => return false,
            Ok(length) => self.received.extend(piece.iter().take(length)),
            Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
        }
        while let Some((length, rest)) = self.received.split_first_chunk()
            && let Some((packet, rest)) = rest.split_at_checked(u16::from_be_bytes(*length).into())
        {
            queries.push((self.address, packet.into()));
            self.received = rest.into();
        }
        self.received.len() < 2 + LONGEST_QUERY
    }
}
