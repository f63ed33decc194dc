//! Real commands in the real sandbox. Each wall is first shown to give way without it.
#![cfg(test)]

mod entry_points;
mod files;
mod fixture;
mod git;
mod library;
mod machines;
mod main_job;
mod processes;
mod terminal;
mod toolchains;
