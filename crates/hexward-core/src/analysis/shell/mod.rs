//! The shell's part of the analysis: one walk of the syntax tree that follows folders, variables and functions.

mod braces;
mod builtins;
mod expand;
mod flow;
mod redirect;
mod simple;
mod state;
mod value;
mod variables;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use hexward_shell::{ErrorKind, MAX_DEPTH};

pub(crate) use self::expand::joined;
pub(crate) use self::state::{State, bounded};
pub(crate) use self::value::{Found, HOLE, Origin, Stream, Value};
pub(crate) use self::variables::{is_quiet_program, is_secret_name};
use super::{Analysis, Launcher, Nature, Program, Scene, Step, Upstream};
use crate::facts::{Entry, Facts};
use crate::text::shortened;

/// The work allowed, in bytes handled: this many for each byte of the command, and a fixed amount more.
const WORK_PER_BYTE: usize = 96;
const WORK_TO_START: usize = 16 << 20;
/// What one command counts as.
const WORK_PER_COMMAND: usize = 64;

/// Each question to git starts a process.
const GIT_QUESTIONS: usize = 32;

/// The walk, with all that it has found so far.
pub(crate) struct Walker<'a> {
    pub(crate) scene: &'a Scene<'a>,
    pub(crate) disk: Disk<'a>,
    pub(crate) state: State,
    pub(crate) steps: Vec<Step>,
    /// The step that starts the commands being walked.
    pub(crate) launcher: Option<Launcher>,
    /// The earlier stages of the pipeline being walked.
    pub(crate) upstream: Option<Arc<Upstream>>,
    work_left: usize,
    depth: usize,
    unreadable: Option<String>,
    control: flow::Control,
    /// The secret variable that the words of the current command expand.
    secret: Option<String>,
    is_on_trial: bool,
}

/// The file system, with what the command has done to it so far.
#[derive(Clone)]
pub(crate) struct Disk<'a> {
    pub(crate) facts: &'a dyn Facts,
    pub(crate) links: HashMap<PathBuf, PathBuf>,
    pub(crate) folders_made: HashSet<PathBuf>,
    /// What it has written to each file.
    pub(crate) written: HashMap<PathBuf, Stream>,
    pub(crate) files_removed: usize,
    /// Whether it has moved anything, so that a new folder may hold old work.
    pub(crate) has_moved: bool,
    /// Whether git has run in a way that may bring files into the working tree.
    pub(crate) has_run_git: bool,
    pub(crate) git_questions_left: std::cell::Cell<usize>,
    /// How many more names globs may look at.
    pub(crate) listing_left: std::cell::Cell<usize>,
}

impl Facts for Disk<'_> {
    fn entry(&self, path: &Path) -> Entry {
        self.links.get(path).map_or_else(|| self.facts.entry(path), |target| Entry::Link(target.clone()))
    }

    fn list(&self, folder: &Path) -> Vec<(OsString, Entry)> {
        self.facts.list(folder)
    }
}

/// How a command ends. The walker's state is that after success.
#[derive(Default)]
pub(crate) struct Outcome {
    /// The state after failure, if it differs.
    failure: Option<State>,
    pub(crate) output: Stream,
}

impl From<Stream> for Outcome {
    fn from(output: Stream) -> Self {
        Self { failure: None, output }
    }
}

impl<'a> Walker<'a> {
    pub(crate) fn new(scene: &'a Scene<'a>, size: usize) -> Self {
        Self {
            scene,
            disk: Disk {
                facts: scene.facts,
                links: HashMap::new(),
                folders_made: HashSet::new(),
                written: HashMap::new(),
                files_removed: 0,
                has_moved: false,
                has_run_git: false,
                git_questions_left: GIT_QUESTIONS.into(),
                listing_left: (100_000 + size).into(),
            },
            state: State::new(scene.cwd, scene.folders.home()),
            steps: Vec::new(),
            launcher: None,
            upstream: None,
            work_left: size.saturating_mul(WORK_PER_BYTE).saturating_add(WORK_TO_START),
            depth: 0,
            unreadable: None,
            control: flow::Control::default(),
            secret: None,
            is_on_trial: false,
        }
    }

