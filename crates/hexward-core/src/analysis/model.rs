//! What a call does. Rules, plan mode, the classifier and the sandbox's grants all read this one model.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use hexward_shell::Source;
use serde::{Deserialize, Serialize};

use super::shell::{HOLE, Value};
use super::{FileUse, Tools};
use crate::builtin::BuiltinDeny;
use crate::facts::{Entry, Facts};
use crate::net::HostName;
use crate::path::{Access, Folders, ResolvedPath};

/// What a command is analysed against.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    /// The folder in which it starts.
    pub(crate) cwd: &'a ResolvedPath,
    pub(crate) folders: &'a Folders,
    pub(crate) facts: &'a dyn Facts,
    pub(crate) tools: &'a Tools,
    /// Whether this very call will run in the sandbox.
    pub(crate) sandboxed: bool,
    /// Whether undo will save the files that this very call changes.
    pub(crate) has_undo: bool,
    /// Whether a deny or ask rule names this program.
    pub(crate) is_restricted: &'a dyn Fn(&str) -> bool,
}

/// Everything that a call does, as far as it can be known before it runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Analysis {
    /// Each simple command at any depth. A wrapper and the command that it starts are two steps.
    pub steps: Vec<Step>,
    /// Why the call is refused unread: it is too large, nested too deeply or lacks its input.
    pub unreadable: Option<String>,
}

impl Analysis {
    /// What a yes must grant for a use outside the allowed folders. A step that builds, commits or the like at the top
    /// of a checkout needs to write: git would otherwise move a linked worktree's branch and leave its files.
    /// A home folder that is kept in git is no such checkout.
    pub(crate) fn needed_access(&self, file: &FileUse, folders: &Folders, facts: &dyn Facts) -> Access {
        let is_worked_in = |folder: &ResolvedPath| {
            self.steps.iter().any(|step| step.works_in.iter().any(|own| own == folder.real()))
                && !folders.home().real().starts_with(folder.real())
                && facts.entry(&folder.real().join(".git")) != Entry::Missing
        };
        if file.access == Access::List && file.named().is_some_and(is_worked_in) {
            Access::Write
        } else {
            file.access
        }
    }
}

/// One simple command, or what a file or web tool does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Step {
    /// The command written back with plain quoting.
    pub text: String,
    /// The program that it starts.
    pub program: Program,
    /// Its arguments, with quoting removed.
    pub args: Vec<Arg>,
    /// What kind of thing the program does, beyond `files`, `reaches` and `findings`.
    pub nature: Nature,
    /// Why it is not certain that only this program runs. Then only a bare `Bash` rule allows it.
    pub uncertain: Option<String>,
    /// The files that it names.
    pub files: Vec<FileUse>,
    /// What it needs of the network.
    pub reaches: Vec<Reach>,
    /// What it takes from there, if it only takes.
    pub remote_read: Option<super::RemoteRead>,
    /// Its effects.
    pub findings: Vec<Finding>,
    /// Program text that it hands to an interpreter other than a shell.
    pub inline_script: Option<String>,
    /// A built-in deny that it meets other than through `files`, with what it does.
    pub forbidden: Option<(BuiltinDeny, String)>,
    /// Whether the tables or the settings describe its program.
    pub is_described: bool,
    /// Why the sandbox alone does not make it safe, as in "works through a daemon".
    pub caution: Option<String>,
    /// It makes git commits or tags, so the call may have those signed with the user's key.
    pub signs: bool,
    /// It asks this of hexward.
    pub host_action: Option<HostAction>,
    /// It would destroy work, but undo saves the files, or they are not there. Only a deny rule still minds.
    pub(crate) spares_work: bool,
    /// The tables, or the step that it starts, say all that its words could tell the risk model.
    pub(crate) is_plain_work: bool,
    /// The folders in which it may start, if it may change more than the files that it names.
    pub(crate) works_in: Vec<std::path::PathBuf>,
    /// The commands among its arguments that it may start, for all that is known.
    pub(crate) possible: Vec<Step>,
    /// The further names by which deny and ask rules reach its program, as `python3` for `python3.12`.
    pub(crate) other_names: Vec<String>,
    /// Where the arguments begin that belong to a script or command which it starts.
    pub(crate) handed_on: Option<usize>,
    pub(crate) program_word: Arg,
    /// Its flags one by one, each followed by a space: `-r -f ` for `-rf`.
    pub(crate) flags: String,
    /// The `NAME=value` words before the program.
    pub(crate) assignments: Vec<String>,
    /// The words that make it uncertain. An allow rule that spells them all out still matches.
    pub(crate) steering: Vec<String>,
    pub(crate) launcher: Option<Launcher>,
    pub(crate) upstream: Option<Arc<Upstream>>,
}

