//! Reading a command's arguments as its table entry says.

use std::borrow::Cow;

use super::condition::{Condition, Subject};
use super::entry::{Entry, Flag, Meaning, Operands};
use super::vocabulary::{Role, Trait, Traits};
use super::{Tools, full_subcommand};
use crate::analysis::shell::Value;
use crate::analysis::{ArgKind, Nature};

/// How far ahead the `--` before a command is looked for.
const MOST_BEFORE_DASHES: usize = 32;

/// What the tables make of one command.
#[derive(Debug)]
pub(crate) struct Invocation<'a> {
    /// The program with its subcommands, as in `git stash drop`.
    pub(crate) name: String,
    pub(crate) nature: Nature,
    pub(crate) traits: Traits,
    pub(crate) uses: Vec<Use<'a>>,
    /// What each argument turned out to be.
    pub(crate) kinds: Vec<ArgKind>,
    /// The flags that the entry declares, in the order given.
    pub(crate) flags: Vec<&'a str>,
    /// The short flags that it does not declare, each followed by a space.
    pub(crate) other_flags: String,
    /// Where the operands stand among the arguments.
    pub(crate) operands: Vec<usize>,
    /// Where `--` stands.
    pub(crate) dashes: Option<usize>,
    /// Where the arguments begin that belong to a script or command which it starts.
    pub(crate) handed_on: Option<usize>,
    pub(crate) hosts: Vec<&'a str>,
    pub(crate) package_manager: Option<&'a str>,
    /// A subcommand may follow the name, but the next word is none that is known.
    pub(crate) lacks_subcommand: bool,
    pub(crate) has_unknown_flag: bool,
    /// The role that a further operand would have.
    pub(crate) role_of_files: Role,
}

/// An operand or a flag's value, with its role.
#[derive(Debug)]
pub(crate) struct Use<'a> {
    pub(crate) role: Role,
    pub(crate) value: Cow<'a, Value>,
    /// The argument that holds it.
    pub(crate) at: usize,
    /// The flag whose value it is.
    pub(crate) flag: Option<&'a str>,
}

impl<'a> Invocation<'a> {
    /// Reads the arguments of the program that the tables know as `name`.
    pub(crate) fn read(tools: &'a Tools, name: &str, args: &'a [Value]) -> Self {
        let mut reader = Reader {
            tools,
            args,
            current: Level { entry: tools.entry(name), ..Level::default() },
            above: Vec::new(),
            next: 0,
            has_unknown_flag: false,
            flags_ended: false,
            found: Self {
                name: name.to_owned(),
                nature: Nature::Runs,
                traits: Traits::default(),
                uses: Vec::new(),
                kinds: vec![ArgKind::Operand; args.len()],
                flags: Vec::new(),
                other_flags: String::new(),
                operands: Vec::new(),
                dashes: None,
                handed_on: None,
                hosts: Vec::new(),
                package_manager: None,
                lacks_subcommand: false,
                has_unknown_flag: false,
                role_of_files: Role::Text,
            },
        };
        reader.read_arguments();
        reader.conclude()
    }

    pub(crate) fn has(&self, one: Trait) -> bool {
        self.traits.has(one)
    }

    pub(crate) fn has_flag(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(flag))
    }

    /// The value that one of these flags was given last.
    pub(crate) fn value_of(&self, flags: &[&str]) -> Option<&Value> {
        self.uses
            .iter()
            .rfind(|each| each.flag.is_some_and(|flag| flags.contains(&flag)))
            .map(|each| &*each.value)
    }

    pub(crate) fn values(&self, role: Role) -> impl Iterator<Item = &Value> {
        self.uses.iter().filter(move |each| each.role == role).map(|each| &*each.value)
    }
}

/// The program or one of its subcommands.
#[derive(Clone, Copy, Default)]
struct Level<'a> {
    entry: Option<&'a Entry>,
    /// The clauses that flags have set off.
    set_off: u32,
    /// The clauses whose flag was taken back by its `--no-` form.
    negated: u32,
}

impl<'a> Level<'a> {
    fn is(&self, one: Trait) -> bool {
        self.entry.is_some_and(|entry| entry.meaning.adds.has(one))
    }

    /// The meanings of the clauses that flags set off, or for whose conditions `holds` is true.
    fn meanings(self, holds: impl Fn(&Condition, &Meaning) -> bool) -> impl Iterator<Item = &'a Meaning> {
        let clauses = self.entry.into_iter().flat_map(|entry| entry.clauses.iter().enumerate());
        clauses.filter_map(move |(n, clause)| {
            let applies = self.set_off >> n & 1 == 1
                || clause.conditions.iter().any(|condition| holds(condition, &clause.meaning));
            (applies && !(clause.meaning.resets && self.negated >> n & 1 == 1)).then_some(&clause.meaning)
        })
    }

    fn operands(self) -> Option<&'a Operands> {
        let changed = self.meanings(|_, _| false).filter_map(|meaning| meaning.operands.as_ref()).last();
        changed.or(self.entry?.meaning.operands.as_ref())
    }
}

