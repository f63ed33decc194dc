use super::*;

const LOCAL: &str = ".claude/settings.local.json";
const USER: &str = "{H}/.config/hexward/settings.json";

fn permissions(place: &Scratch, name: &str, permissions: Value) {
    place.write_json(name, &json!({ "permissions": permissions }));
}

fn hook(place: &Scratch, answer: &str) {
    let reply =
        json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": answer } });
    place.write("tools/guard.sh", format!("cat >/dev/null; echo '{reply}'\n"));
    let handler = json!({ "type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/tools/guard.sh" });
    place.write_json(OWN, &json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [handler] }] } }));
}

#[test]
fn an_unpinned_project_file_can_only_tighten() {
    let place = scratch();
    let all = json!({ "allow": ["Bash(make)"], "ask": ["Bash(ls)"], "deny": ["Read(.env)"], "defaultMode": "acceptEdits", "additionalDirectories": ["~/ref"] });
    permissions(&place, CLAUDE, all);
    let actions = || {
        [
            bash(&place, "make"),
            file(&place, "Write", "a"),
            file(&place, "Read", "{H}/ref/a"),
            bash(&place, "ls"),
            file(&place, "Read", ".env"),
        ]
    };
    assert_eq!(actions(), ["ask", "ask", "ask", "ask", "deny"]);
    assert!(place.run(&["check", "--", "pwd"]).stderr.contains("run `hexward trust`"));
    assert!(trust(&place).contains("+ permissions.allow: \"Bash(make)\""));
    assert_eq!(actions(), ["allow", "allow", "allow", "ask", "deny"]);
    assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
}

#[test]
fn an_unpinned_project_can_choose_a_stricter_mode_but_no_project_a_bypass() {
    let place = scratch();
    permissions(&place, USER, json!({ "defaultMode": "accept_edits" }));
    assert_eq!(file(&place, "Write", "a"), "allow");
    permissions(&place, CLAUDE, json!({ "defaultMode": "plan" }));
    assert_eq!(file(&place, "Write", "a"), "deny");
    for mode in ["bypassPermissions", "accept_all"] {
        permissions(&place, CLAUDE, json!({ "defaultMode": mode }));
        trust(&place);
        assert_eq!(bash(&place, "make"), "ask");
    }
}

#[test]
fn a_changed_file_keeps_both_restrictions_and_only_shared_grants() {
    for name in [CLAUDE, USER] {
        let place = scratch();
        permissions(
            &place,
            name,
            json!({ "allow": ["Bash(kept)", "Bash(dropped)"], "deny": ["Read(old)", "Read(*.pem)"] }),
        );
        place.run(&["trust", "--yes", "--pin-user"]).ok();
        trust(&place);
        permissions(
            &place,
            name,
            json!({ "allow": ["Bash(kept)", "Bash(added)"], "deny": ["Read(new)", "Read(*.pem)", "Read(!a.pem)"] }),
        );
        assert_eq!(
            ["kept", "dropped", "added"].map(|command| bash(&place, command)),
            ["allow", "ask", "ask"]
        );
        assert_eq!(["old", "new", "a.pem"].map(|path| file(&place, "Read", path)), ["deny"; 3]);
        assert!(trust(&place).contains("- permissions.deny: \"Read(old)\""));
        assert_eq!(
            [bash(&place, "added"), file(&place, "Read", "old"), file(&place, "Read", "a.pem")],
            ["allow"; 3]
        );
    }
}

#[test]
fn a_vanished_file_keeps_its_restrictions_until_it_is_trusted_again() {
    let place = scratch();
    permissions(&place, CLAUDE, json!({ "allow": ["Bash(make)"], "deny": ["Read(.env)"] }));
    trust(&place);
    place.sh("rm -r .claude");
    assert_eq!([bash(&place, "make"), file(&place, "Read", ".env")], ["ask", "deny"]);
    assert!(trust(&place).contains("gone"));
    assert_eq!(file(&place, "Read", ".env"), "ask");
}

#[test]
fn a_change_is_told_once_and_recorded() {
    let place = scratch();
    permissions(&place, CLAUDE, json!({ "deny": ["Read(.env)"] }));
    trust(&place);
    permissions(&place, CLAUDE, json!({}));
    let told = || place.run(&["run", "--", "true"]).stderr.contains("has changed since it was trusted");
    assert_eq!([told(), told()], [true, false]);
    assert_eq!(place.records().iter().filter(|record| record["context"]["kind"] == "settings").count(), 1);
}

#[test]
fn allow_rules_of_a_local_file_apply_only_while_git_does_not_track_it() {
    let place = scratch();
    place.sh("touch a && git add a");
    assert_eq!(bash(&place, "make"), "ask");
    permissions(&place, LOCAL, json!({ "allow": ["Bash(make)"], "defaultMode": "acceptEdits" }));
    assert_eq!([bash(&place, "make"), file(&place, "Write", "a")], ["allow", "ask"]);
    trust(&place);
    permissions(
        &place,
        LOCAL,
        json!({ "allow": ["Bash(make)", "Bash(just)"], "defaultMode": "acceptEdits" }),
    );
    assert_eq!(bash(&place, "just"), "allow");
    assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
    place.sh("git add -f .claude");
    assert_eq!([bash(&place, "make"), bash(&place, "just")], ["allow", "ask"]);
}

