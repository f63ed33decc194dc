//! Layer 3: hooks, which subscribe to [`Event`]s and may answer or rewrite what happens.
//!
//! ```
//! use hexward::hooks::{Event, Hook, HookSystem, Reply};
//!
//! fn keep_off_production(hooks: &HookSystem) -> Result<(), Box<dyn std::error::Error>> {
//!     let hook = Hook::callback("no-production", |input| {
//!         match input.payload()["tool_input"]["command"].as_str() {
//!             Some(command) if command.contains("--env=production") => Reply::deny("Use staging."),
//!             _ => Reply::pass(),
//!         }
//!     });
//!     let handle = hooks.register_hook(Event::PreToolUse, hook.matcher("Bash")?.priority(10).veto());
//!     hooks.unregister(handle);
//!     Ok(())
//! }
//! ```

mod chain;
mod command;
mod condition;
mod config;
mod event;
mod hook;
mod http;
mod matcher;
mod outcome;
mod output;
mod process;
mod reply;
mod sandbox_events;
mod wasm;

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hexward_audit as audit;
use hexward_audit::{AuditLog, Layer};
use hexward_core::call::{SessionContext, ToolCall};
pub use hexward_core::permission::HookAnswer;
use hexward_env::Places;
use hexward_sandbox::MAX_ANSWER_BYTES;
use hexward_settings::Settings;
use serde_json::{Map, Value, json};

use self::chain::Chain;
pub(crate) use self::config::KEY as SETTINGS_KEY;
pub use self::event::Event;
pub use self::hook::{Hook, HookDescriptor, HookInput};
pub use self::outcome::{Notes, Outcome, PostOutcome, PreOutcome};
pub use self::reply::Reply;
pub(crate) use self::sandbox_events::SandboxEvents;
pub use self::wasm::WasmModule;
use crate::Error;

/// A hook's event, matcher or address cannot be understood.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct InvalidHook(String);

/// Names a registered hook. Dropping it leaves the hook in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HookHandle(u64);

/// The bus between events and hooks. Clones share their hooks, and any of them may be changed while calls
/// are under way; an event that has begun keeps the hooks that it began with.
///
/// A method fails only if the audit log cannot be written. A hook that fails is recorded, reported and skipped, unless
/// it is a veto hook: then it counts as refusing.
#[derive(Clone)]
pub struct HookSystem {
    shared: Arc<Shared>,
    log: Option<AuditLog>,
}

type FailureReport = Arc<dyn Fn(&str) + Send + Sync>;

struct Shared {
    /// Replaced with the settings, which say where commands can write.
    places: Mutex<Places>,
    /// The settings files beyond the usual ones.
    extra_settings: Vec<PathBuf>,
    /// In the order in which they run.
    subscriptions: Mutex<Vec<Subscription>>,
    host_fields: Mutex<Map<String, Value>>,
    on_failure: Mutex<Option<FailureReport>>,
}

impl Shared {
    fn places(&self) -> Places {
        lock(&self.places).clone()
    }
}

/// Where a hook's program runs.
#[derive(Clone, Copy)]
pub(crate) struct Around<'a> {
    pub(crate) places: &'a Places,
    pub(crate) extra_settings: &'a [PathBuf],
}

struct Subscription {
    /// `None` for a hook from settings.
    handle: Option<HookHandle>,
    event: Event,
    hook: Arc<Hook>,
}

impl HookSystem {
    /// The hooks in hexward's own settings. Each call of one is recorded in `log`.
    pub fn from_settings(settings: &Settings, log: Option<AuditLog>) -> Result<Self, Error> {
        let shared = Shared {
            places: settings.places().clone().into(),
            extra_settings: settings.extra_files().into(),
            subscriptions: Mutex::default(),
            host_fields: Mutex::default(),
            on_failure: Mutex::new(log.is_some().then(|| Arc::new(print_failure) as FailureReport)),
        };
        let system = Self { shared: Arc::new(shared), log };
        system.reload(settings)?;
        Ok(system)
    }