struct Reader<'a> {
    tools: &'a Tools,
    args: &'a [Value],
    current: Level<'a>,
    above: Vec<Level<'a>>,
    next: usize,
    has_unknown_flag: bool,
    flags_ended: bool,
    found: Invocation<'a>,
}

impl<'a> Reader<'a> {
    fn read_arguments(&mut self) {
        self.flags_ended = self.current.is(Trait::NoFlags);
        let mut follows_unknown_flag = false;
        while let Some(arg) = self.args.get(self.next) {
            let at = self.next;
            self.next += 1;
            let text = arg.text();
            let may_be_value = std::mem::take(&mut follows_unknown_flag);
            if self.flags_ended {
                self.operand(at, arg, false);
            } else if text == "--" {
                self.mark(at, ArgKind::Flag);
                (self.flags_ended, self.found.dashes) = (true, Some(at));
                if self.current.is(Trait::AfterDashes) {
                    self.take_the_rest(Role::Command, self.next);
                }
            } else if text.len() > 1 && text.starts_with('-') || at == 0 && self.current.is(Trait::OldFlags) {
                self.mark(at, ArgKind::Flag);
                follows_unknown_flag = !self.flag(at, arg) && !text.contains('=');
            } else if text.starts_with('+') && self.plus_word(at, text)
                || text == "-" && (self.current.is(Trait::Assigns) || self.current.is(Trait::Shell))
            {
                self.mark(at, ArgKind::Flag);
            } else {
                self.has_unknown_flag |= self.may_hide_a_flag(arg);
                self.operand(at, arg, may_be_value);
            }
        }
    }

    fn may_hide_a_flag(&self, arg: &Value) -> bool {
        arg.may_be_flag() && self.current.entry.is_some_and(Entry::has_flags_that_matter)
    }

    /// Whether a word that starts with `+` is an option: `cargo +nightly`, `bash +x`.
    fn plus_word(&mut self, at: usize, text: &str) -> bool {
        if self.current.is(Trait::Shell) {
            self.current.negated = u32::MAX;
            self.next += usize::from(text.ends_with(['o', 'O']));
            return true;
        }
        at == 0 && self.current.is(Trait::ToolchainWord)
    }

    fn operand(&mut self, at: usize, arg: &'a Value, may_be_value: bool) {
        let only_doubtful = self.found.operands.len() < 8
            && self.found.operands.iter().all(|at| self.found.kinds.get(*at) == Some(&ArgKind::MaybeValue));
        if only_doubtful && self.descend(arg) {
            for skipped in std::mem::take(&mut self.found.operands) {
                self.mark(skipped, ArgKind::Value);
            }
            return self.mark(at, ArgKind::Subcommand);
        }
        if self.current.is(Trait::Assigns) && self.found.operands.is_empty() && arg.assignment().is_some() {
            return self.found.uses.push(Use {
                role: Role::Variable,
                value: Cow::Borrowed(arg),
                at,
                flag: None,
            });
        }
        let position = self.found.operands.len();
        let role = self.current.operands().and_then(|operands| operands.role(position, usize::MAX));
        if let Some(role) = role.filter(|role| role.takes_the_rest()) {
            let mut later = self.args.iter().skip(at).take(MOST_BEFORE_DASHES);
            return match may_be_value
                && self.current.is(Trait::AfterDashes)
                && later.any(|arg| arg.text() == "--")
            {
                true => self.mark(at, ArgKind::MaybeValue),
                false => self.take_the_rest(role, at),
            };
        }
        if may_be_value {
            self.mark(at, ArgKind::MaybeValue);
        }
        if self.current.is(Trait::Stops) {
            self.flags_ended = true;
            self.found.handed_on.get_or_insert(at + 1);
        }
        self.found.operands.push(at);
    }

    /// Moves on to the subcommand that `word` names, if it names one.
    fn descend(&mut self, word: &Value) -> bool {
        let name = &mut self.found.name;
        let length = name.len();
        name.push(' ');
        self.found.lacks_subcommand = self.tools.continues(name);
        if self.found.lacks_subcommand && !word.text().contains(' ') {
            for spelling in [full_subcommand(name.trim_end(), word.text()), word.text()] {
                name.truncate(length + 1);
                name.push_str(spelling);
                if self.tools.names(name) {
                    self.above.push(self.current);
                    self.current = Level { entry: self.tools.entry(name), ..Level::default() };
                    self.found.lacks_subcommand = false;
                    return true;
                }
            }
        }
        name.truncate(length);
        false
    }

