//! The builtins that change the shell's own state, or run text in it.

use std::path::{Component, Path};
use std::rc::Rc;

use hexward_shell::{Command, Test};

use super::value::is_name;
use super::{HOLE, Origin, Outcome, Stream, Value, Walker, bounded, joined};
use crate::analysis::{ArgKind, Effect, FileUse, Launcher, Step, Target};
use crate::facts::{Entry, Facts};
use crate::path::{Access, ResolvedPath, tidied};

/// The operators of `test` whose operand is a file.
const FILE_TESTS: &[&str] = &["-e", "-f", "-d", "-r", "-w", "-x", "-s", "-L", "-h", "-S", "-p", "-b", "-c"];

impl Walker<'_> {
    /// Follows a builtin. `None` if the name is left to the tables.
    pub(super) fn builtin(
        &mut self,
        step: &mut Step,
        name: &str,
        args: &[Value],
        input: &Stream,
        index: usize,
        in_shell: bool,
    ) -> Option<Outcome> {
        let mut output = Stream::Nothing;
        match name {
            "echo" | "printf" | ":" => {
                step.args.iter_mut().for_each(|arg| arg.kind = ArgKind::Data);
                output = self.print(step, name, args);
            }
            "test" | "[" => {
                let pairs = args.iter().zip(args.iter().skip(1));
                pairs.for_each(|(operator, operand)| self.test(step, operator.text(), operand));
            }
            "pwd" if args.iter().all(|arg| arg.text() == "-L") => {
                output = self.pwd().known().map_or(Stream::Unknown, |cwd| Stream::Text(cwd.into()));
            }
            "true" | "false" => {}
            _ if !in_shell => return None,
            "cd" | "pushd" | "popd" => return Some(self.change_folder(step, name, args)),
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                output = self.declare(step, name, args)
            }
            "unset" => self.unset(args),
            "let" => args.iter().for_each(|arg| self.expression(arg)),
            "eval" => return Some(self.eval(step, args, input, index)),
            "trap" | "alias" => self.keep_for_later(name, args),
            "set" | "shopt" | "shift" | "getopts" => self.set_options(step, name, args),
            "exit" | "return" | "break" | "continue" if args.len() < 2 => self.leave(name),
            _ => return None,
        }
        Some(output.into())
    }

    fn print(&mut self, step: &mut Step, name: &str, args: &[Value]) -> Stream {
        // A glob shows the names in a folder, as `ls` would.
        for glob in args.iter().filter(|arg| arg.pattern().is_some_and(|pattern| pattern.contains('/'))) {
            self.use_file(step, glob, Access::List);
        }
        let is_flag = |arg: &&Value| matches!(arg.text(), "-n" | "-e" | "-E" | "-ne" | "-en" | "--");
        let words = args.get(args.iter().take_while(is_flag).count()..).unwrap_or_default();
        let text = match (name, words) {
            (":", _) => return Stream::Nothing,
            ("printf", [flag, rest @ ..]) if flag.text().starts_with("-v") => {
                let attached = Some(flag.after(2)).filter(|name| !name.text().is_empty());
                attached
                    .iter()
                    .chain(rest.first())
                    .take(1)
                    .for_each(|name| self.assign_named(name, Value::unknown()));
                return Stream::Nothing;
            }
            ("printf", [format, rest @ ..])
                if matches!(format.text(), "%s" | "%s\\n" | "%s\n") && rest.len() == 1 =>
            {
                joined(rest)
            }
            ("printf", [format, rest @ ..])
                if format.text() == "%s\\n" && !rest.iter().any(Value::is_hidden) =>
            {
                Value::literal(rest.iter().map(Value::text).collect::<Vec<_>>().join("\n"))
            }
            ("printf", [format, ..]) if format.text().contains('%') => {
                let mut text = joined(words);
                text.push(&Value::unknown());
                text
            }
            _ => joined(words),
        };
        match text.origin() {
            Origin::Download => Stream::Download,
            Origin::Found(found) if text.text().len() == 1 => Stream::Names(Rc::clone(found)),
            Origin::Token if text.is_token() => Stream::Token,
            _ => {
                let mut printed = text.text().replace("\\n", "\n");
                if printed.contains('\\') || text.pattern().is_some() {
                    printed.push(HOLE);
                }
                Stream::Echo(printed.into())
            }
        }
    }

    fn test(&mut self, step: &mut Step, operator: &str, operand: &Value) {
        if operator == "-v" {
            self.expanded_again(operand);
        } else if FILE_TESTS.contains(&operator) && !operand.is_hidden() {
            self.use_file(step, operand, Access::List);
        }
    }

    /// Follows `[[ ... ]]`.
    pub(super) fn conditional(&mut self, tests: &[Test], command: &Command) {
        let mut step = Step::default();
        for test in tests {
            for operand in &test.operands {
                if matches!(test.operator, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge") {
                    self.arithmetic(operand);
                } else {
                    let operand = self.word(operand);
                    self.test(&mut step, test.operator, &operand);
                }
            }
        }
        if !step.files.is_empty() {
            step.text = crate::text::shortened(command.source.as_str(), 400).into_owned();
            self.steps.push(step);
        }
    }

    fn expression(&mut self, expression: &Value) {
        self.evaluated(&expression.shown(), expression);
        self.arithmetic_text(expression.text());
    }

    fn change_folder(&mut self, step: &mut Step, name: &str, args: &[Value]) -> Outcome {
        let is_flag = |arg: &&Value| matches!(arg.text(), "-P" | "-L" | "-e" | "--");
        let physical = args.iter().any(|arg| arg.text() == "-P");
        let before = self.state.clone();
        let home = self.state.get("HOME").cloned().unwrap_or_else(Value::unknown);
        let folders = match (name, args.get(args.iter().take_while(is_flag).count()..).unwrap_or_default()) {
            ("popd", []) => std::mem::take(&mut self.state.pushed),
            ("cd", [back]) if back.text() == "-" => Rc::clone(&before.previous),
            ("cd", []) => self.folders_at(&home, physical),
            ("cd" | "pushd", [folder]) if !folder.text().starts_with(['-', '+']) => {
                self.folders_at(folder, physical)
            }
            _ => Rc::default(),
        };
        let listed = folders.iter().map(|folder| Target::Path(folder.clone()));
        let unknown =
            folders.is_empty().then(|| Target::Hidden(args.last().map(Value::shown).unwrap_or_default()));
        step.files.extend(listed.chain(unknown).map(|target| FileUse::new(Access::List, target)));

        let exists = |folder: &ResolvedPath| {
            self.disk.entry(folder.real()) == Entry::Folder || self.is_fresh_temporary(folder)
        };
        let is_certain = self.disk.files_removed == 0
            && folders.iter().all(exists)
            && args.iter().all(|arg| !arg.may_be_many());
        self.state.previous = std::mem::replace(&mut self.state.folders, folders);
        if name == "pushd" {
            self.state.pushed = Rc::clone(&before.folders);
        }
        // After `cd known || other`, `other` is decided all the same.
        let mut failure = before;
        failure.left |= is_certain;
        Outcome { failure: Some(failure), output: Stream::Nothing }
    }

    /// The folders that `cd` may enter. It takes `..` by the text, unlike the kernel.
    pub(crate) fn folders_at(&self, folder: &Value, physical: bool) -> Rc<[ResolvedPath]> {
        let path = Path::new(folder.text());
        if self.state.altered && path.is_relative() && !folder.text().starts_with('.') {
            return Rc::default();
        }
        if !physical && folder.known().is_some() && path.components().any(|part| part == Component::ParentDir)
        {
            let logical = |cwd: &ResolvedPath| cwd.join(tidied(cwd.written(), path), &self.disk);
            return self.state.folders.iter().map(logical).collect();
        }
        bounded(self.paths(folder).unwrap_or_default())
    }

    fn declare(&mut self, step: &mut Step, name: &str, args: &[Value]) -> Stream {
        let (flags, names): (Vec<_>, Vec<_>) =
            args.iter().partition(|arg| arg.text().starts_with(['-', '+']));
        let has = |letters: &str| flags.iter().any(|flag| flag.text().contains(|c| letters.contains(c)));
        if names.is_empty() && !has("fF") {
            self.print_environment(step);
        }
        if has("n") && name != "export" {
            // One name now stands for another, which may be PATH.
            self.state.steer(step.text.clone());
            self.state.forget_variables();
            self.state.altered = true;
        }
        for word in names.into_iter().filter(|_| !has("fFp")) {
            let variable = word.text().split(['=', '+', '[']).next().unwrap_or_default();
            let value = match (word.assignment(), word.text() == variable) {
                (Some((_, value)), _) if has("i") => {
                    self.expression(&value);
                    Value::hole(Origin::Token)
                }
                (Some((_, value)), _) if !has("nlucaA") => value,
                (None, true) if name != "local" => {
                    self.state.get(variable).cloned().unwrap_or_else(Value::unknown)
                }
                _ => Value::unknown(),
            };
            self.expanded_again(word);
            if !is_name(variable) {
                self.assign_named(word, value);
                continue;
            }
            self.assign(variable, value, name == "export" || has("x"));
            if name == "readonly" || has("rnluci") {
                self.state.make_special(variable);
            }
            if let Some((_, locals)) = self.control.calls.last_mut().filter(|_| name != "export") {
                locals.push(variable.to_owned());
            }
        }
        Stream::Unknown
    }

    /// Sets the variable that a word names, as `read` does.
    pub(crate) fn assign_named(&mut self, name: &Value, value: Value) {
        self.expanded_again(name);
        match name.text().split('[').next().filter(|variable| !variable.contains(HOLE)) {
            Some(variable) if variable == name.text() => self.assign(variable, value, false),
            Some(array) => self.assign(array, Value::unknown(), false),
            None => {
                self.state.steer(format!("the variable {}", name.shown()));
                self.state.forget_variables();
            }
        }
    }

    pub(crate) fn print_environment(&self, step: &mut Step) {
        // The sandbox's environment holds only stand-ins.
        if !self.scene.sandboxed {
            step.find(Effect::ReadsSecrets, "prints the environment, which may hold secrets");
        }
    }

    fn unset(&mut self, args: &[Value]) {
        self.state.doubt_functions();
        for name in args.iter().filter(|arg| !arg.text().starts_with('-')) {
            self.expanded_again(name);
            match name.known() {
                // Without PATH, bash looks for programs in the working folder.
                None | Some("PATH" | "HOME") => self.assign_named(name, Value::unknown()),
                Some(variable) => {
                    self.state.set(variable.split('[').next().unwrap_or(variable), Value::unknown(), false)
                }
            }
        }
    }

    fn eval(&mut self, step: &mut Step, args: &[Value], input: &Stream, index: usize) -> Outcome {
        step.args.iter_mut().for_each(|arg| arg.kind = ArgKind::Passed);
        let text = joined(args.strip_first("--"));
        let outer = self.launcher.replace(Launcher { step: index, word: None, is_runner: false });
        let outcome = self.shell_text(step, &text, input);
        self.launcher = outer;
        if text.is_hidden() {
            self.state.forget_variables();
        }
        outcome
    }

    /// The text of a trap or an alias runs at a time that is not known.
    fn keep_for_later(&mut self, name: &str, args: &[Value]) {
        let args = args.strip_first("--");
        let texts: Vec<Value> = match name {
            "trap" => args
                .first()
                .filter(|text| args.len() > 1 && !text.text().starts_with('-'))
                .cloned()
                .into_iter()
                .collect(),
            _ => args.iter().filter_map(|arg| Some(arg.after(arg.text().find(['=', HOLE])? + 1))).collect(),
        };
        for text in texts {
            let before = self.state.clone();
            let outcome = self.text(text.text(), &Stream::Nothing);
            self.settle(outcome);
            self.state.join(&before);
            if name == "alias" {
                self.state.steer("an alias".to_owned());
            }
        }
    }

    fn set_options(&mut self, step: &mut Step, name: &str, args: &[Value]) {
        match (name, args) {
            ("set", []) => self.print_environment(step),
            ("set", _) => {
                let mut rest = args;
                while let [flag, after @ ..] = rest {
                    if flag.text() == "--" || !flag.text().starts_with(['-', '+']) {
                        let name = [Value::unknown()];
                        return self.set_positional(&[&name, rest.strip_first("--")].concat());
                    }
                    let takes_name = flag.text().ends_with('o');
                    let option = after.first().filter(|_| takes_name).map_or("", Value::text);
                    self.state.altered |=
                        flag.text().contains(['P', 'B']) || matches!(option, "physical" | "braceexpand");
                    if flag.text().contains('k') || option == "keyword" {
                        self.state.steer(step.text.clone());
                    }
                    rest = after.get(usize::from(takes_name)..).unwrap_or_default();
                }
            }
            ("shopt", _) => {
                let is_mild = |arg: &Value| {
                    arg.text().starts_with('-')
                        || matches!(arg.text(), "nullglob" | "globstar" | "extglob" | "failglob")
                };
                if !args.iter().all(is_mild) {
                    self.state.altered = true;
                }
                if args.iter().any(|arg| arg.is_hidden() || arg.text() == "lastpipe") {
                    // The last stage of a pipeline would change the shell's state, which is not followed.
                    self.hidden(&step.text);
                }
            }
            ("shift", []) => {
                self.state.positional = self.state.positional.take().map(|values| {
                    values
                        .iter()
                        .enumerate()
                        .filter(|(number, _)| *number != 1)
                        .map(|(_, value)| value.clone())
                        .collect()
                });
            }
            ("getopts", [_, variable, ..]) => self.assign_named(variable, Value::unknown()),
            _ => self.state.positional = None,
        }
    }

    fn leave(&mut self, name: &str) {
        let jumps = match name {
            "exit" => false,
            "return" if !self.control.calls.is_empty() => true,
            "break" | "continue" if self.control.loops > 0 => true,
            _ => return,
        };
        if jumps {
            self.control.jumps.get_or_insert_with(|| self.state.clone()).join(&self.state);
        }
        self.state.left = true;
    }
}

trait Words {
    fn strip_first(&self, word: &str) -> &Self;
}

impl Words for [Value] {
    fn strip_first(&self, word: &str) -> &Self {
        self.split_first().filter(|(first, _)| first.text() == word).map_or(self, |(_, rest)| rest)
    }
}
