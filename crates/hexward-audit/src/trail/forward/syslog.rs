//! RFC 5424 messages, counted in octets, over TCP (RFC 6587) or TLS (RFC 5425).
//!
//! Syslog has no receipts. So each batch gets a connection of its own, and counts as taken only when the server
//! has read to its end, has closed in good order, and is still there afterwards.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

use hexward_settings::keys::audit::DEFAULT_MESSAGE_BYTES;
use url::Url;

use super::sink::{Receipt, Sink};
use super::tls::Connector;
use super::{Failure, Message, Severity, TIMEOUT, host_name, own_authorities};
use crate::chain::escape_where;
use crate::config::Destination;

/// "log audit".
const FACILITY: u8 = 13;
/// Room for the prefix of a part.
const PART_PREFIX_BYTES: usize = 192;

pub(super) struct Syslog {
    url: Url,
    tls: Option<Connector>,
    host_name: String,
    message_bytes: usize,
}

impl Syslog {
    pub(super) fn new(destination: &Destination) -> Result<Self, Failure> {
        let url = Url::parse(&destination.url)?;
        let tls =
            (url.scheme() == "tls").then(|| Connector::new(own_authorities(destination)?)).transpose()?;
        let message_bytes = destination.max_message_bytes.unwrap_or(DEFAULT_MESSAGE_BYTES);
        Ok(Self { url, tls, host_name: header_field(&host_name(), 255), message_bytes })
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in self.url.socket_addrs(|| Some(if self.tls.is_some() { 6514 } else { 514 }))? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let socket = outcome?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    /// Sends the bytes, and waits until the server has closed its end.
    fn exchange(&self, bytes: &[u8]) -> Result<TcpStream, Failure> {
        let mut socket = self.connect()?;
        let mut answer: Box<dyn Read> = match &self.tls {
            Some(tls) => {
                let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
                Box::new(tls.send(host, socket.try_clone()?, bytes)?)
            }
            None => Box::new(socket.write_all(bytes).and_then(|()| socket.try_clone())?),
        };
        socket.shutdown(Shutdown::Write)?;
        await_close(&mut answer)?;
        Ok(socket)
    }

    /// A record too long for one message goes in parts, each led by `part SESSION SEQ N/OF `.
    fn frame(&self, message: &Message, out: &mut Vec<u8>) -> io::Result<()> {
        let severity = match message.severity() {
            Severity::Error => 3,
            Severity::Warning => 4,
            Severity::Info => 6,
        };
        let (priority, time, topic) =
            (FACILITY * 8 + severity, message.time(), header_field(message.topic(), 32));
        let header = format!("<{priority}>1 {time:.6} {} hexward - {topic} - ", self.host_name);
        // As ASCII it is the same JSON, needs no byte order mark, and can be cut anywhere.
        let text = escape_where(message.json(), |_| true).replace(['\r', '\t'], " ");
        let room = self.message_bytes - header.len();
        if text.len() <= room {
            return write!(out, "{} {header}{text}", header.len() + text.len());
        }
        let ((session, seq), parts) = (message.place(), text.as_bytes().chunks(room - PART_PREFIX_BYTES));
        let (session, count) = (header_field(session, 128), parts.len());
        for (number, part) in (1..).zip(parts) {
            let prefix = format!("{header}part {session} {seq} {number}/{count} ");
            write!(out, "{} {prefix}", prefix.len() + part.len())?;
            out.write_all(part)?;
        }
        Ok(())
    }
}

impl Sink for Syslog {
    fn send(&mut self, batch: &[Message]) -> Result<Receipt, Failure> {
        let mut bytes = Vec::new();
        batch.iter().try_for_each(|message| self.frame(message, &mut bytes))?;
        let socket = self.exchange(&bytes)?;
        // A server that closed because it was stopping refuses this, or has by now reset the first connection.
        self.exchange(b"")?;
        socket.take_error()?.map_or(Ok(Receipt::Taken), |error| Err(error.into()))
    }
}

fn await_close(stream: &mut impl Read) -> io::Result<()> {
    match io::copy(&mut stream.take(64 << 10), &mut io::sink()) {
        Ok(0) => Ok(()),
        Ok(_) => Err(io::Error::other(
            "the server answered, which no syslog server does; check the port and whether it wants tls://",
        )),
        // Many servers close without TLS's own goodbye.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(io::Error::other(
            "the server did not close the connection, so it is not known to have read everything",
        )),
        Err(error) => Err(error),
    }
}

fn header_field(text: &str, limit: usize) -> String {
    let field: String = text.chars().filter(char::is_ascii_graphic).take(limit).collect();
    if field.is_empty() { "-".to_owned() } else { field }
}
