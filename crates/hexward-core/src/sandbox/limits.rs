//! What a command's processes may do and use.

use std::num::NonZeroU64;

use hexward_shell::CommandKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Ceilings for one command. None is set by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceLimits {
    /// Time on the clock.
    pub timeout_seconds: Option<NonZeroU64>,
    /// Processor time, for each process.
    pub cpu_seconds: Option<NonZeroU64>,
    /// Memory, in mebibytes.
    #[serde(rename = "memoryMB")]
    pub memory_mb: Option<NonZeroU64>,
    /// Processes and threads alive at once.
    pub processes: Option<NonZeroU64>,
}

impl ResourceLimits {
    /// The lower of each pair of limits, so that no settings file can lift another's.
    #[must_use]
    pub fn tightened(self, other: Self) -> Self {
        let lower = |one: Option<NonZeroU64>, other| one.into_iter().chain(other).min();
        Self {
            timeout_seconds: lower(self.timeout_seconds, other.timeout_seconds),
            cpu_seconds: lower(self.cpu_seconds, other.cpu_seconds),
            memory_mb: lower(self.memory_mb, other.memory_mb),
            processes: lower(self.processes, other.processes),
        }
    }
}

/// Whether a command may start other programs. The stricter profile is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Profile {
    /// It may, as every build does.
    #[default]
    Standard,
    /// One program in one process: no fork, no further exec, no pipe and no redirect.
    Strict,
}

/// The words of a shell command that the strict profile can run without a shell, or what stands in the way.
pub fn strict_words(command: &str) -> Result<Vec<String>, &'static str> {
    let script = hexward_shell::parse(command).map_err(|_| "text that cannot be parsed")?;
    let [statement] = script.statements.as_slice() else { return Err("a list of commands") };
    if !statement.rest.is_empty() || statement.background {
        return Err("a list of commands");
    }
    let [only] = statement.first.commands.as_slice() else { return Err("a pipe") };
    if !only.redirects.is_empty() {
        return Err("a redirect");
    }
    let is_plain = !statement.first.negated && !statement.first.timed;
    match &only.kind {
        CommandKind::Simple { assignments, words } if is_plain && assignments.is_empty() => {
            let words: Option<Vec<String>> = words.iter().map(|word| word.literal()).collect();
            let words = words.ok_or("a word that a shell would expand")?;
            script_given_to_shell(&words).map_or_else(|| Ok(words.clone()), strict_words)
        }
        _ => Err("syntax that needs a shell"),
    }
}

/// The text of `sh -c TEXT`, which is held to the same terms.
fn script_given_to_shell(words: &[String]) -> Option<&str> {
    let (program, arguments) = words.split_first()?;
    let is_shell = matches!(program.rsplit('/').next(), Some("sh" | "bash" | "dash" | "zsh" | "ksh"));
    let is_switch = |word: &&String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let mut after = arguments.iter().skip_while(|word| !is_switch(word));
    after.find(|word| is_shell && !word.starts_with('-')).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_limit_wins_and_a_missing_one_lifts_nothing() {
        let parse = |text| serde_json::from_str::<ResourceLimits>(text).unwrap();
        let joined = parse(r#"{"memoryMB": 64, "processes": 9}"#).tightened(parse(r#"{"memoryMB": 512}"#));
        assert_eq!(joined, parse(r#"{"memoryMB": 64, "processes": 9}"#));
    }

    #[test]
    fn strict_takes_one_plain_command() {
        assert_eq!(strict_words("grep -e 'a | b' x").unwrap(), ["grep", "-e", "a | b", "x"]);
        for (command, obstacle) in [
            ("a | b", "a pipe"),
            ("a > b", "a redirect"),
            ("/bin/sh -ec 'a > b'", "a redirect"),
            ("a; b", "a list of commands"),
            ("a && b", "a list of commands"),
            ("a $(b)", "a word that a shell would expand"),
            ("(a)", "syntax that needs a shell"),
        ] {
            assert_eq!(strict_words(command), Err(obstacle), "{command}");
        }
    }
}
