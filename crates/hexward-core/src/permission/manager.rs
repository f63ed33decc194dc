//! The policy, and the one place where calls are decided.

use std::sync::Arc;

use super::lint::{self, Lint};
use super::request::Request;
use super::rule::{Matcher, ToolPattern};
use super::rule_set::RuleSet;
use super::{
    Action, Decision, Evidence, FileWalls, Level, Mode, PermissionRule, RuleError, Source, SourceKind, levels,
};
use crate::analysis::Tools;
use crate::builtin::{BuiltinDeny, Protection};
use crate::call::{SessionContext, ToolCall};
use crate::facts::Facts;
use crate::path::{Folders, ResolvedPath};

/// The settings of a policy that are not rules.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The mode that [`Mode::Default`] inherits.
    pub default_mode: Mode,
    /// Whether `bypass_permissions` and `accept_all` count as `default`.
    pub bypass_disabled: bool,
    /// Whether the classifier is left out, because an administrator lets only their own rules approve.
    pub classifier_disabled: bool,
    /// MCP tools or servers that only read, and so may be called in plan mode.
    pub read_only_mcp: Vec<String>,
    /// MCP tools or servers that the classifier may approve.
    pub classified_mcp: Vec<String>,
    /// Further folders in which a host keeps its plans, so that plan mode lets it write them.
    pub plan_folders: Vec<ResolvedPath>,
    /// The programs that are known, with those that settings describe.
    pub tools: Tools,
}

/// Holds the rules and decides calls.
#[derive(Clone, Debug)]
pub struct PermissionManager {
    folders: Folders,
    options: Options,
    program: Arc<Source>,
    pub(crate) protection: Protection,
    pub(crate) denies: RuleSet,
    pub(crate) asks: RuleSet,
    pub(crate) program_allows: RuleSet,
    pub(crate) allows: RuleSet,
}

impl PermissionManager {
    /// A policy with the built-in denies and no other rule.
    pub fn new(folders: Folders, protection: Protection, options: Options) -> Self {
        Self {
            program: Arc::new(Source::program(&folders)),
            folders,
            options,
            protection,
            denies: RuleSet::default(),
            asks: RuleSet::default(),
            program_allows: RuleSet::default(),
            allows: RuleSet::default(),
        }
    }

    /// Decides a call. Nothing is read, written or run but through `evidence`.
    pub fn check_permission(
        &self,
        call: &ToolCall,
        session: &SessionContext,
        evidence: &Evidence<'_>,
    ) -> Decision {
        let request = Request::new(call, session, self, evidence.facts, evidence.confinement);
        levels::decide(request, self.mode_for(session), evidence)
    }

    pub(crate) fn tools(&self) -> &Tools {
        &self.options.tools
    }

