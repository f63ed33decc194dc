//! Deny and ask rules match a command however it is spelled.

use super::certain::matches;
use super::words::Shape;
use crate::analysis::{Arg, ArgKind, HOLE, Program, Step, full_subcommand};
use crate::glob::{Case, name_matches, stars_match};
use crate::permission::rule::Match;

/// Flags that mean the same to the programs named.
const SYNONYMS: &[(&[&str], &[&str])] = &[
    (&["rm", "cp"], &["-r", "-R", "--recursive"]),
    (&["chmod", "chown", "chgrp"], &["-R", "--recursive"]),
    (&["rm", "cp", "mv", "ln", "git", "docker", "podman", "npm", "gh"], &["-f", "--force"]),
    (&["git commit"], &["-n", "--no-verify"]),
    (&["git add"], &["-A", "--all"]),
    (&["git branch", "git tag", "git push"], &["-d", "--delete"]),
    (&["git rebase"], &["-i", "--interactive"]),
    (&["sed"], &["-i", "--in-place"]),
    (&["npm", "pnpm", "yarn", "bun"], &["-g", "--global"]),
    (&["curl"], &["-X", "--request"]),
    (&["curl"], &["-d", "--data"]),
    (&["curl"], &["-k", "--insecure"]),
    (&["gh"], &["-X", "--method"]),
    (&["kubectl", "helm"], &["-n", "--namespace"]),
    (&["node"], &["-e", "--eval"]),
];

/// Programs that take any unambiguous start of a long flag.
const TAKE_FLAG_STARTS: &[&str] = &[
    "git", "npm", "pip", "curl", "wget", "rm", "cp", "mv", "chmod", "chown", "sed", "tar", "grep", "make",
    "sudo",
];

/// `has_colon` says that the pattern's last word may go on after a colon.
pub(super) fn restricts(shape: &Shape, has_colon: bool, step: &Step) -> Match {
    if step.program == Program::Hidden {
        return Match::Maybe;
    }
    let program = shape.program.as_deref().filter(|program| *program != "*" || shape.redirect.is_none());
    let is_set = |wanted: &String| step.assignments.iter().any(|word| stars_match(wanted, word));
    if !shape.assignments.iter().all(is_set) || !is_fed_by(shape, step) {
        return Match::No;
    }
    let (Some(program), Some(name)) = (program, step.program.base_name()) else {
        let by_assignment = program.is_none() && !shape.assignments.is_empty();
        return (by_assignment || program.is_none() && is_redirected(shape, step)).into();
    };
    let program = if program.contains('*') { program } else { program.rsplit('/').next().unwrap_or(program) };
    let name = step.names().find(|name| *name == program).unwrap_or(name);
    if !program.contains('*') && program != name {
        return Match::No;
    }
    if by_text(program, shape, name, step) {
        return Match::Yes;
    }
    if stars_match(program, name) && !program.starts_with('*') {
        by_words(shape, has_colon, name, step)
    } else {
        Match::No
    }
}

/// Whether the pattern's earlier stages stand, in order, among those that feed the step.
fn is_fed_by(shape: &Shape, step: &Step) -> bool {
    let mut stages = std::iter::successors(step.upstream.as_deref(), |stage| stage.before.as_deref());
    shape.upstream.iter().rev().all(|wanted| {
        stages.any(|stage| {
            let text = stage.source.as_str().replace(['"', '\'', '\\'], "");
            // Any word may be the program, since wrappers and variables can stand before it.
            let mut starts = text.match_indices([' ', '/']).take(8).map(|(at, _)| at + 1).chain([0]);
            wanted.is_empty()
                || starts
                    .any(|at| text.get(at..).is_some_and(|text| matches(&format!("{wanted} *"), text, ' ')))
        })
    })
}

fn is_redirected(shape: &Shape, step: &Step) -> bool {
    let written = step
        .files
        .iter()
        .filter(|file| file.redirect && file.access.changes())
        .filter_map(|file| file.named());
    let mut paths = written.flat_map(|path| path.spellings()).flat_map(|path| path.ancestors());
    shape.redirect.as_ref().is_some_and(|wanted| {
        paths.any(|path| stars_match(wanted.trim_end_matches('/'), &path.to_string_lossy()))
    })
}

/// Compares the command as one text, with and without its global options. Data is blanked out.
fn by_text(program: &str, shape: &Shape, name: &str, step: &Step) -> bool {
    let pattern = shape.words.iter().fold(program.to_owned(), |text, word| text + " " + word);
    if !pattern.trim_end_matches(" *").contains('*') {
        return false;
    }
    let is_blank = |arg: &Arg| match arg.kind {
        ArgKind::Message => true,
        ArgKind::Data | ArgKind::Passed => program.starts_with('*'),
        _ => false,
    };
    let text = |start: &str, skipped: usize, with_tilde: bool| {
        step.args.iter().skip(skipped).fold(start.to_owned(), |text, arg| match in_home(arg) {
            _ if is_blank(arg) => text + " \0",
            Some(short) if with_tilde => text + " " + &short,
            _ => text + " " + &arg.text,
        })
    };
    let options = step.args.iter().position(|arg| arg.kind == ArgKind::Subcommand).unwrap_or(0);
    [(name, 0), (name, options), (&step.program_word.text, 0)].iter().any(|(start, skipped)| {
        matches(&pattern, &text(start, *skipped, false), ' ')
            || pattern.contains('~') && matches(&pattern, &text(start, *skipped, true), ' ')
    })
}

