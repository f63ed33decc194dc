//! hexward under the agents that people run, which are called hosts.
//!
//! A [`Host`] answers an agent's hook calls, puts hexward into its settings, and says whether it is really guarded.
//! All that is particular to one agent lies in its folder under `agents`, behind the trait in `adapter`.
//! [`mcp`] guards a single MCP server, under any client.

mod adapter;
mod agents;
mod answer;
mod asks;
mod doctor;
mod environment;
mod error;
mod events;
mod hook;
mod host;
mod install;
pub mod mcp;
mod pasted;
mod payload;
mod process;
mod saving;
mod session;
mod tools;
mod wrapper;

pub use asks::WaitingAsk;
pub use doctor::Finding;
pub use error::Error;
pub use host::{Host, follow_upgrade, restore_environment, run_as_shell_wrapper};
pub use install::{Changes, Scope};
