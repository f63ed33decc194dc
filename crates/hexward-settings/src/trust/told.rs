//! Telling the user each thing once.

use std::fs::File;
use std::io::ErrorKind;

use hexward_env::{Places, files};

use super::pins::store_of;
use crate::{Notice, NoticeKind};

impl Notice {
    /// Whether the user should be told now. It is true once for each occasion, and always for a restriction
    /// that is not in force.
    pub fn take_turn(&self, places: &Places) -> bool {
        if self.kind == NoticeKind::NotEnforced {
            return true;
        }
        let folder = store_of(places).join("told");
        let mark = folder.join(hexward_env::sha256(format!("{self}\n{}", self.occasion).as_bytes()));
        let marked = File::create_new(&mark).or_else(|error| match error.kind() {
            ErrorKind::NotFound => files::make_private_folder(&folder).and_then(|()| File::create_new(&mark)),
            _ => Err(error),
        });
        !marked.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    }
}

/// After new pins, a change is news again, even if it was made before.
pub(super) fn forget(places: &Places) {
    // At worst somebody is not told a second time.
    let _ = std::fs::remove_dir_all(store_of(places).join("told"));
}
