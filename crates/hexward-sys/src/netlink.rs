//! Setting a loopback up, and asking about TCP sockets. The `netlink-packet` crates write and read the messages.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkDeserializable, NetlinkHeader, NetlinkMessage,
    NetlinkPayload, NetlinkSerializable,
};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags, SocketType};

const INDEX_OF_LOOPBACK: u32 = 1;

/// The loopback of this process's network namespace.
pub struct Loopback(OwnedFd);

impl Loopback {
    /// Opens a routing socket.
    pub fn open() -> io::Result<Self> {
        Ok(Self(net::socket_with(net::AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?))
    }

    /// Brings it up.
    pub fn set_up(&self) -> io::Result<()> {
        let mut link = LinkMessage::default();
        link.header.index = INDEX_OF_LOOPBACK;
        (link.header.flags, link.header.change_mask) = (LinkFlags::Up, LinkFlags::Up);
        self.change(RouteNetlinkMessage::SetLink(link))
    }

    /// Gives it another name.
    pub fn rename(&self, name: &str) -> io::Result<()> {
        let mut link = LinkMessage::default();
        link.header.index = INDEX_OF_LOOPBACK;
        link.attributes.push(LinkAttribute::IfName(name.into()));
        self.change(RouteNetlinkMessage::SetLink(link))
    }

    /// Gives it a further address. With only 127.0.0.1 or ::1, the C library takes the machine to lack that family.
    pub fn add_address(&self, address: IpAddr, prefix_length: u8) -> io::Result<()> {
        let mut message = AddressMessage::default();
        message.header.index = INDEX_OF_LOOPBACK;
        message.header.family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        message.header.prefix_len = prefix_length;
        message.attributes.push(AddressAttribute::Local(address));
        self.change(RouteNetlinkMessage::NewAddress(message))
    }

    /// Makes every IPv4 address local. So a listener can stand at any listed one, and a connection to any other
    /// is refused with a reset, which can be seen and explained. No packet has anywhere else to go.
    pub fn take_all_addresses(&self) -> io::Result<()> {
        let mut route = RouteMessage::default();
        (route.header.address_family, route.header.table) = (AddressFamily::Inet, libc::RT_TABLE_LOCAL);
        (route.header.protocol, route.header.scope) = (RouteProtocol::Static, RouteScope::Host);
        route.header.kind = RouteType::Local;
        route.attributes = vec![
            RouteAttribute::Oif(INDEX_OF_LOOPBACK),
            RouteAttribute::PrefSource(RouteAddress::Inet(Ipv4Addr::LOCALHOST)),
        ];
        self.change(RouteNetlinkMessage::NewRoute(route))
    }

    /// A change that has been made before is no error.
    fn change(&self, message: RouteNetlinkMessage) -> io::Result<()> {
        send(self.0.as_fd(), message, NLM_F_ACK | NLM_F_CREATE)?;
        // Only an acknowledgement is read, so the far larger parser of routing messages need not be linked.
        match receive::<SockDiagMessage>(self.0.as_fd())? {
            NetlinkPayload::Error(answer) if [0, -libc::EEXIST].contains(&answer.raw_code()) => Ok(()),
            NetlinkPayload::Error(answer) => Err(answer.to_io()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// The inode of the TCP socket that is connected from `source` to `destination`, asked over a `SOCK_DIAG` socket.
pub fn inode_of_connection(socket: BorrowedFd, source: SocketAddr, destination: SocketAddr) -> Option<u32> {
    let request = InetRequest {
        family: if source.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 } as u8,
        protocol: libc::IPPROTO_TCP as u8,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_port: source.port(),
            destination_port: destination.port(),
            source_address: source.ip(),
            destination_address: destination.ip(),
            interface_id: 0,
            // Stands for "any".
            cookie: [0xff; 8],
        },
    };
    send(socket, SockDiagMessage::InetRequest(request), 0).ok()?;
    match receive(socket).ok()? {
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) => {
            Some(found.header.inode).filter(|inode| *inode != 0)
        }
        _ => None,
    }
}

/// From the notice that a TCP socket was destroyed: its destination, if it got at most a reset and never had its
/// SYN acknowledged.
pub fn refused_destination(notice: &[u8]) -> Option<SocketAddr> {
    // `tcp_info` grows with the kernel, and the crate reads only one as long as its own. So the two fields are
    // read where they have always been.
    const SEGMENTS_IN: usize = 140;
    const BYTES_ACKED: usize = 120;
    let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(socket)) =
        NetlinkMessage::deserialize(notice).ok()?.payload
    else {
        return None;
    };
    let info =
        socket.nlas.iter().find_map(|nla| if let Nla::TcpInfo(info) = nla { Some(info) } else { None })?;
    let segments = u32::from_ne_bytes(*info.get(SEGMENTS_IN..)?.first_chunk()?);
    let acknowledged = u64::from_ne_bytes(*info.get(BYTES_ACKED..)?.first_chunk()?);
    let SocketId { destination_address, destination_port, .. } = socket.header.socket_id;
    (destination_port != 0 && segments <= 1 && acknowledged == 0)
        .then_some((destination_address, destination_port).into())
}

fn send(socket: BorrowedFd, message: impl NetlinkSerializable, flags: u16) -> io::Result<()> {
    let mut message = NetlinkMessage::new(NetlinkHeader::default(), NetlinkPayload::InnerMessage(message));
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    net::send(socket, &bytes, SendFlags::empty())?;
    Ok(())
}

fn receive<T: NetlinkDeserializable>(socket: BorrowedFd) -> io::Result<NetlinkPayload<T>> {
    let mut bytes = [0; 2048];
    let (length, _) = net::recv(socket, &mut bytes, RecvFlags::empty())?;
    let answer = NetlinkMessage::deserialize(bytes.get(..length).unwrap_or_default());
    Ok(answer.map_err(|error| io::Error::other(error.to_string()))?.payload)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_is_found_by_its_two_ends() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        let socket =
            net::socket(net::AddressFamily::NETLINK, SocketType::DGRAM, Some(net::netlink::SOCK_DIAG))
                .unwrap();
        let found =
            inode_of_connection(socket.as_fd(), client.local_addr().unwrap(), client.peer_addr().unwrap());
        assert_eq!(found.map(u64::from), Some(rustix::fs::fstat(&client).unwrap().st_ino));
    }
}