    /// Analyses a call, for [`PermissionRule::matches`].
    pub fn request<'a>(
        &'a self,
        call: &'a ToolCall,
        session: &SessionContext,
        facts: &'a dyn Facts,
    ) -> Request<'a> {
        Request::new(call, session, self, facts, None)
    }

    /// Puts a rule of a settings file in force, at the level of its list.
    pub fn load_rule(&mut self, mut rule: PermissionRule, facts: &dyn Facts) {
        let restricts = rule.action() != Action::Allow;
        if let Matcher::Path(path) = &mut rule.matcher
            && restricts
            && !path.exempts
        {
            path.pattern.follow_link(facts);
        }
        if let Some(set) = self.set_at(rule.level()) {
            set.push(rule);
        }
    }

    /// Adds a rule of the embedding program: a deny at level 1, an ask at level 2, or an allow at level 3.
    pub fn add_rule(
        &mut self,
        pattern: &str,
        action: Action,
        level: Level,
        facts: &dyn Facts,
    ) -> Result<(), RuleError> {
        let rule = PermissionRule::parse(pattern, action, &self.program)?.at_level(level);
        if !matches!(
            (action, level),
            (Action::Deny, Level::Deny) | (Action::Ask, Level::Ask) | (Action::Allow, Level::HookAllow)
        ) {
            let problem =
                "a program can add only a deny at level 1, an ask at level 2 or an allow at level 3";
            return Err(RuleError { pattern: pattern.to_owned(), problem: problem.to_owned() });
        }
        self.load_rule(rule, facts);
        Ok(())
    }

    /// Removes the rules with this pattern from levels 1 to 3. An administrator's rules stay.
    pub fn remove_rule(&mut self, pattern: &str) -> Result<(), RuleError> {
        let goes =
            |rule: &PermissionRule| rule.pattern() == pattern && rule.source().kind() != SourceKind::Managed;
        let sets = [&mut self.denies, &mut self.asks, &mut self.program_allows];
        if sets.into_iter().map(|set| set.remove(goes)).sum::<usize>() > 0 {
            return Ok(());
        }
        let problem = "only rules at levels 1 to 3 that are not an administrator's can be removed, and it is none of them";
        Err(RuleError { pattern: pattern.to_owned(), problem: problem.to_owned() })
    }

    /// Every rule in force, the built-in ones included, lowest level first.
    pub fn get_effective_rules(&self) -> Vec<PermissionRule> {
        let source = Arc::new(Source::builtin(&self.folders));
        let builtin = BuiltinDeny::ALL.iter().map(|deny| PermissionRule::builtin(*deny, &source));
        let mut rules: Vec<_> =
            builtin.chain([PermissionRule::entry_point(&source)]).chain(self.rules().cloned()).collect();
        rules.sort_by_key(PermissionRule::priority);
        rules
    }

    /// The rules of settings files and of the embedding program, lowest level first.
    pub fn rules(&self) -> impl Iterator<Item = &PermissionRule> {
        [&self.denies, &self.asks, &self.program_allows, &self.allows].into_iter().flat_map(RuleSet::all)
    }

    /// What is wrong with one of the rules in force, if it is dead, shadowed or dangerously broad.
    pub fn lint(&self, rule: &PermissionRule) -> Option<Lint> {
        lint::lint(rule, self)
    }

    /// Whether a deny rule covers the tool whatever its input, so that it need not be offered at all.
    pub fn denies_tool(&self, tool: &str) -> bool {
        self.denies
            .general()
            .any(|rule| matches!(&rule.matcher, Matcher::Tool(pattern) if pattern.matches(tool)))
    }

    /// The denies that a sandbox must enforce on files.
    pub fn walls(&self) -> FileWalls {
        FileWalls::new(&self.protection, &self.denies)
    }

    /// The allowed folders.
    pub fn folders(&self) -> &Folders {
        &self.folders
    }

    /// Allows one more folder.
    pub fn allow_folder(&mut self, folder: ResolvedPath) {
        self.folders.allow(folder);
    }

    /// The mode that applies to the session's calls.
    pub fn mode_for(&self, session: &SessionContext) -> Mode {
        let mode = if session.inherits_mode() { self.options.default_mode } else { session.mode() };
        if mode.bypasses() && self.options.bypass_disabled { Mode::Default } else { mode }
    }

    pub(crate) fn has_classifier(&self) -> bool {
        !self.options.classifier_disabled
    }

    pub(crate) fn plan_folders(&self) -> &[ResolvedPath] {
        &self.options.plan_folders
    }

    pub(crate) fn is_read_only_mcp(&self, tool: &str) -> bool {
        names_tool(&self.options.read_only_mcp, tool)
    }

    pub(crate) fn is_classified_mcp(&self, tool: &str) -> bool {
        self.has_classifier() && names_tool(&self.options.classified_mcp, tool)
    }

    fn set_at(&mut self, level: Level) -> Option<&mut RuleSet> {
        match level {
            Level::Deny => Some(&mut self.denies),
            Level::Ask => Some(&mut self.asks),
            Level::HookAllow => Some(&mut self.program_allows),
            Level::Automatic => Some(&mut self.allows),
            Level::Builtin | Level::HookDeny | Level::Fallback => None,
        }
    }
}

fn names_tool(patterns: &[String], tool: &str) -> bool {
    tool.starts_with("mcp__")
        && patterns
            .iter()
            .any(|pattern| ToolPattern::parse(pattern, false).is_ok_and(|pattern| pattern.matches(tool)))
}
