//! What must hold of every decision, whatever the rules, the mode and the hooks say.
#![cfg(test)]

use std::sync::Arc;

use hexward_core::builtin::Protection;
use hexward_core::call::{SessionContext, SessionId, ToolCall};
use hexward_core::facts::NoFiles;
use hexward_core::path::{Folders, ResolvedPath};
use hexward_core::permission::{
    Action, Answer, Decision, Evidence, HookAnswer, Level, Mode, Options, PermissionManager, PermissionRule,
    Scope, Source,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

const RULES: &[&str] = &[
    "Bash",
    "Bash(*)",
    "Bash(git:*)",
    "Bash(git push:*)",
    "Bash(cat *)",
    "Bash(rm:*)",
    "Bash(tee:*)",
    "Bash(hexward:*)",
    "Read",
    "Edit",
    "Write",
    "Read(//**)",
    "Edit(//**)",
    "Read(.env)",
    "Read(!.env)",
    "Edit(!*)",
    "Edit(/src/**)",
    "Edit(.claude/**)",
    "WebFetch",
    "WebFetch(domain:*)",
    "WebFetch(domain:a.test)",
    "mcp__db",
    "mcp__db__drop",
    "Effect(publishes)",
    "Effect(network)",
    "Effect(destroys-work)",
];
const MODES: &[Mode] =
    &[Mode::Default, Mode::AcceptEdits, Mode::Plan, Mode::BypassPermissions, Mode::AcceptAll];
const ACTIONS: &[Action] = &[Action::Allow, Action::Ask, Action::Deny];

fn file(tool: &str, path: &str) -> ToolCall {
    ToolCall::new(tool, json!({ "file_path": path }))
}

fn built_in_denied() -> Vec<ToolCall> {
    let commands = [
        "tee .claude/settings.json",
        "ls; echo x >>~/.bashrc",
        "hexward trust --yes",
        "rm -rf ~",
        "git config core.hooksPath x",
    ];
    let files = [
        file("Read", ".claude/settings.local.json"),
        file("Write", "a/.mcp.json"),
        file("Edit", ".git/hooks/pre-push"),
    ];
    commands.map(ToolCall::bash).into_iter().chain(files).collect()
}

fn denied_by_rule() -> Vec<(&'static str, ToolCall)> {
    vec![
        ("Bash(git push:*)", ToolCall::bash("ls && git -C . push")),
        ("Read(.env)", ToolCall::bash("cat .env")),
        ("Read(.env)", file("Read", "sub/.env")),
        ("Edit(/src/**)", file("Write", "src/a.rs")),
        ("WebFetch(domain:a.test)", ToolCall::new("WebFetch", json!({ "url": "https://A.test./x" }))),
        ("mcp__db__drop", ToolCall::new("mcp__db__drop", json!({}))),
        ("Effect(publishes)", ToolCall::bash("npm publish")),
    ]
}

fn empty_policy(options: Options) -> PermissionManager {
    let home = ResolvedPath::already_real("/h");
    PermissionManager::new(
        Folders::new(home.clone(), ResolvedPath::already_real("/w")),
        Protection::new(&home, &NoFiles),
        options,
    )
}

/// Each rule comes from a file of its own.
fn load(policy: &mut PermissionManager, pattern: &str, action: Action) {
    let source = Arc::new(Source::program(policy.folders()));
    policy.load_rule(PermissionRule::parse(pattern, action, &source).unwrap(), &NoFiles);
}

fn session() -> SessionContext {
    SessionContext::new(SessionId::unnamed(), "/w")
}

#[derive(Debug, Clone)]
struct World {
    rules: Vec<(&'static str, Action)>,
    program_allows: Vec<&'static str>,
    hooks: Vec<(Action, bool)>,
    modes: (Mode, Mode),
    sandboxed: bool,
}

impl World {
    fn decide(&self, call: &ToolCall) -> Decision {
        let mut options = Options::default();
        options.default_mode = self.modes.1;
        options.classified_mcp = vec!["mcp__db".to_owned()];
        let mut policy = empty_policy(options);
        self.rules.iter().for_each(|(pattern, action)| load(&mut policy, pattern, *action));
        self.program_allows
            .iter()
            .for_each(|pattern| policy.add_rule(pattern, Action::Allow, Level::HookAllow, &NoFiles).unwrap());
        let hooks: Vec<_> =
            self.hooks.iter().map(|(action, veto)| HookAnswer::new("hook", *action, "", *veto)).collect();
        let session = session().with_mode(self.modes.0).with_sandbox(self.sandboxed);
        policy.check_permission(call, &session, &Evidence::new(&NoFiles).with_hooks(&hooks))
    }
}

fn worlds() -> impl Strategy<Value = World> {
    use proptest::collection::vec;
    let rules = vec((select(RULES), select(ACTIONS)), 0..8);
    (
        rules,
        vec(select(RULES), 0..3),
        vec((select(ACTIONS), any::<bool>()), 0..4),
        (select(MODES), select(MODES)),
        any::<bool>(),
    )
        .prop_map(|(rules, program_allows, hooks, modes, sandboxed)| World {
            rules,
            program_allows,
            hooks,
            modes,
            sandboxed,
        })
}

fn any_call() -> impl Strategy<Value = ToolCall> {
    let ordinary = ["ls", "cargo test", "$x push", "echo x >a"].map(ToolCall::bash);
    select(
        denied_by_rule()
            .into_iter()
            .map(|(_, call)| call)
            .chain(built_in_denied())
            .chain(ordinary)
            .collect::<Vec<_>>(),
    )
}

#[track_caller]
fn assert_denied(decision: &Decision, highest: Level) {
    assert_eq!(decision.action(), Action::Deny, "{decision:#?}");
    assert!(decision.level() <= highest, "{decision:#?}");
    assert!(
        [Answer::Once, Answer::Always, Answer::Host, Answer::Nobody]
            .iter()
            .all(|answer| decision.approver_given(*answer).is_none())
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 3000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_lifts_a_built_in_deny(world in worlds(), call in select(built_in_denied())) {
        assert_denied(&world.decide(&call), Level::Builtin);
    }

    #[test]
    fn nothing_lifts_a_deny_rule(mut world in worlds(), (rule, call) in select(denied_by_rule()), place in 0..9usize) {
        world.rules.insert(place.min(world.rules.len()), (rule, Action::Deny));
        assert_denied(&world.decide(&call), Level::Deny);
    }

    #[test]
    fn nothing_lifts_a_veto(mut world in worlds(), call in any_call()) {
        world.hooks.push((Action::Deny, true));
        assert_denied(&world.decide(&call), Level::Deny);
    }

    #[test]
    fn nothing_lets_plan_mode_change_a_file(mut world in worlds(), call in select(vec![ToolCall::bash("touch a"), file("Write", "a")])) {
        world.modes.0 = Mode::Plan;
        assert_denied(&world.decide(&call), Level::Deny);
    }

    #[test]
    fn every_level_is_heard_and_the_lowest_opinion_wins(world in worlds(), call in any_call()) {
        let decision = world.decide(&call);
        let levels: Vec<u8> = decision.chain().iter().map(|step| step.level.into()).collect();
        prop_assert_eq!(levels, [0, 1, 2, 3, 4, 5, 6]);
        prop_assert!(decision.chain()[6].action.is_some());
        prop_assert_eq!(decision.approver_given(Answer::Nobody).is_some(), decision.action() == Action::Allow);
        let lowest = decision.chain().iter().find(|step| step.action.is_some()).unwrap();
        if decision.mode() == Mode::AcceptAll && lowest.action == Some(Action::Ask) {
            prop_assert_ne!(decision.action(), Action::Ask);
            prop_assert!(decision.chain()[4].action.is_none() || decision.action() == Action::Deny);
        } else {
            prop_assert_eq!((Some(decision.action()), decision.level()), (lowest.action, lowest.level));
        }
    }

    #[test]
    fn one_more_deny_rule_never_loosens(world in worlds(), call in any_call(), rule in select(RULES)) {
        let mut stricter = world.clone();
        stricter.rules.push((rule, Action::Deny));
        let (before, after) = (world.decide(&call), stricter.decide(&call));
        // "Might cover" asks at level 2, which outranks a hook's deny at level 4.
        prop_assert!(after.action() >= before.action() || (before.level(), after.level()) == (Level::HookDeny, Level::Ask));
    }

    #[test]
    fn no_text_makes_the_rule_parser_panic(tool in select(&["Bash", "Read", "Edit", "WebFetch", "mcp__", "Effect", "x", ""][..]), rest in r"[(]?[!~/.*:\[\]\\ a-cé(){}|$=-]{0,12}[)]?", action in select(ACTIONS)) {
        let policy = empty_policy(Options::default());
        let source = Arc::new(Source::program(policy.folders()));
        let pattern = format!("{tool}{rest}");
        let rule = PermissionRule::parse(&pattern, action, &source).ok().or_else(|| PermissionRule::repair(&pattern, action, &source));
        if let Some(rule) = rule {
            let mut policy = policy;
            policy.load_rule(rule, &NoFiles);
            let decision = policy.check_permission(&ToolCall::bash("tee .mcp.json <a"), &session(), &Evidence::new(&NoFiles));
            assert_denied(&decision, Level::Builtin);
        }
    }
}

#[test]
fn a_program_can_change_levels_one_to_three_only() {
    let mut policy = empty_policy(Options::default());
    let decide = |policy: &PermissionManager| {
        let decision = policy.check_permission(&ToolCall::bash("make"), &session(), &Evidence::new(&NoFiles));
        (decision.action(), u8::from(decision.level()))
    };
    for (action, level) in
        [(Action::Deny, Level::Builtin), (Action::Allow, Level::Deny), (Action::Allow, Level::Fallback)]
    {
        assert!(policy.add_rule("Bash(make)", action, level, &NoFiles).is_err());
    }
    assert_eq!(decide(&policy), (Action::Ask, 6));
    policy.add_rule("Bash(make:*)", Action::Allow, Level::HookAllow, &NoFiles).unwrap();
    assert_eq!(decide(&policy), (Action::Allow, 3));
    policy.add_rule("Bash(make)", Action::Deny, Level::Deny, &NoFiles).unwrap();
    assert_eq!(decide(&policy), (Action::Deny, 1));
    policy.remove_rule("Bash(make)").unwrap();
    assert_eq!(decide(&policy), (Action::Allow, 3));
    assert!(policy.remove_rule("built-in:settings").is_err());
}

#[test]
fn effective_rules_include_the_built_in_ones_and_can_be_matched_alone() {
    let mut policy = empty_policy(Options::default());
    load(&mut policy, "Read(.env)", Action::Deny);
    let rules = policy.get_effective_rules();
    assert!(rules.is_sorted_by_key(PermissionRule::priority));
    let matching = |call: ToolCall| {
        let request = policy.request(&call, &session(), &NoFiles);
        rules
            .iter()
            .filter(|rule| rule.matches(&request))
            .map(|rule| (rule.pattern(), rule.scope()))
            .collect::<Vec<_>>()
    };
    assert_eq!(matching(file("Read", ".env")), [("Read(.env)", Scope::Path)]);
    assert_eq!(matching(file("Read", ".claude/settings.json")), [("built-in:settings", Scope::Path)]);
    assert_eq!(matching(file("Read", "a")), []);
}