    /// Replaces the hooks that came from settings. Registered ones stay; on an error, all do.
    pub fn reload(&self, settings: &Settings) -> Result<(), Error> {
        let loaded = config::load(settings)?;
        *lock(&self.shared.places) = settings.places().clone();
        self.change(|subscriptions| {
            subscriptions.retain(|subscription| subscription.handle.is_some());
            let loaded = loaded.into_iter().map(|(event, hook)| Subscription {
                handle: None,
                event,
                hook: hook.into(),
            });
            subscriptions.splice(0..0, loaded);
        });
        Ok(())
    }

    /// Subscribes a hook. Among hooks of one priority, those from settings run first, then the earlier registered.
    pub fn register_hook(&self, event: Event, hook: Hook) -> HookHandle {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let handle = HookHandle(NEXT.fetch_add(1, Ordering::Relaxed));
        self.change(|subscriptions| {
            subscriptions.push(Subscription { handle: Some(handle), event, hook: hook.into() })
        });
        handle
    }

    /// Takes a registered hook out of force. Returns whether it was in force.
    pub fn unregister(&self, handle: HookHandle) -> bool {
        let mut subscriptions = lock(&self.shared.subscriptions);
        let position = subscriptions.iter().position(|subscription| subscription.handle == Some(handle));
        let removed = position.map(|position| subscriptions.remove(position));
        // A callback may own anything, so it is dropped without the lock.
        drop(subscriptions);
        removed.is_some()
    }

    /// Says how the user hears that a hook failed and was skipped. The default is a line on standard error.
    pub fn on_failure(&self, report: impl Fn(&str) + Send + Sync + 'static) {
        *lock(&self.shared.on_failure) = Some(Arc::new(report));
    }

    /// The hooks of an event, in the order in which they run.
    pub fn list_hooks(&self, event: Event) -> Vec<HookDescriptor> {
        let built_in = (event == Event::PostToolUse).then(output::descriptor);
        self.subscribers(event).iter().map(|hook| hook.describe(event)).chain(built_in).collect()
    }

    /// Whether any hook subscribes to the event, and so whether a payload is worth making.
    pub fn wants(&self, event: Event) -> bool {
        lock(&self.shared.subscriptions).iter().any(|subscription| subscription.event == event)
    }

    /// Whether the matcher of any hook of the event names this tool.
    pub fn wants_tool(&self, event: Event, tool: &str) -> bool {
        self.subscribers(event).iter().any(|hook| hook.matcher.matches(tool))
    }

    /// Sets fields that every payload carries beside its own, such as a host's `transcript_path`.
    pub fn set_host_fields(&self, fields: Map<String, Value>) {
        *lock(&self.shared.host_fields) = fields;
    }

    /// Runs the `PreToolUse` hooks. Their answers decide nothing until they have been through the levels.
    pub fn execute_pre(&self, call: &ToolCall, context: &SessionContext) -> Result<PreOutcome, Error> {
        if !self.wants(Event::PreToolUse) {
            return Ok(PreOutcome { rewritten: None, answers: Vec::new(), notes: Notes::default() });
        }
        let mut chain = self.run(Event::PreToolUse, tool_fields(call), context)?;
        let input = chain.take_subject();
        let rewritten = (input != *call.tool_input())
            .then(|| ToolCall::new(call.tool_name(), input).with_own(call.is_own()));
        Ok(PreOutcome { rewritten, answers: chain.answers, notes: chain.notes })
    }

    /// Runs the `PostToolUse` hooks on a tool's output, and then redacts it.
    pub fn execute_post(
        &self,
        call: &ToolCall,
        output: Value,
        context: &SessionContext,
    ) -> Result<PostOutcome, Error> {
        let mut outcome = PostOutcome { output, changed: false, notes: Notes::default() };
        if self.wants(Event::PostToolUse) {
            let mut fields = tool_fields(call);
            fields.insert("tool_response".into(), outcome.output.clone());
            let mut chain = self.run(Event::PostToolUse, fields, context)?;
            let mut output = chain.take_subject();
            if chain.denials().any(|answer| answer.veto) {
                output::withhold(&mut output);
            }
            let objections: Vec<String> = chain.denials().map(refusal).collect();
            chain.notes.context.extend(objections);
            outcome = PostOutcome { changed: output != outcome.output, output, notes: chain.notes };
        }
        let redactor = self.shared.places().redactor();
        for text in &mut outcome.notes.context {
            *text = redactor.text(text).into_owned();
        }
        if output::redact(&mut outcome.output, &redactor) {
            outcome.changed = true;
            outcome.notes.context.push(output::EXPLANATION.into());
            let tool = call.tool_name();
            let event = Event::PostToolUse;
            self.record(
                event,
                "pass",
                json!({"kind": "hook", "event": event, "name": output::NAME, "tool": tool, "rewrote": true}),
            )?;
        }
        Ok(outcome)
    }

