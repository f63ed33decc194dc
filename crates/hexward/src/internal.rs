//! What hexward's own programs need of the library. It is no part of the public interface: any release may change it.

pub use crate::audit::{Delivery, Format, Pruning, run_upkeep_in_child_processes};
pub use crate::audit::{Extension, External, Storage};
pub use crate::facts::HostFacts;
pub use crate::guard::Checker;
pub use crate::http;
pub use crate::sandbox::Checkup;
#[cfg(target_os = "linux")]
pub use crate::sandbox::microvm::image::ImageRecipe;
pub use crate::sandbox::network::{
    AllowedHost, AllowedHosts, ProjectHost, accept_project_hosts, project_hosts, wire,
};
pub use crate::settings::{JSON_SYNTAX, Pending, Review, Settings, Standing, schema};

/// What the WebAssembly runner shares with the hexward that starts it.
#[cfg(target_os = "linux")]
pub mod wasm {
    pub use crate::sandbox::wasm::{
        Call, Channel, Ending, Limits, Listed, Message, Name, Order, Reply, Status, Text, Time, VERSION,
        close_files_but,
    };
}
#[cfg(target_os = "linux")]
pub use crate::sandbox::sandbox_init;
