//! hexward's entries in Claude Code's settings, and the link that serves as its shell prefix.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::json;

use super::{EVENTS, NAME};
use crate::error::Error;
use crate::install::{Changes, Edit, Entries, Scope, Setting, Target, Wiring, set_link};
use crate::payload::HostEvent;

pub(super) const PREFIX_VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";

/// The name under which hexward is the prefix. The variable can hold no argument: for an MCP server, the client
/// takes its whole value for a program.
pub(super) const PREFIX_NAME: &str = "hexward-prefix";

const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "Library/Application Support/ClaudeCode" } else { "etc/claude-code" };

pub(super) fn is_prefix(program: &Path) -> bool {
    program.ends_with(PREFIX_NAME)
}

pub(super) fn settings_file(scope: Scope, places: &Places) -> PathBuf {
    match scope {
        Scope::User => places.claude_dir().join("settings.json"),
        Scope::Managed => places.system_root().join(MANAGED_FOLDER).join("managed-settings.json"),
    }
}

pub(super) fn prefix_link(scope: Scope, places: &Places) -> PathBuf {
    settings_file(scope, places).with_file_name(PREFIX_NAME)
}

pub(super) fn entries(&Target { scope, places, program }: &Target<'_>) -> Entries {
    // With `args` there is no shell in between, and no shell prefix.
    let handler = |event, seconds: u64| match event {
        HostEvent::BeforeTool => json!({
            "type": "command", "command": program, "args": ["hook", NAME], "timeout": seconds, "onFailure": "block",
        }),
        _ => json!({"type": "command", "command": program, "args": ["hook", NAME], "timeout": seconds}),
    };
    let prefix = Setting {
        section: "env",
        key: PREFIX_VARIABLE,
        // As the client will see it, once a substitute root has become the real one.
        value: prefix_link(scope, &places.with_system_root("/")).to_string_lossy().into(),
        is_outdated: |value| value.as_str().is_some_and(|program| is_prefix(program.as_ref())),
    };
    Entries {
        optional: &["DirectoryAdded"],
        setting: Some(prefix),
        ..Entries::new(NAME, settings_file(scope, places), program, EVENTS, handler)
    }
}

pub(super) fn install(target: &Target<'_>, with_sandbox: bool) -> Result<Changes, Error> {
    let Target { scope, places, program } = *target;
    let settings = Edit::adding(entries(target), with_sandbox, places)?.write()?;
    let link = set_link(prefix_link(scope, places), with_sandbox.then_some(program))?;
    Ok(Changes::new(settings_file(scope, places), [settings, link]))
}

pub(super) fn wiring(target: &Target<'_>) -> Option<Wiring> {
    let has_sandbox = prefix_link(target.scope, target.places).is_symlink();
    Some(Wiring { program: entries(target).program_in_file()?, has_sandbox })
}

pub(super) fn uninstall(target: &Target<'_>) -> Result<Changes, Error> {
    let entries = entries(target);
    let settings = Edit::removing(&entries, target.places)?;
    // The settings go last, since the folder may go with them.
    let link = set_link(prefix_link(target.scope, target.places), None)?;
    Ok(Changes::new(entries.file, [settings.write()?, link]))
}
