//! Allow rules match only what is certain.

use super::words::Shape;
use crate::analysis::{Arg, ArgKind, Step};
use crate::glob::stars_match;

/// Stands between words, so that a space inside an argument never passes for the end of one.
const GAP: char = '\u{1f}';

pub(super) fn allows(text: &str, shape: &Shape, step: &Step) -> bool {
    let Some(program) = &shape.program else { return false };
    if is_plainly_other(program, shape, step) {
        return false;
    }
    let is_spelled = |steering: &String| {
        let names_it = |word: &String| !word.starts_with('*') && stars_match(word, steering);
        shape.assignments.iter().chain(&shape.words).any(names_it)
            || steering.contains('$') && text.contains(steering)
    };
    let is_set = |wanted: &String| {
        step.assignments.iter().any(|word| stars_match(wanted, &word.replace(['"', '\''], "")))
    };
    if !step.steering.iter().all(is_spelled) || !shape.is_spelling && !shape.assignments.iter().all(is_set) {
        return false;
    }
    let args = || std::iter::once(&step.program_word).chain(&step.args);
    let words = || std::iter::once(program).chain(&shape.words).map(String::as_str);
    let pattern = joined(words(), GAP);
    let by_words = |with_tilde: bool, options: usize| {
        let mut command = String::new();
        for arg in args().take(1).chain(args().skip(1 + options)) {
            let value = value_of(arg);
            match value.get(arg.home_length..).filter(|_| with_tilde && arg.home_length > 0) {
                Some(rest) => command.extend(["~", rest]),
                None => command.extend(value.chars().map(|c| if c == GAP { '\0' } else { c })),
            }
            command.push(GAP);
        }
        command.pop();
        matches(&pattern, &command, GAP)
    };
    let by_paths = || {
        let values =
            args().map(value_of).map(|value| if value.contains(GAP) { "\0" } else { without_dot(value) });
        matches(&joined(words().map(without_dot), GAP), &joined(values, GAP), GAP)
    };
    let by_spelling = || {
        let command = joined(args().map(|arg| arg.source.as_str()), ' ');
        let after_assignments = text
            .find(program.as_str())
            .filter(|_| !shape.assignments.is_empty())
            .and_then(|at| text.get(at..));
        let text = after_assignments.unwrap_or(text);
        // A quote that the rule leaves open goes on without a space.
        let open_quote = text.strip_suffix(" *").filter(|start| start.ends_with(['"', '\'']));
        args().all(|arg| !arg.source.as_str().is_empty())
            && (matches(text, &command, ' ')
                || open_quote.is_some_and(|start| stars_match(&format!("{start}*"), &command)))
    };
    // git's global options are known in full: one that starts a program steers, and a folder is judged as a file.
    let subcommand = step.args.iter().position(|arg| arg.kind == ArgKind::Subcommand);
    let options = subcommand
        .filter(|at| *at > 0 && program == "git" && step.args.iter().take(*at).all(|arg| arg.known));
    by_words(false, 0)
        || options.is_some_and(|options| by_words(false, options))
        || pattern.contains('~') && by_words(true, 0)
        || pattern.contains('/') && by_paths()
        || shape.is_spelling && by_spelling()
}

/// `./bin/lint` is `bin/lint`, but `./lint` is not the `lint` on the `PATH`.
fn without_dot(word: &str) -> &str {
    let is_path = |rest: &&str| {
        rest.split_once('/').is_some_and(|(top, _)| {
            !top.is_empty() && !top.contains(['*', '~', ':', '\0']) && !top.starts_with('-')
        })
    };
    word.strip_prefix("./").filter(is_path).unwrap_or(word)
}

/// Settles most misses without building any text.
fn is_plainly_other(program: &str, shape: &Shape, step: &Step) -> bool {
    let name = step.program_word.text.as_str();
    let is_absent = |word: &String| {
        !word.bytes().any(|byte| matches!(byte, b'*' | b'~'))
            && step.args.iter().all(|arg| without_dot(&arg.text) != without_dot(word))
    };
    // A wildcard for a folder's programs does not reach out of that folder.
    name.contains("../") && !program.contains("../")
        || program.strip_suffix('*').is_some_and(|start| {
            !start.contains(['*', '~', '$'])
                && !name.starts_with(start)
                && !without_dot(name).starts_with(without_dot(start))
        })
        || !shape.is_spelling && shape.words.first().is_some_and(is_absent)
}

/// A hole matches nothing but a wildcard. A glob stands for its own text.
fn value_of(arg: &Arg) -> &str {
    arg.shape.as_deref().filter(|_| !arg.known).unwrap_or(&arg.text)
}

fn joined<'a>(words: impl Iterator<Item = &'a str>, gap: char) -> String {
    let mut text = words.fold(String::new(), |mut text, word| {
        text.push_str(word);
        text.push(gap);
        text
    });
    text.pop();
    text
}

/// A final lone `*` also matches no argument at all.
pub(super) fn matches(pattern: &str, command: &str, gap: char) -> bool {
    let start = pattern.strip_suffix('*').and_then(|start| start.strip_suffix(gap));
    stars_match(pattern, command) || start.is_some_and(|start| stars_match(start, command))
}
