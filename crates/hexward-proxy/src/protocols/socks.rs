//! SOCKS5 (RFC 1928): `CONNECT` only, without authentication.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hexward_core::net::{Endpoint, HostName};
use hexward_protocol::proxy::NetworkOutcome;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::call::Caller;
use crate::stream::Stream;

pub(crate) const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;

#[derive(Clone, Copy)]
enum Reply {
    Succeeded = 0,
    NotAllowed = 2,
    HostUnreachable = 4,
    UnknownCommand = 7,
    BadAddress = 8,
}

pub(crate) async fn serve(caller: Caller, mut client: impl Stream) -> io::Result<()> {
    let Some(asked) = read_request(&mut client).await? else { return Ok(()) };
    // A client that resolved the name itself holds one of the resolver's addresses.
    let named = caller.call.names.name_at(asked.host()).map(|name| Endpoint::new(name, asked.port()));
    let endpoint = named.unwrap_or(asked);
    match caller.connect(&endpoint, "socks5").await {
        Ok(upstream) => {
            reply(&mut client, Reply::Succeeded).await?;
            super::carry(caller, endpoint, Box::new(client), upstream).await
        }
        Err(NetworkOutcome::Unreachable { .. }) => reply(&mut client, Reply::HostUnreachable).await,
        Err(_) => reply(&mut client, Reply::NotAllowed).await,
    }
}

/// Holds a SOCKS5 handshake up to where the client wants to go. `None` if the client has been turned away.
pub async fn read_request(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> io::Result<Option<Endpoint>> {
    client.read_u8().await?;
    if !read_with_length(client).await?.contains(&NO_AUTHENTICATION) {
        return client.write_all(&[VERSION, NO_METHOD]).await.map(|()| None);
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let [_, command, _, address_type] = client.read_u32().await?.to_be_bytes();
    let host = match address_type {
        1 => Some(IpAddr::from(Ipv4Addr::from(client.read_u32().await?)).into()),
        3 => String::from_utf8(read_with_length(client).await?)
            .ok()
            .and_then(|name| HostName::parse(&name).ok()),
        4 => Some(IpAddr::from(Ipv6Addr::from(client.read_u128().await?)).into()),
        _ => return reply(client, Reply::BadAddress).await.map(|()| None),
    };
    let port = client.read_u16().await?;
    let refusal = match host {
        Some(host) if command == CONNECT => return Ok(Some(Endpoint::new(host, port))),
        Some(_) => Reply::UnknownCommand,
        None => Reply::BadAddress,
    };
    reply(client, refusal).await.map(|()| None)
}

async fn read_with_length(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn reply(client: &mut (impl AsyncWrite + Unpin), reply: Reply) -> io::Result<()> {
    client.write_all(&[VERSION, reply as u8, 0, 1, 0, 0, 0, 0, 0, 0]).await
}
