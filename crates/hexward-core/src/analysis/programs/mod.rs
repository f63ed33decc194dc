//! What is known of programs: the tables beside this file, and the tools that settings describe.

mod aliases;
mod condition;
mod entry;
mod invocation;
mod vocabulary;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub(crate) use aliases::{full_subcommand, other_names};
use entry::Entry;
pub(crate) use invocation::{Invocation, Use};
pub(crate) use vocabulary::{Role, Trait};

/// Where something starts and ends in `TEXT`.
type Span = (u32, u32);

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

static PARSED: [OnceLock<Option<Box<Entry>>>; ENTRIES] = [const { OnceLock::new() }; ENTRIES];

/// The programs that the analysis knows: the built-in ones, and those described to it.
#[derive(Clone, Debug, Default)]
pub struct Tools {
    described: BTreeMap<String, Entry>,
}

impl Tools {
    /// Only the built-in programs.
    pub const fn new() -> Self {
        Self { described: BTreeMap::new() }
    }

    /// Describes a tool or one of its subcommands, such as `acme status`, in the language of the tables.
    ///
    /// What is built in cannot be described anew, since deny rules rely on it.
    pub fn describe(&mut self, name: &str, description: &str) -> Result<(), String> {
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        if name.is_empty() || name.contains(['/', '|', '*']) {
            return Err(format!("{name:?} is not a program's name, with or without subcommands"));
        }
        if built_in(&name).is_some() {
            return Err(format!("`{name}` is built in and cannot be described anew; use a rule instead"));
        }
        let entry = Entry::parse(description, &|other| self.entry(other))?;
        self.described.insert(name, entry);
        Ok(())
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        built_in(name).or_else(|| self.described.get(name))
    }

    /// Whether projects usually have this tool among their dependencies, so that `npx` need not download it.
    pub(crate) fn is_usual_dependency(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.meaning.adds.has(Trait::Dependency))
    }

    /// Whether this is a framework's script, such as `manage.py`, which an interpreter usually starts.
    pub(crate) fn is_script(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.meaning.adds.has(Trait::Script))
    }

    /// Whether the two words are a known program and one of its subcommands.
    pub(crate) fn has_subcommand(&self, program: &str, word: &str) -> bool {
        self.known_as(program).is_some_and(|program| self.names(&format!("{program} {word}")))
    }

    /// Whether an entry has this name, or one that goes on from it.
    fn names(&self, name: &str) -> bool {
        self.entry(name).is_some() || self.continues(&format!("{name} "))
    }

    /// Whether some entry's name starts with `start`, which ends in a space.
    fn continues(&self, start: &str) -> bool {
        let next = first_from(start);
        next.is_some_and(|(name, _)| piece(*name).starts_with(start))
            || self.described.keys().any(|name| name.starts_with(start))
    }

    /// The name under which a program is known: `python` for `python3.12`, `mkfs` for `mkfs.ext4`.
    pub(crate) fn known_as<'n>(&self, program: &'n str) -> Option<&'n str> {
        let unversioned =
            program.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '.' | '-' | '_'));
        let family = program.strip_suffix(".exe").or(program.starts_with("mkfs.").then_some("mkfs"));
        [program, unversioned].into_iter().chain(family).find(|name| {
            !name.contains(' ')
                && (self.entry(name).is_some()
                    || self.described.keys().any(|described| described.split(' ').next() == Some(name)))
        })
    }
}

/// The first name that does not sort before `wanted`. Most steps of the search compare only eight bytes.
fn first_from(wanted: &str) -> Option<&'static (Span, u16)> {
    let mut start = [0; 8];
    start.iter_mut().zip(wanted.bytes()).for_each(|(to, from)| *to = from);
    let start = u64::from_be_bytes(start);
    let first = STARTS.partition_point(|other| *other < start);
    let alike = STARTS.get(first..)?.iter().take_while(|other| **other == start).count();
    NAMES.get(first + NAMES.get(first..first + alike)?.partition_point(|(name, _)| piece(*name) < wanted))
}

fn piece((start, end): Span) -> &'static str {
    TEXT.get(start as usize..end as usize).unwrap_or_default()
}

fn built_in(name: &str) -> Option<&'static Entry> {
    let (_, number) = first_from(name).filter(|(found, _)| piece(*found) == name)?;
    let (body, parsed) = BODIES.get(usize::from(*number)).zip(PARSED.get(usize::from(*number)))?;
    parsed.get_or_init(|| Entry::parse(piece(*body), &built_in).ok().map(Box::new)).as_deref()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_parses_and_says_what_it_does() {
        for (name, number) in NAMES {
            let entry = Entry::parse(piece(BODIES[usize::from(number)]), &built_in);
            let meaning = entry.unwrap_or_else(|error| panic!("{}: {error}", piece(name))).meaning;
            let has_consequences = meaning.adds.meets(vocabulary::Traits::CONSEQUENCES);
            assert!(meaning.nature.is_some() || has_consequences, "{}", piece(name));
        }
    }

    #[test]
    fn versions_are_looked_through() {
        let known = ["python3.12", "pip3", "mkfs.ext4", "sha256sum", "gcc-13", "acme2"]
            .map(|name| Tools::new().known_as(name));
        assert_eq!(known, [Some("python"), Some("pip"), Some("mkfs"), Some("sha256sum"), Some("gcc"), None]);
    }

    #[test]
    fn a_bad_description_says_what_is_wrong() {
        for (name, description, problem) in [
            ("rm", "reads", "built in"),
            ("acme", "reeds", "\"reeds\" is not a word"),
            ("acme", "reads args file", "\"file\" is not a role"),
            ("acme", "reads\nflags v", "has no dash"),
            ("acme", "reads\nwhen push: publishes", "@push"),
            ("./acme", "reads", "not a program's name"),
        ] {
            let error = Tools::new().describe(name, description).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
    }
}