/// The argument with `~` for the home folder, if it starts there.
fn in_home(arg: &Arg) -> Option<String> {
    arg.text
        .get(arg.home_length..)
        .filter(|_| arg.home_length > 0 && arg.known)
        .map(|rest| format!("~{rest}"))
}

/// Compares flags in any order, and the other words in theirs.
fn by_words(shape: &Shape, has_colon: bool, name: &str, step: &Step) -> Match {
    let is_open = shape.words.iter().any(|word| word == "*")
        || shape.words.last().or(shape.program.as_ref()).is_some_and(|last| last.ends_with('*'));
    let mut certainty = Match::Yes;
    let mut positional = Vec::new();
    let mut words = shape.words.iter().peekable();
    let (mut after_star, mut values) = (false, 0);
    let subcommands = step.args.iter().filter(|arg| arg.kind == ArgKind::Subcommand).count();
    while let Some(word) = words.next() {
        if word.len() > 1 && word.starts_with('-') {
            // The `-i` of `env -i` is env's own, but the `-f` of `sudo rm -f` is that of the command inside.
            let is_own = !after_star && positional.len() + values <= subcommands;
            let args = step.handed_on.filter(|_| is_own).and_then(|end| step.args.get(..end));
            certainty = certainty.min(has_flag(word, name, step, args.unwrap_or(&step.args)));
            values += usize::from(words.next_if(|value| has_value(word, value, name, step)).is_some());
        } else if word == "*" {
            after_star = true;
        } else if after_star {
            return Match::No;
        } else {
            positional.push(word.as_str());
        }
    }
    if certainty == Match::No {
        return certainty;
    }
    let is_meant = |position: usize, word: &str, arg: &Arg| {
        let is_alias = position == 0 && full_subcommand(name, word) == full_subcommand(name, &arg.text);
        let goes_on = has_colon
            && position + 1 == positional.len()
            && arg.text.strip_prefix(word).is_some_and(|rest| rest.starts_with(':'));
        let is_operand =
            matches!(arg.kind, ArgKind::Subcommand | ArgKind::Operand | ArgKind::MaybeValue | ArgKind::File);
        if is_operand && (is_alias || goes_on) { Match::Yes } else { is_word(word, arg) }
    };
    certainty.min(in_order(&positional, is_open, step, &is_meant))
}

/// The flag, and the others that mean the same to this command.
fn spellings<'a>(flag: &'a str, name: &'a str, step: &'a Step) -> impl Iterator<Item = &'a str> {
    let subcommand =
        step.args.iter().find(|arg| arg.kind == ArgKind::Subcommand).map(|arg| arg.text.as_str());
    let is_meant = move |program: &&str| {
        program
            .split_once(' ')
            .map_or(*program == name, |(program, sub)| program == name && subcommand == Some(sub))
    };
    let groups = SYNONYMS
        .iter()
        .filter(move |(programs, flags)| flags.contains(&flag) && programs.iter().any(is_meant));
    groups.flat_map(|(_, flags)| flags.iter().copied()).chain([flag])
}

fn is_flag(arg: &Arg) -> bool {
    arg.kind == ArgKind::Flag
        || matches!(arg.kind, ArgKind::Passed | ArgKind::Operand)
            && arg.text.len() > 1
            && arg.text.starts_with('-')
}

/// Whether the argument is a start of the flag, and no flag of its own as `--force` is beside `--force-with-lease`.
fn abbreviates(arg: &Arg, flag: &str, name: &str, step: &Step) -> bool {
    let given = arg.text.split('=').next().unwrap_or_default();
    let Some((start, rest)) = given.strip_prefix("--").zip(flag.strip_prefix(given)) else { return false };
    TAKE_FLAG_STARTS.contains(&name)
        && !start.is_empty()
        && (!rest.starts_with('-') || start.contains('-'))
        && step.flags.split(' ').all(|known| known != given)
}

