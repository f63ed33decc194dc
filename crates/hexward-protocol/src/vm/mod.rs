//! What the host and the first process of a microVM agree on.

pub mod scan;
pub mod wire;

/// The version of an image's layout and of [`wire`]. An image of another format must be built again.
pub const FORMAT: u32 = 1;
/// The vsock port of the agent that runs commands.
pub const AGENT_PORT: u32 = 5000;
/// The vsock port for files.
pub const FILES_PORT: u32 = 5001;
/// What the guest writes to its console once both ports are open.
pub const LISTENING: &str = "hexward-guest: listening";
/// The user and group of every command.
pub const USER: u32 = 1000;
/// The folder of the image that holds kernel modules, which are loaded in the order of their names.
pub const MODULES: &str = "/.modules";
