//! The rules of one level, indexed so that a decision looks only at those that could match.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::OnceLock;

use super::Action;
use super::path_index::PathIndex;
use super::rule::{Matcher, PermissionRule, Scope, plain_operand};
use crate::analysis::{Program, Step, full_subcommand};
use crate::path::{Access, ResolvedPath};

/// Up to this many rules for one program, or for paths, are simply tried in turn.
const FEW: usize = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct RuleSet {
    rules: Vec<PermissionRule>,
    by_program: HashMap<String, Vec<usize>>,
    /// The rules of each program that has many, by their keyword. Those without one stand under the empty word.
    by_keyword: OnceLock<HashMap<String, HashMap<String, Vec<usize>>>>,
    paths: Vec<usize>,
    path_index: OnceLock<PathIndex>,
    others: Vec<usize>,
    /// Those of the others that can match a shell command.
    for_commands: Vec<usize>,
}

impl RuleSet {
    pub(crate) fn push(&mut self, rule: PermissionRule) {
        let program = if let Matcher::Command(pattern) = &rule.matcher { pattern.program() } else { None };
        let is_for_commands = match &rule.matcher {
            Matcher::Command(_) => program.is_none(),
            Matcher::Tool(tool) | Matcher::Field { tool, .. } | Matcher::Regex { tool, .. } => {
                ["Bash", "Monitor", "PowerShell"].iter().any(|name| tool.matches(name))
            }
            Matcher::Domain(_) => rule.action() != Action::Allow,
            _ => rule.scope() != Scope::Path,
        };
        self.for_commands.extend(is_for_commands.then_some(self.rules.len()));
        let index = self.rules.len();
        match program.map(|name| self.by_program.get_mut(name).ok_or(name)) {
            Some(Ok(known)) => known.push(index),
            Some(Err(name)) => drop(self.by_program.insert(name.to_owned(), vec![index])),
            None if rule.scope() == Scope::Path => self.paths.push(index),
            None => self.others.push(index),
        }
        self.rules.push(rule);
        self.by_keyword.take();
        self.path_index.take();
    }

    /// Removes the rules that `goes` picks, and counts them.
    pub(crate) fn remove(&mut self, goes: impl Fn(&PermissionRule) -> bool) -> usize {
        let before = std::mem::take(self).rules;
        let count = before.len();
        before.into_iter().filter(|rule| !goes(rule)).for_each(|rule| self.push(rule));
        count - self.rules.len()
    }

    pub(crate) fn all(&self) -> &[PermissionRule] {
        &self.rules
    }

    /// The rules that are neither about one program nor about paths.
    pub(crate) fn general(&self) -> impl Iterator<Item = &PermissionRule> {
        self.at(&self.others)
    }

    pub(crate) fn path_rules(&self) -> impl Iterator<Item = &PermissionRule> {
        self.at(&self.paths)
    }

