//! The machine as hexward meets it: folders, files, git, HTTP, and the one way to start a program.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

mod digest;
pub mod facts;
pub mod files;
pub mod git;
mod git_folders;
mod git_setup;
pub mod http;
mod places;
pub mod program;
pub mod tls;
mod writable;

pub use digest::{Sha256, sha256};
pub use git_folders::GitFolders;
pub use git_setup::GitConfigs;
pub use places::{Places, PlacesError};
pub use writable::WritableFolders;