    pub(crate) fn finish(mut self) -> Analysis {
        self.walk_uncalled_functions();
        if self.steps.is_empty() {
            self.steps.push(Step::default());
        }
        Analysis { steps: self.steps, unreadable: self.unreadable }
    }

    /// Walks shell text in the current shell. Text with holes is hidden, and what can be read of it is walked.
    pub(crate) fn text(&mut self, text: &str, input: &Stream) -> Outcome {
        if !self.spend(text.len()) {
            return Outcome::default();
        }
        let filled = text.contains(HOLE).then(|| text.replace(HOLE, "${unknown_}"));
        let parsed = hexward_shell::parse(filled.as_deref().unwrap_or(text));
        if filled.is_some() || parsed.is_err() {
            self.hidden(text);
        }
        match parsed {
            Ok(script) => self.script(&script, input),
            Err(error) if error.kind() == ErrorKind::Syntax => self.script(error.before(), input),
            Err(error) => {
                self.unreadable = Some(error.to_string());
                Outcome::default()
            }
        }
    }

    /// Adds a step for commands that cannot be known.
    pub(crate) fn hidden(&mut self, text: &str) {
        let text = shortened(text, 400).replace(HOLE, "…");
        self.steps.push(Step { text, program: Program::Hidden, nature: Nature::Runs, ..Step::default() });
    }

    /// Walks something whose changes to the shell's state do not last.
    pub(crate) fn apart<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let (state, jumps) = (self.state.clone(), self.control.jumps.take());
        let result = walk(self);
        (self.state, self.control.jumps) = (state, jumps);
        result
    }

    /// The steps of something that may not be a command at all. They leave no trace on the walk.
    pub(crate) fn on_trial(&mut self, walk: impl FnOnce(&mut Self) -> Outcome) -> Vec<Step> {
        self.spend(64 * (self.disk.links.len() + self.disk.folders_made.len() + self.disk.written.len()));
        let (disk, first, launcher) = (self.disk.clone(), self.steps.len(), self.launcher.take());
        self.is_on_trial = true;
        self.apart(|walker| walker.deeper(walk));
        let Disk { git_questions_left, listing_left, .. } = std::mem::replace(&mut self.disk, disk);
        (self.disk.git_questions_left, self.disk.listing_left) = (git_questions_left, listing_left);
        (self.is_on_trial, self.launcher) = (false, launcher);
        self.steps.split_off(first)
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.is_on_trial
    }

    /// Counts work, and tells whether there is room for it.
    pub(crate) fn spend(&mut self, work: usize) -> bool {
        match self.work_left.checked_sub(work) {
            Some(left) => self.work_left = left,
            None => {
                self.unreadable
                    .get_or_insert_with(|| "the command expands to far more than its own size".to_owned());
            }
        }
        self.unreadable.is_none()
    }

    /// Whether git may be asked once more.
    pub(crate) fn may_ask_git(&self) -> bool {
        let left = self.disk.git_questions_left.get().checked_sub(1);
        left.inspect(|left| self.disk.git_questions_left.set(*left)).is_some()
    }

    /// Goes one level down, unless that is too deep or too much.
    pub(crate) fn deeper(&mut self, walk: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        // The innermost command and its program are two levels more than the parser counts.
        if self.depth > MAX_DEPTH + 2 {
            self.unreadable = Some(format!("the command is nested deeper than {MAX_DEPTH} levels"));
        }
        if !self.spend(WORK_PER_COMMAND) {
            return Outcome::default();
        }
        self.depth += 1;
        let outcome = walk(self);
        self.depth -= 1;
        outcome
    }

    /// Makes the state hold whether the command succeeded or failed.
    pub(crate) fn settle(&mut self, outcome: Outcome) -> Stream {
        outcome.failure.inspect(|failure| self.state.join(failure));
        outcome.output
    }

    /// The working folder, if there is just one that it can be.
    pub(crate) fn cwd(&self) -> Option<&crate::path::ResolvedPath> {
        match &*self.state.folders {
            [only] => Some(only),
            _ => None,
        }
    }

    pub(crate) fn set_positional(&mut self, values: &[Value]) {
        let countable = !values.iter().any(Value::splits);
        self.state.positional = countable.then(|| Rc::from(values));
    }
}
