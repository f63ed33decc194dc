//! Words, with their quoting and expansions.

use crate::{Script, Source};

/// A word before expansion. `""` has one empty [`WordPart::Quoted`]; the value in `a=` has no part.
#[derive(Debug, Clone, Default)]
pub struct Word {
    /// Its pieces. Neighbouring text of the same kind is one piece.
    pub parts: Vec<WordPart>,
    /// How it was written.
    pub source: Source,
}

/// A piece of a word.
#[derive(Debug, Clone)]
pub enum WordPart {
    /// Unquoted text, in which braces, tildes and globs are still active. Extended globs such as `@(a|b)`
    /// are here too.
    Bare(String),
    /// Text that stands for itself, with quotes and escapes removed and `$'...'` decoded.
    Quoted(String),
    /// A `$'...'` that does not decode to UTF-8.
    Bytes(Vec<u8>),
    /// `$name` or `${...}`.
    Parameter(Box<Parameter>),
    /// `$(...)` or backticks.
    Command {
        /// What runs, in a subshell.
        script: Script,
        /// Its output is neither split nor globbed.
        quoted: bool,
    },
    /// `<(...)` or `>(...)`.
    Process {
        /// What runs, in a subshell.
        script: Script,
        /// It is `>(...)`: the script reads what is written to the path.
        writable: bool,
    },
    /// `$((...))` or `$[...]`, with the expression.
    Arithmetic(Box<Word>),
    /// The `(...)` of an array assignment, also as an argument of `declare` and its kin.
    Array(Vec<Word>),
    /// An expansion that bash reads only when it gets there, and that cannot be understood: a syntax error
    /// between backticks or in a here-document, or an unknown `${...}`. What it does is not known. It holds
    /// whatever could be read in it, which may run.
    Unreadable(Box<Word>),
}

/// A parameter expansion.
#[derive(Debug, Clone)]
pub struct Parameter {
    /// A variable's name, digits, or one of `@*#?-$!`.
    pub name: String,
    /// The subscript in `${name[index]}`.
    pub index: Option<Word>,
    /// `${!name}`: the value names the variable to expand. Also `${!prefix*}` and `${!name[@]}`.
    pub indirect: bool,
    /// What is done to the value.
    pub operation: Option<Operation>,
    /// The result is neither split nor globbed.
    pub quoted: bool,
}

/// What a `${...}` does to a value.
#[derive(Debug, Clone)]
pub struct Operation {
    /// One of `:- - := = :? ? :+ + # ## % %% / // /# /% ^ ^^ , ,, ~ ~~ : @`, or `length` for `${#name}`, or
    /// `names` for `${!prefix*}`. `${name@P}` is `@` with the operand `P`, and runs what the value holds.
    pub operator: &'static str,
    /// What follows the operator. A replacement has the pattern and, if there is one, the new text; `:` has
    /// `offset:length` as one word; `length` and `names` have nothing.
    pub operands: Vec<Word>,
}

impl Word {
    /// The text without its quoting, if the word holds no `$`, backtick or process expansion. Braces, tildes
    /// and globs are left as they are.
    pub fn literal(&self) -> Option<String> {
        self.parts
            .iter()
            .map(|part| match part {
                WordPart::Bare(text) | WordPart::Quoted(text) => Some(text.as_str()),
                _ => None,
            })
            .collect()
    }
}
