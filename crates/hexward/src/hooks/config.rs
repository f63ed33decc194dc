//! The `hooks` section of hexward's settings: Claude Code's shape, plus `priority` and `veto`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use hexward_settings::{Section, Settings, SettingsError};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::command::CommandLine;
use super::condition::Condition;
use super::hook::{Handler, Voice};
use super::http::Endpoint;
use super::matcher::Matcher;
use super::{Event, Hook, InvalidHook, WasmModule};

// An unknown key is an error, since it may be a misspelled `veto`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    matcher: Option<Matcher>,
    hooks: Vec<Entry>,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: Kind,
    name: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    allowed_env_vars: Vec<String>,
    module: Option<PathBuf>,
    allow_read: Option<Vec<PathBuf>>,
    allow_write: Option<Vec<PathBuf>>,
    fuel: Option<NonZeroU64>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<NonZeroU64>,
    #[serde(rename = "if")]
    condition: Option<String>,
    timeout: Option<f64>,
    priority: Option<i32>,
    #[serde(default)]
    veto: bool,
    on_failure: Option<String>,
    #[serde(default, rename = "async", alias = "asyncRewake")]
    is_async: bool,
    // Claude Code's keys that mean nothing here.
    #[serde(rename = "statusMessage")]
    _status_message: Option<IgnoredAny>,
    #[serde(rename = "once")]
    _once: Option<IgnoredAny>,
    #[serde(rename = "shell")]
    _shell: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Command,
    Http,
    Wasm,
}

/// The hooks of every file, the highest rank first.
pub(super) fn load(settings: &Settings) -> Result<Vec<(Event, Hook)>, SettingsError> {
    let mut hooks = Vec::new();
    for section in settings.sections::<BTreeMap<Event, Vec<Group>>>("hooks")?.iter().rev() {
        for (&event, groups) in &section.value {
            for group in groups {
                for entry in &group.hooks {
                    let hook =
                        entry.hook(group, section).map_err(|error| section.error(event.name(), error.0))?;
                    hooks.push((event, hook));
                }
            }
        }
    }
    Ok(hooks)
}

impl Entry {
    fn hook<T>(&self, group: &Group, section: &Section<'_, T>) -> Result<Hook, InvalidHook> {
        let mut hook = self.bare()?;
        hook.name = self.name.clone().unwrap_or(hook.name);
        hook.matcher = group.matcher.clone().unwrap_or_default();
        hook.condition =
            self.condition.as_deref().map(|rule| Condition::new(rule, section.source())).transpose()?;
        hook.priority = self.priority.unwrap_or(hook.priority);
        hook.veto = self.veto;
        hook.fails_closed = self.veto || self.on_failure.as_deref() == Some("block");
        hook.file = section.source().file().map(Into::into);
        if let Some(seconds) = self.timeout {
            let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
            hook.timeout =
                limit.ok_or_else(|| invalid("a hook's `timeout` must be a number of seconds above 0"))?;
        }
        hook.voice = match self.is_async {
            true if hook.fails_closed => {
                return Err(invalid("an `async` hook cannot refuse; remove `async`"));
            }
            true => Voice::None,
            false if section.is_superseded() => Voice::NoApproval,
            false => Voice::Full,
        };
        Ok(hook)
    }

    fn bare(&self) -> Result<Hook, InvalidHook> {
        let confines =
            self.allow_read.is_some() || self.allow_write.is_some() || self.fuel.or(self.memory_mb).is_some();
        match self.kind {
            Kind::Wasm => self.module().map(Hook::wasm),
            // Its author would take it for confined.
            _ if confines || self.module.is_some() => Err(invalid(
                "only a `wasm` hook has `module`, `allowRead`, `allowWrite`, `fuel` and `memoryMB`; remove them",
            )),
            Kind::Command => {
                let command = self.command.as_ref().filter(|command| !command.trim().is_empty());
                let command = command.ok_or_else(|| invalid("a command hook needs a `command`; add one"))?;
                Ok(match &self.args {
                    None => Hook::command(command),
                    Some(args) => Hook::new(
                        hexward_shell::join(std::iter::once(command).chain(args)),
                        Handler::Command(CommandLine::Exec(command.clone(), args.clone())),
                    ),
                })
            }
            Kind::Http => {
                let mut endpoint = Endpoint::new(self.url.as_deref().unwrap_or_default())?;
                endpoint.headers.clone_from(&self.headers);
                endpoint.variables.clone_from(&self.allowed_env_vars);
                Ok(Hook::new(endpoint.name(), Handler::Http(endpoint)))
            }
        }
    }

    fn module(&self) -> Result<WasmModule, InvalidHook> {
        let path = self.module.as_ref().filter(|path| !path.as_os_str().is_empty() && self.command.is_none());
        let mut module =
            WasmModule::new(path.ok_or_else(|| invalid("a wasm hook needs a `module`, and no `command`"))?);
        module = self.args.iter().flatten().fold(module, WasmModule::arg);
        module = self.allow_read.iter().flatten().fold(module, WasmModule::readable);
        module = self.allow_write.iter().flatten().fold(module, WasmModule::writable);
        module = self.allowed_env_vars.iter().fold(module, WasmModule::pass_env);
        module = self.fuel.into_iter().fold(module, WasmModule::fuel);
        Ok(self.memory_mb.into_iter().fold(module, WasmModule::memory_mb))
    }
}

fn invalid(problem: &str) -> InvalidHook {
    InvalidHook(problem.to_owned())
}
