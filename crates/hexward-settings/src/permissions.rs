//! The `permissions` section, turned into a policy.

use hexward_core::call::{SessionContext, SessionId, ToolCall};
use hexward_core::facts::{Facts, NoFiles};
use hexward_core::path::Folders;
use hexward_core::permission::{Action, Mode, Options, PermissionManager, PermissionRule, Scope, SourceKind};
use hexward_env::facts::HostFacts;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::document::Document;
use crate::json::Part;
use crate::keys::Key;
use crate::keys::permissions::{
    ADDITIONAL_DIRECTORIES, ALLOW, ASK, CLASSIFIED_MCP, DEFAULT_MODE, DENY, DISABLE_BYPASS, PLANS_DIRECTORY,
    READ_ONLY_MCP, Rule, RuleObject,
};
use crate::location::Dialect;
use crate::{Notice, NoticeKind, Settings, SettingsError, json, managed, protection};

const LISTS: [(Key<Vec<Rule>>, Action); 3] =
    [(DENY, Action::Deny), (ASK, Action::Ask), (ALLOW, Action::Allow)];

impl Settings {
    /// The policy that the files describe, and the notices about them and their rules.
    pub fn policy(
        &self,
        session: Option<&SessionId>,
    ) -> Result<(PermissionManager, Vec<Notice>), SettingsError> {
        let facts = HostFacts::at_a_glance(&self.places);
        let mut notices = self.notices.clone();
        let options = self.options(&facts, &mut notices)?;
        let folders = self.allowed_folders(session, &facts)?;
        let mut policy = PermissionManager::new(folders, protection::of(self, &facts), options);
        let context = SessionContext::new(SessionId::unnamed(), self.places.worktree());
        for (key, action) in LISTS {
            for section in self.sections(key)? {
                let list = RuleList { document: section.document, path: key.path, action };
                for Rule(written) in &section.value {
                    let rule = match written {
                        Value::Object(_) => Some(list.object_rule(written, &policy, &context)?),
                        _ => list.text_rule(written, &mut notices),
                    };
                    rule.into_iter().for_each(|rule| policy.load_rule(rule, &facts));
                }
            }
        }
        Ok((policy, notices))
    }

    fn allowed_folders(
        &self,
        session: Option<&SessionId>,
        facts: &dyn Facts,
    ) -> Result<Folders, SettingsError> {
        let mut folders = self.folders.clone();
        if self.places.is_hosted() {
            folders.fence();
        }
        if let Some(session) = session {
            folders.set_session_tmp(self.resolved(&self.places.session_tmp(session), facts));
        }
        for section in self.sections(ADDITIONAL_DIRECTORIES)? {
            let source = section.source();
            let start = if source.kind().is_project() { source.anchor() } else { self.folders.worktree() };
            for folder in &section.value {
                folders.allow(start.join_with_home(folder, self.folders.home(), facts));
            }
        }
        Ok(folders)
    }

    fn options(&self, facts: &dyn Facts, notices: &mut Vec<Notice>) -> Result<Options, SettingsError> {
        let mut options = Options::default();
        options.read_only_mcp = self.values(READ_ONLY_MCP)?.flatten().collect();
        options.classified_mcp = self.values(CLASSIFIED_MCP)?.flatten().collect();
        options.bypass_disabled = self.values(DISABLE_BYPASS)?.any(|switch| switch.is_on());
        options.classifier_disabled = managed::allows_managed_rules_only(&self.documents);
        options.tools = crate::tools::tools(self)?;
        let worktree = self.folders.worktree();
        let plan_folders = self.values(PLANS_DIRECTORY)?.map(|folder| worktree.join(folder, facts));
        options.plan_folders = plan_folders
            .filter(|folder| folder.real().starts_with(worktree.real()) && folder.real() != worktree.real())
            .collect();
        options.default_mode = self.default_mode(notices)?;
        Ok(options)
    }

    fn default_mode(&self, notices: &mut Vec<Notice>) -> Result<Mode, SettingsError> {
        const PATH: &str = DEFAULT_MODE.path;

        let mut chosen = Mode::Default;
        for section in self.sections(DEFAULT_MODE)? {
            let mode: Mode = match section.value.0.parse() {
                Ok(mode) => mode,
                // A host may have modes that hexward has not, and the file's rules must hold all the same.
                Err(unknown) if section.document.dialect == Dialect::Claude => {
                    let message = format!("`{PATH}` has no effect: {unknown}");
                    notices.push(section.document.notice(NoticeKind::NotEnforced, json::keys(PATH), message));
                    continue;
                }
                Err(unknown) => return Err(section.error("", format!("`{PATH}` cannot be used: {unknown}"))),
            };
            let kind = section.source().kind();
            let is_barred = match mode {
                Mode::BypassPermissions => kind != SourceKind::CommandLine,
                Mode::AcceptAll => kind.is_project(),
                _ => false,
            };
            if is_barred {
                let message =
                    format!("this file cannot select the mode {mode}; choose it in the host, or with --mode");
                notices.push(section.document.notice(NoticeKind::Odd, json::keys(PATH), message));
            } else if section.is_trusted() || mode.looseness() < chosen.looseness() {
                chosen = mode;
            }
        }
        Ok(chosen)
    }
}

