//! Rules that do not do what their author expects.

use serde::Serialize;

use super::rule::{Matcher, PathRule};
use super::{Action, Level, PermissionManager, PermissionRule};
use crate::analysis::Effect;
use crate::path::Access;

/// A fault of one rule.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Lint {
    /// What kind of fault.
    pub kind: LintKind,
    /// What is wrong, and what to do.
    pub message: String,
}

/// The kinds of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LintKind {
    /// It can match nothing.
    Dead,
    /// Another rule always comes first.
    Shadowed,
    /// It allows far more than it seems to.
    Broad,
}

/// Top folders of a file system. A rule that starts with one was probably meant to be absolute.
const SYSTEM_FOLDERS: &[&str] = &["/home/", "/Users/", "/root/", "/etc/", "/tmp/", "/var/", "/usr/", "/opt/"];

pub(super) fn lint(rule: &PermissionRule, policy: &PermissionManager) -> Option<Lint> {
    let of = |kind| move |message| Lint { kind, message };
    dead(rule, policy)
        .map(of(LintKind::Dead))
        .or_else(|| shadowed(rule, policy).map(of(LintKind::Shadowed)))
        .or_else(|| broad(rule, policy).map(of(LintKind::Broad)))
}

fn dead(rule: &PermissionRule, policy: &PermissionManager) -> Option<String> {
    let Matcher::Path(path) = &rule.matcher else { return None };
    if path.exempts {
        let mut earlier = policy.rules().take_while(|other| !std::ptr::eq(*other, rule));
        let lifts_one =
            earlier.any(|other| other.level() == rule.level() && !other.is_exemption() && rule.lifts(other));
        return (!lifts_one).then(|| {
            "no rule before it in the same list has anything to exempt; move it below one".to_owned()
        });
    }
    let (tool, specifier) = rule.pattern().split_once('(')?;
    let is_allow = rule.action() == Action::Allow;
    let is_absolute = !is_allow && rule.source().is_in_home(specifier);
    if !is_absolute && SYSTEM_FOLDERS.iter().any(|folder| specifier.starts_with(folder)) {
        let anchor = rule.source().anchor();
        return Some(format!(
            "one leading slash starts at {anchor}; for an absolute path write {tool}(/{specifier}"
        ));
    }
    let has_one_choice = specifier.matches('{').count() == 1
        && specifier.split(['{', '}']).nth(1).is_some_and(|choices| !choices.contains('/'));
    if specifier.contains('{') && specifier.contains(',') && (is_allow || !has_one_choice) {
        return Some("braces are literal in a path; write a rule for each name".to_owned());
    }
    let access = if path.edits { Access::Write } else { Access::Read };
    let guard =
        path.pattern.anchors().find_map(|(start, _)| policy.protection.judge(&start.join("_"), access))?;
    is_allow.then(|| format!("{} guards all that it matches; remove it", guard.rule()))
}

fn shadowed(rule: &PermissionRule, policy: &PermissionManager) -> Option<String> {
    if rule.level() == Level::Builtin || rule.is_exemption() {
        return None;
    }
    let is_partly_lifted = |other: &PermissionRule| policy.rules().any(|exemption| exemption.lifts(other));
    let mut before = policy.rules().take_while(|other| !std::ptr::eq(*other, rule));
    before.find_map(|other| {
        if other.level() == rule.level() {
            let is_twin = other.pattern() == rule.pattern()
                && (other.source().file() == rule.source().file() || rule.scope() != super::Scope::Path);
            return is_twin.then(|| format!("{} says the same; remove one", other.source()));
        }
        (other.action() > rule.action() && covers(other, rule) && !is_partly_lifted(other)).then(|| {
            format!("the {} rule {} always comes first; remove or narrow one", other.action(), other.cited())
        })
    })
}

/// Whether `stricter` matches every call that `rule` does.
fn covers(stricter: &PermissionRule, rule: &PermissionRule) -> bool {
    match (&stricter.matcher, &rule.matcher) {
        (
            Matcher::Tool(all),
            Matcher::Tool(tool) | Matcher::Field { tool, .. } | Matcher::Regex { tool, .. },
        ) => all.matches(tool.as_str()),
        (Matcher::Tool(all), Matcher::Command(_)) => all.matches("Bash"),
        (Matcher::Tool(all), Matcher::Domain(_)) => all.matches("WebFetch"),
        (Matcher::Command(wide), Matcher::Command(narrow)) => wide.shadows(narrow),
        (Matcher::Domain(wide), Matcher::Domain(narrow)) => wide.matches(narrow.as_str()),
        (Matcher::Effect(one), Matcher::Effect(other)) => one == other,
        (Matcher::Path(wide @ PathRule { exempts: false, .. }), Matcher::Path(narrow)) => {
            stricter.governs(if narrow.edits { Access::Write } else { Access::Read })
                && wide.pattern.covers(&narrow.pattern)
        }
        _ => false,
    }
}

fn broad(rule: &PermissionRule, policy: &PermissionManager) -> Option<String> {
    if rule.action() != Action::Allow {
        return None;
    }
    let why = match &rule.matcher {
        Matcher::Command(pattern) => pattern.breadth()?,
        Matcher::Tool(tool) => match tool.as_str() {
            "Bash" | "PowerShell" => "it allows every command, destructive ones too".to_owned(),
            "Read" | "Grep" => "it allows reading every file of the user's, keys too".to_owned(),
            "Edit" | "Write" => "it allows changing files outside the project".to_owned(),
            "WebFetch" => "it allows sending data to any host".to_owned(),
            _ => return None,
        },
        Matcher::Domain(domain)
            if domain.as_str().trim_start_matches("*.").split('.').count() == 1
                && domain.as_str().contains('*') =>
        {
            "it allows sending data to hosts that anyone can own".to_owned()
        }
        Matcher::Path(path)
            if !path.exempts && path.pattern.matches(&policy.folders().home().real().join(".ssh/id")) =>
        {
            "it covers the home folder, keys too".to_owned()
        }
        Matcher::Effect(effect) if *effect != Effect::Network => {
            format!("it allows any command that {effect}")
        }
        Matcher::Regex { regex, .. } if regex.is_match("any text; at all") => {
            "it matches any text".to_owned()
        }
        _ => return None,
    };
    Some(format!("{why}; name what is needed"))
}
