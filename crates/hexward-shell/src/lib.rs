//! A bash parser with bounds on depth and work.
//!
//! This crate is a part of hexward and promises nothing: any release may change it. The `hexward` crate is the library.
//!
//! It is made for finding everything that a command line can run, so it follows bash where bash surprises,
//! and never guesses: what it cannot be sure of is an error or a [`WordPart::Unreadable`]. Extended globs are
//! always accepted, and aliases are not expanded.
//!
//! Time and memory are linear in the input, and the deepest tree fits a 2 MB stack.
//!
//! ```
//! let script = hexward_shell::parse(r#"for f in *.rs; do echo "${f:-$(date)}"; done"#)?;
//! let commands: Vec<_> = script.all_commands().iter().map(|command| command.source.as_str()).collect();
//! assert_eq!(commands[1..], [r#"echo "${f:-$(date)}""#, "date"]);
//! # Ok::<(), hexward_shell::ParseError>(())
//! ```

#![forbid(unsafe_code)]

mod ast;
mod error;
mod parser;
mod quote;
mod source;
mod walk;

pub use ast::word::{Operation, Parameter, Word, WordPart};
pub use ast::{
    Assignment, CaseArm, Command, CommandKind, Connector, Descriptor, HereDocument, Loop, Pipeline, Redirect,
    RedirectKind, Script, Statement, Test,
};
pub use error::{ErrorKind, ParseError};
pub use quote::{join, join_bytes, quote};
pub use source::Source;

/// The longest input, in bytes.
pub const MAX_BYTES: usize = 8 << 20;

/// The deepest nesting of compound commands, substitutions and expansions.
pub const MAX_DEPTH: usize = 200;

/// Parses `text` as bash would.
///
/// # Errors
///
/// If it is not valid bash, or is beyond [`MAX_BYTES`] or [`MAX_DEPTH`].
pub fn parse(text: &str) -> Result<Script, ParseError> {
    let mut parser = parser::Parser::new(text)?;
    let mut script = Script::default();
    match parser.whole_script(&mut script) {
        Ok(()) => Ok(script),
        Err(parser::Stop) => Err(parser.into_error(script)),
    }
}

/// Parses `text` as bash does the inside of double quotes, for strings that it expands a second time: a
/// subscript given to `let`, `declare` or `[[ -eq ]]`, or a prompt.
///
/// # Errors
///
/// If it is beyond [`MAX_BYTES`] or [`MAX_DEPTH`], or holds a NUL. An expansion that is not valid becomes a
/// [`WordPart::Unreadable`].
pub fn parse_expansions(text: &str) -> Result<Word, ParseError> {
    let mut parser = parser::Parser::new(text)?;
    parser.expansions_in(text.to_owned()).map_err(|parser::Stop| parser.into_error(Script::default()))
}
