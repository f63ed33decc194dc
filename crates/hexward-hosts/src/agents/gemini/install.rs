//! hexward's entries in Gemini CLI's settings.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Value, json};

use super::environment::BEFORE_START;
use super::{EVENTS, NAME};
use crate::install::{Entries, Scope, Setting, Target};
use crate::payload::HostEvent;

/// Gemini CLI has no `onFailure`, and blocks on status 2 only if there is text to show.
const OR_BLOCK: &str = " || { echo 'hexward failed; run hexward doctor' >&2; exit 2; }";

const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "Library/Application Support/GeminiCli" } else { "etc/gemini-cli" };

pub(super) fn settings_file(scope: Scope, places: &Places) -> PathBuf {
    let folder = match scope {
        Scope::User => places.var("GEMINI_CLI_HOME").map_or(places.home(), Path::new).join(".gemini"),
        Scope::Managed => places.system_root().join(MANAGED_FOLDER),
    };
    folder.join("settings.json")
}

pub(super) fn entries(target: &Target<'_>) -> Entries {
    let blanked: Value = BEFORE_START.into_iter().map(|name| (name, "")).collect();
    let handler = |event, seconds: u64| {
        let mut command = hexward_shell::join([target.program, "hook", NAME]);
        if matches!(event, HostEvent::BeforeTool | HostEvent::AfterTool) {
            command += OR_BLOCK;
        }
        json!({"type": "command", "name": "hexward", "command": command, "timeout": seconds * 1000, "env": blanked})
    };
    let enabled =
        Setting { section: "hooksConfig", key: "enabled", value: true.into(), is_outdated: |_| false };
    Entries {
        allows_comments: true,
        setting: (target.scope == Scope::Managed).then_some(enabled),
        ..Entries::new(NAME, settings_file(target.scope, target.places), target.program, EVENTS, handler)
    }
}