    fn take_the_rest(&mut self, role: Role, at: usize) {
        if let Some(first) = self.args.get(at) {
            self.found.uses.push(Use { role, value: Cow::Borrowed(first), at, flag: None });
        }
        self.hand_on(at);
    }

    /// Leaves the arguments from `at` on to the command that the program starts.
    fn hand_on(&mut self, at: usize) {
        self.found.kinds.iter_mut().skip(at).for_each(|kind| *kind = ArgKind::Passed);
        self.found.handed_on.get_or_insert(at);
        self.next = self.args.len();
    }

    /// Reads a word of flags, and tells whether its last one is known.
    fn flag(&mut self, at: usize, arg: &'a Value) -> bool {
        let text = arg.text();
        let name = text.split('=').next().unwrap_or(text);
        let attached = (name.len() < text.len()).then_some(name.len() + 1);
        if let Some(flag) = self.find(name).filter(|_| name.len() > 2 || attached.is_none()) {
            self.accept(flag, at, attached);
            return true;
        }
        if text.starts_with("--") || self.current.is(Trait::LongFlags) {
            return self.unlisted_long_flag(name, at, attached);
        }
        let is_old_style = !text.starts_with('-');
        let mut is_known = true;
        for (offset, letter) in text.char_indices().skip(usize::from(!is_old_style)) {
            let mut buffer = [b'-'; 5];
            let length = buffer.get_mut(1..).map_or(0, |rest| letter.encode_utf8(rest).len());
            let name = buffer.get(..=length).and_then(|bytes| str::from_utf8(bytes).ok());
            let flag = name.and_then(|name| self.find(name));
            is_known = flag.is_some()
                || letter.is_ascii_digit() && self.current.entry.is_some_and(|entry| entry.takes_numbers);
            self.has_unknown_flag |= !is_known;
            let Some(flag) = flag else {
                self.found.other_flags.extend(['-', letter, ' ']);
                continue;
            };
            let after = Some(offset + length).filter(|after| *after < text.len() && !is_old_style);
            let takes_value = flag.values[0].is_some();
            // Perl's `-l` and `-0` take only digits, and more flags may follow them.
            if flag.attached_only && self.current.is(Trait::Interpreter) && matches!(letter, 'l' | '0') {
                continue;
            }
            self.accept(flag, at, after.filter(|_| takes_value));
            if takes_value && !is_old_style {
                break;
            }
        }
        is_known
    }

    fn unlisted_long_flag(&mut self, name: &str, at: usize, attached: Option<usize>) -> bool {
        if matches!(name, "--help" | "--version") {
            self.found.flags.push(if name == "--help" { "--help" } else { "--version" });
            return true;
        }
        let other_dashes = name.strip_prefix('-').filter(|_| self.current.is(Trait::LongFlags));
        if let Some(flag) = other_dashes.and_then(|name| self.find(name)) {
            self.accept(flag, at, attached);
            return true;
        }
        self.has_unknown_flag = true;
        let Some(entry) = self.current.entry else { return false };
        if let Some(flag) = name.strip_prefix("--no-").and_then(|rest| entry.flag(&format!("--{rest}"))) {
            self.current.negated |= flag.clauses;
        }
        entry.abbreviated(name).inspect(|flag| self.accept(flag, at, attached)).is_some()
    }

