//! One hook: what it runs, what it sees and how much it counts.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hexward_core::call::SessionContext;
use hexward_core::permission::Action;
use hexward_sandbox::run_hook_module;
use serde::Serialize;
use serde_json::Value;

use super::command::{self, CommandLine};
use super::condition::Condition;
use super::http::Endpoint;
use super::matcher::Matcher;
use super::{Around, Event, InvalidHook, Reply, Shared, WasmModule};

pub(super) const DEFAULT_PRIORITY: i32 = 50;
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

type Callback = dyn Fn(&HookInput) -> Reply + Send + Sync;
type Relay = dyn Fn(&HookInput, Duration) -> Result<Reply, String> + Send + Sync;

/// What a hook is given.
#[derive(Debug, Clone)]
pub struct HookInput {
    pub(super) event: Event,
    pub(super) payload: Value,
    pub(super) context: SessionContext,
}

impl HookInput {
    /// The event.
    pub fn event(&self) -> Event {
        self.event
    }

    /// The JSON object that a command would read, as the hook before left it: `tool_name`, `tool_input`,
    /// `tool_response`, `prompt` and so on.
    pub fn payload(&self) -> &Value {
        &self.payload
    }

    /// The session.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }
}

/// A hook, ready to be registered.
#[derive(Clone)]
#[must_use]
pub struct Hook {
    pub(super) name: String,
    pub(super) handler: Handler,
    pub(super) matcher: Matcher,
    pub(super) condition: Option<Condition>,
    pub(super) priority: i32,
    pub(super) veto: bool,
    /// Whether its failure counts as a deny.
    pub(super) fails_closed: bool,
    pub(super) voice: Voice,
    pub(super) timeout: Duration,
    /// The settings file that it comes from.
    pub(super) file: Option<PathBuf>,
}

/// How much of a hook's answer is heard.
#[derive(Clone, Copy)]
pub(super) enum Voice {
    Full,
    /// Only the pinned version of its file still has it, and that may not loosen anything.
    NoApproval,
    /// Claude Code does not listen to an `async` hook, so its author does not expect to be heard.
    None,
}

/// The kinds of hook. A further kind needs a variant here, and its `type` in the settings.
#[derive(Clone)]
pub(super) enum Handler {
    Callback(Arc<Callback>),
    Relay(Arc<Relay>),
    Command(CommandLine),
    Http(Endpoint),
    Wasm(WasmModule),
}

