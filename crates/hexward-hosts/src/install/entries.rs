//! What a host's JSON settings must hold for hexward to guard it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document;
use crate::payload::{EventNames, HostEvent};

/// A host lets a call through when its hook times out, so the limit must be out of reach. The hooks that
/// hexward runs have their own.
const HOOK_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;

/// The longest that Codex waits at the end of a session.
const SESSION_END_SECONDS: u64 = 3;

/// Ends the hook's command line where the hook itself has to put commands in the sandbox.
const SANDBOX_FLAG: &str = "--sandbox";

/// Whether this process is a hook that was installed with [`SANDBOX_FLAG`].
pub(crate) fn hook_has_sandbox() -> bool {
    std::env::args_os().any(|word| word == SANDBOX_FLAG)
}

/// The shell text that starts a host's hook.
pub(crate) fn hook_command(program: &str, host: &str, with_sandbox: bool) -> String {
    hexward_shell::join([program, "hook", host].into_iter().chain(with_sandbox.then_some(SANDBOX_FLAG)))
}

/// Whether the hooks in this file were installed with [`SANDBOX_FLAG`].
pub(crate) fn file_has_sandbox(file: &Path, host: &str) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| text.contains(&format!(" hook {host} {SANDBOX_FLAG}")))
}

/// How long a host is told to wait for the hook.
pub(crate) fn timeout_seconds(event: HostEvent) -> u64 {
    if event == HostEvent::SessionEnd { SESSION_END_SECONDS } else { HOOK_TIMEOUT_SECONDS }
}

/// One key of one top-level object.
pub(crate) struct Setting {
    pub section: &'static str,
    pub key: &'static str,
    pub value: Value,
    /// Whether another value under the key is from an earlier install.
    pub is_outdated: fn(&Value) -> bool,
}

/// hexward's entries for one file of the shape `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`.
pub(crate) struct Entries {
    /// The host's name in `hexward hook HOST`.
    pub host: &'static str,
    pub file: PathBuf,
    pub allows_comments: bool,
    pub program: String,
    /// Each event's name, with its handler.
    pub handlers: Vec<(&'static str, Value)>,
    /// The events that an earlier install lacks, and without which every call is still guarded.
    pub optional: &'static [&'static str],
    /// Set unless the key already holds another value.
    pub setting: Option<Setting>,
}

impl Entries {
    /// One handler for each event, made from the event and its time limit in seconds.
    pub fn new(
        host: &'static str,
        file: PathBuf,
        program: &str,
        events: EventNames,
        handler: impl Fn(HostEvent, u64) -> Value,
    ) -> Self {
        let handlers =
            events.iter().map(|&(name, event)| (name, handler(event, timeout_seconds(event)))).collect();
        Self {
            host,
            file,
            allows_comments: false,
            program: program.to_owned(),
            handlers,
            optional: &[],
            setting: None,
        }
    }

    /// The program of a handler that is hexward's, wherever hexward was when it was installed.
    pub fn program_of(&self, handler: &Value) -> Option<String> {
        let command = handler.get("command")?.as_str()?;
        let words: Vec<String> = match handler.get("args").and_then(Value::as_array) {
            Some(args) => std::iter::once(command)
                .chain(args.iter().filter_map(Value::as_str))
                .map(str::to_owned)
                .collect(),
            None => {
                let script = hexward_shell::parse(command).ok()?;
                let first = script.statements.first()?.first.commands.first()?;
                first.words().iter().map(|word| word.literal()).collect::<Option<_>>()?
            }
        };
        match words.strip_suffix(&[SANDBOX_FLAG.to_owned()]).unwrap_or(&words) {
            [program, verb, host] if verb == "hook" && host == self.host && self.is_hexward(program) => {
                Some(program.clone())
            }
            _ => None,
        }
    }

    /// The program that the file calls, if it has a handler of hexward's.
    pub fn program_in_file(&self) -> Option<String> {
        let text = std::fs::read_to_string(&self.file).ok()?;
        let settings = document::value(&text, self.allows_comments).ok()?;
        document::handlers(&settings).iter().find_map(|found| self.program_of(found.handler))
    }

    /// Whether `value`, found under the setting's key, is what an install put there.
    pub fn owns_setting(&self, value: &Value) -> bool {
        self.setting.as_ref().is_some_and(|setting| setting.value == *value || (setting.is_outdated)(value))
    }

    fn is_hexward(&self, program: &str) -> bool {
        program == self.program || Path::new(program).file_name().is_some_and(|name| name == "hexward")
    }
}
