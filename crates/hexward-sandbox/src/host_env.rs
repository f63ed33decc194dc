//! What a back end may ask about the user's settings and this machine's programs.

use std::path::{Path, PathBuf};

use hexward_core::call::SessionId;
use hexward_core::sandbox::view::is_pattern;
use hexward_env::Places;
use hexward_env::facts::HostFacts;
use hexward_env::program::HostProgram;
use hexward_settings::Section;
use hexward_settings::keys::Key;
use serde::de::DeserializeOwned;

use crate::context::Context;
use crate::{RunOptions, SandboxError};

#[derive(Clone, Copy)]
pub(crate) struct HostEnv<'a> {
    pub(crate) context: &'a Context,
    /// This process is `hexward`, whatever its file is called.
    pub(crate) is_own_program: bool,
}

impl<'a> HostEnv<'a> {
    pub(crate) fn places(self) -> &'a Places {
        self.context.places()
    }

    pub(crate) fn session(self) -> &'a SessionId {
        self.context.session.id()
    }

    /// A key's value in the last file that may set it.
    pub(crate) fn setting<T: DeserializeOwned>(self, key: Key<T>) -> Result<Option<T>, SandboxError> {
        Ok(self.section(key)?.map(|section| section.value))
    }

    /// A key that names an engine, a kernel or the like, which no command may be able to change.
    pub(crate) fn path_setting(self, key: Key<String>) -> Result<Option<PathBuf>, SandboxError> {
        let Some(section) = self.section(key)? else { return Ok(None) };
        let (folders, facts) = (self.context.permissions.folders(), HostFacts::new(self.places()));
        let path = section.source().anchor().join_with_home(&section.value, folders.home(), &facts);
        if self.places().writable_folders().holder_of(path.written()).is_some() {
            return Err(SandboxError::failed(format_args!(
                "{key} names {}, which a command could replace; move it out of the allowed folders",
                path.written().display()
            )));
        }
        Ok(Some(path.written().into()))
    }

    /// A program on `PATH`, or at an absolute path, that no command can have written.
    pub(crate) fn program(self, name: impl AsRef<Path>) -> Option<HostProgram> {
        HostProgram::find(name, self.places()).ok()
    }

    /// One of the programs that are installed beside `hexward`.
    pub(crate) fn sibling(self, name: &str) -> Result<HostProgram, SandboxError> {
        HostProgram::own(name, self.places()).map_err(SandboxError::failed)
    }

    /// Notes the folders that the command can write unasked, so that no later session takes a program from one.
    pub(crate) fn register_writable(self, options: &RunOptions) -> Result<(), SandboxError> {
        let (places, folders) = (self.places(), self.context.permissions.folders());
        let granted = self.context.config.granted.iter().filter(|(_, exposure, _)| exposure.writes_through());
        // What a pattern matches is noted when the command is planned.
        let granted =
            granted.filter(|(path, ..)| !is_pattern(&path.real().to_string_lossy()) || path.real().exists());
        let standing =
            [folders.worktree()].into_iter().chain(folders.further()).chain(granted.map(|(path, ..)| path));
        let given = options.fs_policy.writable.iter();
        let given = given.filter_map(|path| places.cwd().join(path).canonicalize().ok());
        // One start in the home folder must not bar all of the user's own programs for good.
        let home = folders.home().real();
        for folder in
            standing.map(|path| path.real().to_owned()).chain(given).filter(|path| !home.starts_with(path))
        {
            places
                .writable_folders()
                .register(&folder)
                .map_err(SandboxError::at("note a writable folder"))?;
        }
        Ok(())
    }

    fn section<T: DeserializeOwned>(self, key: Key<T>) -> Result<Option<Section<'a, T>>, SandboxError> {
        let sections = self.context.settings.sections(key).map_err(SandboxError::failed)?;
        Ok(sections.into_iter().rfind(|section| section.is_trusted() && !section.is_superseded()))
    }
}
