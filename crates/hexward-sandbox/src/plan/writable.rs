//! Makes the entries of `allowWrite` hold that name a missing folder, or many.

use std::path::PathBuf;

use hexward_core::path::ResolvedPath;
use hexward_core::sandbox::view::View;
use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_env::facts::HostFacts;
use hexward_settings::keys::sandbox::ALLOW_WRITE;

use crate::SandboxError;
use crate::context::Context;

/// For a command that is about to run. Only what exists can be mounted, so a missing folder is made first.
pub(super) fn provide(policy: &mut FsPolicy, view: View, context: &Context) -> Result<(), SandboxError> {
    for folder in entries(context).iter().filter_map(|entry| view.folder_to_make(policy, entry)) {
        // Settings that several machines share may name a place that only one of them has.
        let _ = std::fs::create_dir_all(folder);
    }
    let facts = HostFacts::new(context.places());
    for place in add(policy, view.seeing(&facts), context) {
        let writable = context.places().writable_folders();
        writable.register(&place).map_err(SandboxError::at("note a writable folder"))?;
    }
    Ok(())
}

/// The same for a decision, which changes nothing.
pub(super) fn foresee(policy: &mut FsPolicy, view: View, context: &Context) {
    for entry in entries(context) {
        if view.folder_to_make(policy, entry).is_some_and(|folder| folder == entry.real()) {
            policy.grant(entry.real(), Exposure::Write, origin());
        }
    }
    add(policy, view, context);
}

fn add(policy: &mut FsPolicy, view: View, context: &Context) -> Vec<PathBuf> {
    view.add_writable(policy, &entries(context), &origin())
}

fn entries(context: &Context) -> Vec<&ResolvedPath> {
    let granted = context.config.granted.iter().filter(|(.., key)| *key == ALLOW_WRITE.path);
    granted.map(|(path, ..)| path).collect()
}

fn origin() -> Origin {
    Origin::Setting(ALLOW_WRITE.path.into())
}
