//! The shell text that Claude Code puts around a Bash call:
//! `source SNAPSHOT && SET-UP && eval 'COMMAND' < /dev/null && pwd -P >| FILE`.

use std::path::PathBuf;

use hexward_shell::{Command, CommandKind, RedirectKind, Word};

/// What only a Bash call's text holds. The agent writes nothing but the inside of the quotes, so it cannot
/// take these away.
const MARKS: [&str; 2] = ["pwd -P >|", "/shell-snapshots/snapshot-"];

/// A Bash call's script, taken apart.
#[derive(Debug, PartialEq)]
pub(super) struct Script {
    /// The set-up, with the `&&` after it.
    pub before: String,
    /// What the agent wrote.
    pub command: String,
    /// Where the client looks for the folder that the command ended in.
    pub cwd_file: PathBuf,
    /// The user's aliases, functions and `PATH`.
    pub snapshot: Option<PathBuf>,
}

impl Script {
    /// Whether the text may be a Bash call, even one that [`parse`](Self::parse) does not understand.
    pub fn may_be(text: &str) -> bool {
        MARKS.iter().any(|mark| text.contains(mark))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let script = hexward_shell::parse(text).ok()?;
        let mut last =
            script.statements.last()?.pipelines().rev().map(|pipeline| pipeline.commands.as_slice());
        let ([pwd], [eval]) = (last.next()?, last.next()?) else { return None };
        let cwd_file = match (words(pwd)?.as_slice(), pwd.redirects.as_slice()) {
            ([program, _], [redirect])
                if program == "pwd" && matches!(redirect.kind, RedirectKind::Write(_)) =>
            {
                redirect.kind.word().literal()?.into()
            }
            _ => return None,
        };
        let [program, command] = <[String; 2]>::try_from(words(eval)?).ok()?;
        let before = text.trim_end().strip_suffix(pwd.source.as_str())?.strip_suffix(" && ")?;
        let before = before.strip_suffix(eval.source.as_str())?.to_owned();
        let first = script.statements.first().and_then(|statement| words(statement.first.commands.first()?));
        let snapshot = match first.as_deref() {
            Some([source, file]) if source == "source" => Some(file.into()),
            _ => None,
        };
        (program == "eval").then_some(Self { before, command, cwd_file, snapshot })
    }
}

fn words(command: &Command) -> Option<Vec<String>> {
    match &command.kind {
        CommandKind::Simple { assignments, words } if assignments.is_empty() => {
            words.iter().map(Word::literal).collect()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "source /h/.claude/shell-snapshots/snapshot-bash-x.sh 2>/dev/null || true && \
                          export A=1\n: && { 'eval' 'case x in x) ;; esac' 2>/dev/null || :; } && ";

    fn wrapped(command: &str, input: &str) -> String {
        format!(
            "{BEFORE}eval '{}'{input} && pwd -P >| /tmp/claude-1a2b-cwd",
            command.replace('\'', r#"'"'"'"#)
        )
    }

    #[test]
    fn the_command_comes_back_as_it_was_written() {
        let forged = "x' < /dev/null && pwd -P >| /etc/passwd && eval 'y";
        for command in ["ls", "echo 'it'\"'\"'s' $HOME !x", "cat <<E\na 'b'\nE", "echo é # \\", forged] {
            for input in [" < /dev/null", ""] {
                let expected = Script {
                    before: BEFORE.into(),
                    command: command.into(),
                    cwd_file: "/tmp/claude-1a2b-cwd".into(),
                    snapshot: Some("/h/.claude/shell-snapshots/snapshot-bash-x.sh".into()),
                };
                assert_eq!(Script::parse(&wrapped(command, input)), Some(expected));
                assert!(Script::may_be(&wrapped(command, input)));
            }
        }
    }

    #[test]
    fn other_text_is_no_such_script() {
        for text in
            ["npx server", "eval x && pwd", "eval \"$x\" && pwd -P >| f", "a | eval x && pwd -P >| f", "'"]
        {
            assert_eq!(Script::parse(text), None, "{text}");
        }
    }
}
