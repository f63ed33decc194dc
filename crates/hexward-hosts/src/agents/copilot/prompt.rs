//! Whether hexward may use Copilot's prompt. A yes there passes Copilot's own deny rules, unseen.

use hexward::Places;

use super::install;
use crate::install::{Scope, keys};
use crate::process::Process;

/// Flags that give it deny rules, or let another program give it some.
const FLAGS: [&str; 5] = ["--deny-tool", "--deny-url", "--acp", "--server", "--headless"];

/// True only if the client that started this hook is known to have no deny rules.
pub(super) fn is_sound(places: &Places) -> bool {
    let arguments = Process::caller().beyond_shells().arguments();
    let files = [
        install::settings_file(Scope::User, places),
        install::settings_file(Scope::Managed, places),
        places.worktree().join(".github/copilot/settings.json"),
        places.worktree().join(".github/copilot/settings.local.json"),
    ];
    let denies = |settings: serde_json::Value| {
        ["/deniedUrls/0", "/permissions/deny/0"].iter().any(|first| settings.pointer(first).is_some())
    };
    !arguments.is_empty()
        && !arguments.iter().any(|word| FLAGS.iter().any(|flag| word.starts_with(flag)))
        && !files.iter().map(|file| keys::read(file)).any(denies)
}
