//! A command's pipes and terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::guest::{Size, Start, TERMINAL, Terminal};
use rustix::fs::{Mode, OFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::Uid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, OutputModes, Winsize};

/// The agent's side of a terminal, for as long as its channel is open.
#[derive(Default)]
pub(super) struct Master(Weak<OwnedFd>);

impl Master {
    pub fn resize(&self, size: Size) {
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = self.0.upgrade().map(|master| termios::tcsetwinsize(master, size));
    }
}

/// Joins the agent's ends to the wire, and returns the command's.
pub(super) fn open(start: &Start, mux: &mut Multiplexer) -> io::Result<([OwnedFd; 3], Master)> {
    let (terminal, master) = start.terminal.map(|terminal| open_terminal(terminal, mux)).transpose()?.unzip();
    let mut stream = |channel| {
        let inner = if channel == TERMINAL {
            terminal.as_ref().ok_or(io::ErrorKind::InvalidInput)?.try_clone()?
        } else {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            let (inner, port) = match channel {
                0 => (reader, Port::own(None, Some(writer.into()))?),
                _ => (writer, Port::own(Some(reader.into()), None)?),
            };
            mux.join(channel, port);
            inner
        };
        if let Some((user, _)) = start.process.user {
            // So that `> /dev/stdout`, which opens it anew, works.
            let _ = rustix::fs::fchown(&inner, Some(Uid::from_raw(user)), None);
        }
        io::Result::Ok(inner)
    };
    let [input, output, errors] = start.streams;
    let are_one = output == errors;
    let (input, output) = (stream(input)?, stream(output)?);
    let errors = if are_one { output.try_clone()? } else { stream(errors)? };
    Ok(([input, output, errors], master.unwrap_or_default()))
}

fn open_terminal(terminal: Terminal, mux: &mut Multiplexer) -> io::Result<(OwnedFd, Master)> {
    let outer = Arc::new(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?);
    pty::unlockpt(&outer)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let inner = rustix::fs::open(pty::ptsname(&outer, Vec::new())?, flags, Mode::empty())?;
    // gVisor may lack the newer requests for this. The defaults will then do.
    if let Ok(mut modes) = termios::tcgetattr(&inner) {
        modes.input_modes |= InputModes::IUTF8;
        modes.output_modes.set(OutputModes::OPOST, terminal.processes_output);
        let _ = termios::tcsetattr(&inner, OptionalActions::Now, &modes);
    }
    let master = Master(Arc::downgrade(&outer));
    master.resize(terminal.size);
    mux.join(TERMINAL, Port::own(Some(outer.clone()), Some(outer))?);
    Ok((inner, master))
}
