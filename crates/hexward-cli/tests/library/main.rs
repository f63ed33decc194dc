//! The `Guard`, as an agent's author uses it.
#![cfg(test)]

mod own_tools;

use std::sync::{Arc, Mutex};

use hexward::hooks::{Event, Hook, Reply};
use hexward::permission::{Level, Scope};
use hexward::{Action, Answer, Builder, Error, Guard, Mode, Places, ToolCall};
use hexward_testkit::Scratch;
use serde_json::json;

fn scratch() -> Scratch {
    Scratch::new(env!("CARGO_BIN_EXE_hexward"))
}

fn builder(place: &Scratch) -> Builder {
    Guard::builder().places(Places::new(&place.work, &place.env).unwrap())
}

fn editing(place: &Scratch) -> Guard {
    builder(place).mode(Mode::AcceptEdits).open().unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> (Action, u8) {
    match result {
        Err(Error::Refused(decision)) => (decision.action(), decision.level().into()),
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn files_are_written_edited_and_read_and_all_of_it_is_recorded() {
    let place = scratch();
    let guard = editing(&place);
    guard.write("src/deep/a.txt", "one two two").unwrap();
    place.sh("chmod 755 src/deep/a.txt");
    guard.edit("src/deep/a.txt", "one", "1").unwrap();
    assert!(guard.edit("src/deep/a.txt", "two", "2").unwrap_err().to_string().contains("2 times"));
    assert_eq!(guard.read("src/deep/a.txt").unwrap(), "1 two two");
    assert_eq!(place.sh("ls -A src/deep; stat -c %a src/deep/a.txt"), "a.txt\n755");
    let kinds: Vec<_> = place.records().iter().map(|record| record["context"]["kind"].clone()).collect();
    let (changing, other) = (["decision", "sandbox", "result"], ["decision", "result"]);
    assert_eq!(kinds, [changing.repeat(2), other.repeat(2)].concat());
}

#[test]
fn the_file_tools_obey_the_policy() {
    let place = scratch();
    place.user_settings(&json!({ "permissions": { "deny": ["Read(.env)"] } }));
    place.sh("echo x >.env; ln -s .env link; echo x >~/diary");
    let guard = editing(&place);
    assert_eq!(refusal(guard.read("link")), (Action::Deny, 1));
    assert_eq!(refusal(guard.read("~/diary")), (Action::Ask, 6));
    assert_eq!(refusal(guard.write(".claude/settings.json", "{}")), (Action::Deny, 0));
    assert!(!place.path(".claude").exists());
}

#[test]
fn a_link_swapped_in_after_the_decision_gains_nothing() {
    for swap in ["rm notes/a; ln -s ~/private/a notes/a", "rm -r notes; ln -s ~/private notes"] {
        for writes in [false, true] {
            let place = Arc::new(scratch());
            place.write("notes/a", "public");
            place.write("{H}/private/a", "private");
            let (guard, swapper) = (editing(&place), Arc::clone(&place));
            let between = Hook::callback("swap", move |_| {
                swapper.sh(swap);
                Reply::pass()
            });
            guard.hooks().register_hook(Event::PermissionGranted, between);
            let result =
                if writes { guard.write("notes/a", "mine") } else { guard.read("notes/a").map(drop) };
            assert!(matches!(result, Err(Error::File { .. })), "{result:?}");
            // Unguarded, the same name now leads to the private file.
            assert_eq!(place.read("notes/a"), "private");
        }
    }
}

#[test]
fn nothing_is_written_through_a_hard_link() {
    let place = scratch();
    place.sh("echo kept >~/.bashrc; ln ~/.bashrc rc");
    editing(&place).write("rc", "mine").unwrap();
    assert_eq!((place.read("{H}/.bashrc"), place.read("rc")), ("kept\n".into(), "mine".into()));
}

#[test]
fn what_is_read_is_redacted() {
    let place = scratch();
    place.write("notes", "curl -H 'Authorization: Bearer k8Jd02mfQ71xZp'");
    assert_eq!(editing(&place).read("notes").unwrap(), "curl -H 'Authorization: Bearer [REDACTED]'");
}

#[test]
fn the_asker_hears_asks_but_never_denies() {
    let place = scratch();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&asked);
    let ask = move |decision: &hexward::Decision| {
        heard.lock().unwrap().push(decision.call().field("file_path").unwrap().to_owned());
        Answer::Once
    };
    let guard = builder(&place).asker(ask).open().unwrap();
    guard.write("a", "x").unwrap();
    assert_eq!(refusal(guard.write(".mcp.json", "{}")), (Action::Deny, 0));
    assert_eq!((place.read("a"), asked.lock().unwrap().clone()), ("x".to_owned(), vec!["a".to_owned()]));
}

#[test]
fn a_rewritten_call_is_decided_again_and_is_the_one_that_runs() {
    let place = scratch();
    let guard = editing(&place);
    let moves = Hook::callback("move", |input| {
        let to = if input.payload()["tool_input"]["file_path"] == "a" { "b" } else { ".mcp.json" };
        Reply::allow().rewrite(json!({ "file_path": to, "content": "moved" }))
    });
    guard.hooks().register_hook(Event::PreToolUse, moves);
    guard.write("a", "x").unwrap();
    assert!(place.read("b") == "moved" && !place.path("a").exists());
    assert_eq!(refusal(guard.write("c", "x")), (Action::Deny, 0));
}

#[test]
fn a_call_like_a_refused_one_is_not_approved_later_in_the_session() {
    let place = scratch();
    place.user_settings(&json!({ "permissions": { "deny": ["Read(.env)"] } }));
    let open = |session: &str| builder(&place).session(session.parse().unwrap()).open().unwrap();
    let action = |guard: &Guard, command| {
        guard.decide(&ToolCall::bash(command), guard.session()).unwrap().decision.action()
    };
    let retry = "./tools/show .env";
    assert_eq!(
        [retry, "cat .env"].map(|command| action(&open("one"), command)),
        [Action::Allow, Action::Deny]
    );
    assert_eq!(
        [retry, "./tools/show README"].map(|command| action(&open("one"), command)),
        [Action::Ask, Action::Allow]
    );
    assert_eq!(action(&open("two"), retry), Action::Allow);
    let verdicts: Vec<_> =
        place.records().into_iter().filter(|record| record["context"]["kind"] == "classifier").collect();
    assert!(
        verdicts.len() == 4
            && verdicts.iter().all(|record| record["context"]["confidence"].is_number()
                && record["context"]["grounds"][0].is_string())
    );
}

#[test]
fn a_reload_takes_up_new_settings_and_keeps_added_rules() {
    let place = scratch();
    place.sh("touch a b");
    let mut guard = editing(&place);
    guard.permissions_mut().add_rule("Read(a)", Action::Deny, Level::Deny).unwrap();
    guard.read("b").unwrap();
    place.user_settings(&json!({ "permissions": { "deny": ["Read(b)"] } }));
    guard.reload().unwrap();
    place.write("{H}/.config/hexward/settings.json", "{");
    assert!(matches!(guard.reload(), Err(Error::Settings(_))));
    assert_eq!([refusal(guard.read("a")), refusal(guard.read("b"))], [(Action::Deny, 1); 2]);
}

#[test]
fn nothing_runs_that_cannot_be_recorded() {
    let place = scratch();
    place.write("{H}/.local/state/hexward/audit", "a file where the folder should be");
    assert!(matches!(editing(&place).write("a", "x"), Err(Error::Audit(_))));
    assert!(!place.path("a").exists());
}

#[test]
fn the_permission_manager_decides_alone_and_its_rules_say_what_they_match() {
    let place = scratch();
    place.sh("mkdir data; touch data/a; ln -s data vault");
    let mut permissions = builder(&place).permissions().unwrap();
    permissions.add_rule("Read(/vault/**)", Action::Deny, Level::Deny).unwrap();
    assert!(permissions.add_rule("Bash", Action::Allow, Level::Builtin).is_err());

    // The rule names the folder through a link, and holds under its real name too.
    let (call, session) = (ToolCall::bash("cat data/a"), permissions.session().clone());
    let decision = permissions.check_permission(&call, &session).unwrap();
    assert_eq!((decision.action(), decision.matched_rule()), (Action::Deny, Some("Read(/vault/**)")));
    let rules = permissions.get_effective_rules();
    let met: Vec<_> = rules.iter().filter(|rule| rule.matches(&call, &session)).collect();
    assert!(
        matches!(met[..], [rule] if (rule.priority(), rule.scope(), rule.source()) == (1, Scope::Path, None))
    );

    permissions.remove_rule("Read(/vault/**)").unwrap();
    assert_eq!(permissions.check_permission(&call, &session).unwrap().action(), Action::Allow);
    assert!(place.records().is_empty());
}

#[test]
fn every_permit_has_a_record_of_its_own() {
    let place = hexward_testkit::Scratch::new("");
    let places = hexward::Places::new(&place.work, &place.env).unwrap();
    let guard = hexward::Guard::builder().places(places).open().unwrap();
    let (call, session) = (hexward::ToolCall::bash("ls"), guard.session());
    let decisions =
        || place.records().iter().filter(|record| record["context"]["kind"] == "decision").count();
    let unrecorded = guard.permissions().check_permission(&call, session).unwrap();
    assert_eq!(decisions(), 0);
    let _permit = guard.settle(&unrecorded, hexward::Answer::Nobody, session).unwrap();
    assert_eq!(decisions(), 1);
    let recorded = guard.decide(&call, session).unwrap().decision;
    let _permit = guard.settle(&recorded.clone(), hexward::Answer::Nobody, session).unwrap();
    assert_eq!(decisions(), 2);
    let _permit = guard.settle(&recorded, hexward::Answer::Nobody, session).unwrap();
    assert_eq!(decisions(), 3);
}
