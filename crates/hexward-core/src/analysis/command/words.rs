//! Arguments that are neither files nor hosts: small scripts, modes, task names, process numbers.

use super::sed::Doings;
use super::{Call, awk, sed};
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{HOLE, Origin, Value, Walker, is_secret_name};
use crate::analysis::{ArgKind, Effect, Nature};
use crate::path::Access;

/// What a task or an unknown tool's subcommand is taken to do, by a word in its name.
const TELLING_WORDS: &[(&[&str], Effect)] = &[
    (&["deploy", "publish", "release", "push", "upload", "ship"], Effect::Publishes),
    (&["destroy", "nuke", "purge", "wipe", "drop"], Effect::DestroysWork),
];
/// A name with a word of each of these two lists, such as `db:reset`, empties a database.
const DATABASE_WORDS: &[&str] = &["db", "database", "migrate", "migration", "migrations", "schema", "prisma"];
const EMPTYING_WORDS: &[&str] =
    &["reset", "fresh", "refresh", "flush", "truncate", "clean", "clear", "recreate"];
/// Words in such a name that say that it only prepares or checks.
const HARMLESS_WORDS: &[&str] =
    &["build", "test", "check", "lint", "dry", "notes", "preview", "verify", "help", "local"];

impl Walker<'_> {
    pub(super) fn words(&mut self, call: &mut Call<'_>, in_shell: bool) {
        if call.read.has(Trait::TakesSql) {
            self.statements(call);
        }
        self.small_script(call);
        if !call.step.is_described && looks_like_wrapper(call.args) {
            call.step.caution = Some("is not known, and its arguments look like a risky command".to_owned());
        }
        let is_reader = call.read.nature == Nature::Reads && !call.read.has(Trait::Find);
        let uses = std::mem::take(&mut call.read.uses);
        // What follows `test` only names what is tested.
        let first = uses.first().map(|first| first.value.text());
        let may_name_task = !call.step.is_described && !matches!(first, Some("test" | "help" | "lint"));
        for (number, each) in uses.iter().enumerate() {
            let text = each.value.text();
            match each.role {
                Role::Text | Role::Sed | Role::Awk | Role::Jq if each.flag.is_none() && is_reader => {
                    call.mark(each.at, ArgKind::Data)
                }
                Role::Text
                    if each.flag.is_some()
                        && (text.contains([' ', '\n'])
                            || matches!(
                                each.flag,
                                Some("-m" | "--message" | "--title" | "--body" | "--grep")
                            )) =>
                {
                    call.mark(each.at, ArgKind::Message);
                }
                Role::Variable if in_shell && !call.read.has(Trait::Assigns) => {
                    let is_whole_line = call.read.name == "read"
                        && uses.iter().filter(|other| other.role == Role::Variable).count() == 1;
                    let item = if is_whole_line && each.flag.is_none() {
                        call.input.item()
                    } else {
                        call.input.transformed().item()
                    };
                    self.assign_named(&each.value, item);
                }
                Role::Mode if is_set_id(text) => {
                    call.step.find(Effect::RaisesPrivilege, "makes a program run as its owner")
                }
                Role::Mode if is_world_writable(text) => {
                    call.step.find(Effect::ChangesSystem, "lets everybody change files")
                }
                Role::Clock if !text.starts_with('+') => {
                    call.step.find(Effect::ChangesSystem, "sets the clock")
                }
                Role::SecretName if is_secret_name(text) || each.value.is_hidden() => {
                    self.print_environment(call.step)
                }
                Role::Task => {
                    judge_name(call, text);
                    // Like files, the targets of make stand in any order.
                    if call.read.role_of_files == Role::Task {
                        call.mark(each.at, ArgKind::File);
                    }
                }
                Role::Maybe if may_name_task && number < 2 && !text.contains(['/', '.', ' ']) => {
                    judge_name(call, text)
                }
                _ => {}
            }
            if each.role == Role::Jq
                && text.split(|c: char| !c.is_alphanumeric() && c != '.').any(|word| {
                    matches!(word, "env" | "ENV") || word.starts_with("env.") || word.starts_with("ENV.")
                })
            {
                self.print_environment(call.step);
            }
        }
        call.read.uses = uses;
    }

    /// Follows the script of sed or awk.
    fn small_script(&mut self, call: &mut Call<'_>) {
        let Some(role) =
            [Role::Sed, Role::Awk].into_iter().find(|role| call.read.values(*role).next().is_some())
        else {
            return;
        };
        // BSD's `sed -i '' SCRIPT` has the backup's ending as a word of its own.
        if call.read.has(Trait::InPlace)
            && call.read.values(role).all(|script| script.text().is_empty())
            && let Some(script) = call.read.uses.iter_mut().find(|each| each.role == Role::Read)
        {
            script.role = role;
        }
        let is_tame = |script: &Value| !script.is_hidden() || matches!(script.origin(), Origin::Token);
        let text = call.read.values(role).map(Value::text).collect::<Vec<_>>().join("\n").replace(HOLE, "1");
        let doings = if role == Role::Sed { sed::read(&text) } else { awk::read(&text) };
        if doings.is_none() || !call.read.values(role).all(is_tame) {
            call.step.nature = Nature::Runs;
        }
        let Doings { reads, writes, runs } = doings.unwrap_or_default();
        for (files, access) in [(reads, Access::Read), (writes, Access::Write)] {
            files.into_iter().for_each(|file| self.use_file(call.step, &Value::literal(file), access));
        }
        for command in runs {
            call.step.steer(&text);
            self.new_shell(call, &Value::literal(command), None);
        }
    }
}

