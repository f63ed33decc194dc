//! One entry of a table: what a program or subcommand does, and how its flags change that.

use super::condition::Condition;
use super::vocabulary::{Role, Trait, Traits};
use crate::analysis::Nature;

/// A parsed entry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub(super) meaning: Meaning,
    /// Sorted by name.
    flags: Vec<Flag>,
    pub(super) clauses: Vec<Clause>,
    /// `-5` is a flag.
    pub(super) takes_numbers: bool,
}

/// The right side of a header or of a `when` line.
#[derive(Clone, Debug, Default)]
pub(super) struct Meaning {
    pub(super) nature: Option<Nature>,
    /// It takes back the consequences named before it.
    pub(super) resets: bool,
    pub(super) adds: Traits,
    pub(super) removes: Traits,
    pub(super) operands: Option<Operands>,
    pub(super) hosts: Vec<String>,
    pub(super) package_manager: Option<String>,
}

/// The roles of the operands, of which one may repeat.
#[derive(Clone, Debug, Default)]
pub(super) struct Operands {
    roles: Vec<Role>,
    repeated: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Flag {
    /// With its dashes.
    pub(super) name: Box<str>,
    pub(super) values: [Option<Role>; 2],
    /// Its value, if any, is in the same word.
    pub(super) attached_only: bool,
    /// One bit for each clause that it sets off.
    pub(super) clauses: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Clause {
    pub(super) conditions: Vec<Condition>,
    pub(super) meaning: Meaning,
}

impl Entry {
    /// Parses the text after `names: `. `other` finds the entry that a `like` line names.
    pub(super) fn parse<'a>(text: &str, other: &dyn Fn(&str) -> Option<&'a Self>) -> Result<Self, String> {
        let mut lines = text.lines().map(str::trim);
        let mut entry =
            Self { meaning: Meaning::parse(lines.next().unwrap_or_default())?, ..Self::default() };
        let mut flag_lines = Vec::new();
        for line in lines {
            match line.split_once(' ') {
                Some(("flags", words)) => flag_lines.push((words, 0)),
                Some(("like", name)) => {
                    let model =
                        other(name).ok_or_else(|| format!("`like` names no known program: {name}"))?;
                    if !entry.clauses.is_empty() {
                        return Err("`like` must come before `when`".to_owned());
                    }
                    entry.flags.clone_from(&model.flags);
                    entry.clauses.clone_from(&model.clauses);
                    entry.takes_numbers = model.takes_numbers;
                }
                Some(("when", rest)) => {
                    let (words, meaning) = rest.split_once(": ").ok_or("write `when FLAGS: MEANING`")?;
                    let bit = u32::try_from(entry.clauses.len()).ok().and_then(|n| 1u32.checked_shl(n));
                    flag_lines.push((words, bit.ok_or("an entry can have at most 32 `when` lines")?));
                    let conditions = words.split_whitespace().filter(|word| !word.starts_with('-'));
                    let conditions = conditions.map(Condition::parse).collect::<Result<_, _>>()?;
                    entry.clauses.push(Clause { conditions, meaning: Meaning::parse(meaning)? });
                }
                _ => return Err(format!("a line starts with `flags`, `when` or `like`, unlike {line:?}")),
            }
        }
        let long_flags = entry.meaning.adds.has(Trait::LongFlags);
        for (words, clauses) in flag_lines {
            for word in words.split_whitespace().filter(|word| clauses == 0 || word.starts_with('-')) {
                entry.declare(word, clauses, long_flags)?;
            }
        }
        entry.flags.sort_by(|a, b| a.name.cmp(&b.name));
        entry.flags.dedup_by(|later, kept| {
            let same = later.name == kept.name;
            if same {
                kept.clauses |= later.clauses;
                if later.values[0].is_some() {
                    (kept.values, kept.attached_only) = (later.values, later.attached_only);
                }
            }
            same
        });
        Ok(entry)
    }

    /// Reads `-abc`, `--name`, `-o=ROLE`, `-i?ROLE` or `--pair=ROLE=ROLE`.
    fn declare(&mut self, word: &str, clauses: u32, long_flags: bool) -> Result<(), String> {
        let (name, rest) =
            word.find(['=', '?']).and_then(|at| word.split_at_checked(at)).unwrap_or((word, ""));
        let letters = name.strip_prefix('-').ok_or_else(|| format!("the flag {word:?} has no dash"))?;
        let mut roles = rest
            .split(['=', '?'])
            .skip(1)
            .map(|role| if role.is_empty() { Ok(Role::Text) } else { role_named(role) });
        let values = [roles.next().transpose()?, roles.next().transpose()?];
        let flag =
            |name: String| Flag { name: name.into(), values, attached_only: rest.starts_with('?'), clauses };
        if long_flags || letters.starts_with('-') || !rest.is_empty() {
            self.flags.push(flag(name.to_owned()));
        } else {
            self.takes_numbers |= letters.contains('#');
            self.flags.extend(letters.chars().map(|letter| flag(['-', letter].iter().collect())));
        }
        Ok(())
    }

    pub(super) fn flag(&self, name: &str) -> Option<&Flag> {
        self.flags.get(self.flags.binary_search_by(|flag| (*flag.name).cmp(name)).ok()?)
    }

    /// The flag that matters of which `start` may be an abbreviation.
    pub(super) fn abbreviated(&self, start: &str) -> Option<&Flag> {
        let mut longer = self.flags.iter().filter(|flag| start.len() > 2 && flag.name.starts_with(start));
        longer.find(|flag| self.matters(flag) && !self.is_set_off(flag, |meaning| meaning.resets))
    }

    /// Whether some flag makes the program do more than it does without.
    pub(super) fn has_flags_that_matter(&self) -> bool {
        self.flags.iter().any(|flag| self.matters(flag))
    }

    fn matters(&self, flag: &Flag) -> bool {
        flag.values.iter().flatten().any(|role| !role.is_inert() && *role != Role::Read)
            || self.is_set_off(flag, |meaning| {
                meaning.nature > Some(Nature::Reads)
                    || meaning.adds.meets(Traits::CONSEQUENCES)
                    || meaning.adds.has(Trait::InPlace)
                    || meaning.adds.has(Trait::Recursive)
            })
    }

    fn is_set_off(&self, flag: &Flag, test: impl Fn(&Meaning) -> bool) -> bool {
        self.clauses.iter().enumerate().any(|(n, clause)| flag.clauses >> n & 1 == 1 && test(&clause.meaning))
    }
}

impl Meaning {
    fn parse(text: &str) -> Result<Self, String> {
        let mut meaning = Self::default();
        let mut words = text.split_whitespace();
        while let Some(word) = words.next() {
            match (word, word.split_once('=')) {
                ("reads", _) => (meaning.nature, meaning.resets) = (Some(Nature::Reads), true),
                ("edits", _) => meaning.nature = Some(Nature::Edits),
                ("runs", _) => meaning.nature = Some(Nature::Runs),
                ("only", _) => meaning.resets = true,
                ("args", _) => meaning.operands = Some(Operands::parse(&mut words)?),
                (_, Some(("reaches", host))) => meaning.hosts.push(host.to_owned()),
                (_, Some(("packages", manager))) => {
                    meaning.adds.add(Trait::Packages);
                    meaning.package_manager = Some(manager.to_owned());
                }
                _ => match (Trait::named(word), word.strip_prefix("not-").and_then(Trait::named)) {
                    (Some(one), _) => meaning.adds.add(one),
                    (_, Some(one)) => meaning.removes.add(one),
                    _ => return Err(format!("{word:?} is not a word for what a tool does")),
                },
            }
        }
        Ok(meaning)
    }
}

impl Operands {
    fn parse<'a>(words: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let mut operands = Self::default();
        for word in words {
            let once = word.strip_suffix("...").inspect(|_| operands.repeated = Some(operands.roles.len()));
            operands.roles.push(role_named(once.unwrap_or(word))?);
        }
        Ok(operands)
    }

    /// The role of one of `count` operands. Those after the repeated role count from the end.
    pub(super) fn role(&self, position: usize, count: usize) -> Option<Role> {
        let index = match self.repeated {
            Some(repeated) if position > repeated => {
                self.roles.len().saturating_sub(count.saturating_sub(position)).max(repeated)
            }
            _ => position,
        };
        self.roles.get(index).copied()
    }
}

fn role_named(word: &str) -> Result<Role, String> {
    Role::named(word).ok_or_else(|| format!("{word:?} is not a role for an argument"))
}
