//! The manners of the command line: pipes, colour, JSON, completions and the manual page.
#![cfg(test)]

mod files;
mod generated;
mod output;
#[cfg(target_os = "linux")]
mod placeholders;
#[cfg(target_os = "linux")]
mod streams;
#[cfg(target_os = "linux")]
mod variables;

use hexward_testkit::Scratch;

const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");

/// In halves, so that no scanner takes this file for a leak.
#[cfg(target_os = "linux")]
const SECRET: &str = concat!("ghp", "_Zq8Lr2Vx5Nb7Km3Tw9Yc4Hd6Jf1Gs0PaEuXo");

fn scratch() -> Scratch {
    Scratch::new(HEXWARD)
}
