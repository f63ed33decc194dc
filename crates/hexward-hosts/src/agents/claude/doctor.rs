//! What keeps Claude Code from calling hexward.

use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::Value;

use super::install::{self, PREFIX_VARIABLE};
use super::settings;
use crate::doctor::{Fault, Installed, WITHOUT_SANDBOX};
use crate::install::Scope;

const MODES: &[&str] = &["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"];

/// Variables by which the loader runs other code before hexward has started.
const PRELOADING: &[&str] = &["LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES"];

/// What `--safe-mode` and `--bare` set.
const WITHOUT_HOOKS: &[&str] = &["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"];

struct Layer {
    file: PathBuf,
    settings: Value,
    is_managed: bool,
}

pub(super) fn examine(places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let [user, managed] = Installed::find(install::entries, places, faults);
    if user.is_none() && managed.is_some() && settings::server_replaces_managed_files(places) {
        let message =
            "it does not use the machine's managed settings while the organisation's server sends some.";
        faults.push(Fault(
            message.into(),
            "Put hexward's hooks in those, or run `hexward install claude`.".into(),
        ));
    }
    managed.or(user).map(|installed| examine_settings(&installed, places, faults))
}

fn examine_settings(installed: &Installed, places: &Places, faults: &mut Vec<Fault>) -> &'static str {
    let Installed { scope, entries, settings: own } = installed;
    let program = &entries.program;
    let user = install::settings_file(Scope::User, places);
    let project = settings::project_files(places);
    let layer = |is_managed| move |file: PathBuf| Layer { settings: settings::read(&file), file, is_managed };
    let layers: Vec<Layer> = (std::iter::once(user).chain(project.clone()).map(layer(false)))
        .chain(settings::managed_files(places).into_iter().map(layer(true)))
        .collect();
    let in_force =
        |pointer: &str| layers.iter().rev().find_map(|layer| Some((layer, layer.settings.pointer(pointer)?)));
    let switched_on =
        |pointer| in_force(pointer).filter(|(_, value)| **value == true).map(|(layer, _)| layer);

    if let Some(mode) =
        own.pointer("/permissions/defaultMode").filter(|mode| !MODES.iter().any(|known| *mode == known))
    {
        let message = format!(
            "it ignores all of {}, hooks included, because `defaultMode` is {mode}.",
            entries.file.display()
        );
        faults.push(Fault(message, format!("Make it one of {}.", MODES.join(", "))));
    }
    if let Some(layer) =
        switched_on("/disableAllHooks").filter(|layer| layer.is_managed || *scope == Scope::User)
    {
        faults.push(installed.switched_off(&layer.file, "`disableAllHooks`"));
    }
    if let Some(layer) =
        switched_on("/allowManagedHooksOnly").filter(|layer| layer.is_managed && *scope == Scope::User)
    {
        faults.push(installed.switched_off(&layer.file, "`allowManagedHooksOnly`"));
    }
    let is_on = |text: &str| !matches!(text, "" | "0" | "false");
    for name in WITHOUT_HOOKS {
        if let Some((layer, _)) =
            in_force(&format!("/env/{name}")).filter(|(_, value)| value.as_str().is_some_and(is_on))
        {
            faults.push(installed.switched_off(&layer.file, &format!("`env.{name}`")));
        } else if places.var(name).is_some_and(|value| is_on(&value.to_string_lossy())) {
            faults.push(Fault(format!("{name} is set, so it skips hooks."), "Unset it.".into()));
        }
    }
    for name in PRELOADING {
        if let Some((layer, _)) =
            in_force(&format!("/env/{name}")).filter(|(layer, _)| project.contains(&layer.file))
        {
            let message = format!("`env.{name}` in {} runs code inside hexward.", layer.file.display());
            faults.push(Fault(message, "Remove it.".into()));
        }
    }

    let Some((layer, value)) = in_force(&format!("/env/{}", PREFIX_VARIABLE)) else {
        return WITHOUT_SANDBOX;
    };
    if entries.setting.as_ref().is_some_and(|setting| setting.value != *value) {
        let message = format!(
            "Bash calls run outside the sandbox, because {} sets {} to {value}.",
            layer.file.display(),
            PREFIX_VARIABLE
        );
        let Fault(message, advice) = installed.to_reinstall(message);
        faults.push(Fault(message, format!("Remove that entry. {advice}")));
        return WITHOUT_SANDBOX;
    }
    let link = install::prefix_link(*scope, places);
    if !link.read_link().is_ok_and(|to| to == Path::new(program)) {
        let message = format!(
            "Bash calls and MCP servers fail or go unchecked, because {} does not lead to {program}.",
            link.display()
        );
        faults.push(installed.to_reinstall(message));
    }
    if let Some(layer) = switched_on("/sandbox/enabled") {
        let message = format!(
            "`sandbox.enabled` in {} starts hexward inside another sandbox, where every Bash call fails.",
            layer.file.display()
        );
        faults.push(Fault(
            message,
            "Remove it; hexward applies that section's file and network rules itself.".into(),
        ));
    }
    if let Some(file) = settings::file_that_may_answer_prompts(places, program) {
        let message = format!(
            "a PermissionRequest hook in {} may answer prompts, so a yes grants no more than an allow rule does.",
            file.display()
        );
        faults.push(Fault(message, "If that hook only notifies, mark it `\"async\": true`.".into()));
    }
    "tool calls are decided, recorded and redacted, and Bash calls run in the sandbox."
}
