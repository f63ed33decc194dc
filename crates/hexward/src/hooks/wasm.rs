//! Hooks that are WebAssembly modules.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;

use hexward_env::Places;
use hexward_settings::hook_programs::{PROJECT_VARIABLES, expand, locate};

pub(super) const DEFAULT_MEMORY_MB: NonZeroU64 = NonZeroU64::MIN.saturating_add(511);

/// A WASI preview 1 module for [`Hook::wasm`](super::Hook::wasm), and what it is given.
///
/// By default that is its payload and nothing else: no file, no variable of yours, and never a network.
/// A relative path starts at the worktree.
#[derive(Clone, Debug)]
#[must_use]
pub struct WasmModule {
    pub(super) path: PathBuf,
    pub(super) arguments: Vec<String>,
    /// Each with whether it is writable.
    pub(super) folders: Vec<(PathBuf, bool)>,
    pub(super) variables: Vec<String>,
    pub(super) fuel: Option<NonZeroU64>,
    pub(super) memory_mb: NonZeroU64,
}

impl WasmModule {
    /// The module in this file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let (arguments, folders, variables, fuel) = Default::default();
        Self { path: path.into(), arguments, folders, variables, fuel, memory_mb: DEFAULT_MEMORY_MB }
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Lets it read a file or folder, less what the path denies and built-in denies hide.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.folders.push((path.into(), false));
        self
    }

    /// Lets it read and change a file or folder, within the same denies.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.folders.push((path.into(), true));
        self
    }

    /// Gives it this variable of the environment.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// Ends it after about this many instructions. By default only its time-out ends it.
    pub fn fuel(self, fuel: NonZeroU64) -> Self {
        Self { fuel: Some(fuel), ..self }
    }

    /// How many mebibytes of memory it may have. The default is 512.
    pub fn memory_mb(self, memory_mb: NonZeroU64) -> Self {
        Self { memory_mb, ..self }
    }

    pub(super) fn resolved(&self, places: &Places) -> hexward_sandbox::HookModule {
        hexward_sandbox::HookModule {
            path: self.path_in(places),
            arguments: self.arguments_in(places),
            environment: self.environment_in(places),
            folders: self.folders_in(places),
            fuel: self.fuel,
            memory_mb: self.memory_mb,
        }
    }

    pub(super) fn name(&self) -> String {
        hexward_shell::join([&self.path.to_string_lossy().into_owned()].into_iter().chain(&self.arguments))
    }
}

impl WasmModule {
    fn path_in(&self, places: &Places) -> PathBuf {
        locate(&self.path, places)
    }

    /// Its own name first.
    fn arguments_in(&self, places: &Places) -> Vec<OsString> {
        let given = self.arguments.iter().map(|argument| expand(argument, places).into());
        self.path.file_name().map(Into::into).into_iter().chain(given).collect()
    }

    fn environment_in(&self, places: &Places) -> Vec<(OsString, OsString)> {
        let fixed =
            PROJECT_VARIABLES.into_iter().chain(["PWD"]).map(|name| (name.into(), places.worktree().into()));
        let passed = self.variables.iter().filter_map(|name| Some((name.into(), places.var(name)?.into())));
        fixed.chain(passed).collect()
    }

    fn folders_in(&self, places: &Places) -> Vec<(PathBuf, bool)> {
        self.folders.iter().map(|(path, is_writable)| (locate(path, places), *is_writable)).collect()
    }
}
