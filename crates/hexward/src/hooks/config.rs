//! The `hooks` section of hexward's settings: Claude Code's shape, plus `priority` and `veto`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use hexward_settings::keys::Key;
use hexward_settings::keys::hooks::HOOKS;
use hexward_settings::{Section, Settings, SettingsError};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::command::CommandLine;
use super::condition::Condition;
use super::hook::{DEFAULT_PRIORITY, DEFAULT_TIMEOUT, Handler, Voice};
use super::http::Endpoint;
use super::matcher::Matcher;
use super::wasm::DEFAULT_MEMORY_MB;
use super::{Event, Hook, InvalidHook, WasmModule};

pub(crate) const KEY: Key<ByEvent> = HOOKS.holding();

#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct ByEvent(BTreeMap<Event, Vec<Group>>);

impl JsonSchema for ByEvent {
    fn schema_name() -> Cow<'static, str> {
        "Hooks".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let groups = Value::from(generator.subschema_for::<Vec<Group>>());
        let events: Map<_, _> =
            Event::ALL.iter().map(|event| (event.name().into(), groups.clone())).collect();
        json_schema!({ "type": "object", "properties": events, "additionalProperties": false })
    }
}

// An unknown key is an error, since it may be a misspelled `veto`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HookGroup")]
struct Group {
    /// Names joined by `|`, or a regular expression. Without it, everything matches.
    #[schemars(with = "Option<String>")]
    matcher: Option<Matcher>,
    /// The hooks.
    hooks: Vec<Entry>,
    /// A remark.
    #[serde(rename = "description")]
    #[schemars(with = "Option<String>")]
    _description: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Hook")]
struct Entry {
    /// What is called.
    #[serde(rename = "type")]
    kind: Kind,
    /// What listings and records call it.
    name: Option<String>,
    /// Run by bash at the top of the worktree, outside the sandbox.
    command: Option<String>,
    /// Makes `command` a program that starts without a shell; or a module's arguments.
    args: Option<Vec<String>>,
    /// Gets the payload by POST.
    url: Option<String>,
    /// Sent with the payload.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The variables that are filled in, in `headers`, or that a module gets.
    #[serde(default)]
    allowed_env_vars: Vec<String>,
    /// For `wasm`: the WASI preview 1 module, from the worktree.
    module: Option<PathBuf>,
    /// For `wasm`: files or folders that it may read.
    allow_read: Option<Vec<PathBuf>>,
    /// For `wasm`: files or folders that it may change.
    allow_write: Option<Vec<PathBuf>>,
    /// For `wasm`: about how many instructions it may execute.
    fuel: Option<NonZeroU64>,
    /// For `wasm`: its memory.
    #[serde(rename = "memoryMB")]
    #[schemars(extend("default" = DEFAULT_MEMORY_MB))]
    memory_mb: Option<NonZeroU64>,
    /// A rule that the call must match.
    #[serde(rename = "if")]
    condition: Option<String>,
    /// In seconds.
    #[schemars(extend("exclusiveMinimum" = 0, "default" = DEFAULT_TIMEOUT.as_secs()))]
    timeout: Option<f64>,
    /// The lowest runs first.
    #[schemars(extend("default" = DEFAULT_PRIORITY))]
    priority: Option<i32>,
    /// Its deny counts at level 1, and its failure is a deny.
    #[serde(default)]
    veto: bool,
    /// `block` makes its failure a deny at level 4.
    on_failure: Option<String>,
    /// Its answer is ignored.
    #[serde(default, rename = "async")]
    is_async: bool,
    /// The same as `async`.
    #[serde(default)]
    async_rewake: bool,
    /// Claude Code's; it has no effect.
    #[serde(rename = "statusMessage")]
    _status_message: Option<Value>,
    /// Claude Code's; it has no effect.
    #[serde(rename = "once")]
    _once: Option<Value>,
    /// Claude Code's; it has no effect.
    #[serde(rename = "shell")]
    _shell: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Kind {
    Command,
    Http,
    Wasm,
}

/// The hooks of every file, the highest rank first.
pub(super) fn load(settings: &Settings) -> Result<Vec<(Event, Hook)>, SettingsError> {
    let mut hooks = Vec::new();
    for section in settings.sections(KEY)?.iter().rev() {
        for (&event, groups) in &section.value.0 {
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
        hook.voice = match self.is_async || self.async_rewake {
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