fn looks_like_wrapper(args: &[Value]) -> bool {
    let mut pairs = args.iter().zip(args.iter().skip(1)).map(|(word, next)| (word.text(), next.text()));
    pairs.any(|(word, next)| {
        matches!(word, "sudo" | "-exec" | "xargs")
            || next == "-delete"
            || matches!(word, "rm" | "kill" | "chown") && next.starts_with('-')
    })
}

fn judge_name(call: &mut Call<'_>, name: &str) {
    let words = || name.split([':', '-', '_']);
    let has = |list: &[&str]| words().any(|word| list.contains(&word));
    let effect = TELLING_WORDS.iter().find(|(telling, _)| has(telling)).map(|(_, effect)| *effect);
    let effect = effect.or((has(DATABASE_WORDS) && has(EMPTYING_WORDS)).then_some(Effect::DestroysWork));
    let is_harmless =
        || has(HARMLESS_WORDS) || call.args.iter().any(|arg| matches!(arg.text(), "--help" | "--dry-run"));
    if let Some(effect) = effect.filter(|_| !name.contains(['/', '.', '=']) && !is_harmless()) {
        call.step.find(effect, format!("runs `{name}`, whose name says what it does"));
    }
}

fn is_set_id(mode: &str) -> bool {
    match u32::from_str_radix(mode, 8) {
        Ok(bits) => bits & 0o6000 != 0,
        Err(_) => mode
            .split(',')
            .any(|part| part.split_once(['+', '=']).is_some_and(|(_, rights)| rights.contains('s'))),
    }
}

fn is_world_writable(mode: &str) -> bool {
    let opens = |(who, rights): (&str, &str)| who.contains(['o', 'a']) && rights.contains('w');
    u32::from_str_radix(mode, 8).map_or_else(
        |_| mode.split(',').any(|part| part.split_once(['+', '=']).is_some_and(opens)),
        |bits| bits & 0o002 != 0,
    )
}

/// Whether a program that sends signals sends one to something other than this command's own jobs.
pub(super) fn kills_others(call: &Call<'_>) -> bool {
    if call.read.values(Role::Process).next().is_none() {
        return true;
    }
    let targets = match call.args {
        [first, ..] if matches!(first.text(), "-0" | "-l" | "-L") => return false,
        [first, _, rest @ ..] if matches!(first.text(), "-s" | "-n") => rest,
        [first, rest @ ..] if first.text().starts_with('-') => rest,
        all => all,
    };
    !targets.iter().all(|target| target.text().starts_with('%') || matches!(target.origin(), Origin::Job))
}