/// A command of hexward's that an agent may ask for, and that only a person's yes carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostAction {
    /// `hexward undo`.
    Undo,
    /// `hexward allow`.
    Allow,
    /// `hexward expose`.
    Expose,
}

impl HostAction {
    pub(super) const ALL: [Self; 3] = [Self::Undo, Self::Allow, Self::Expose];

    /// Its subcommand.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Undo => "undo",
            Self::Allow => "allow",
            Self::Expose => "expose",
        }
    }
}

/// The step that starts another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launcher {
    /// Its place in [`Analysis::steps`].
    pub(crate) step: usize,
    /// Which of its arguments names the started program, if one does.
    pub(crate) word: Option<usize>,
    /// It is part of a toolchain, like `uv run`, so that a rule for it is meant for what it starts.
    pub(crate) is_runner: bool,
}

/// The nearest of the pipeline stages that feed a step.
#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) source: Source,
    pub(crate) before: Option<Arc<Upstream>>,
    length: usize,
}

impl Upstream {
    /// Dropping a longer chain would recurse too deeply.
    const MAX_LENGTH: usize = 64;

    pub(crate) fn new(source: Source, before: Option<Arc<Self>>) -> Self {
        let before =
            before.and_then(
                |stage| if stage.length < Self::MAX_LENGTH { Some(stage) } else { stage.before.clone() },
            );
        Self { source, length: before.as_ref().map_or(1, |stage| stage.length + 1), before }
    }
}

/// The program of a step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Program {
    /// None: a bare assignment or redirect, or a tool other than the shell.
    #[default]
    None,
    /// As written, with quoting removed.
    Named(String),
    /// Not known before it runs, or the text cannot be parsed.
    Hidden,
}

impl Program {
    /// The name without its folder.
    pub fn base_name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => name.rsplit('/').next(),
            Self::None | Self::Hidden => None,
        }
    }
}

/// An argument of a step.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Arg {
    /// Its value, or its source text where that is not known.
    pub text: String,
    /// Whether `text` is its value.
    pub known: bool,
    pub(crate) kind: ArgKind,
    /// What it may turn out to be, with a [`HOLE`] for each unknown part. `None` if `text` is certain.
    pub(crate) shape: Option<Box<str>>,
    /// It may turn out to be several arguments, or none.
    pub(crate) splits: bool,
    pub(crate) may_be_flag: bool,
    /// How many bytes at its start are the home folder.
    pub(crate) home_length: usize,
    pub(crate) source: Source,
}

/// What an argument is to its program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ArgKind {
    #[default]
    Operand,
    Subcommand,
    Flag,
    /// The value of a flag.
    Value,
    /// It follows an unknown flag, whose value it may be.
    MaybeValue,
    /// One of the files that the program acts on.
    File,
    /// An operand that is only printed or searched for.
    Data,
    /// A flag's value that is only text, such as a commit message.
    Message,
    /// Part of a command that is a step of its own.
    Passed,
}

impl Arg {
    pub(super) fn new(value: &Value, home: Option<&str>) -> Self {
        let in_home = |home: &&str| {
            value.text().strip_prefix(*home).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let shape = match value.pattern() {
            Some(_) => Some(shape_of_glob(value.text()).into()),
            None => value.is_hidden().then(|| value.text().into()),
        };
        Self {
            text: value.shown(),
            known: !value.is_hidden(),
            kind: ArgKind::Operand,
            shape,
            splits: value.splits(),
            may_be_flag: value.may_be_flag(),
            home_length: home.filter(in_home).map_or(0, str::len),
            source: value.source.clone(),
        }
    }
}

/// A glob's literal start and end, with a hole between them.
fn shape_of_glob(glob: &str) -> String {
    let start = glob.split(['*', '?', '[', '(']).next().unwrap_or_default();
    let end = glob.rsplit(['*', '?', ']', ')']).next().unwrap_or_default();
    format!("{}{HOLE}{end}", start.trim_end_matches(['@', '!', '+']))
}

/// What kind of thing a program does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Nature {
    /// It provably changes nothing but the files listed as changed: readers, `echo`, `cd`, plain wrappers.
    #[default]
    Reads,
    /// Its job is to change the files listed, and nothing else: `cp`, `mkdir`, `sed -i`.
    Edits,
    /// Anything else: builds, tests, project code, `git commit`, programs that are not known.
    Runs,
}

