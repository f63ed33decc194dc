//! One program with its arguments, turned into a step by way of the tables.

mod awk;
mod copying;
mod feeding;
mod find;
mod forge;
mod git;
mod globs;
mod guessing;
mod hexward;
mod inline_code;
mod launch;
mod network;
mod operands;
mod patch;
mod paths;
mod removal;
pub(super) mod secrets;
mod sed;
mod sql;
mod words;

use std::rc::Rc;
use std::sync::Arc;

use super::programs::{Invocation, Role, Trait, other_names};
use super::shell::{Found, Outcome, Stream, Value, Walker};
use super::{ArgKind, Effect, Filter, Nature, Step, Target};
use crate::path::Access;

/// Where a program of a known name is taken to be that program.
const SYSTEM_FOLDERS: &[&str] =
    &["/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin", "/opt/homebrew/bin"];

const EFFECTS: [(Trait, Effect, &str); 10] = [
    (Trait::DestroysWork, Effect::DestroysWork, "discards what may exist nowhere else"),
    (Trait::RewritesHistory, Effect::DestroysWork, "rewrites history"),
    (Trait::Bulk, Effect::DestroysWork, "deletes or moves files in bulk"),
    (Trait::Publishes, Effect::Publishes, "changes something on another machine"),
    (Trait::ReadsSecrets, Effect::ReadsSecrets, "handles keys, tokens or passwords"),
    (Trait::RaisesPrivilege, Effect::RaisesPrivilege, "acts with other rights"),
    (Trait::ChangesSystem, Effect::ChangesSystem, "changes things beyond the project"),
    (Trait::ChangesRemote, Effect::ChangesSystem, "changes where this repository fetches and pushes"),
    (Trait::Kills, Effect::KillsProcesses, "stops processes that it did not start"),
    (Trait::RunsDownloadedCode, Effect::RunsDownloadedCode, "runs code that it downloads"),
];

/// A command on its way to becoming a step.
struct Call<'c> {
    step: &'c mut Step,
    /// The step's place among all steps.
    index: usize,
    args: &'c [Value],
    input: &'c Stream,
    read: Invocation<'c>,
}