/// Whether the flag is among `args`, which are the step's arguments or the first of them.
fn has_flag(wanted: &str, name: &str, step: &Step, args: &[Arg]) -> Match {
    let flags = || args.iter().filter(|arg| is_flag(arg));
    let is_given = |flag: &str| {
        spellings(flag, name, step).any(|flag| {
            let in_passed_cluster = |arg: &Arg| arg.kind == ArgKind::Passed && !arg.text.starts_with("--") && flag.len() == 2 && arg.text.contains(flag.trim_start_matches('-'));
            step.flags.split(' ').any(|given| given == flag)
                || flags().any(|arg| stars_match(flag, &arg.text) || arg.text.split('=').next() == Some(flag) || in_passed_cluster(arg))
                || flags().any(|arg| abbreviates(arg, flag, name, step))
                // `+branch` forces a push, and `:branch` deletes.
                || name == "git" && step.args.iter().any(|arg| arg.kind == ArgKind::Subcommand && arg.text == "push")
                    && [("--force", '+'), ("--delete", ':')].iter().any(|(same, sign)| flag == *same && step.args.iter().any(|arg| arg.text.starts_with(*sign)))
        })
    };
    let bare = wanted.trim_end_matches('*');
    let letters = bare.strip_prefix('-').filter(|letters| {
        (2..=4).contains(&letters.len()) && letters.chars().all(|c| c.is_ascii_alphanumeric())
    });
    let apart = || bare.split_once('=').is_some_and(|(flag, value)| has_value(flag, value, name, step));
    if is_given(wanted)
        || is_given(bare)
        || apart()
        || letters.is_some_and(|letters| letters.chars().all(|letter| is_given(&format!("-{letter}"))))
    {
        Match::Yes
    } else if args.iter().any(|arg| {
        arg.may_be_flag && (arg.splits || !matches!(arg.kind, ArgKind::Value | ArgKind::Message))
            || is_flag(arg) && !arg.known && !arg.text.contains('=')
    }) {
        Match::Maybe
    } else {
        Match::No
    }
}

/// Whether the step gives the flag this value, joined or apart.
fn has_value(flag: &str, wanted: &str, name: &str, step: &Step) -> bool {
    let next = step.args.iter().skip(1).map(Some).chain([None]);
    wanted != "*"
        && step.args.iter().zip(next).filter(|(arg, _)| is_flag(arg)).any(|(arg, next)| {
            spellings(flag, name, step).any(|flag| match arg.text.strip_prefix(flag) {
                Some("") => next.is_some_and(|next| {
                    matches!(next.kind, ArgKind::Value | ArgKind::MaybeValue | ArgKind::Message)
                        && stars_match(wanted, &next.text)
                }),
                Some(joined) => joined
                    .strip_prefix('=')
                    .or((flag.len() == 2).then_some(joined))
                    .is_some_and(|value| stars_match(wanted, value)),
                None => false,
            })
        })
}

/// Whether the words stand in order among the arguments, with nothing but options or other files between.
fn in_order(
    words: &[&str],
    is_open: bool,
    step: &Step,
    is_meant: &dyn Fn(usize, &str, &Arg) -> Match,
) -> Match {
    let names_files =
        is_open || words.len() > step.args.iter().filter(|arg| arg.kind == ArgKind::Subcommand).count();
    // How surely each number of the words has been matched so far.
    let mut reached = vec![Match::No; words.len() + 1];
    reached.iter_mut().take(1).for_each(|start| *start = Match::Yes);
    for arg in step.args.iter().filter(|arg| !is_flag(arg)) {
        let may_be_skipped = match arg.kind {
            ArgKind::Value | ArgKind::MaybeValue | ArgKind::Message => Match::Yes,
            ArgKind::File if names_files => Match::Yes,
            // `docker image push` is `docker push`.
            ArgKind::Subcommand if matches!(arg.text.as_str(), "image" | "container") => Match::Yes,
            _ if arg.splits || arg.may_be_flag => Match::Maybe,
            _ => Match::No,
        };
        let mut carried = Match::No;
        for (count, slot) in reached.iter_mut().enumerate() {
            let before = *slot;
            let stays = if is_open && count == words.len() { before } else { before.min(may_be_skipped) };
            *slot = stays.max(carried);
            let from = if arg.splits { before.max(carried) } else { before };
            carried = words.get(count).map_or(Match::No, |word| from.min(is_meant(count, word, arg)));
        }
    }
    reached.last().copied().unwrap_or(Match::No)
}

fn is_word(word: &str, arg: &Arg) -> Match {
    if matches!(arg.kind, ArgKind::Value | ArgKind::Message) && !arg.splits {
        return Match::No;
    }
    let in_home = in_home(arg);
    let started = arg.text.rsplit('/').next().filter(|_| arg.kind == ArgKind::Passed);
    let mut spellings = [Some(arg.text.as_str()), in_home.as_deref(), started].into_iter().flatten();
    if spellings.any(|text| stars_match(word, text) || stars_match(plain_operand(word), plain_operand(text)))
    {
        return Match::Yes;
    }
    let may_be = match (&arg.shape, word.split('*').next().filter(|start| *start != word)) {
        (None, _) => false,
        (Some(_), None) if arg.known => {
            word.matches('/').count() == arg.text.matches('/').count()
                && name_matches(&arg.text, word, Case::Exact)
        }
        (Some(_), Some(_)) if arg.known => false,
        (Some(_), _) if arg.splits && arg.may_be_flag => true,
        (Some(shape), None) => stars_match(&shape.replace(HOLE, "*"), word),
        (Some(shape), Some(start)) => {
            shape.split(HOLE).next().is_some_and(|known| known.starts_with(start) || start.starts_with(known))
        }
    };
    if may_be { Match::Maybe } else { Match::No }
}

/// A path without the `./` before it or the `/` after it.
pub(crate) fn plain_operand(word: &str) -> &str {
    let word = word.strip_prefix("./").filter(|rest| !rest.is_empty() && *rest != "*").unwrap_or(word);
    word.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(word)
}
