//! Cuts the agent, and so every command, off from the cluster's network.
//!
//! A cluster accepts a NetworkPolicy that nothing enforces, so none is relied on. Where the runtime permits it, the
//! agent moves into an empty network of its own. The default seccomp profile does not. There the agent stays in the
//! pod's network, where its only sockets are ones that the kernel holds to the loopback.

mod filter;

use std::os::fd::AsFd;
use std::sync::mpsc;
use std::{fs, io};

use hexward_sys::seccomp::{self, Listener, Notification};
use hexward_sys::{privileges, process};
use rustix::io::Errno;
use rustix::thread::UnshareFlags;
use socket2::{Domain, Socket, Type};

const LOOPBACK: &[u8] = b"lo";
/// A socket's state in `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// To be called while this process has one thread. The error says why no command may run, and what to do.
pub(super) fn establish() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    rustix::thread::set_no_new_privs(true)?;
    let established = match process::enter_new_namespaces(UnshareFlags::NEWUSER | UnshareFlags::NEWNET) {
        Ok(()) => privileges::map_identity(user, group)
            .and_then(|()| Ok(seccomp::install(&filter::for_own_network())?)),
        Err(_) => require_quiet_loopback().map(|()| hold_to_loopback())?,
    };
    established.map_err(|error| {
        io::Error::other(format!(
            "the pod cannot be cut off from the network, so no command runs in it: {error}; use nodes with Linux 5.9 or \
             later, or a runtime class that permits user namespaces, such as gVisor's"
        ))
    })
}

/// A service mesh can listen in a pod without having a container there.
fn require_quiet_loopback() -> io::Result<()> {
    let tables =
        fs::read_to_string("/proc/net/tcp")? + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    if tables.lines().any(|line| line.split_whitespace().nth(3) == Some(LISTENING)) {
        return Err(io::Error::other(
            "another program listens in the pod's network and could be a way out, so no command runs in it; exempt the \
             pods' namespace from the service mesh",
        ));
    }
    Ok(())
}

/// Has one thread, which runs no command, make all TCP sockets. Only a capability could unbind one from its device.
fn hold_to_loopback() -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    // Started first, so that it is not under the filter.
    std::thread::Builder::new().spawn(move || receiver.recv().map(|listener| make_sockets(&listener)))?;
    let listener =
        seccomp::install_with_interruptible_listener(&filter::for_pods_network()).map_err(|error| {
            io::Error::other(format!(
                "its runtime permits neither a user namespace nor a seccomp listener ({error})"
            ))
        })?;
    sender.send(Listener::new(listener)).map_err(io::Error::other)?;

    let trial = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    if trial.device()?.as_deref() != Some(LOOPBACK) {
        return Err(io::Error::other("its sockets cannot be bound to the loopback"));
    }
    Ok(())
}

fn make_sockets(listener: &Listener) {
    loop {
        // This fails when the caller has been interrupted.
        if let Ok(call) = listener.receive() {
            listener.answer(&call, make_socket(listener, &call));
        }
    }
}

/// The binding would not hold a datagram, which can name another device, nor an IPv6 socket, whose `bind` can.
fn make_socket(listener: &Listener, call: &Notification) -> rustix::io::Result<i64> {
    let [_, kind, protocol, ..] = call.arguments.map(|argument| argument as i32);
    let flags = kind & (libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    if kind ^ flags != libc::SOCK_STREAM || ![0, libc::IPPROTO_TCP].contains(&protocol) {
        return Err(Errno::PROTONOSUPPORT);
    }
    let socket = Socket::new(Domain::IPV4, kind.into(), None)
        .and_then(|socket| socket.bind_device(Some(LOOPBACK)).map(|()| socket))
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::PERM))?;
    listener.hand_over(call, socket.as_fd(), None, flags & libc::SOCK_CLOEXEC != 0)
}
