//! Commands that stand among a program's arguments, where nothing says whether it starts them.
//!
//! They are kept beside the step as [`Step::possible`], and can only make a call ask.

use super::{Call, inline_code};
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{Stream, Value, Walker, joined};
use crate::analysis::{ArgKind, Nature, Program, Step};
use crate::text::shortened;

/// How many commands are looked for in one step, and how much of each is read.
pub(super) const MOST_GUESSES: usize = 32;
const MOST_WORDS: usize = 64;
const LONGEST_TEXT: usize = 4096;

/// Flags whose value is prose.
const MESSAGE_FLAGS: &[&str] = &[
    "-m",
    "--message",
    "--title",
    "--body",
    "--description",
    "--comment",
    "--notes",
    "--reason",
    "--prompt",
];
/// Words in the name of a flag whose value is a command.
const COMMAND_WORDS: &[&str] =
    &["x", "exec", "execute", "command", "cmd", "run", "script", "shell", "hook", "on", "onSuccess"];

/// Something that may be a command.
enum Guess<'a> {
    /// Some of the arguments, and whether `--` or the tables mark them as a command.
    Words(&'a [Value], bool),
    Text(String),
}

impl Walker<'_> {
    /// Notes the commands that the program may start.
    #[inline(never)]
    pub(super) fn guess_commands(&mut self, call: &mut Call<'_>) {
        let read = &call.read;
        if self.is_on_trial()
            || call.step.nature != Nature::Runs
            || read.has(Trait::Git)
            || read.has(Trait::Forge)
        {
            return;
        }
        let among_arguments = (0..call.args.len()).filter_map(|at| self.guess_at(call, at));
        let in_code = inline_code::commands(call)
            .into_iter()
            .filter(|text| self.starts_with_program(text))
            .map(Guess::Text);
        let guesses: Vec<_> = among_arguments.chain(in_code).take(MOST_GUESSES + 1).collect();
        if guesses.len() > MOST_GUESSES {
            call.step
                .caution
                .get_or_insert_with(|| "has too many programs among its arguments to follow".to_owned());
        }
        let is_elsewhere = call.read.values(Role::RemoteCommand).next().is_some();
        for guess in guesses {
            let is_marked = matches!(guess, Guess::Words(_, true));
            let steps = self.on_trial(|walker| match guess {
                Guess::Words(words, _) => {
                    let words = words.get(..MOST_WORDS).unwrap_or(words);
                    walker.spend(words.iter().map(|word| word.text().len()).sum());
                    walker.run(words, &Stream::Nothing, Vec::new(), false)
                }
                Guess::Text(text) => walker.text(&text, &Stream::Nothing),
            });
            for step in steps.into_iter().filter(|step| matches!(step.program, Program::Named(_))) {
                keep(call.step, step, is_marked, is_elsewhere);
            }
        }
    }

    fn guess_at<'c>(&self, call: &Call<'c>, at: usize) -> Option<Guess<'c>> {
        let (read, words) = (&call.read, call.args.get(at..)?);
        let (word, kind) = (words.first()?, call.step.args.get(at)?.kind);
        let before = at.checked_sub(1).and_then(|at| call.args.get(at)).map_or("", Value::text);
        let is_remote = read.uses.iter().any(|each| each.role == Role::RemoteCommand && each.at == at);
        let starts_anything = !call.step.is_described || read.has(Trait::StartsAny) || is_remote;
        let is_open = match kind {
            ArgKind::Operand | ArgKind::MaybeValue | ArgKind::Flag => true,
            // After a flag that is not known, the wrapper's command may have been looked for too early.
            ArgKind::Passed => starts_anything || read.has_unknown_flag,
            ArgKind::File => starts_anything,
            _ => read.has(Trait::StartsAny),
        };
        if !is_open {
            return None;
        }
        let (flag, text) = match word.text().split_once('=').filter(|_| kind == ArgKind::Flag) {
            Some((flag, value)) => (flag, value),
            None if kind == ArgKind::Flag => return None,
            None => (if before.starts_with('-') { before } else { "" }, word.text()),
        };
        if MESSAGE_FLAGS.contains(&flag) {
            return None;
        }
        if text.contains(char::is_whitespace) || kind == ArgKind::Flag {
            let names_command = flag.split('-').any(|part| COMMAND_WORDS.contains(&part));
            let is_declared = read.uses.iter().any(|each| each.at == at && each.flag.is_some());
            let may_run = starts_anything && (kind != ArgKind::Flag || text.contains(' '))
                || !is_declared && (names_command || flag == "--" || read.has(Trait::Interpreter));
            let text = if is_remote { joined(words).text().to_owned() } else { text.to_owned() };
            return (may_run && self.starts_with_program(&text)).then_some(Guess::Text(text));
        }
        let tools = self.scene.tools;
        let is_marked = is_remote
            || flag == "--" && words.len() > 1
            || words.get(1).is_some_and(|next| tools.has_subcommand(text, next.text()))
            // `pnpm prisma` runs the project's `prisma`.
            || read.has(Trait::RunsDependencies) && read.operands.first() == Some(&at) && tools.is_usual_dependency(text);
        let is_lone_value = words.len() == 1 && !matches!(flag, "" | "--");
        ((is_marked || starts_anything && !is_lone_value) && self.is_program(text))
            .then_some(Guess::Words(words, is_marked))
    }

    fn starts_with_program(&self, text: &str) -> bool {
        let first = text.split_whitespace().find(|word| !word.contains('='));
        text.len() <= LONGEST_TEXT && first.is_some_and(|word| self.is_program(word.trim_end_matches(';')))
    }

    /// Whether the tables or a deny or ask rule know the word as a program.
    fn is_program(&self, word: &str) -> bool {
        let name = word.rsplit('/').next().unwrap_or(word);
        name.starts_with(char::is_alphanumeric)
            && (self.scene.tools.known_as(name).is_some() || (self.scene.is_restricted)(name))
    }
}

/// Many programs share their name with a common verb, as in `acme install` or `acme kill`. So what such a step
/// would do counts only if it plainly is a command. A rule that names it counts in any case.
fn keep(outer: &mut Step, mut step: Step, is_marked: bool, is_elsewhere: bool) {
    let has = |kind| step.args.iter().any(|arg| arg.kind == kind);
    let is_plain = is_marked
        || has(ArgKind::Subcommand)
        || has(ArgKind::Flag) && step.program.base_name() == Some("rm")
        || step.program.base_name() == Some("sudo");
    if !is_plain {
        (step.findings, step.reaches, step.forbidden) = Default::default();
    }
    if is_elsewhere {
        step.files.clear();
    }
    let risk = step.findings.first().map(|finding| format!("which {}", finding.grounds));
    if let Some(risk) = risk.or_else(|| step.forbidden.as_ref().map(|(_, what)| format!("and {what}"))) {
        outer.caution.get_or_insert_with(|| format!("may start `{}`, {risk}", shortened(&step.text, 80)));
    }
    outer.possible.push(step);
}
