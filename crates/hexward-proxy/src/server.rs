//! Accepts a session's supervisors, until the last has left.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::call::Session;
use crate::control;

pub(crate) async fn serve(socket: OwnedFd, path: Option<&Path>) -> io::Result<()> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    let session = Session::new();
    let Some(path) = path else {
        control::serve(session, UnixStream::from_std(socket.into())?).await;
        return Ok(());
    };

    let listener = UnixListener::from_std(socket.into())?;
    let mut supervisors = JoinSet::new();
    // Whoever started this process had connected already.
    supervisors.spawn(control::serve(session.clone(), listener.accept().await?.0));
    loop {
        tokio::select! {
            _ = supervisors.join_next() => if supervisors.is_empty() { break },
            Ok((stream, _)) = listener.accept() => {
                let same_user = stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw());
                // One that comes too late finds its connection closed, and starts another process.
                if same_user && session.join() {
                    supervisors.spawn(control::serve(session.clone(), stream));
                }
            }
        }
    }
    // Before the listener closes: afterwards the name may be a successor's.
    std::fs::remove_file(path)
}
