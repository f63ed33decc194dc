//! Which parts of a call are settled by allow rules or by the mode, and which are still open.

use super::Mode;
use super::request::Request;
use super::rule::{Matcher, PermissionRule};
use super::rule_set::RuleSet;
use crate::analysis::{ArgKind, Effect, FileUse, Nature, Program, Step, Target};
use crate::call::tool::ToolKind;
use crate::path::Access;
use crate::path::skills::is_in_skills;

/// The parts of a call that still need somebody's approval.
#[derive(Default)]
pub(crate) struct Coverage<'a> {
    /// The rules that settled the other parts.
    pub(crate) rules: Vec<&'a PermissionRule>,
    pub(crate) open_steps: Vec<&'a Step>,
    pub(crate) open_files: Vec<&'a FileUse>,
}

impl<'a> Coverage<'a> {
    pub(crate) fn of(request: &'a Request<'a>, allows: &[&'a RuleSet], mode: Mode) -> Self {
        let mut coverage = Self::default();
        let mut covers: Vec<Option<Cover<'a>>> = Vec::with_capacity(request.steps().len());
        for step in request.steps() {
            let mut own = allows
                .iter()
                .flat_map(|set| set.for_step(step))
                .filter(|rule| rule.allows_step(step, request));
            let others = if step.args.iter().any(|arg| arg.kind == ArgKind::Passed) { 8 } else { 0 };
            let cover = own.next().map(|first| Cover::by(own.take(others).fold(first, Cover::wider)));
            let cover = cover.or_else(|| Cover::inherited(step, request.steps(), &covers));
            if request.kind != ToolKind::Shell && step.has(Effect::ReadsSecrets) {
                coverage.add_secret_files(step, request, allows);
                // Leave to read a secret is no leave to send it.
                coverage.open_steps.extend((cover.is_none() && step.has(Effect::Publishes)).then_some(step));
                covers.push(None);
                continue;
            }
            match cover {
                Some(cover) => coverage.used(cover.rule),
                None if needs_approval(step, request, allows) => coverage.open_steps.push(step),
                None => {}
            }
            for file in step.files.iter().filter(|file| !file.by_checkout) {
                coverage.add_file(file, cover.is_some(), request, allows, mode);
            }
            covers.push(cover);
        }
        if request.needs_own_rule() && coverage.open_steps.is_empty() {
            coverage.add_own_tool(request, allows);
        }
        coverage
    }

    /// What an author's tool does is not known, however harmless its namesake would be.
    fn add_own_tool(&mut self, request: &'a Request<'a>, allows: &[&'a RuleSet]) {
        let tool = request.call.tool_name();
        let mut rules = allows.iter().flat_map(|set| set.all());
        match rules.find(|rule| rule.is_written_for(tool) && !rule.is_exemption() && rule.matches(request)) {
            Some(rule) => self.used(rule),
            None => {
                let command = request.steps().iter().find(|step| step.program != Program::None);
                self.open_steps.extend(command.or(request.steps().first()));
            }
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.open_steps.is_empty() && self.open_files.is_empty()
    }

    /// A file tool gets a secret by a rule that is meant for it. A rule for the tool or for a folder is not.
    fn add_secret_files(&mut self, step: &'a Step, request: &Request<'_>, allows: &[&'a RuleSet]) {
        let is_for_effect = |rule: &&PermissionRule| {
            matches!(rule.matcher, Matcher::Effect(_)) && rule.allows_step(step, request)
        };
        let by_effect = allows.iter().flat_map(|set| set.for_step(step)).find(is_for_effect);
        for file in &step.files {
            let by_name =
                file.named().and_then(|path| allows.iter().find_map(|set| set.naming(path, file.access)));
            let by_name = by_name.filter(|_| file.named().is_some_and(|path| !request.is_folder(path)));
            match by_name.or(by_effect.filter(|_| !file.access.changes() && request.is_inside(file))) {
                Some(rule) => self.used(rule),
                None => self.open_files.push(file),
            }
        }
    }

    fn add_file(
        &mut self,
        file: &'a FileUse,
        step_allowed: bool,
        request: &Request<'_>,
        allows: &[&'a RuleSet],
        mode: Mode,
    ) {
        let by_path = |path| allows.iter().find_map(|set| set.allowing(path, file.access));
        let by_paths: Option<Vec<_>> = file.roots().map(by_path).collect();
        if let Some(rule) = by_paths.and_then(|rules| rules.first().copied()) {
            return self.used(rule);
        }
        let is_shell = request.kind == ToolKind::Shell;
        if step_allowed && !is_shell && !matches!(request.kind, ToolKind::WebFetch | ToolKind::Other) {
            return;
        }
        let is_skill = |path| is_in_skills(path, request.policy.folders().home(), request.facts);
        if !file.access.changes() && file.roots().next().is_some() && file.roots().all(is_skill) {
            return;
        }
        // With no rule for the program and no sandbox, nothing keeps a hidden file inside.
        let may_be_anywhere = matches!(file.target, Target::Hidden(_)) && !request.sandboxed && !step_allowed;
        if request.is_inside(file) && !may_be_anywhere {
            if !file.access.changes() || mode == Mode::AcceptEdits || (step_allowed && !file.redirect) {
                return;
            }
            let edits_anything =
                |rule: &&PermissionRule| matches!(&rule.matcher, Matcher::Tool(tool) if tool.matches("Edit"));
            if let Some(rule) =
                allows.iter().flat_map(|set| set.general()).find(edits_anything).filter(|_| is_shell)
            {
                return self.used(rule);
            }
        }
        self.open_files.push(file);
    }

    fn used(&mut self, rule: &'a PermissionRule) {
        if !self.rules.iter().any(|known| std::ptr::eq(*known, rule)) {
            self.rules.push(rule);
        }
    }
}

/// An allow rule that holds for a step.
#[derive(Clone, Copy)]
struct Cover<'a> {
    rule: &'a PermissionRule,
    /// How many of the step's arguments the rule spells out. `None` if it has no wildcard.
    spelled: Option<usize>,
}

impl<'a> Cover<'a> {
    fn by(rule: &'a PermissionRule) -> Self {
        match &rule.matcher {
            Matcher::Command(pattern) => Self { rule, spelled: pattern.spelled_arguments() },
            _ => Self { rule, spelled: Some(0) },
        }
    }

    /// Of two rules for a wrapper, the one that says more about what it starts.
    fn wider(one: &'a PermissionRule, other: &'a PermissionRule) -> &'a PermissionRule {
        let reach = |rule| Self::by(rule).spelled.unwrap_or(usize::MAX);
        if reach(other) > reach(one) { other } else { one }
    }

    /// A rule for a wrapper covers the command inside only if it names that command, as `sudo apt update` does.
    fn inherited(step: &Step, steps: &[Step], covers: &[Option<Self>]) -> Option<Self> {
        let launcher = step.launcher.filter(|_| step.program != Program::Hidden)?;
        let (outer, cover) = steps.get(launcher.step).zip(*covers.get(launcher.step)?)?;
        let Some(spelled) = cover.spelled else { return Some(cover) };
        let left = launcher
            .word
            .and_then(|word| spelled.checked_sub(word + 1))
            .or(launcher.is_runner.then_some(0))?;
        let is_known = |word: &String| {
            outer.steering.contains(word) || !launcher.is_runner && step.assignments.contains(word)
        };
        step.steering.iter().all(is_known).then_some(Self { spelled: Some(left), ..cover })
    }
}

/// A step that only reads or edits files is judged by those files alone.
fn needs_approval(step: &Step, request: &Request<'_>, allows: &[&RuleSet]) -> bool {
    // A `Read` rule that names a secret file has answered for it.
    let is_answered = |effect| {
        let mut paths = step.files.iter().flat_map(FileUse::roots).peekable();
        let is_allowed = |path| {
            !request.is_folder(path) && allows.iter().any(|set| set.naming(path, Access::Read).is_some())
        };
        effect == Effect::ReadsSecrets && paths.peek().is_some() && paths.all(is_allowed)
    };
    step.nature == Nature::Runs
        || step.program == Program::Hidden
        || step.uncertain.is_some()
        || step.caution.is_some()
        || !step.reaches.is_empty()
        || request.kind == ToolKind::Shell && !step.findings.iter().all(|finding| is_answered(finding.effect))
}
