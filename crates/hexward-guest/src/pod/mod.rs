//! The programs of a Kubernetes pod. `hexward_protocol::pod` shows how they fit together.

mod bridge;
mod cutoff;
mod gateway;
mod leases;
mod prepare;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::{Duration, Instant};

use hexward_protocol::unix;

pub(crate) use self::bridge::bridge;
pub(crate) use self::gateway::gateway;
pub(crate) use self::prepare::prepare;

/// Where the agent meets the gateway. Both containers are in the pod's network, and the gateway listens only until then.
fn meeting_place() -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name("hexward-gateway")
}

/// The first process of the commands' container. It ends when the gateway does.
///
/// It first tells the gateway why commands cannot be cut off, or null. Then each byte from there brings a connection.
pub(crate) fn agent(start_timeout: &OsStr) -> io::Result<()> {
    require_first_process()?;
    let place = meeting_place()?;
    let mut gateway = patiently(seconds(start_timeout)?, || UnixStream::connect_addr(&place))?;
    let refusal = cutoff::establish().err().map(|error| error.to_string());
    gateway.write_all(&unix::encode(&refusal)?)?;
    if refusal.is_some() {
        return io::copy(&mut gateway, &mut io::sink()).map(drop);
    }
    let accept = || {
        let mut connections = Vec::new();
        if unix::receive(gateway.as_fd(), &mut [0], &mut connections).unwrap_or(0) == 0 {
            std::process::exit(0);
        }
        connections.pop().ok_or(io::ErrorKind::InvalidData.into())
    };
    crate::agent::serve(accept).map(drop)
}

/// With a process namespace in common, commands could take over what is not cut off.
fn require_first_process() -> io::Result<()> {
    let is_first = rustix::process::getpid().is_init();
    is_first
        .then_some(())
        .ok_or_else(|| io::Error::other("this runs only as the first process of a container"))
}

fn seconds(word: &OsStr) -> io::Result<Duration> {
    word.to_string_lossy().parse().map(Duration::from_secs).map_err(io::Error::other)
}

/// Containers start in no fixed order.
fn patiently<T>(timeout: Duration, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let since = Instant::now();
    loop {
        match attempt() {
            Err(_) if since.elapsed() < timeout => std::thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}
