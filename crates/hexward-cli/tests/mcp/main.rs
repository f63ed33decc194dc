//! `hexward mcp`, between a client that the tests play and scripted or real servers.

#![cfg(test)]

mod asking;
mod bad_input;
mod calls;
mod definitions;
mod harness;
mod http;
mod lifetime;
mod real;
mod redaction;
mod results;
#[cfg(target_os = "linux")]
mod sandboxed;
