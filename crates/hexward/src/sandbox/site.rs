//! What a back end may ask about the user's settings and this machine's programs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward_core::path::ResolvedPath;
use serde::de::DeserializeOwned;

use super::{SandboxError, SandboxManager};
use crate::facts::HostFacts;
use crate::settings::Section;
use crate::{Places, SessionId};

#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) manager: &'a SandboxManager,
    /// This process is `hexward`, whatever its file is called.
    pub(super) is_own_program: bool,
}

impl<'a> Site<'a> {
    pub(super) fn places(self) -> &'a Places {
        self.manager.places()
    }

    pub(super) fn session(self) -> &'a SessionId {
        self.manager.session.id()
    }

    /// A key's value in the last file that may set it.
    pub(super) fn setting<T: DeserializeOwned>(self, key: &'a str) -> Result<Option<T>, SandboxError> {
        Ok(self.section(key)?.map(|section| section.value))
    }

    /// A key that names an engine, a kernel or the like, which no command may be able to change.
    pub(super) fn path_setting(self, key: &'a str) -> Result<Option<PathBuf>, SandboxError> {
        let Some(section) = self.section::<String>(key)? else { return Ok(None) };
        let (folders, facts) = (self.manager.permissions.folders(), HostFacts::new(self.places()));
        let path = section.source().anchor().join_with_home(&section.value, folders.home(), &facts);
        let writable = self.writable();
        if path.spellings().any(|name| writable.iter().any(|folder| name.starts_with(folder))) {
            return Err(SandboxError::failed(format_args!(
                "{key} names {}, which a command could replace; move it out of the allowed folders",
                path.written().display()
            )));
        }
        Ok(Some(path.written().into()))
    }

    /// A program on `PATH` that no command of the session can have written.
    pub(super) fn program(self, name: &str) -> Option<PathBuf> {
        self.places().trusted_program(name, &self.writable())
    }

    /// `PATH` for a program that runs outside. An active virtual environment puts a folder of the worktree first.
    pub(super) fn search_path(self) -> OsString {
        let path = std::env::join_paths(self.places().trusted_folders(&self.writable()));
        // An empty one would mean the working folder.
        path.ok().filter(|path| !path.is_empty()).unwrap_or_else(|| "/usr/bin:/bin".into())
    }

    /// The host's folders that the session's commands can write.
    fn writable(self) -> Vec<PathBuf> {
        let folders = self.manager.permissions.folders();
        let granted = self.manager.config.granted.iter().filter(|(_, exposure, _)| exposure.writes_through());
        let all =
            [folders.worktree()].into_iter().chain(folders.further()).chain(granted.map(|(path, ..)| path));
        all.flat_map(ResolvedPath::spellings).map(Path::to_path_buf).collect()
    }

    /// The `hexward` program.
    pub(super) fn hexward(self) -> PathBuf {
        let own = std::env::current_exe()
            .ok()
            .filter(|program| self.is_own_program || program.ends_with("hexward"));
        own.or_else(|| self.program("hexward")).unwrap_or_else(|| "/usr/local/bin/hexward".into())
    }

    /// One of the programs that are installed beside `hexward`.
    pub(super) fn sibling(self, name: &str) -> Result<PathBuf, SandboxError> {
        let hexward = self.hexward();
        let program = hexward.canonicalize().unwrap_or(hexward).with_file_name(name);
        if program.is_file() {
            return Ok(program);
        }
        Err(SandboxError::failed(format_args!(
            "the program {name} is missing from {}; install hexward again, with all its programs in one folder",
            program.parent().unwrap_or(Path::new("/")).display()
        )))
    }

    fn section<T: DeserializeOwned>(self, key: &'a str) -> Result<Option<Section<'a, T>>, SandboxError> {
        let sections = self.manager.settings.sections(key).map_err(SandboxError::failed)?;
        Ok(sections.into_iter().rfind(|section| section.is_trusted() && !section.is_superseded()))
    }
}
