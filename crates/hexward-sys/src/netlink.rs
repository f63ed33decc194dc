//! Setting a loopback up, and asking about TCP sockets. The `netlink-packet` crates write and read the messages.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage,
    NetlinkPayload, NetlinkSerializable,
};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags, SocketType};

const INDEX_OF_LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();

/// A routing message, as in rtnetlink(7). The crate that has types for these adds a twentieth to the install's time.
struct Change {
    kind: u16,
    header: Vec<u8>,
    attributes: Vec<DefaultNla>,
}

impl NetlinkSerializable for Change {
    fn message_type(&self) -> u16 {
        self.kind
    }

    fn buffer_len(&self) -> usize {
        self.header.len() + self.attributes.as_slice().buffer_len()
    }

    fn serialize(&self, buffer: &mut [u8]) {
        let (header, attributes) = buffer.split_at_mut(self.header.len());
        header.copy_from_slice(&self.header);
        self.attributes.as_slice().emit(attributes);
    }
}

/// The loopback of this process's network namespace.
pub struct Loopback(OwnedFd);

impl Loopback {
    /// Opens a routing socket.
    pub fn open() -> io::Result<Self> {
        Ok(Self(net::socket_with(net::AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?))
    }

    /// Brings it up.
    pub fn set_up(&self) -> io::Result<()> {
        self.set_link(libc::IFF_UP, Vec::new())
    }

    /// Gives it another name.
    pub fn rename(&self, name: &str) -> io::Result<()> {
        self.set_link(0, vec![DefaultNla::new(libc::IFLA_IFNAME, [name.as_bytes(), b"\0"].concat())])
    }

    fn set_link(&self, flags: i32, attributes: Vec<DefaultNla>) -> io::Result<()> {
        let (family_and_type, flags, changed_flags) = ([0; 4], flags.to_ne_bytes(), flags.to_ne_bytes());
        let header = [family_and_type, INDEX_OF_LOOPBACK, flags, changed_flags].concat();
        self.change(Change { kind: libc::RTM_SETLINK, header, attributes })
    }

    /// Gives it a further address. With only 127.0.0.1 or ::1, the C library takes the machine to lack that family.
    pub fn add_address(&self, address: IpAddr, prefix_length: u8) -> io::Result<()> {
        let (family, octets) = match address {
            IpAddr::V4(address) => (libc::AF_INET, address.octets().into()),
            IpAddr::V6(address) => (libc::AF_INET6, address.octets().into()),
        };
        let header = [[family as u8, prefix_length, 0, libc::RT_SCOPE_UNIVERSE], INDEX_OF_LOOPBACK].concat();
        let attributes = vec![DefaultNla::new(libc::IFA_LOCAL, octets)];
        self.change(Change { kind: libc::RTM_NEWADDR, header, attributes })
    }

    /// Makes every IPv4 address local. So a listener can stand at any listed one, and a connection to any other
    /// is refused with a reset, which can be seen and explained. No packet has anywhere else to go.
    pub fn take_all_addresses(&self) -> io::Result<()> {
        let (any_destination, flags) = ([libc::AF_INET as u8, 0, 0, 0], [0; 4]);
        let local = [libc::RT_TABLE_LOCAL, libc::RTPROT_STATIC, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
        let attributes = vec![
            DefaultNla::new(libc::RTA_OIF, INDEX_OF_LOOPBACK.into()),
            DefaultNla::new(libc::RTA_PREFSRC, Ipv4Addr::LOCALHOST.octets().into()),
        ];
        let header = [any_destination, local, flags].concat();
        self.change(Change { kind: libc::RTM_NEWROUTE, header, attributes })
    }

    /// A change that has been made before is no error.
    fn change(&self, change: Change) -> io::Result<()> {
        send(self.0.as_fd(), change, NLM_F_ACK | NLM_F_CREATE)?;
        match receive(self.0.as_fd())? {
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

fn receive(socket: BorrowedFd) -> io::Result<NetlinkPayload<SockDiagMessage>> {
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