impl Walker<'_> {
    /// Fills in the step for a program, and adds those that it starts.
    pub(super) fn program(
        &mut self,
        step: &mut Step,
        program: &str,
        args: &[Value],
        input: &Stream,
        index: usize,
        in_shell: bool,
    ) -> Outcome {
        let (folder, base) =
            program.rsplit_once('/').map_or((None, program), |(folder, base)| (Some(folder), base));
        let name = self.scene.tools.known_as(base);
        step.is_described = name.is_some();
        let mut read = Invocation::read(self.scene.tools, name.unwrap_or(base), args);
        step.nature = read.nature;
        step.is_plain_work = read.has(Trait::PlainWork);
        step.other_names = other_names(base, name);
        // A flag that is not known may have a value, which would pass for the script or the command.
        step.handed_on = read.handed_on.filter(|_| !read.has_unknown_flag);
        step.flags = std::mem::take(&mut read.other_flags);
        step.flags.extend(read.flags.iter().flat_map(|flag| [*flag, " "]));
        step.args.iter_mut().zip(&read.kinds).for_each(|(arg, kind)| arg.kind = *kind);
        let steering = Rc::clone(&self.state.steering);
        let mut call = Box::new(Call { step, index, args, input, read });

        let folders = call.read.values(Role::Folder).next().map(|_| Rc::clone(&self.state.folders));
        for folder in call.read.values(Role::Folder) {
            self.use_file(call.step, folder, Access::List);
            self.state.folders = self.folders_at(folder, true);
        }
        self.own_doings(&mut call, in_shell);
        if call.step.nature == Nature::Runs {
            call.step.works_in = self.state.folders.iter().map(|folder| folder.real().into()).collect();
        }
        let mut outcome =
            self.started_commands(&mut call, in_shell).unwrap_or_else(|| self.output(&call).into());
        self.guess_commands(&mut call);
        if let Some(folders) = folders {
            self.state.folders = folders;
        }

        if folder.is_some_and(|folder| !SYSTEM_FOLDERS.contains(&folder)) {
            // It only bears the name of a known program.
            call.step.nature = Nature::Runs;
            outcome.output = outcome.output.transformed();
            self.run_file(&mut call, &Value::literal(program), None);
        }
        steering.iter().for_each(|word| call.step.steer(word));
        outcome
    }

    /// What the program does itself.
    #[inline(never)]
    fn own_doings(&mut self, call: &mut Call<'_>, in_shell: bool) {
        if call.read.has(Trait::Git) {
            self.git(call);
        }
        if call.read.has(Trait::GhApi) {
            forge::api(call);
        }
        self.words(call, in_shell);
        self.operands(call);
        self.network(call);
        for (one, effect, grounds) in EFFECTS.iter().filter(|(one, ..)| call.read.has(*one)) {
            if *one != Trait::Kills || words::kills_others(call) {
                call.step.find(*effect, *grounds);
            } else {
                // Ending its own jobs runs nothing and changes no file.
                call.step.nature = Nature::Edits;
            }
        }
        call.step.signs = call.read.has(Trait::Signs);
        if call.read.has(Trait::Outside) {
            call.step.caution =
                Some("works through a daemon, a terminal or a desktop outside the sandbox".to_owned());
        }
        if call.read.has(Trait::PrintsEnvironment) {
            self.print_environment(call.step);
        }
        if call.read.has(Trait::Redefines) {
            self.state.steer(call.step.text.clone());
        }
        let first = call.read.operands.first().and_then(|at| call.args.get(*at));
        if call.read.lacks_subcommand && first.is_some_and(Value::is_hidden) {
            call.step.nature = Nature::Runs;
            call.step.caution = Some("has a subcommand that cannot be known beforehand".to_owned());
        }
    }

    /// What the program prints, as far as later commands may rely on it.
    #[inline(never)]
    fn output(&mut self, call: &Call<'_>) -> Stream {
        let read = &call.read;
        if read.has(Trait::Downloads) || !call.step.reaches.is_empty() {
            return Stream::Download;
        }
        let mut files =
            read.values(Role::Read).chain(read.values(Role::Search)).filter(|file| file.text() != "-");
        let source = match (files.next(), files.next()) {
            (None, _) if call.step.files.iter().all(|file| file.access.changes()) => call.input.clone(),
            (Some(only), None) => self.content_of(only),
            _ => Stream::Unknown,
        };
        if read.name == "tee" {
            read.values(Role::Write).for_each(|file| self.note_written(file, source.clone()));
        }
        match read.name.as_str() {
            "mktemp" => return paths::temporary_name(call),
            _ if call.step.nature == Nature::Runs => return source.transformed(),
            "git rev-parse" if read.flags == ["--show-toplevel"] => return self.top_folder(),
            "git log"
                if call.args.iter().any(|arg| matches!(arg.text(), "--format=%H" | "--format=%h"))
                    && read
                        .flags
                        .iter()
                        .all(|flag| ["--format", "-n", "--reverse", "--all"].contains(flag)) =>
            {
                return Stream::Token;
            }
            "git rev-list" if read.has(Trait::PrintsToken) => return Stream::Token,
            "cat" | "tee" if read.flags.is_empty() && !matches!(source, Stream::Nothing) => return source,
            _ => {}
        }
        if read.has(Trait::PrintsNames) {
            return self.names_printed(call);
        }
        // Some of these programs repeat their arguments, which could then pass for a flag or a path.
        let is_tame = |arg: &Value| {
            !arg.may_be_flag() && !["..", " -", "+-", "%n", "%t"].iter().any(|odd| arg.text().contains(odd))
        };
        let passes_lines = read.has(Trait::PassesLines) && !read.has(Trait::RewritesLines);
        match source {
            Stream::Names(found) if passes_lines => {
                let filter = Arc::new(Filter { is_rough: true, ..Filter::clone(&found.filter) });
                Stream::Names(Rc::new(Found { roots: found.roots.clone(), filter, base: found.base.clone() }))
            }
            _ if read.has(Trait::PrintsToken) && read.dashes.is_none() && call.args.iter().all(is_tame) => {
                Stream::Token
            }
            Stream::Token if passes_lines => source,
            _ => source.transformed(),
        }
    }

    fn names_printed(&self, call: &Call<'_>) -> Stream {
        let files = &call.step.files;
        // `ls src` prints names without `src/` before them.
        let lists_inside = call.read.name == "ls"
            && !call.read.operands.is_empty()
            && !call.args.iter().any(Value::may_be_many);
        let is_long = call.read.name == "ls"
            && !call.read.flags.iter().all(|flag| ["-1", "-t", "-r", "-d", "-S"].contains(flag));
        let (Some(cwd), false) = (self.cwd(), lists_inside || is_long || files.is_empty()) else {
            return Stream::Unknown;
        };
        if files.iter().any(|file| matches!(file.target, Target::Hidden(_))) {
            return Stream::Unknown;
        }
        let mut searched = files.first().and_then(|file| file.filter.as_deref()).cloned().unwrap_or_default();
        if call.read.has(Trait::Git) {
            searched.skips_ignored = !call.read.has_flag(&["-o", "--others"]);
        }
        if call.read.name == "ls" && !call.read.has(Trait::Recursive) {
            (searched.skips_hidden, searched.max_depth) = (true, Some(1));
        }
        Stream::Names(Rc::new(Found {
            roots: files.iter().flat_map(|file| file.roots()).cloned().collect(),
            filter: Arc::new(Filter { is_rough: true, ..searched }),
            base: Some(cwd.real().to_path_buf()),
        }))
    }
}

impl Call<'_> {
    fn mark(&mut self, at: usize, kind: ArgKind) {
        if let Some(arg) = self.step.args.get_mut(at).filter(|arg| arg.kind != ArgKind::Flag) {
            arg.kind = kind;
        }
    }

    /// Notes that the argument at `at` makes the program start another.
    fn steer_by(&mut self, at: usize) {
        let word = self.args.get(at).map(Value::shown).unwrap_or_default();
        self.step.steer(&word);
    }

    fn operand(&self, position: usize) -> Option<&Value> {
        self.args.get(*self.read.operands.get(position)?)
    }
}