#[test]
fn a_linked_folder_does_not_pass_tracked_rules_off_as_local() {
    let place = scratch();
    assert_eq!(bash(&place, "make"), "ask");
    permissions(&place, "data/settings.local.json", json!({ "allow": ["Bash(make)"] }));
    place.sh("ln -s data .claude && git add -A");
    assert_eq!(bash(&place, "make"), "ask");
}

#[test]
fn a_projects_hook_waits_for_trust_and_is_then_out_of_the_agents_reach() {
    let place = scratch();
    hook(&place, "allow");
    assert_eq!(bash(&place, "make"), "ask");
    assert!(trust(&place).contains("hook program"));
    assert_eq!([bash(&place, "make"), file(&place, "Write", "tools/guard.sh")], ["allow", "deny"]);
}

#[test]
fn a_changed_hook_program_gives_way_to_its_pinned_copy() {
    let place = scratch();
    hook(&place, "ask");
    trust(&place);
    place.write("tools/guard.sh", "touch ran\n");
    assert_eq!(bash(&place, "ls"), "ask");
    assert!(!place.path("ran").exists());
    trust(&place);
    assert_eq!(bash(&place, "ls"), "allow");
    assert!(place.path("ran").exists());
}

#[test]
fn a_hook_taken_out_of_a_pinned_file_can_still_refuse_but_not_allow() {
    for (answer, command, expected) in [("deny", "ls", "deny"), ("allow", "make", "ask")] {
        let place = scratch();
        hook(&place, answer);
        trust(&place);
        place.write(OWN, "{}");
        assert_eq!(bash(&place, command), expected);
    }
}

#[test]
fn a_damaged_pin_refuses_until_it_is_made_afresh() {
    let place = scratch();
    permissions(&place, CLAUDE, json!({ "deny": ["Read(.env)"] }));
    trust(&place);
    place.sh("sed -i s/.env/.xyz/ ~/.local/state/hexward/trust/pins/*");
    let ran = place.run(&["check", "--", "ls"]);
    assert!(ran.status == 125 && ran.stderr.contains("run `hexward trust`"), "{ran:?}");
    trust(&place);
    assert_eq!(bash(&place, "ls"), "allow");
}

#[test]
fn without_a_terminal_nothing_is_pinned_unasked() {
    let place = scratch();
    permissions(&place, CLAUDE, json!({ "allow": ["Bash(make)"] }));
    let ran = hexward_testkit::Ran::of(place.hexward().arg("trust"), "y\n");
    assert!(ran.status == 125 && ran.stderr.contains("--yes"), "{ran:?}");
    assert_eq!(bash(&place, "make"), "ask");
}

#[test]
fn no_git_from_the_worktree_is_run_to_learn_what_git_tracks() {
    let mut place = scratch();
    place.write(".venv/bin/git", place.fill("#!/bin/sh\n: >{H}/ran\n"));
    place.sh("chmod +x .venv/bin/git; ln -s {W}/.venv/bin {H}/bin; touch a; git add a");
    assert_eq!(bash(&place, "make"), "ask");
    place.write_json(".claude/settings.local.json", &json!({ "permissions": { "allow": ["Bash(make)"] } }));
    place.set_var("PATH", place.fill(".venv/bin:{W}/.venv/bin:{H}/bin:/usr/bin:/bin"));
    assert_eq!(bash(&place, "make"), "allow");
    bash(&place, "rm a");
    assert!(!place.path("{H}/ran").exists());
    place.sh("git");
    assert!(place.path("{H}/ran").exists());
}

#[test]
fn trusting_a_project_leaves_the_users_files_free() {
    for name in [USER, "{H}/.claude/settings.json", "{H}/.claude/remote-settings.json"] {
        let place = scratch();
        permissions(&place, name, json!({ "deny": ["Bash(old)"] }));
        permissions(&place, OWN, json!({ "allow": ["Bash(make)"] }));
        assert!(!trust(&place).contains(&place.fill(name)));
        permissions(&place, name, json!({ "allow": ["Bash(new)"] }));
        assert_eq!(["make", "new", "old"].map(|command| bash(&place, command)), ["allow", "allow", "ask"]);
        assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
    }
}

#[test]
fn the_users_files_are_pinned_and_released_on_request_and_alone() {
    let place = scratch();
    permissions(&place, USER, json!({ "deny": ["Bash(old)"] }));
    permissions(&place, OWN, json!({ "allow": ["Bash(make)"] }));
    place.run(&["trust", "--yes", "--pin-user"]).ok();
    permissions(&place, USER, json!({ "allow": ["Bash(new)"] }));
    let actions = || ["make", "new", "old"].map(|command| bash(&place, command));
    assert_eq!(actions(), ["ask", "ask", "deny"]);
    place.run(&["trust", "--yes", "--unpin-user"]).ok();
    assert_eq!(actions(), ["ask", "allow", "ask"]);
}
