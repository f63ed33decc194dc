//! Joins a command's streams to its channels, and lends the user's terminal to the one in the guest.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::guest::{Channel, Size, Start, TERMINAL, Terminal};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

/// `_POSIX_VDISABLE`.
const NO_KEY: u8 = 0;

pub(super) struct Streams {
    screen: Option<Arc<OwnedFd>>,
    /// Standard input, if that is a terminal.
    keyboard: Option<Arc<OwnedFd>>,
    /// All output to the terminal comes from the guest's.
    has_whole_screen: bool,
    keeps_signal_keys: bool,
    /// Its modes, while it is lent.
    as_found: Option<Termios>,
}

impl Streams {
    pub fn join(
        streams: &[OwnedFd; 3],
        keeps_signal_keys: bool,
        start: &mut Start,
        mux: &mut Multiplexer,
    ) -> io::Result<Self> {
        let [input, output, errors] = streams.each_ref().map(|stream| stream.try_clone().map(Arc::new));
        let (input, output, errors) = (input?, output?, errors?);
        let identity =
            |stream: &OwnedFd| rustix::fs::fstat(stream).map(|found| (found.st_dev, found.st_ino)).ok();
        let screen = [&output, &errors, &input].into_iter().find(|stream| stream.is_terminal()).cloned();
        let is_screen =
            |stream: &OwnedFd| screen.as_ref().is_some_and(|screen| identity(screen) == identity(stream));
        let keyboard = input.is_terminal().then(|| input.clone());
        let has_whole_screen = keyboard.is_some() && is_screen(&output) && is_screen(&errors);
        let mut carry = |channel: Channel, port| {
            mux.join(channel, port);
            channel
        };
        let first = if keyboard.is_some() { TERMINAL } else { carry(0, Port::shared(Some(input), None)) };
        let are_one = identity(&output) == identity(&errors);
        let mut carry_out = |channel, stream: Arc<OwnedFd>| {
            if is_screen(&stream) { TERMINAL } else { carry(channel, Port::shared(None, Some(stream))) }
        };
        let second = carry_out(1, output);
        // One pipe for both keeps their lines in order.
        start.streams = [first, second, if are_one { second } else { carry_out(2, errors) }];
        let mut streams = Self { screen, keyboard, has_whole_screen, keeps_signal_keys, as_found: None };
        if streams.screen.is_some() {
            mux.join(TERMINAL, Port::shared(streams.keyboard.clone(), streams.screen.clone()));
            streams.lend(mux);
            let processes_output = has_whole_screen;
            start.terminal = streams.size().map(|size| Terminal { size, processes_output });
        }
        Ok(streams)
    }

    pub fn size(&self) -> Option<Size> {
        let size = termios::tcgetwinsize(self.screen.as_ref()?);
        Some(size.map(|size| Size { rows: size.ws_row, columns: size.ws_col }).unwrap_or_default())
    }

    /// Sends every key to the guest as it is typed, unless this is a job in the background.
    pub fn lend(&mut self, mux: &mut Multiplexer) {
        let Some(keyboard) = self.keyboard.as_ref().filter(|_| self.as_found.is_none()) else { return };
        let is_ours =
            termios::tcgetpgrp(keyboard).ok().is_none_or(|group| group == rustix::process::getpgrp());
        self.as_found = termios::tcgetattr(keyboard).ok().filter(|_| is_ours);
        mux.pause(TERMINAL, self.as_found.is_none());
        let Some(as_found) = &self.as_found else { return };
        let mut raw = as_found.clone();
        raw.make_raw();
        // Ctrl-Z stays here, since the shell that can resume the job does.
        raw.local_modes.set(LocalModes::ISIG, as_found.local_modes.contains(LocalModes::ISIG));
        if !self.keeps_signal_keys {
            raw.special_codes[SpecialCodeIndex::VINTR] = NO_KEY;
            raw.special_codes[SpecialCodeIndex::VQUIT] = NO_KEY;
        }
        raw.output_modes.set(OutputModes::OPOST, !self.has_whole_screen);
        let _ = termios::tcsetattr(keyboard, OptionalActions::Now, &raw);
    }

    pub fn take_back(&mut self, mux: &mut Multiplexer) {
        mux.pause(TERMINAL, true);
        self.restore();
    }

    fn restore(&mut self) {
        if let Some((keyboard, as_found)) = self.keyboard.as_ref().zip(self.as_found.take()) {
            let _ = termios::tcsetattr(keyboard, OptionalActions::Now, &as_found);
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.restore();
    }
}
