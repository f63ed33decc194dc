//! Real commands in the real sandbox. Each wall is first shown to give way without it.
#![cfg(test)]

mod entry_points;
mod files;
mod first_process;
mod fixture;
mod git;
mod held;
mod home;
mod library;
mod like_the_kernel;
mod machines;
mod main_job;
mod modes;
mod nested;
mod packages;
mod patterns;
mod processes;
mod terminal;
mod toolchains;
