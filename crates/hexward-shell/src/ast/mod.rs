//! Commands, as the grammar arranges them.
//!
//! The enums are exhaustive on purpose: a caller that looks for every command must stop compiling when a
//! new place for one appears.

pub(crate) mod word;

use std::sync::{Arc, OnceLock};

use crate::{Source, Word};

/// Statements that run in order: a whole input, or the body of something.
#[derive(Debug, Clone, Default)]
pub struct Script {
    /// What `;`, `&` and line ends separate.
    pub statements: Vec<Statement>,
}

/// Pipelines joined by `&&` and `||`.
#[derive(Debug, Clone)]
pub struct Statement {
    /// The pipeline that always runs.
    pub first: Pipeline,
    /// The others, each with the operator before it.
    pub rest: Vec<(Connector, Pipeline)>,
    /// It ends in `&`, so it runs in a subshell.
    pub background: bool,
}

/// What joins two pipelines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    /// `&&`
    And,
    /// `||`
    Or,
}

/// Commands joined by `|`. As in bash, `|&` is a `2>&1` on the command before it.
#[derive(Debug, Clone)]
pub struct Pipeline {
    /// An odd number of `!` stands before it.
    pub negated: bool,
    /// The keyword `time` stands before it.
    pub timed: bool,
    /// Empty only after a lone `!` or `time`.
    pub commands: Vec<Command>,
}

/// One element of a pipeline.
#[derive(Debug, Clone)]
pub struct Command {
    /// What it is.
    pub kind: CommandKind,
    /// Its redirections, in order.
    pub redirects: Vec<Redirect>,
    /// How it was written, without the bodies of its own here-documents.
    pub source: Source,
}

/// The forms of a command.
#[derive(Debug, Clone)]
pub enum CommandKind {
    /// `A=1 program argument`. Either list may be empty, or both, as in `> file`.
    Simple {
        /// The assignments before the program.
        assignments: Vec<Assignment>,
        /// The program and its arguments.
        words: Vec<Word>,
    },
    /// `( body )`
    Subshell(Script),
    /// `{ body; }`
    Group(Script),
    /// `if`, with its `elif`s.
    If {
        /// Each condition with its body.
        branches: Vec<(Script, Script)>,
        /// The `else` body.
        otherwise: Option<Script>,
    },
    /// `while` or `until`.
    While {
        /// It is an `until`.
        until: bool,
        /// What runs before each round.
        condition: Script,
        /// The body.
        body: Script,
    },
    /// `for NAME in items`.
    For(Box<Loop>),
    /// `select NAME in items`.
    Select(Box<Loop>),
    /// `for (( a; b; c ))`.
    ArithmeticFor {
        /// The three expressions, with the semicolons between them.
        header: Box<Word>,
        /// The body.
        body: Script,
    },
    /// `case subject in ... esac`.
    Case {
        /// What is matched.
        subject: Box<Word>,
        /// The arms, in order.
        arms: Vec<CaseArm>,
    },
    /// `(( expression ))`
    Arithmetic(Word),
    /// `[[ ... ]]`: the tests that `&&`, `||`, `!` and parentheses combine, in the order written.
    Conditional(Vec<Test>),
    /// A function's definition. Redirections after it belong to the body.
    Function {
        /// Its name, without quoting.
        name: String,
        /// A compound command.
        body: Box<Command>,
    },
    /// `coproc [NAME] command`.
    Coproc {
        /// The name, which bash expands.
        name: Option<Box<Word>>,
        /// What runs, in a subshell.
        body: Box<Command>,
    },
}

/// A `for` or `select` loop.
#[derive(Debug, Clone)]
pub struct Loop {
    /// The variable that takes each item.
    pub variable: String,
    /// The words after `in`. Without `in`, the loop is over `"$@"`.
    pub items: Option<Vec<Word>>,
    /// The body.
    pub body: Script,
}

/// `pattern | pattern) body ;;`
#[derive(Debug, Clone)]
pub struct CaseArm {
    /// At least one pattern.
    pub patterns: Vec<Word>,
    /// The body, which may be empty.
    pub body: Script,
    /// It ends in `;&` or `;;&`, so later arms may run too.
    pub falls_through: bool,
}

/// One test within `[[ ]]`.
#[derive(Debug, Clone)]
pub struct Test {
    /// Such as `-f`, `==` or `-eq`. A lone word is tested with `-n`.
    pub operator: &'static str,
    /// One or two words.
    pub operands: Vec<Word>,
}

/// `name=value`, `name+=value` or `name[index]=value`.
#[derive(Debug, Clone)]
pub struct Assignment {
    /// The variable.
    pub name: String,
    /// The subscript.
    pub index: Option<Word>,
    /// It is a `+=`.
    pub append: bool,
    /// The value. For `name=(...)` it starts with a [`WordPart::Array`](crate::WordPart::Array).
    pub value: Word,
}

/// A redirection.
#[derive(Debug, Clone)]
pub struct Redirect {
    /// What is written before the operator.
    pub descriptor: Option<Descriptor>,
    /// The operator with its operand.
    pub kind: RedirectKind,
}

/// The descriptor that a redirection names.
#[derive(Debug, Clone)]
pub enum Descriptor {
    /// `2>`
    Number(u32),
    /// `{name}>` or `{name[index]}>`: the whole word, with its braces. Bash sets that variable.
    Variable(Box<Word>),
}

/// What a redirection does.
#[derive(Debug, Clone)]
pub enum RedirectKind {
    /// `< file`
    Read(Word),
    /// `> file` or `>| file`
    Write(Word),
    /// `>> file`
    Append(Word),
    /// `<> file`
    ReadWrite(Word),
    /// `&> file`
    WriteBoth(Word),
    /// `&>> file`
    AppendBoth(Word),
    /// `<& word`
    DuplicateInput(Word),
    /// `>& word`. Unless the word expands to digits, `-`, or digits and `-`, it names a file to write.
    DuplicateOutput(Word),
    /// `<<< word`
    HereString(Word),
    /// `<< END` or `<<- END`
    HereDocument(HereDocument),
}

impl RedirectKind {
    /// The word after the operator, or the body of a here-document.
    pub fn word(&self) -> &Word {
        match self {
            Self::Read(word)
            | Self::Write(word)
            | Self::Append(word)
            | Self::ReadWrite(word)
            | Self::WriteBoth(word)
            | Self::AppendBoth(word)
            | Self::DuplicateInput(word)
            | Self::DuplicateOutput(word)
            | Self::HereString(word) => word,
            Self::HereDocument(document) => document.body(),
        }
    }
}

/// A here-document. Its body stands on later lines, so the parser fills it in afterwards.
#[derive(Debug, Clone, Default)]
pub struct HereDocument(pub(crate) Arc<OnceLock<Word>>);

impl HereDocument {
    /// The text, with tabs stripped for `<<-`. All its parts count as quoted. With a quoted delimiter it
    /// holds no expansion.
    pub fn body(&self) -> &Word {
        self.0.get_or_init(Word::default)
    }
}
