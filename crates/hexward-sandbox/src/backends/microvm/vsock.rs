//! Reaching a port of the guest through the Unix socket that the launcher offers.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use hexward_protocol::guest::monitor;
use hexward_protocol::vm::{LISTENING, scan};
use rustix::fs::OFlags;

use crate::backends::guest::Lease;

/// For a boot under emulation on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(120);
/// How much of the console is searched for the guest's word that it listens.
const LONGEST_BOOT_LOG: u64 = 1 << 20;
const LONGEST_ANSWER: usize = "OK 4294967295\n".len();

/// Waits until the guest has booted, and then asks once.
///
/// Trying again and again would not do: vhost-device-vsock stops for good if a request comes while the guest's
/// driver starts, and crashes if it must answer one that was given up.
pub(super) fn dial(socket: &Path, port: u32, machine: &Lease) -> io::Result<UnixStream> {
    let (since, log) = (Instant::now(), machine.folder().join(monitor::LOG));
    while !has_booted(&log) {
        if machine.ends_within((since.elapsed() / 100).max(Duration::from_millis(2))) {
            return Err(io::Error::other("the machine has ended"));
        }
        if since.elapsed() > TIMEOUT {
            return Err(io::Error::other("the machine does not boot"));
        }
    }
    let connection = request(socket, port).and_then(|line| await_answer(&line).map(|()| line));
    connection.map_err(|error| io::Error::other(format!("the machine does not answer ({error})")))
}

fn has_booted(log: &Path) -> bool {
    let mut said = Vec::new();
    let _ = File::open(log).and_then(|log| log.take(LONGEST_BOOT_LOG).read_to_end(&mut said));
    memchr::memmem::find(&said, LISTENING.as_bytes()).is_some()
}

fn request(socket: &Path, port: u32) -> io::Result<UnixStream> {
    // The jail is Firecracker's to write, so a link there is not followed. This also keeps the name short.
    let (folder, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let socket = scan::open(&folder.canonicalize()?.join(name), OFlags::PATH)?;
    let connection = UnixStream::connect(format!("/proc/self/fd/{}", socket.as_raw_fd()))?;
    (&connection).write_all(format!("CONNECT {port}\n").as_bytes()).map(|()| connection)
}

fn await_answer(mut connection: &UnixStream) -> io::Result<()> {
    connection.set_read_timeout(Some(TIMEOUT))?;
    // Byte by byte, since what follows is the guest's.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\n") && answer.len() < LONGEST_ANSWER {
        let mut byte = [0];
        connection.read_exact(&mut byte)?;
        answer.extend(byte);
    }
    connection.set_read_timeout(None)?;
    (answer.starts_with(b"OK ") && answer.ends_with(b"\n"))
        .then_some(())
        .ok_or(io::ErrorKind::InvalidData.into())
}
