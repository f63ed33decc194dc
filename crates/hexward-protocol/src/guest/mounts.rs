//! The mounts that `hexward-guest` makes on the host before it becomes an engine.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The list of trees, in the instance's folder.
pub const TREES: &str = "trees.json";

/// How the complaint about a mount begins.
pub const UNMOUNTABLE: &str = "cannot mount";

/// A folder with the mounts inside it, which the engine then takes as one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tree {
    /// An empty folder, at which it is put together.
    pub point: PathBuf,
    /// The folder that it shows.
    pub source: PathBuf,
    /// An upper and a work folder, which make it an overlay.
    pub layer: Option<[PathBuf; 2]>,
    /// Folders come before what is in them.
    pub bind_mounts: Vec<BindMount>,
}

/// A bind mount inside a [`Tree`].
#[derive(Debug, Serialize, Deserialize)]
pub struct BindMount {
    /// Its place, from the top of the tree.
    pub below: PathBuf,
    /// What it shows.
    pub source: PathBuf,
    /// Whether that can be changed.
    pub writable: bool,
}
