//! The person's pager, for output that goes to a terminal.

use std::io::{self, IsTerminal, Write};
use std::process::{Child, Stdio};

use hexward::Places;
use hexward_env::program::{HostProgram, host_variables};

/// Dropping it waits until the person has left the pager.
pub struct Pager(Option<Child>);

impl Pager {
    /// `PAGER`, or else `less`. If there is none, output goes to the terminal itself.
    pub fn start(places: &Places, is_wanted: bool) -> Self {
        let line = places.var("PAGER").and_then(|line| line.to_str()).unwrap_or("less");
        let mut words = line.split_whitespace().filter(|_| is_wanted && io::stdout().is_terminal());
        Self(words.next().and_then(|program| {
            let mut command = HostProgram::named_by_person(program, "/".as_ref(), places).ok()?.command();
            // As git has it: leave at once if all fits, and pass colours on.
            command.env("LESS", "FRX").envs(host_variables(places)).args(words);
            command.args((program == "less").then_some("-R")).stdin(Stdio::piped()).spawn().ok()
        }))
    }

    pub fn input(&mut self) -> Box<dyn Write> {
        match self.0.as_mut().and_then(|pager| pager.stdin.take()) {
            Some(input) => Box::new(input),
            None => Box::new(io::stdout()),
        }
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        // How the pager ended says nothing about the command.
        let _ = self.0.as_mut().map(Child::wait);
    }
}