    /// Finds a flag here, or in a parent that hands its flags down.
    fn find(&self, name: &str) -> Option<&'a Flag> {
        if let Some(flag) = self.current.entry.and_then(|entry| entry.flag(name)) {
            return Some(flag);
        }
        self.above.iter().filter(|level| level.is(Trait::Inherits)).find_map(|level| level.entry?.flag(name))
    }

    /// Records a flag. Its value starts at byte `attached` of the same word, or is the next word.
    fn accept(&mut self, flag: &'a Flag, at: usize, mut attached: Option<usize>) {
        let owns = |level: &&mut Level<'a>| {
            level.entry.and_then(|entry| entry.flag(&flag.name)).is_some_and(|own| std::ptr::eq(own, flag))
        };
        if flag.clauses != 0
            && let Some(level) = std::iter::once(&mut self.current).chain(&mut self.above).find(owns)
        {
            level.set_off |= flag.clauses;
            let is_false = |start| self.args.get(at).and_then(|arg| arg.text().get(start..)) == Some("false");
            if attached.is_some_and(is_false) {
                level.negated |= flag.clauses;
            }
        }
        self.found.flags.push(&flag.name);
        for role in flag.values.into_iter().flatten() {
            let (value, at) = match (attached.take(), self.args.get(at), self.args.get(self.next)) {
                (Some(start), Some(arg), _) => (Cow::Owned(arg.after(start)), at),
                (None, _, Some(value)) if !flag.attached_only => {
                    self.has_unknown_flag |= value.splits() && self.may_hide_a_flag(value);
                    self.mark(self.next, ArgKind::Value);
                    self.next += 1;
                    (Cow::Borrowed(value), self.next - 1)
                }
                _ => return,
            };
            self.found.uses.push(Use { role, value, at, flag: Some(&flag.name) });
            if role.takes_the_rest() {
                self.hand_on(self.next);
            }
        }
    }

    fn mark(&mut self, at: usize, kind: ArgKind) {
        if let Some(slot) = self.found.kinds.get_mut(at) {
            *slot = kind;
        }
    }

    /// Applies the entry's meaning and its clauses, and gives the operands their roles.
    fn conclude(self) -> Invocation<'a> {
        let Self { args, mut current, mut above, mut found, has_unknown_flag, .. } = self;
        // `gh pr` has no entry of its own, so what is unknown below it means what `gh` does.
        while let (None, Some(parent)) = (current.entry, above.last()) {
            current = *parent;
            above.pop();
            found.operands.extend(found.kinds.iter().rposition(|kind| *kind == ArgKind::Subcommand));
        }
        let has_command = found.uses.iter().any(|each| each.role.takes_the_rest());
        let operands = std::mem::take(&mut found.operands);
        let words = || operands.iter().filter_map(|at| args.get(*at));
        let operand_words =
            |at: &usize| Some((args.get(*at)?.text(), found.kinds.get(*at)? != &ArgKind::MaybeValue));
        let has_clauses = current.entry.is_some_and(|entry| !entry.clauses.is_empty());
        let subject = Subject {
            name: if has_clauses { found.name.clone() } else { String::new() },
            operands: operands.iter().filter(|_| has_clauses).filter_map(operand_words).collect(),
            args,
            has_command,
        };
        let holds = |condition: &Condition, meaning: &Meaning| subject.meets(condition, meaning.resets);
        let mut roles = None;
        for meaning in current.entry.map(|entry| &entry.meaning).into_iter().chain(current.meanings(holds)) {
            if meaning.resets {
                found.traits = found.traits.without(Traits::CONSEQUENCES);
                found.hosts.clear();
            }
            found.traits = found.traits.with(meaning.adds).without(meaning.removes);
            found.nature = match meaning.nature {
                None if meaning.adds.meets(Traits::CONSEQUENCES)
                    && !meaning.adds.has(Trait::ReadsSecrets) =>
                {
                    Nature::Runs
                }
                nature => nature.unwrap_or(found.nature),
            };
            found.hosts.extend(meaning.hosts.iter().map(String::as_str));
            found.package_manager = meaning.package_manager.as_deref().or(found.package_manager);
            roles = meaning.operands.as_ref().or(roles);
        }
        for parent in &above {
            found.traits =
                parent.meanings(|_, _| false).fold(found.traits, |all, meaning| all.with(meaning.adds));
            if parent.is(Trait::Git) {
                found.traits.add(Trait::Git);
            }
        }
        for (position, (at, word)) in operands.iter().zip(words()).enumerate() {
            let unlisted =
                if found.nature == Nature::Runs && roles.is_none() { Role::Maybe } else { Role::Text };
            let role = roles.and_then(|roles| roles.role(position, operands.len())).unwrap_or(unlisted);
            found.uses.push(Use { role, value: Cow::Borrowed(word), at: *at, flag: None });
            // `uniq *.txt` overwrites the second file that matches.
            if word.may_be_many()
                && roles.and_then(|roles| roles.role(position + 1, usize::MAX)) == Some(Role::Write)
            {
                found.nature = Nature::Runs;
            }
        }
        found.operands = operands;
        found.has_unknown_flag = has_unknown_flag;
        found.role_of_files = match roles.and_then(|roles| roles.role(usize::MAX - 1, usize::MAX)) {
            Some(Role::GitSearch) => Role::Search,
            role => role.unwrap_or(Role::Text),
        };
        if has_unknown_flag {
            found.nature = Nature::Runs;
        } else {
            found.answer_help(!above.is_empty(), current.entry.is_some());
        }
        found
    }
}

impl Invocation<'_> {
    /// `PROGRAM --help` and `PROGRAM --version` only print, and a subcommand's help has no consequences.
    fn answer_help(&mut self, is_subcommand: bool, is_described: bool) {
        let only_words = self
            .uses
            .iter()
            .all(|each| matches!(each.role, Role::Maybe | Role::Task) && !each.value.text().contains('/'));
        if only_words
            && (self.flags == ["--help"]
                || self.flags == ["--version"] && self.uses.is_empty() && !is_subcommand)
        {
            self.traits = Traits::default();
            self.hosts.clear();
            if !is_subcommand && self.uses.is_empty() && is_described {
                self.nature = Nature::Reads;
            }
        }
    }
}