/// One of the three lists of one file.
struct RuleList<'a> {
    document: &'a Document,
    path: &'a str,
    action: Action,
}

impl RuleList<'_> {
    /// A rule that cannot be read is reported alone. A deny or ask is enforced as it was most likely meant.
    fn text_rule(&self, written: &Value, notices: &mut Vec<Notice>) -> Option<PermissionRule> {
        let (source, text) = (&self.document.source, written.as_str());
        let problem = match text.map(|text| PermissionRule::parse(text, self.action, source)) {
            Some(Ok(rule)) => {
                if let Some(known) = rule.near_miss() {
                    let message = format!(
                        "the rule {written} allows only a tool of your own with that name; did you mean {known}?"
                    );
                    notices.push(self.document.notice(NoticeKind::Odd, self.place(written), message));
                }
                return Some(rule);
            }
            Some(Err(error)) => error.to_string(),
            None => format!("{written} is not a rule; write one in quotes, as in \"Bash(git push:*)\""),
        };
        let repaired = text.and_then(|text| PermissionRule::repair(text, self.action, source));
        let (kind, outcome) = match (&repaired, self.action) {
            (Some(meant), Action::Allow) => {
                (NoticeKind::Odd, format!("It allows nothing; did you mean {}?", meant.pattern()))
            }
            (None, Action::Allow) => (NoticeKind::Odd, "It allows nothing.".to_owned()),
            (Some(meant), _) => {
                (NoticeKind::Odd, format!("It is enforced as {}; write that.", meant.pattern()))
            }
            (None, action) => (NoticeKind::NotEnforced, format!("This {action} rule is NOT in force.")),
        };
        notices.push(self.document.notice(kind, self.place(written), format!("{problem}. {outcome}")));
        repaired.filter(|_| self.action != Action::Allow)
    }

    fn object_rule(
        &self,
        written: &Value,
        policy: &PermissionManager,
        context: &SessionContext,
    ) -> Result<PermissionRule, SettingsError> {
        let fault = |message: String| self.document.error(self.place(written), message);
        let object = RuleObject::deserialize(written)
            .map_err(|error| fault(format!("this rule cannot be used: {error}; correct it")))?;
        let source = &self.document.source;
        let rule = match &object.regex {
            Some(regex) => PermissionRule::regex(&object.rule, regex, self.action, source),
            None => PermissionRule::parse(&object.rule, self.action, source),
        };
        let rule = rule.map_err(|error| fault(error.to_string()))?;
        let context = &if source.kind().is_project() {
            context.clone().with_cwd(source.anchor().real())
        } else {
            context.clone()
        };
        for (examples, expected) in [(&object.examples.r#match, true), (&object.examples.no_match, false)] {
            // Examples are judged on an empty machine, so that no file on this one can make the settings fail.
            let is_wrong = |example: &&Value| {
                rule.matches(&policy.request(&example_call(&rule, example), context, &NoFiles)) != expected
            };
            if let Some(example) = examples.iter().find(is_wrong) {
                let does =
                    if expected { "does not match its example" } else { "matches its counter-example" };
                return Err(fault(format!(
                    "the rule {} {does} {example}; correct the one or the other",
                    rule.pattern()
                )));
            }
        }
        Ok(match object.reason {
            Some(reason) => rule.with_reason(reason),
            None => rule,
        })
    }

    fn place<'a>(&'a self, written: &'a Value) -> impl Iterator<Item = Part<'a>> {
        json::keys(self.path).chain([Part::Element(written)])
    }
}

/// An example is a command, a path, a URL or a tool's name, as the rule's scope has it, or a whole call.
fn example_call(rule: &PermissionRule, example: &Value) -> ToolCall {
    let Some(text) = example.as_str() else {
        return ToolCall::deserialize(example).unwrap_or_else(|_| ToolCall::new("", Value::Null));
    };
    match rule.scope() {
        Scope::Path if ["Read", "Grep", "Glob"].iter().any(|tool| rule.pattern().starts_with(tool)) => {
            ToolCall::new("Read", json!({ "file_path": text }))
        }
        Scope::Path => ToolCall::new("Edit", json!({ "file_path": text })),
        Scope::Network if rule.pattern().starts_with("WebFetch") => {
            ToolCall::new("WebFetch", json!({ "url": text }))
        }
        Scope::Tool if !rule.pattern().starts_with("Bash") => ToolCall::new(text, json!({})),
        _ => ToolCall::bash(text),
    }
}