impl Hook {
    /// A Rust function. It runs on a thread of its own, so that one that panics or hangs can be skipped.
    pub fn callback(
        name: impl Into<String>,
        callback: impl Fn(&HookInput) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), Handler::Callback(Arc::new(callback)))
    }

    /// A function of another process. `relay` runs on the thread that raised the event, and must return within the
    /// time that it is given. Its error is the hook's failure.
    #[doc(hidden)]
    pub fn relayed(
        name: impl Into<String>,
        relay: impl Fn(&HookInput, Duration) -> Result<Reply, String> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), Handler::Relay(Arc::new(relay)))
    }

    /// A shell command that speaks Claude Code's hook protocol. It runs in the worktree, outside the sandbox.
    pub fn command(command: impl Into<String>) -> Self {
        let command = command.into();
        Self::new(command.clone(), Handler::Command(CommandLine::Shell(command)))
    }

    /// An endpoint that is sent the payload by POST and answers as a command does.
    pub fn http(url: &str) -> Result<Self, InvalidHook> {
        let endpoint = Endpoint::new(url)?;
        Ok(Self::new(endpoint.name(), Handler::Http(endpoint)))
    }

    /// A WebAssembly module that reads the payload and answers as a command does.
    ///
    /// The program `hexward-wasm` runs it, and is looked for beside the `hexward` on `PATH`.
    pub fn wasm(module: WasmModule) -> Self {
        Self::new(module.name(), Handler::Wasm(module))
    }

    pub(super) fn new(name: String, handler: Handler) -> Self {
        Self {
            name,
            handler,
            matcher: Matcher::Everything,
            condition: None,
            priority: DEFAULT_PRIORITY,
            veto: false,
            fails_closed: false,
            voice: Voice::Full,
            timeout: DEFAULT_TIMEOUT,
            file: None,
        }
    }

    /// Limits it to some tools, or whatever else its event is matched on: exact names joined by `|`, or a
    /// regular expression.
    pub fn matcher(self, matcher: &str) -> Result<Self, InvalidHook> {
        Ok(Self { matcher: matcher.to_owned().try_into()?, ..self })
    }

    /// Its place in the order, lowest first. The default is 50.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Makes its deny count at level 1, and its failure a deny.
    pub fn veto(self) -> Self {
        Self { veto: true, fails_closed: true, ..self }
    }

    /// How long it may take. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs it. An error says, after the hook's name, what went wrong.
    pub(super) fn call(&self, input: &HookInput, shared: &Shared) -> Result<Reply, String> {
        let places = &shared.places();
        let around = Around { places, extra_settings: &shared.extra_settings };
        let reply = match &self.handler {
            Handler::Callback(callback) => call_on_thread(callback, input, self.timeout),
            Handler::Relay(relay) => relay(input, self.timeout),
            Handler::Command(command) => command.call(input, around, self.timeout),
            Handler::Http(endpoint) => endpoint.call(input, places, self.timeout),
            Handler::Wasm(module) => command::converse(input, self.timeout, |payload| {
                run_hook_module(
                    &module.resolved(places),
                    payload,
                    places,
                    around.extra_settings,
                    self.timeout,
                )
            }),
        }?;
        let reply = match self.voice {
            Voice::Full => reply,
            Voice::NoApproval => {
                Reply { action: reply.action.filter(|&action| action != Action::Allow), ..reply }
            }
            Voice::None => Reply::pass(),
        };
        match (input.event, &reply.rewrite) {
            (Event::PreToolUse, Some(value)) if !value.is_object() => {
                Err("its new input is not an object".into())
            }
            (Event::UserPromptSubmit | Event::SandboxError, Some(value)) if !value.is_string() => {
                Err("its new text is not a string".into())
            }
            _ => Ok(reply),
        }
    }

    pub(super) fn describe(&self, event: Event) -> HookDescriptor {
        HookDescriptor {
            event,
            kind: match self.handler {
                Handler::Callback(_) | Handler::Relay(_) => "callback",
                Handler::Command(_) => "command",
                Handler::Http(_) => "http",
                Handler::Wasm(_) => "wasm",
            },
            name: self.name.clone(),
            matcher: self.matcher.text().map(str::to_owned),
            priority: self.priority,
            veto: self.veto,
            file: self.file.clone(),
        }
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Hook").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A thread cannot be ended from outside, so one that outlives its limit is left behind.
fn call_on_thread(callback: &Arc<Callback>, input: &HookInput, limit: Duration) -> Result<Reply, String> {
    let (callback, input) = (Arc::clone(callback), input.clone());
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new()
        .name("hexward-hook".into())
        .spawn(move || sender.send(callback(&input)).is_ok())
        .map_err(|error| format!("it could not start: {error}"))?;
    receiver.recv_timeout(limit).map_err(|error| match error {
        mpsc::RecvTimeoutError::Timeout => timed_out(limit),
        mpsc::RecvTimeoutError::Disconnected => "it panicked".into(),
    })
}

pub(super) fn timed_out(limit: Duration) -> String {
    format!("it did not answer within {limit:?}")
}

/// A hook in force, as [`list_hooks`](super::HookSystem::list_hooks) shows it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HookDescriptor {
    /// What it subscribes to.
    pub event: Event,
    /// `callback`, `command`, `http`, `wasm` or `built-in`.
    pub kind: &'static str,
    /// Its name, command, address or module.
    pub name: String,
    /// What it is limited to.
    pub matcher: Option<String>,
    /// Lowest runs first.
    pub priority: i32,
    /// Whether its deny counts at level 1, and its failure as a deny.
    pub veto: bool,
    /// The settings file that it comes from, if any.
    pub file: Option<PathBuf>,
}
