//! The features of a command line.

use super::concept::Concepts;
use super::features::{Features, hash};
use super::words::words;
use crate::analysis::{Nature, Step};

/// What a command does shows in its first arguments.
const MOST_ARGUMENTS: usize = 16;
const MOST_WORDS: usize = 8;
const MOST_VERBS: usize = 4;

/// Their first operand is the real program.
const INTERPRETERS: &[&str] = &["bash", "sh", "zsh", "python", "node", "ruby", "perl", "php", "tsx"];
const STATEMENTS: &[&str] = &["drop", "delete from", "truncate", "select"];

/// The concepts in each position of a command line.
#[derive(Default)]
struct Positions {
    /// The program and its subcommands.
    verbs: Concepts,
    /// The first word of each of those: `deploy` in `deploy:docs`, but not in `check-deploy`.
    leading: Concepts,
    options: Concepts,
    operands: Concepts,
}

/// Describes the command line of a step, unless the tables judge it in full.
pub(super) fn describe(step: &Step, features: &mut Features) -> bool {
    let Some(program) = step.program.base_name().filter(|&name| name != "git") else { return false };
    if step.nature != Nature::Runs || step.is_plain_work || step.inline_script.is_some() {
        return false;
    }
    let mut line = Line { features, positions: Positions::default(), verbs: 0, last_verb: 0 };
    line.verb(program);
    let mut awaits_script =
        INTERPRETERS.contains(&program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    let mut after_option = false;
    for argument in step.args.iter().take(MOST_ARGUMENTS).map(|argument| argument.text.as_str()) {
        if argument.contains([' ', '\n']) {
            line.prose(argument);
        } else if argument.starts_with('-') {
            line.option(argument);
        } else if std::mem::take(&mut awaits_script) {
            line.verb(argument.rsplit('/').next().unwrap_or(argument));
        } else if line.verbs < MOST_VERBS && !after_option && !argument.contains(['/', '.', '=']) {
            line.verb(argument);
        } else {
            line.operand(argument);
        }
        after_option = argument.starts_with('-') && !argument.contains('=');
    }
    let Positions { verbs, leading, options, operands } = line.positions;
    features.add("command", 0);
    features.concepts("verb", verbs);
    features.concepts("leading", leading);
    features.concepts("option", options);
    features.concepts("operand", operands);
    features.concept_pairs("verb verb", verbs, verbs);
    features.concept_pairs("verb other", verbs, options | operands);
    features.anywhere(verbs | options);
    if step.is_described {
        features.add("described", 0);
        features.concepts("described verb", verbs);
    }
    true
}

struct Line<'a> {
    features: &'a mut Features,
    positions: Positions,
    verbs: usize,
    last_verb: u64,
}

impl Line<'_> {
    fn words(&mut self, kind: &str, text: &str) -> Concepts {
        words(text).take(MOST_WORDS).fold(Concepts::default(), |concepts, word| {
            self.features.add(kind, word.hash);
            concepts | word.concepts
        })
    }

    fn verb(&mut self, text: &str) {
        let whole = hash(text.as_bytes());
        self.features.word_pair("verbs", self.last_verb, whole);
        (self.verbs, self.last_verb) = (self.verbs + 1, whole);
        let concepts = self.words("verb", text);
        self.positions.verbs |= concepts;
        self.positions.leading |= words(text).next().map(|word| word.concepts).unwrap_or_default();
        // What follows `test` or `show` only names what is tested or shown.
        if concepts.only_looks() {
            self.verbs = MOST_VERBS;
        }
    }

    fn option(&mut self, text: &str) {
        let concepts = self.words("option", text);
        self.positions.options |= concepts;
    }

    fn operand(&mut self, text: &str) {
        words(text).take(MOST_WORDS).for_each(|word| self.positions.operands |= word.concepts);
    }

    /// A message or a title is data, whatever it says. A database statement is not.
    fn prose(&mut self, text: &str) {
        let starts_with = |start: &str| {
            text.trim_start().get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
        };
        let is_statement = |start: &&&str| {
            starts_with(start) && (start.contains(' ') || text.contains(&start.to_uppercase()))
        };
        if let Some(statement) = STATEMENTS.iter().find(is_statement) {
            self.verb(statement);
        }
    }
}
