//! Every command line that the help or the manual shows is one that hexward accepts.

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use hexward_testkit::manual::{self, calls_in};

use super::Command;

fn with_all_below(command: &clap::Command) -> Vec<clap::Command> {
    let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    std::iter::once(command.clone()).chain(shown.flat_map(with_all_below)).collect()
}

fn commands() -> Vec<clap::Command> {
    let mut program = Command::command().disable_help_subcommand(true);
    program.build();
    with_all_below(&program)
}

/// Why the words do not parse. A sentence may name a command without all that it needs.
fn fault(words: &[String], is_whole: bool) -> Option<String> {
    let error = Command::try_parse_from(words).err()?;
    let culprit = [ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
        .into_iter()
        .find_map(|kind| error.get(kind))
        .map(ToString::to_string)
        .unwrap_or_default();
    let is_placeholder = culprit.starts_with('$')
        || culprit.contains(char::is_uppercase) && !culprit.contains(char::is_lowercase);
    let is_excused = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
        ErrorKind::MissingRequiredArgument | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => !is_whole,
        ErrorKind::InvalidValue if culprit.is_empty() => !is_whole,
        // A key's file is read while the line is parsed.
        ErrorKind::ValueValidation if culprit.ends_with(".pub") => true,
        _ => is_placeholder,
    };
    (!is_excused).then(|| format!("{words:?}: {error}"))
}

#[test]
fn a_wrong_line_is_noticed() {
    for line in ["hexward run", "hexward chek", "hexward rules --jsno", "hexward run --mode fast -- ls"] {
        assert!(fault(&calls_in(line)[0], true).is_some(), "{line}");
    }
}

#[test]
fn every_command_has_an_example_of_itself_and_every_example_parses() {
    let mut faults = Vec::new();
    for command in commands() {
        let name = command.get_bin_name().unwrap_or("hexward");
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> =
            help.lines().filter(|line| line.starts_with("  ")).flat_map(calls_in).collect();
        if !help.starts_with("Examples") || !examples.iter().any(|words| words.join(" ").starts_with(name)) {
            faults.push(format!("{name} has no example"));
        }
        faults.extend(examples.iter().filter_map(|words| fault(words, true)));
        let unexplained = command.get_arguments().filter(|arg| arg.get_help().is_none());
        faults.extend(unexplained.map(|arg| format!("{name} does not explain {}", arg.get_id())));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_command_in_the_manual_parses() {
    let (mut faults, mut count) = (Vec::new(), 0);
    // The audit format's labels begin with the program's name.
    for page in manual::pages().into_iter().filter(|page| page.name != "docs/reference/audit-format.md") {
        let scripts =
            page.blocks.iter().filter(|block| block.language == "sh").map(|block| (&block.text, true));
        for (text, is_whole) in scripts.chain(page.spans.iter().map(|span| (span, false))) {
            // Brackets mark a synopsis.
            for words in
                calls_in(text).into_iter().filter(|words| !words.iter().any(|word| word.starts_with("[-")))
            {
                count += 1;
                faults.extend(fault(&words, is_whole).map(|fault| format!("{}: {fault}", page.name)));
            }
        }
    }
    assert!(count > 100 && faults.is_empty(), "of {count}: {}", faults.join("\n"));
}
