//! What keeps Codex from calling hexward.

use std::fs;
use std::path::Path;

use hexward::Places;
use toml_edit::{DocumentMut, Item};

use super::{EVENTS, NAME, config, install};
use crate::doctor::{Fault, Installed, WITH_SANDBOX, WITHOUT_SANDBOX};
use crate::install::{Scope, Target, file_has_sandbox};
use crate::wrapper::probe::{self, Dialect};

const DIALECT: Dialect = Dialect {
    events: EVENTS,
    shell_tool: "Bash",
    command_pointer: "/hookSpecificOutput/updatedInput/command",
};

pub(super) fn examine(places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
    let has_sandbox = |scope| file_has_sandbox(&install::hooks_file(scope, places), NAME);
    let entries = |target: &Target<'_>| install::entries(target, has_sandbox(target.scope));
    let [user, managed] = Installed::find(entries, places, faults);
    if user.is_some() && managed.is_some() {
        let message = "hexward is installed for the user and as managed, so it runs twice.";
        faults.push(Fault(message.into(), "Run `hexward uninstall codex`.".into()));
    }
    let installed = managed.or(user)?;
    let [user_config, requirements] =
        [Scope::User, Scope::Managed].map(|scope| install::config_file(scope, places));
    if installed.scope == Scope::User {
        if !config::trusts(&read(&user_config), &installed.settings, &installed.entries) {
            let message = format!(
                "it skips hexward's hooks in silence, because {} does not trust them.",
                user_config.display()
            );
            faults.push(installed.to_reinstall(message));
        }
        if read(&requirements).get("allow_managed_hooks_only").and_then(Item::as_bool) == Some(true) {
            faults.push(installed.switched_off(&requirements, "`allow_managed_hooks_only`"));
        }
    }
    let project = places.cwd().ancestors().take_while(|folder| folder.starts_with(places.worktree()));
    let project = project.map(|folder| folder.join(".codex/config.toml"));
    let machine_config = install::folder(Scope::Managed, places).join("config.toml");
    let mut by_rank = std::iter::once(requirements).chain(project).chain([user_config, machine_config]);
    if let Some((false, file)) = by_rank.find_map(|file| Some((config::hooks_feature(&read(&file))?, file))) {
        faults.push(installed.switched_off(&file, "`features.hooks = false`"));
    }
    let has_sandbox = has_sandbox(installed.scope);
    if has_sandbox && faults.is_empty() {
        faults.extend(probe::fault(&installed, &DIALECT, places));
    }
    Some(if has_sandbox { WITH_SANDBOX } else { WITHOUT_SANDBOX })
}

fn read(file: &Path) -> DocumentMut {
    fs::read_to_string(file).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
}
