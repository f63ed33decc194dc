//! What `exec` runs in the gateway's container: it joins its standard streams to the gateway's socket.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use hexward_protocol::pod::{GATEWAY_SOCKET, SILENCE};

pub(crate) fn bridge() -> io::Result<()> {
    let gateway = super::patiently(SILENCE, || UnixStream::connect(GATEWAY_SOCKET))?;
    let (inward, output) = (gateway.try_clone()?, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    std::thread::Builder::new().spawn(move || {
        let _ = copy(io::stdin(), &inward);
        inward.shutdown(Shutdown::Write)
    })?;
    copy(&gateway, output)
}

/// `io::copy` would splice, which holds a pipe's lock while it waits.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut piece = vec![0; 64 << 10];
    loop {
        match from.read(&mut piece)? {
            0 => return Ok(()),
            length => to.write_all(piece.get(..length).unwrap_or_default())?,
        }
    }
}
