//! The manners of the command line: pipes, colour, JSON, completions and the manual page.
#![cfg(test)]

mod generated;
mod output;

use hexward_testkit::Scratch;

const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");

fn scratch() -> Scratch {
    Scratch::new(HEXWARD)
}
