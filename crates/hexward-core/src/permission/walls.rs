//! The path denies, in the form that a sandbox enforces.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::rule::{Matcher, PermissionRule};
use super::rule_set::RuleSet;
use crate::builtin::{BuiltinDeny, Checkouts, Protection};
use crate::facts::{Facts, GitSetup, HooksPath};
use crate::path::{Access, Folders, ResolvedPath};

/// The built-in denies and the path deny rules.
#[derive(Clone, Debug)]
pub struct FileWalls {
    protection: Protection,
    denies: Arc<RuleSet>,
}

/// Why an access is refused. It displays as "the deny rule … in …" or "built-in:…, which guards …".
#[derive(Clone, Copy, Debug)]
pub enum Refusal<'a> {
    /// A deny rule of the user's. It is named first where a built-in deny applies too.
    Rule(&'a PermissionRule),
    /// A built-in deny.
    Builtin(BuiltinDeny),
}

impl FileWalls {
    pub(super) fn new(protection: &Protection, rules: &RuleSet) -> Self {
        let mut denies = RuleSet::default();
        rules.path_rules().for_each(|rule| denies.push(rule.clone()));
        Self { protection: protection.clone(), denies: denies.into() }
    }

    pub(crate) fn approve_entry_points(&mut self, paths: &[(PathBuf, Access)]) {
        self.protection.approve_entry_points(paths);
    }

    pub(crate) fn add_git_setup(&mut self, setup: &GitSetup, facts: &dyn Facts) -> Vec<PathBuf> {
        self.protection.add_git_setup(setup, facts)
    }

    /// The folders of hooks that a new checkout would have, from its top. Those that their names guard are left out.
    pub fn inherited_hooks(&self) -> &[HooksPath] {
        self.protection.inherited_hooks()
    }

    /// Whether the path is an entry point or lies in one, even if a person has opened that to the call.
    pub fn is_entry_point(&self, path: &Path) -> bool {
        self.protection.is_entry_point(path, Access::Write)
    }

    /// Whether git, or a hook manager that it starts, runs the file or takes its configuration from it.
    pub fn is_run_by_git(&self, path: &Path) -> bool {
        self.protection.is_run_by_git(path)
    }

    /// What refuses a change for the sake of a nested repository, where no survey has added those.
    pub fn judge_as_nested(
        &self,
        path: &ResolvedPath,
        access: Access,
        folders: &Folders,
        facts: &dyn Facts,
    ) -> Option<Refusal<'_>> {
        let mut checkouts = access.changes().then(|| Checkouts::new(&self.protection, facts))?;
        checkouts.look_for(path, folders);
        path.spellings().find_map(|name| checkouts.protection().judge(name, access)).map(Refusal::Builtin)
    }

    /// What refuses this access to an absolute, resolved path.
    ///
    /// A deny such as `*.pem` spares dependency folders, or it would break every package that ships such a name.
    pub fn judge(&self, path: &Path, access: Access) -> Option<Refusal<'_>> {
        let by_rule = self.denies.covering(path, access).and_then(|first| {
            let others = self.denies.for_path(path).filter(|rule| !rule.is_exemption() && rule.matches_path(path, access));
            let is_spared = |rule: &PermissionRule| {
                matches!(&rule.matcher, Matcher::Path(own) if own.pattern.floats_into_dependency(path, rule.source()))
            };
            [first].into_iter().chain(others).find(|rule| !is_spared(rule)).map(Refusal::Rule)
        });
        by_rule.or_else(|| self.protection.judge(path, access).map(Refusal::Builtin))
    }

    /// Each fixed place at or below which something is refused, and whether wildcards follow it.
    /// Protected names, which hold anywhere, have none.
    pub fn anchors(&self) -> Vec<(PathBuf, bool)> {
        let mut anchors: Vec<_> =
            self.protection.places().map(|(path, _)| (path.to_path_buf(), false)).collect();
        for rule in self.denies.all() {
            match &rule.matcher {
                Matcher::Path(rule) if rule.exempts => {}
                Matcher::Path(rule) => anchors.extend(rule.pattern.anchors()),
                _ => anchors.push((PathBuf::from("/"), true)),
            }
        }
        // All rules that match at any depth begin at one folder.
        let mut seen = HashSet::new();
        anchors.retain(|(path, has_wildcards)| seen.insert((path.as_os_str().to_owned(), *has_wildcards)));
        anchors
    }

    /// Whether this is a dependency folder in which nothing is refused but git's own names.
    pub(crate) fn spare(&self, folder: &Path) -> bool {
        let inside = folder.join("any");
        self.protection.spares(folder)
            && self.denies.all().iter().all(|rule| match &rule.matcher {
                Matcher::Path(own) => {
                    own.exempts
                        || !own.pattern.may_match_within(folder)
                        || own.pattern.floats_into_dependency(&inside, rule.source())
                }
                _ => false,
            })
    }

    /// False only if no refused tree can begin at an entry of this name. A quick filter for scans.
    pub fn may_name(&self, name: &str) -> bool {
        self.protection.may_name(name)
            || self.denies.for_path(name.as_ref()).any(|rule| match &rule.matcher {
                Matcher::Path(rule) => rule.pattern.may_name(name),
                _ => true,
            })
    }
}

impl<'a> Refusal<'a> {
    /// The rule's name, as decisions cite it.
    pub fn rule(self) -> &'a str {
        match self {
            Self::Rule(rule) => rule.pattern(),
            Self::Builtin(deny) => deny.rule(),
        }
    }

    /// What to do next.
    pub fn remedy(self) -> &'a str {
        match self {
            Self::Rule(rule) => {
                rule.reason().unwrap_or("Go on without it, or ask a person to change that rule.")
            }
            Self::Builtin(deny) => deny.remedy(),
        }
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(rule) => write!(f, "the rule {}", rule.cited()),
            Self::Builtin(deny) => write!(f, "{}, which guards {}", deny.rule(), deny.subject()),
        }
    }
}
