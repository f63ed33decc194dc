//! Settings, pins and allowed hosts as the first release stored them, which every later one must honour.
//! Never regenerate the snapshot: add another beside it.

use super::*;

fn restored() -> Scratch {
    let place = scratch();
    place.sh("git remote add origin https://git.example.com/acme/app.git");
    place.restore(include_str!("format-1.json"));
    place
}

#[test]
fn the_settings_apply_and_are_still_pinned() {
    let place = restored();
    assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
    assert_eq!([bash(&place, "make"), file(&place, "Read", ".env")], ["allow", "deny"]);

    place.write("tools/guard.sh", "exit 0");
    let reason = answer(&place, "Glob", json!({ "pattern": "*" }))["reason"].to_string();
    assert!(reason.contains("the pinned hook says no"), "{reason}");
}

#[test]
fn the_allowed_hosts_and_the_projects_own_remote_are_kept() {
    let place = restored();
    let allowed = place.run(&["allow"]).ok();
    assert!(allowed.contains("db.example.com:5432") && allowed.contains("*.example.org"), "{allowed}");

    let notes = || place.sh("cat {H}/.local/state/hexward/network/project-*.json");
    let before = notes();
    place.run(&["allow", "--project-hosts"]).ok();
    assert_eq!(notes(), before, "a new format of the note needs a test that the old one is read");
}

#[test]
fn files_of_a_later_format_are_refused_and_left_alone() {
    for (files, command) in [
        ("trust/pins/*.json", &["check", "--", "make"][..]),
        ("trust/pins/*.json", &["trust", "--yes"]),
        ("network/allowed.json", &["allow", "example.net"]),
    ] {
        let (place, files) = (restored(), format!("{{H}}/.local/state/hexward/{files}"));
        place.sh(&format!(r#"for file in {files}; do echo '{{"version": 2}}' >"$file"; done"#));
        let ran = place.run(command);
        assert!(ran.status != 0 && ran.stderr.contains("upgrade"), "{command:?}: {ran:#?}");
        assert_eq!(place.sh(&format!("cat {files} | uniq")), r#"{"version": 2}"#);
    }
}

#[test]
fn settings_may_name_their_format_and_a_later_one_is_refused() {
    let place = scratch();
    place.write_json(CLAUDE, &json!({ "version": 7 }));
    place.user_settings(&json!({ "version": 1 }));
    assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
    place.user_settings(&json!({ "permissions": "in another shape", "version": 2 }));
    let ran = place.run(&["check", "--", "pwd"]);
    assert!(ran.status == 125 && ran.stderr.contains("not 2; upgrade"), "{ran:#?}");
}

#[test]
fn a_pinned_local_file_a_hook_program_and_the_package_hosts_are_kept() {
    let place = scratch();
    place.sh("git remote add origin https://git.example.com/acme/app.git");
    place.restore(include_str!("format-1-project.json"));
    place.write("{H}/.claude/settings.json", "{ \"model\":   \"opus\" }\n");
    assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
    assert_eq!(["before", "make", "id"].map(|command| bash(&place, command)), ["allow", "allow", "deny"]);

    place.write("tools/guard.sh", "exit 0");
    let reason = answer(&place, "Glob", json!({ "pattern": "*" }))["reason"].to_string();
    assert!(reason.contains("the pinned hook says no"), "{reason}");

    let notes = || place.sh("cat {H}/.local/state/hexward/network/project-*.json");
    let before = notes();
    place.run(&["allow", "--project-hosts"]).ok();
    assert!(before.contains("npm.example.com") && notes() == before, "{}", notes());
}

#[test]
fn a_pin_of_the_users_file_that_came_with_a_projects_holds_nothing_back() {
    let place = restored();
    place.user_settings(&json!({ "permissions": { "allow": ["Bash(just)"] } }));
    assert_eq!([bash(&place, "just"), bash(&place, "make")], ["allow"; 2]);
    let told = || place.run(&["run", "--", "true"]).stderr.contains("It applies as it is now");
    assert_eq!([told(), told()], [true, false]);
    assert!(place.records().iter().all(|record| record["decision"] != "alert"));
    assert!(trust(&place).contains("its pin will be dropped"));
    assert_eq!(place.run(&["check", "--", "pwd"]).stderr, "");
}