/// Something on the network that a step needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reach {
    /// A host that the call names, in lower case.
    Host {
        /// Its name or address.
        host: String,
        /// Its port.
        port: u16,
    },
    /// A remote of the repository by name, or its default one.
    GitRemote(Option<String>),
    /// The service that hosts the repository, as `gh` uses it.
    Forge,
    /// The hosts of this package manager: `cargo`, `npm`, `pip`, `go`, `maven` and so on.
    Packages(String),
    /// Hosts that cannot be named before it runs.
    Unknown,
}

impl Reach {
    pub(super) fn to(host: &str, port: u16) -> Self {
        match HostName::parse(host) {
            Ok(_) => Self::Host { host: host.trim_end_matches('.').to_ascii_lowercase(), port },
            Err(_) => Self::Unknown,
        }
    }

    pub(super) fn is_loopback(&self) -> bool {
        matches!(self, Self::Host { host, .. } if HostName::parse(host).is_ok_and(|host| host.is_loopback()))
    }
}

/// An effect of a step, with the evidence for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The effect.
    pub effect: Effect,
    /// What was seen, as in "discards uncommitted changes".
    pub grounds: String,
}

/// What a command brings about, however it is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effect {
    /// Discards uncommitted work, deletes or moves in bulk, or rewrites history.
    DestroysWork,
    /// Makes something visible to others, or changes what they rely on.
    Publishes,
    /// Reads keys, tokens or passwords.
    ReadsSecrets,
    /// Acts as another user.
    RaisesPrivilege,
    /// Runs what it has just fetched.
    RunsDownloadedCode,
    /// Uses the network.
    Network,
    /// Changes the machine beyond the project.
    ChangesSystem,
    /// Signals processes that it did not start.
    KillsProcesses,
}

impl Effect {
    const NAMES: [(Self, &'static str); 8] = [
        (Self::DestroysWork, "destroys-work"),
        (Self::Publishes, "publishes"),
        (Self::ReadsSecrets, "reads-secrets"),
        (Self::RaisesPrivilege, "raises-privilege"),
        (Self::RunsDownloadedCode, "runs-downloaded-code"),
        (Self::Network, "network"),
        (Self::ChangesSystem, "changes-system"),
        (Self::KillsProcesses, "kills-processes"),
    ];
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::NAMES.iter().filter(|(effect, _)| effect == self).try_for_each(|(_, name)| f.write_str(name))
    }
}

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::NAMES.iter().find(|(_, name)| *name == text).map(|(effect, _)| *effect).ok_or_else(|| {
            format!(
                "there is no effect {text:?}; use one of {}",
                Self::NAMES.map(|(_, name)| name).join(", ")
            )
        })
    }
}

impl Step {
    /// The first word that the tables know as a subcommand, as `stash` in `git -C a stash push`.
    pub fn subcommand(&self) -> Option<&str> {
        self.args.iter().find(|arg| arg.kind == ArgKind::Subcommand).map(|arg| arg.text.as_str())
    }

    /// Notes an effect. The first grounds for each are enough.
    pub(super) fn find(&mut self, effect: Effect, grounds: impl Into<String>) {
        if !self.findings.iter().any(|finding| finding.effect == effect) {
            self.findings.push(Finding { effect, grounds: grounds.into() });
        }
    }

    /// Notes that `word` can make the step run something that its name does not tell.
    pub(super) fn steer(&mut self, word: &str) {
        self.uncertain
            .get_or_insert_with(|| format!("`{}` can change what runs", crate::text::shortened(word, 80)));
        self.steering.push(word.to_owned());
        self.nature = Nature::Runs;
    }

    pub(super) fn forbid(&mut self, deny: BuiltinDeny, what: impl Into<String>) {
        self.forbidden.get_or_insert_with(|| (deny, what.into()));
    }

    /// The names by which deny and ask rules reach its program.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.program.base_name().into_iter().chain(self.other_names.iter().map(String::as_str))
    }

    /// Whether the step has the effect.
    pub fn has(&self, effect: Effect) -> bool {
        (effect == Effect::Network && !self.reaches.is_empty())
            || self.findings.iter().any(|finding| finding.effect == effect)
    }
}
