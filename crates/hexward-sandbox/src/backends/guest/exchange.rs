//! Bounds on the time that a guest may take over its files.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// For each step of an exchange.
const TIMEOUT: Duration = Duration::from_secs(120);
/// For all of an exchange, so that a guest cannot hold hexward by sending a byte now and then.
const LONGEST_EXCHANGE: Duration = Duration::from_secs(15 * 60);

/// A connection on which nothing waits for ever.
pub(crate) struct Exchange {
    connection: UnixStream,
    since: Instant,
}

impl Exchange {
    pub(crate) fn on(connection: UnixStream) -> io::Result<Self> {
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self { connection, since: Instant::now() })
    }

    fn step<T>(&mut self, step: impl FnOnce(&mut UnixStream) -> io::Result<T>) -> io::Result<T> {
        let late = || io::Error::other("the guest takes too long");
        if self.since.elapsed() > LONGEST_EXCHANGE {
            return Err(late());
        }
        step(&mut self.connection)
            .map_err(|error| if error.kind() == io::ErrorKind::WouldBlock { late() } else { error })
    }
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.step(|connection| connection.read(buffer))
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A guest that has gone must not raise SIGPIPE in the program that embeds hexward.
        self.step(|connection| Ok(rustix::net::send(connection, bytes, rustix::net::SendFlags::NOSIGNAL)?))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
