//! `hexward sandbox-init`: the first process of a sandbox that bwrap has made.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;

use crate::backends::native::errand::Errand;
use crate::backends::native::launch::wire::{Line, Message};
use crate::backends::native::limits::ControlGroup;
use hexward_protocol::unix;

/// Serves as the first process until the sandbox ends. Its standard input is the line to the supervisor.
pub fn sandbox_init() -> io::Result<std::convert::Infallible> {
    if !rustix::process::getpid().is_init() {
        return Err(io::Error::other("sandbox-init is only for hexward's own use; see `hexward run --help`"));
    }
    let line = Line::from(io::stdin().as_fd().try_clone_to_owned()?);
    let namespaces = [File::open("/proc/self/ns/net")?, File::open("/proc/self/ns/mnt")?];
    line.send(Message::Ready, &namespaces.each_ref().map(AsFd::as_fd));
    let mut handed = Vec::new();
    unix::receive(line.as_fd(), &mut [0], &mut handed)?;
    let groups: Vec<_> = handed.drain(handed.len().min(4)..).map(ControlGroup::borrowed).collect();
    let [errand, input, output, errors] =
        handed.try_into().map_err(|_| io::Error::other("no errand came"))?;
    let mut text = Vec::new();
    File::from(errand).read_to_end(&mut text)?;
    let errand: Errand = serde_json::from_slice(&text)?;
    errand.launch([input.as_fd(), output.as_fd(), errors.as_fd()], &groups).take_over(&line)
}
