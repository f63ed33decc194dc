//! The parser, against expected trees, its bounds and real bash.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![cfg(test)]

mod against_bash;
mod bounds;
mod generate;
mod reach;
mod tree;

use hexward_shell::{CommandKind, Script, Word, WordPart};

/// The first word of each simple command at any depth, or `?` where it is not literal.
fn programs(script: &Script) -> Vec<String> {
    let first_words = script.all_commands().into_iter().filter_map(|command| match &command.kind {
        CommandKind::Simple { words, .. } => words.first(),
        _ => None,
    });
    first_words.map(|word| word.literal().unwrap_or_else(|| "?".to_owned())).collect()
}

fn has_unreadable_part(script: &Script) -> bool {
    let words = script.all_commands().into_iter().flat_map(|command| command.words());
    words.flat_map(Word::all_parts).any(|part| matches!(part, WordPart::Unreadable(_)))
}