    /// The rules that could match the step, the most specific first.
    pub(crate) fn for_step<'a>(&'a self, step: &Step) -> impl Iterator<Item = &'a PermissionRule> + use<'a> {
        let named = step.program.base_name().and_then(|name| self.by_program.get_key_value(name));
        let narrowed =
            named.filter(|(_, rules)| rules.len() > FEW).and_then(|(name, _)| self.by_arguments(name, step));
        let all = named.filter(|_| narrowed.is_none()).map_or(&[][..], |(_, rules)| rules);
        let any = self.rules.iter().take(if step.program == Program::Hidden { usize::MAX } else { 0 });
        let mut further = narrowed.unwrap_or_default();
        further.extend(step.other_names.iter().filter_map(|name| self.by_program.get(name)).flatten());
        let further = further.into_iter().filter_map(|index| self.rules.get(index));
        let general = if step.program == Program::None { &self.others } else { &self.for_commands };
        self.at(all).chain(further).chain(self.at(general)).chain(any)
    }

    /// Whether some rule is about this program.
    pub(crate) fn names(&self, program: &str) -> bool {
        self.by_program.contains_key(program)
    }

    /// The program's rules whose keyword is among the arguments. `None` if an argument may be any word.
    fn by_arguments(&self, program: &str, step: &Step) -> Option<Vec<usize>> {
        step.args.iter().all(|arg| arg.shape.is_none()).then_some(())?;
        let index = self.by_keyword.get_or_init(|| {
            let crowded = self.by_program.iter().filter(|(_, rules)| rules.len() > FEW);
            crowded.map(|(name, rules)| (name.clone(), self.by_keyword_among(name, rules))).collect()
        });
        let words = step.args.iter().filter_map(|arg| plain_operand(&arg.text).rsplit('/').next());
        // `rake db:*` has the keyword `db`.
        let words =
            words.flat_map(|word| word.match_indices(':').filter_map(|(at, _)| word.get(..at)).chain([word]));
        let words: BTreeSet<&str> = words.map(|word| full_subcommand(program, word)).chain([""]).collect();
        let rules = index.get(program)?;
        let mut found: Vec<usize> =
            words.into_iter().filter_map(|word| rules.get(word)).flatten().copied().collect();
        found.sort_unstable();
        Some(found)
    }

    fn by_keyword_among(&self, program: &str, indexes: &[usize]) -> HashMap<String, Vec<usize>> {
        let mut by_keyword: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, rule) in indexes.iter().zip(self.at(indexes)) {
            if let Matcher::Command(pattern) = &rule.matcher {
                let keyword = full_subcommand(program, pattern.keyword().unwrap_or_default());
                by_keyword.entry(keyword.to_owned()).or_default().push(*index);
            }
        }
        by_keyword
    }

    /// The deny or ask rule that covers some spelling of the path.
    pub(crate) fn restricting(&self, path: &ResolvedPath, access: Access) -> Option<&PermissionRule> {
        path.spellings().find_map(|spelling| self.covering(spelling, access))
    }

    /// The allow rule that covers the path, if both of its spellings are covered.
    pub(crate) fn allowing(&self, path: &ResolvedPath, access: Access) -> Option<&PermissionRule> {
        self.covering(path.written(), access).and_then(|_| self.covering(path.real(), access))
    }

    /// An allow rule that covers the path by the file's own name, rather than by a folder above it.
    pub(crate) fn naming(&self, path: &ResolvedPath, access: Access) -> Option<&PermissionRule> {
        let name = path.real().file_name()?.to_string_lossy();
        let names_it = |rule: &&PermissionRule| match &rule.matcher {
            Matcher::Path(own) => !own.exempts && own.pattern.may_name(&name) && !own.pattern.may_name("\0"),
            _ => true,
        };
        self.allowing(path, access)?;
        self.path_rules().filter(names_it).find(|rule| rule.matches_file(path, access))
    }

    /// The first rule that matches and that no later `!` rule of its own file takes back.
    pub(crate) fn covering(&self, path: &Path, access: Access) -> Option<&PermissionRule> {
        let candidates = self.positions_for(path);
        let mut rest = &*candidates;
        while let Some((first, later)) = rest.split_first() {
            let rule = self.rules.get(*first)?;
            let lifts = |other: &PermissionRule| other.lifts(rule) && other.matches_path(path, access);
            if !rule.is_exemption() && rule.matches_path(path, access) && !self.at(later).any(lifts) {
                return Some(rule);
            }
            rest = later;
        }
        None
    }

    /// The path rules that could match the path or, given a bare name, begin to match at an entry of that name.
    pub(crate) fn for_path(&self, path: &Path) -> impl Iterator<Item = &PermissionRule> + use<'_> {
        let positions = self.positions_for(path);
        (0..positions.len()).filter_map(move |at| self.rules.get(*positions.get(at)?))
    }

    fn positions_for(&self, path: &Path) -> Cow<'_, [usize]> {
        let build = || PathIndex::of(self.paths.iter().copied().zip(self.path_rules()));
        let index = (self.paths.len() > FEW).then(|| self.path_index.get_or_init(build));
        let narrowed = index.and_then(|index| index.candidates(path.as_os_str().as_encoded_bytes()));
        narrowed.map_or(Cow::Borrowed(&self.paths), Cow::Owned)
    }

    fn at<'a>(&'a self, indexes: &'a [usize]) -> impl Iterator<Item = &'a PermissionRule> {
        indexes.iter().filter_map(|index| self.rules.get(*index))
    }
}
