//! What the machine could guard, and the settings leave open.

use hexward::{Checker, Mode};
use hexward_core::permission::{Action, LintKind};
use hexward_core::redact::Redactor;
use hexward_settings::SettingsError;
use hexward_settings::keys::network::ALLOWED_DOMAINS;
use hexward_settings::keys::sandbox::{ACCEPT_WEAKER, ALL_SOCKETS, MEMORY, OUTSIDE, PROCESSES};

use super::{Line, State};

/// A line for each such setting. Those of the `machine`'s lines that the settings belie are corrected.
pub(super) fn loosened(checker: &Checker, machine: &mut [Line]) -> Result<Vec<Line>, SettingsError> {
    let (settings, policy) = (checker.settings(), checker.permissions());
    let has_limit = settings.values(MEMORY)?.chain(settings.values(PROCESSES)?).next().is_some();
    let opens_sockets = settings.values(ALL_SOCKETS)?.any(|is_on| is_on);
    for line in machine.iter_mut().filter(|line| line.state == State::Ok) {
        match line.subject.as_str() {
            "limits" if !has_limit => {
                line.state = State::Off;
                line.message += ", but sandbox.limits sets neither";
            }
            "Unix sockets" if opens_sockets => line.state = State::Off,
            _ => {}
        }
    }

    let mut found = Vec::new();
    let mode = policy.mode_for(checker.session());
    if matches!(mode, Mode::AcceptAll | Mode::BypassPermissions) {
        found.push(format!("the default mode is {mode}, so commands that destroy or publish run unasked"));
    }
    if opens_sockets {
        found.push(format!("{ALL_SOCKETS} lets a command use any socket that it sees"));
    }
    if settings.values(ALLOWED_DOMAINS)?.flatten().any(|host| host == "*" || host.starts_with("*:")) {
        found.push(format!("{ALLOWED_DOMAINS} lets commands reach every host"));
    }
    let outside: Vec<String> = settings.values(OUTSIDE)?.flatten().collect();
    if !outside.is_empty() {
        found.push(format!("{OUTSIDE} runs {} outside the sandbox, after a yes", outside.join(", ")));
    }
    let weaker: Vec<String> = settings.values(ACCEPT_WEAKER)?.flatten().map(|it| it.to_string()).collect();
    if !weaker.is_empty() {
        found.push(format!("{ACCEPT_WEAKER} lets commands run without {}", weaker.join(", ")));
    }
    for rule in policy.rules() {
        let is_allow = rule.action() == Action::Allow;
        let harmful = if is_allow { LintKind::Broad } else { LintKind::Dead };
        if let Some(lint) = policy.lint(rule).filter(|lint| lint.kind == harmful) {
            let (action, pattern, source) = (rule.action(), rule.pattern(), rule.source());
            found.push(format!("the {action} rule {pattern} in {source}: {}", lint.message));
        }
    }
    let line = |message: String| Line {
        state: State::Weak,
        subject: "settings".into(),
        message: Redactor::new().text(&message).into_owned(),
        advice: None,
    };
    Ok(found.into_iter().map(line).collect())
}
