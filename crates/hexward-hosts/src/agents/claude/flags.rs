//! The restrictions and the folders on Claude Code's command line.
//!
//! The client enforces its deny rules only on the text of a call. What it cannot see through, it would have put to a
//! person; hexward approves such calls, so it has to enforce those rules too.

use std::path::{Path, PathBuf};

use hexward::permission::Level;
use hexward::{Action, Guard};
use hexward_core::path::ResolvedPath;
use hexward_env::facts::HostFacts;
use serde_json::Value;

use super::folders::Opened;
use super::{client, settings};

const SETTING_SOURCES: [&str; 3] = ["user", "project", "local"];

#[derive(Default)]
pub(super) struct Flags {
    denied: Vec<String>,
    folders: Vec<PathBuf>,
    /// What `--settings` gives, each with its file if it has one.
    pub settings: Vec<(Option<PathBuf>, Value)>,
    /// Whether `--setting-sources` leaves out a file whose allow rules hexward reads.
    pub skips_settings_files: bool,
}

impl Flags {
    /// Those of the client that started this process in `project`.
    pub fn of_client(project: &Path) -> Self {
        Self::parse(&client().map(|client| client.arguments()).unwrap_or_default(), project)
    }

    fn parse(arguments: &[String], project: &Path) -> Self {
        let (mut flags, mut flag) = (Self::default(), "");
        for argument in arguments.iter().skip(1) {
            let value = match argument.split_once('=') {
                _ if !argument.starts_with('-') => argument.as_str(),
                Some((name, value)) => {
                    flag = name;
                    value
                }
                None => {
                    flag = argument;
                    continue;
                }
            };
            match flag {
                // It takes every word up to the next flag.
                "--disallowedTools" | "--disallowed-tools" => {
                    flags.denied.extend(split_rules(value));
                    continue;
                }
                "--add-dir" => {
                    flags.folders.push(project.join(value));
                    continue;
                }
                "--settings" | "--managed-settings" => {
                    flags.settings.push(match serde_json::from_str(value) {
                        Ok(object @ Value::Object(_)) => (None, object),
                        _ => (Some(project.join(value)), settings::read(&project.join(value))),
                    })
                }
                "--setting-sources" => {
                    let is_listed = |source: &&str| value.split(',').any(|listed| listed.trim() == *source);
                    flags.skips_settings_files = !SETTING_SOURCES.iter().all(is_listed);
                }
                _ => {}
            }
            flag = "";
        }
        flags
    }

    /// Puts the deny and ask rules in force, and allows the folders that `--add-dir` and `/add-dir` have opened.
    /// A rule that is malformed is skipped, as the client skips it.
    pub fn apply(&self, guard: &mut Guard) {
        let added = Opened::all(guard.places()).into_iter().filter_map(|opened| match opened {
            Opened::Added(folder) => Some(folder),
            Opened::Offered(_) => None,
        });
        for folder in added.chain(self.folders.clone()) {
            let resolved = ResolvedPath::new(&folder, &HostFacts::new(guard.places()));
            // A command may have put a link in its place, or on the way to it.
            let is_steered =
                folder.ancestors().any(|step| step.is_symlink() && is_in_writable_folder(step, guard));
            if resolved.real().is_dir() && !is_steered {
                guard.checker_mut().permissions_mut().allow_folder(resolved);
            }
        }
        for (rule, action) in self.rules(guard.places().cwd()) {
            let level = if action == Action::Deny { Level::Deny } else { Level::Ask };
            let _ = guard.permissions_mut().add_rule(&rule, action, level);
        }
    }

    fn rules(&self, project: &Path) -> Vec<(String, Action)> {
        let mut rules: Vec<_> =
            self.denied.iter().map(|rule| (anchored(rule, project), Action::Deny)).collect();
        for (file, settings) in &self.settings {
            let anchor = file.as_deref().and_then(Path::parent).unwrap_or(project);
            let list = |pointer| {
                settings
                    .pointer(pointer)
                    .and_then(Value::as_array)
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str)
            };
            for (pointer, action) in [("/permissions/deny", Action::Deny), ("/permissions/ask", Action::Ask)]
            {
                rules.extend(list(pointer).map(|rule| (anchored(rule, anchor), action)));
            }
            // The file is read for every call, so an agent could otherwise edit the rules away.
            rules.extend(file.iter().map(|file| (format!("Edit(/{})", file.display()), Action::Deny)));
        }
        rules
    }
}

fn is_in_writable_folder(link: &Path, guard: &Guard) -> bool {
    let folder = link.parent().and_then(|folder| folder.canonicalize().ok());
    folder.is_none_or(|folder| guard.places().writable_folders().holder_of(&folder).is_some())
}

/// Rules are parted by commas and spaces, but not inside parentheses.
fn split_rules(list: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let is_separator = |c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    list.split(is_separator).filter(|rule| !rule.is_empty()).map(str::to_owned).collect()
}

/// The rule with a path `/x` spelled out, since it starts at `anchor`.
fn anchored(rule: &str, anchor: &Path) -> String {
    match rule.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
            format!("{tool}(/{}/{path}", anchor.display())
        }
        _ => rule.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(arguments: &[&str]) -> Flags {
        Flags::parse(&arguments.iter().map(ToString::to_string).collect::<Vec<_>>(), Path::new("/w"))
    }

    #[test]
    fn rules_are_found_in_every_spelling() {
        let flags = parsed(&[
            "claude",
            "--disallowedTools",
            "Bash(git push:*),Read(/a) WebSearch",
            "Bash(x=1 y)",
            "--allowedTools",
            "Edit",
            "--disallowed-tools=Read(//b)",
            r#"--settings={"permissions": {"ask": ["Bash(make)"], "allow": ["Bash"]}}"#,
            "a prompt",
        ]);
        let rules: Vec<_> =
            flags.rules(Path::new("/w")).iter().map(|(rule, action)| format!("{action} {rule}")).collect();
        let denied = ["Bash(git push:*)", "Read(//w/a)", "WebSearch", "Bash(x=1 y)", "Read(//b)"];
        assert_eq!(rules[..5], denied.map(|rule| format!("deny {rule}")));
        assert_eq!(rules[5..], ["ask Bash(make)"]);
    }

    #[test]
    fn a_source_that_is_left_out_is_noticed() {
        let skips = |sources| parsed(&["claude", "--setting-sources", sources]).skips_settings_files;
        assert_eq!(["user", "", "local, project,user"].map(skips), [true, true, false]);
    }
}
