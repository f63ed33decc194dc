//! What hexward's own programs need of the library. It is no part of the public interface: any release may change it.

pub use crate::audit::archive::Archive;
pub use crate::audit::export::Format;
pub use crate::audit::external::{Extension, External, Storage};
pub use crate::audit::forward::Delivery;
pub use crate::audit::trail::Pruning;
pub use crate::audit::upkeep::run_upkeep_in_child_processes;
pub use crate::facts::HostFacts;
pub use crate::files::Draft;
pub use crate::guard::Checker;
pub use crate::http::agent as http_agent;
pub use crate::http::tls_provider;
pub use crate::program::{HostProgram, OWN_PROGRAMS, WritableFolders, host_variables};
pub use crate::sandbox::manager::Checkup;
#[cfg(target_os = "linux")]
pub use crate::sandbox::microvm::image::ImageRecipe;
pub use crate::sandbox::network::{
    AllowedHost, AllowedHosts, ProjectHost, accept_project_hosts, project_hosts, wire,
};
pub use crate::settings::Settings;
pub use crate::settings::json::SYNTAX as JSON_SYNTAX;
pub use crate::settings::schema::schema;
pub use crate::settings::trust::{Pending, Review, Standing};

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
