//! The commands and scripts that a program starts.

use super::Call;
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{HOLE, Origin, Outcome, Stream, Value, Walker, joined};
use crate::analysis::{ArgKind, Effect, Launcher, Nature, Reach, Step};
use crate::facts::{Entry, Facts};
use crate::path::Access;

impl Walker<'_> {
    /// Adds the steps that the program starts. `None` if its outcome is its own.
    pub(super) fn started_commands(&mut self, call: &mut Call<'_>, in_shell: bool) -> Option<Outcome> {
        self.side_programs(call);
        if call.read.has(Trait::Find) {
            return Some(self.find(call).into());
        }
        if call.read.has(Trait::Hexward) {
            return self.hexward(call);
        }
        if call.read.has(Trait::Parallel) {
            self.parallel(call);
            return Some(call.input.transformed().into());
        }
        if let Some(subcommand) = call.read.name.strip_prefix("git-") {
            // git keeps a program of this name for each of its subcommands.
            let argv: Vec<_> = ["git", subcommand]
                .map(Value::literal)
                .into_iter()
                .chain(call.args.iter().cloned())
                .collect();
            let outer = self.launcher.replace(Launcher { step: call.index, word: None, is_runner: true });
            self.deeper(|walker| walker.run(&argv, call.input, Vec::new(), false));
            self.launcher = outer;
        }
        if call.read.has(Trait::Git) {
            self.git_alias(call);
        }
        let Some((role, at)) =
            call.read.uses.iter().find(|each| each.role.takes_the_rest()).map(|each| (each.role, each.at))
        else {
            return self.scripts(call, in_shell);
        };
        let keeps_shell = in_shell && matches!(call.read.name.as_str(), "command" | "builtin");
        let argv = self.started_words(call, role, at)?;
        if keeps_shell {
            return Some(self.start(call, &argv, Some(at), true));
        }
        let commands = if call.read.has(Trait::Feeds) { self.fed_commands(call, &argv) } else { vec![argv] };
        let output = commands.iter().fold(Stream::Nothing, |output, argv| {
            output.and(self.apart(|walker| walker.wrapped(call, role, at, argv)).output)
        });
        Some(output.into())
    }

    fn wrapped(&mut self, call: &mut Call<'_>, role: Role, at: usize, argv: &[Value]) -> Outcome {
        for (name, value) in call.read.values(Role::Variable).filter_map(Value::assignment) {
            self.assign(name, value, true);
        }
        if call.read.has(Trait::Fetches) {
            self.fetch_package(call, argv.first());
        }
        match role {
            Role::Joined | Role::Split => self.new_shell(call, &joined(argv), None),
            // Some runners hand a lone word to a shell, as in `yarn exec 'make test'`.
            _ if call.read.has(Trait::Runner) && matches!(argv, [only] if only.text().contains(' ')) => {
                self.new_shell(call, &joined(argv), None)
            }
            _ => self.start(call, argv, Some(at), false),
        }
    }

    /// The words of the started command.
    #[inline(never)]
    fn started_words(&mut self, call: &mut Call<'_>, role: Role, at: usize) -> Option<Vec<Value>> {
        let first = call.read.values(role).next().filter(|_| role != Role::RemoteCommand)?;
        let mut argv: Vec<Value> =
            std::iter::once(first).chain(call.args.iter().skip(at + 1)).cloned().collect();
        if let Some(program) = argv.first_mut().filter(|_| call.read.has(Trait::Runner)) {
            // `npx eslint@9` runs `eslint`.
            let version = program.text().rfind('@').filter(|at| *at > 0);
            *program = version
                .and_then(|at| program.text().get(..at))
                .map_or_else(|| program.clone(), |name| program.with_text(name));
        }
        self.spend(argv.iter().map(|word| word.text().len() + 16).sum());
        Some(argv)
    }

    /// Adds the step of a command that the program starts without a shell.
    pub(super) fn start(
        &mut self,
        call: &Call<'_>,
        argv: &[Value],
        word: Option<usize>,
        in_shell: bool,
    ) -> Outcome {
        let is_runner = call.read.has(Trait::Runner)
            || call.read.has(Trait::Interpreter)
            || call.read.values(Role::Module).next().is_some();
        let input = if call.read.has(Trait::Feeds) { &Stream::Nothing } else { call.input };
        let assignments = call.read.values(Role::Variable).map(Value::shown).collect();
        let outer = self.launcher.replace(Launcher { step: call.index, word, is_runner });
        // What xargs starts gets names from the pipe, not the pipe itself.
        let upstream = self.upstream.take_if(|_| call.read.has(Trait::Feeds));
        let outcome = self.deeper(|walker| walker.run(argv, input, assignments, in_shell));
        self.upstream = upstream.or(self.upstream.take());
        self.launcher = outer;
        outcome
    }

    /// Walks shell text in a shell of its own.
    pub(super) fn new_shell(
        &mut self,
        call: &mut Call<'_>,
        text: &Value,
        positional: Option<&[Value]>,
    ) -> Outcome {
        let outer = self.launcher.replace(Launcher { step: call.index, word: None, is_runner: false });
        let outcome = self.apart(|walker| {
            walker.state.enter_new_shell();
            positional.inspect(|values| walker.set_positional(values));
            walker.shell_text(call.step, text, call.input)
        });
        self.launcher = outer;
        outcome.output.into()
    }

    pub(crate) fn shell_text(&mut self, step: &mut Step, text: &Value, input: &Stream) -> Outcome {
        if matches!(text.origin(), Origin::Download) {
            step.find(Effect::RunsDownloadedCode, "runs what it has downloaded");
        }
        // A glob among the words may expand to any text.
        let unknown = text.pattern().map(|_| format!("{}{HOLE}", text.text()));
        self.deeper(|walker| walker.text(unknown.as_deref().unwrap_or(text.text()), input))
    }

    /// Flags that make the program start another on the side.
    #[inline(never)]
    fn side_programs(&mut self, call: &mut Call<'_>) {
        let is_side = |role| matches!(role, Role::Program | Role::Setting);
        let side: Vec<_> = call
            .read
            .uses
            .iter()
            .filter(|each| is_side(each.role))
            .map(|each| (each.role, each.at, each.value.clone()))
            .collect();
        for (role, at, text) in side {
            call.steer_by(at);
            if role == Role::Program {
                self.new_shell(call, &text.after(if text.text().starts_with("exec=") { 5 } else { 0 }), None);
            }
        }
        let program = call.read.name.split(' ').next().unwrap_or_default();
        let own =
            call.read.values(Role::Subcommand).map(|words| joined(&[Value::literal(program), words.clone()]));
        for text in own.collect::<Vec<_>>() {
            self.new_shell(call, &text, None);
        }
        if call.read.has(Trait::Steered) {
            let flags = call.args.iter().filter(|arg| arg.text().starts_with('-')).map(Value::shown);
            flags.for_each(|flag| call.step.steer(&flag));
            call.step.nature = Nature::Runs;
        }
        if call.read.has(Trait::HidesProgram) {
            self.hidden(&call.step.text);
        }
    }

    /// Shell text, script files and inline code.
    fn scripts(&mut self, call: &mut Call<'_>, in_shell: bool) -> Option<Outcome> {
        let is_plain_shell = matches!(call.read.name.as_str(), "bash" | "sh" | "dash" | "ash")
            && call.step.uncertain.is_none()
            && !call.read.has_unknown_flag;
        let scripts: Vec<_> = call
            .read
            .uses
            .iter()
            .filter(|each| each.role == Role::Script)
            .map(|each| (each.at, each.value.clone()))
            .collect();
        let mut outcome = None;
        for (at, text) in scripts {
            call.mark(at, ArgKind::Passed);
            let positional = call.args.get(at + 1..).filter(|_| {
                call.read.has(Trait::Stops) && !matches!(call.read.name.as_str(), "csh" | "tcsh" | "fish")
            });
            outcome = Some(self.new_shell(call, &text, positional));
            if is_plain_shell {
                call.step.nature = Nature::Reads;
            }
        }
        outcome.or_else(|| self.code(call, in_shell, is_plain_shell))
    }

    #[inline(never)]
    fn code(&mut self, call: &mut Call<'_>, in_shell: bool, is_plain_shell: bool) -> Option<Outcome> {
        let is_source = matches!(call.read.name.as_str(), "source" | ".");
        let is_shell = is_source || call.read.has(Trait::Shell);
        let inline: Vec<_> = call.read.values(Role::Code).cloned().collect();
        inline.iter().for_each(|code| keep_code(call.step, code));
        let is_input = |file: &&Value| matches!(file.text(), "-" | "/dev/stdin" | "/dev/fd/0");
        let files: Vec<_> = call.read.values(Role::Run).filter(|file| !is_input(file)).cloned().collect();
        for file in &files {
            self.use_file(call.step, file, Access::Read);
            self.run_file(call, file, Some(is_shell));
        }
        if let Some(outcome) = self.known_script(call) {
            return Some(outcome);
        }
        if is_source && in_shell {
            self.state.forget_variables();
        }
        if !inline.is_empty() || !files.is_empty() || !(is_shell || call.read.has(Trait::Interpreter)) {
            return None;
        }
        let code = match call.input {
            Stream::Nothing => return None,
            Stream::File(file) => {
                self.run_file(call, file, Some(is_shell));
                // Only a redirect is as plain as naming the file.
                call.step.upstream.as_ref().map(|_| Value::unknown())?
            }
            stream => stream.text().map_or_else(|| stream.transformed().item(), Value::literal),
        };
        if !is_shell {
            keep_code(call.step, &code);
            return None;
        }
        if is_plain_shell {
            call.step.nature = Nature::Reads;
        }
        call.input = &Stream::Nothing;
        Some(self.new_shell(call, &code, None))
    }

    /// `python manage.py flush` does what `./manage.py flush` does.
    fn known_script(&mut self, call: &mut Call<'_>) -> Option<Outcome> {
        let script = call.read.uses.iter().find(|each| each.role == Role::Run && each.flag.is_none())?;
        let name = script.value.known()?.rsplit('/').next()?;
        let tools = self.scene.tools;
        let is_known =
            tools.is_script(name) || script.value.text().contains(".bin/") && tools.is_usual_dependency(name);
        let argv = call.args.get(script.at..).filter(|_| is_known && call.read.has(Trait::Interpreter))?;
        call.step.is_plain_work = true;
        Some(self.apart(|walker| walker.start(call, argv, Some(script.at), false)).output.into())
    }

    /// Follows a file that is run, if this command has written it. `is_shell` is `None` where its first line decides.
    pub(super) fn run_file(&mut self, call: &mut Call<'_>, file: &Value, is_shell: Option<bool>) {
        let content = self.content_of(file);
        let names_shell = |text: &str| {
            !text.starts_with("#!") || text.lines().next().is_some_and(|line| line.ends_with("sh"))
        };
        match (&content, content.text()) {
            (Stream::Download, _) => {
                call.step.find(Effect::RunsDownloadedCode, "runs what it has downloaded")
            }
            (_, Some(text)) if is_shell.unwrap_or_else(|| names_shell(text)) => {
                // A script that writes and runs itself would never end.
                let written = std::mem::take(&mut self.disk.written);
                self.new_shell(call, &Value::literal(text), None);
                let later = std::mem::replace(&mut self.disk.written, written);
                self.disk.written.extend(later);
            }
            (_, Some(text)) if self.spend(text.len()) => keep_code(call.step, &Value::literal(text)),
            _ if is_shell == Some(true) && matches!(file.origin(), Origin::Pipe(_)) => {
                self.hidden(&file.shown())
            }
            _ => {}
        }
    }

    /// `npx` and its like download a tool, unless the project has it or it is one that projects usually have.
    fn fetch_package(&self, call: &mut Call<'_>, program: Option<&Value>) {
        let name = call.read.values(Role::Command).next().and_then(Value::known).unwrap_or_default();
        let is_installed = |folder: &std::path::Path| {
            self.disk.entry(&folder.join("node_modules/.bin").join(name)) != Entry::Missing
        };
        let is_usual = program.is_some_and(|program| program.text() == name)
            && self.scene.tools.is_usual_dependency(name);
        let is_local = call.read.values(Role::Package).next().is_none()
            && !name.contains('/')
            && (is_usual || self.cwd().is_some_and(|cwd| cwd.real().ancestors().any(is_installed)));
        if !is_local && !call.read.has_flag(&["--no", "--no-install"]) {
            let manager = if call.read.name.starts_with("uv") { "pip" } else { "npm" };
            call.step.reaches.push(Reach::Packages(manager.to_owned()));
            call.step.find(Effect::RunsDownloadedCode, "downloads a package and runs it");
        }
    }
}

fn keep_code(step: &mut Step, code: &Value) {
    if matches!(code.origin(), Origin::Download) {
        step.find(Effect::RunsDownloadedCode, "runs what it has downloaded");
    }
    let script = step.inline_script.get_or_insert_default();
    script.push_str(if script.is_empty() { "" } else { "\n" });
    script.push_str(&code.text().replace(HOLE, "…"));
}