    /// Runs the hooks of an event. The fields of `payload` join the session's; anything but an object is
    /// passed as `data`.
    pub fn raise(&self, event: Event, payload: Value, context: &SessionContext) -> Result<Outcome, Error> {
        if !self.wants(event) {
            return Ok(Outcome { payload, refusal: None, notes: Notes::default() });
        }
        let fields = match payload {
            Value::Object(fields) => fields,
            data => Map::from_iter([("data".to_owned(), data)]),
        };
        let chain = self.run(event, fields, context)?;
        let refusal = chain.denials().next().filter(|_| event.can_be_refused()).map(refusal);
        Ok(Outcome { payload: chain.input.payload, refusal, notes: chain.notes })
    }

    fn run(
        &self,
        event: Event,
        fields: Map<String, Value>,
        context: &SessionContext,
    ) -> Result<Chain, Error> {
        let mut payload = lock(&self.shared.host_fields).clone();
        payload.extend(fields);
        // Last, so that whoever raises an event cannot pass it off as another.
        payload.insert("hook_event_name".into(), event.name().into());
        payload.insert("session_id".into(), context.id().as_str().into());
        payload.insert("cwd".into(), context.cwd().to_string_lossy().into());
        payload.insert("permission_mode".into(), context.mode().claude_spelling().into());
        let input = HookInput { event, payload: payload.into(), context: context.clone() };
        Chain::run(self, &self.subscribers(event), input)
    }

    fn subscribers(&self, event: Event) -> Vec<Arc<Hook>> {
        let subscriptions = lock(&self.shared.subscriptions);
        subscriptions
            .iter()
            .filter(|entry| entry.event == event)
            .map(|entry| Arc::clone(&entry.hook))
            .collect()
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Subscription>)) {
        let mut subscriptions = lock(&self.shared.subscriptions);
        change(&mut subscriptions);
        subscriptions.sort_by_key(|subscription| subscription.hook.priority);
    }

    fn report_failure(&self, message: &str) {
        let report = lock(&self.shared.on_failure).clone();
        if let Some(report) = report {
            report(&self.shared.places().redactor().text(message));
        }
    }

    fn record(&self, event: Event, decision: &'static str, context: Value) -> Result<(), Error> {
        let (Some(log), record) = (&self.log, audit::Event::new(Layer::Hook, decision, context)) else {
            return Ok(());
        };
        let has_run = matches!(event, Event::PostToolUse | Event::PostSandboxExec);
        Ok(if has_run { log.append_outcome(record) } else { log.append(record) }?)
    }
}

impl fmt::Debug for HookSystem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(Event::ALL.iter().flat_map(|&event| self.list_hooks(event))).finish()
    }
}

/// No hook runs under these locks, and what they guard is whole after every step.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn print_failure(message: &str) {
    let _ = writeln!(std::io::stderr(), "hexward: {}", hexward_core::text::printable(message));
}

fn tool_fields(call: &ToolCall) -> Map<String, Value> {
    Map::from_iter([
        ("tool_name".to_owned(), call.tool_name().into()),
        ("tool_input".to_owned(), call.tool_input().clone()),
    ])
}

fn refusal(answer: &HookAnswer) -> String {
    match answer.reason.trim() {
        "" => format!(
            "The hook `{}` refuses and gives no reason. `hexward hooks` shows where it is set.",
            answer.hook
        ),
        reason => format!("The hook `{}` refuses: {reason}", answer.hook),
    }
}
