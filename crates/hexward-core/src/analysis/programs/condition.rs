//! What sets a `when` line off, besides flags.

use super::full_subcommand;
use crate::analysis::shell::Value;
use crate::glob::stars_match;

#[derive(Clone, Debug)]
pub(super) enum Condition {
    Always,
    NoOperands,
    AtLeast(usize),
    /// An operand that matches, with `*` for anything.
    Word(String),
    /// The same for the first operand, which is the subcommand.
    First(String),
    /// An argument of any kind that holds this text.
    Holds(String),
}

impl Condition {
    pub(super) fn parse(word: &str) -> Result<Self, String> {
        Ok(match (word, word.split_at_checked(1)) {
            (_, Some(("@", operand))) => Self::Word(operand.to_owned()),
            (_, Some(("^", operand))) => Self::First(operand.to_owned()),
            (_, Some(("~", text))) => Self::Holds(text.to_owned()),
            ("always", _) => Self::Always,
            ("no-operands", _) => Self::NoOperands,
            ("any-operand", _) => Self::AtLeast(1),
            ("two-operands", _) => Self::AtLeast(2),
            _ => return Err(format!("{word:?} is no condition; write a flag, or @{word} for an operand")),
        })
    }
}

/// The command that conditions are about.
pub(super) struct Subject<'a> {
    /// The program with its known subcommands.
    pub(super) name: String,
    /// Each operand, and whether it surely is one. It may be the value of a flag that is not known.
    pub(super) operands: Vec<(&'a str, bool)>,
    pub(super) args: &'a [Value],
    pub(super) has_command: bool,
}

impl Subject<'_> {
    /// A doubtful operand can add a consequence. It takes none back (`resets`) while there is a sure one, so that
    /// `deploy --stage local` stays a deployment.
    pub(super) fn meets(&self, condition: &Condition, resets: bool) -> bool {
        let first_sure = self.operands.iter().position(|(_, is_sure)| *is_sure);
        let among = |count: usize| {
            let counts = move |(_, is_sure): &&(&str, bool)| *is_sure || !resets || first_sure.is_none();
            self.operands.iter().take(count).filter(counts).map(|(word, _)| *word)
        };
        match condition {
            Condition::Always => true,
            Condition::NoOperands => self.operands.is_empty() && !self.has_command,
            Condition::AtLeast(count) => self.operands.len() >= *count,
            Condition::Word(pattern) => among(usize::MAX).any(|word| stars_match(pattern, word)),
            Condition::First(pattern) => among(first_sure.map_or(usize::MAX, |at| at + 1))
                .any(|word| stars_match(pattern, word) || *pattern == full_subcommand(&self.name, word)),
            Condition::Holds(text) => self.args.iter().any(|arg| arg.text().contains(text.as_str())),
        }
    }
}
