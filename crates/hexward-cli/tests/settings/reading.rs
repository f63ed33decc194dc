use super::*;

const DENY_ENV: &str = "{\n  \"permissions\": {\n    \"deny\": [\"Read(.env)\", \"Read(机密)\"]\n  }\n}\n";

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

/// What hexward says when it refuses to decide anything.
#[track_caller]
fn failure(place: &Scratch) -> String {
    let ran = place.run(&["check", "--", "ls"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (125, ""), "{ran:?}");
    ran.stderr
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let marked = format!("\u{feff}{DENY_ENV}");
    let commented = DENY_ENV.replace("\"deny\"", "// secrets\n/* all */ \"deny\"").replace("\"]", "\",],");
    for content in [
        marked.clone().into_bytes(),
        commented.clone().into_bytes(),
        commented.replace('\n', "\r\n").into_bytes(),
        commented.replace('\n', "\r").into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ] {
        let place = scratch();
        place.write(CLAUDE, &content);
        assert_eq!(
            [file(&place, "Read", ".env"), file(&place, "Read", "机密"), file(&place, "Read", "a")],
            ["deny", "deny", "allow"]
        );
    }
}

#[test]
fn text_in_an_unmarked_encoding_stops_the_call_and_names_the_cause() {
    for content in
        [utf16(DENY_ENV, u16::to_le_bytes), utf16(DENY_ENV, u16::to_be_bytes), b"{\"\xe9\": 1}".to_vec()]
    {
        let place = scratch();
        place.write(CLAUDE, &content);
        let ran = place.run(&["run", "--", "true"]);
        assert!(ran.status == 125 && ran.stderr.contains("save the file as UTF-8"), "{ran:?}");
    }
}

#[test]
fn an_empty_file_is_no_settings() {
    let place = scratch();
    place.write(CLAUDE, "");
    place.write(OWN, "// nothing yet\n");
    assert_eq!(file(&place, "Read", "a"), "allow");
}

#[test]
fn a_fault_names_file_line_and_remedy() {
    for (content, line, says) in [
        (&b"{\n\"permissions\": {\n\"deny\": [\"a\" \"b\"]}}"[..], 3, "not JSON"),
        (b"{\n\"permissions\": {\n\n\"deny\": \"Read(.env)\"}}", 4, "a list in square brackets"),
        (b"{\"permissions\":\n{\"defaultMode\": \"yolo\"}}", 2, "use default, accept_edits"),
        (b"{\n\"permissions\": []}", 2, "must be an object"),
        (b"[]", 1, "one JSON object"),
        (b"{\n\"a\": \"caf\xe9\"}", 2, "save the file as UTF-8"),
        (b"{\"permissions\": {\n\"denny\": []}}", 2, "did you mean `permissions.deny`?"),
        (b"{\"permissions\": {\n\"default_mode\": \"plan\"}}", 2, "did you mean `permissions.defaultMode`?"),
        (
            b"{\"sandbox\": {\"filesystem\": {\n\"denyReads\": []}}}",
            2,
            "did you mean `sandbox.filesystem.denyRead`?",
        ),
        (b"{\n\"deny\": []}", 2, "did you mean `permissions.deny`?"),
    ] {
        let place = scratch();
        let path = place.write(OWN, content);
        let said = failure(&place);
        assert!(said.contains(&format!("{}:{line}: ", path.display())) && said.contains(says), "{said}");
    }
}

#[test]
fn what_cannot_be_read_refuses_and_does_not_hang() {
    let place = scratch();
    place.sh("mkdir .claude && mkfifo .claude/settings.json");
    assert!(failure(&place).contains("not a regular file"));
    place.sh("rm .claude/settings.json");
    place.write(CLAUDE, "[".repeat(200_000));
    assert!(failure(&place).contains("not JSON"));
    place.sh("rm .claude/settings.json");
    let ran = place.run(&["check", "--settings", "absent.json", "--", "ls"]);
    assert!(
        ran.status == 125 && ran.stderr.contains("absent.json: there is no such settings file"),
        "{ran:?}"
    );
}

#[test]
fn a_slip_in_a_hosts_file_is_pointed_out_and_its_other_keys_are_not() {
    let place = scratch();
    place.write_json(
        CLAUDE,
        &json!({ "model": "x", "hook": 1, "permissions": { "denied": ["Bash"], "deny": ["Read(.env)"] } }),
    );
    let ran = place.run(&["check", "--", "ls"]);
    assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
    assert!(ran.stderr.contains("did you mean `permissions.deny`?"));
    assert_eq!(file(&place, "Read", ".env"), "deny");
}

#[test]
fn odd_rules_are_reported_one_by_one_and_the_rest_hold() {
    let place = scratch();
    let rules = "{\"permissions\": {\"deny\": [\n\"Bash(git push:*\",\n7,\n\"Effect(explodes)\",\n\"Read(.env)\"],\n\"allow\": [\"Bash:*\"]}}";
    place.write("{H}/.claude/settings.json", rules);
    let said = place.run(&["check", "--", "ls"]).stderr;
    let lines: Vec<&str> = said.lines().collect();
    assert!(
        lines[0].contains("json:2: ") && lines[0].contains("It is enforced as Bash(git push:*)"),
        "{said}"
    );
    assert!(lines[1].contains("json:3: ") && lines[1].contains("NOT in force"), "{said}");
    assert!(lines[2].contains("json:4: ") && lines[2].contains("destroys-work"), "{said}");
    assert!(lines[3].contains("json:6: ") && lines[3].contains("allows nothing"), "{said}");
    assert_eq!(
        [bash(&place, "git push"), file(&place, "Read", ".env"), bash(&place, "make")],
        ["deny", "deny", "ask"]
    );
}

#[test]
fn a_key_that_stands_twice_adds_up() {
    let place = scratch();
    place.write(CLAUDE, r#"{"permissions": {"deny": ["Read(a)"], "deny": ["Read(b)"]}, "permissions": {"deny": ["Read(c)"]}}"#);
    assert_eq!(["a", "b", "c"].map(|name| file(&place, "Read", name)), ["deny"; 3]);
}

#[test]
fn each_file_has_its_own_anchor_and_its_own_exemptions() {
    let place = scratch();
    place.write_json(
        "{H}/.claude/settings.json",
        &json!({ "permissions": { "deny": ["Read(/notes/**)", "Read(*.key)"] } }),
    );
    place.write_json(CLAUDE, &json!({ "permissions": { "deny": ["Read(*.pem)", "Read(!keep.*)"] } }));
    for (path, expected) in [
        ("{H}/.claude/notes/a", "deny"),
        ("notes/a", "allow"),
        ("a.pem", "deny"),
        ("keep.pem", "allow"),
        ("keep.key", "deny"),
    ] {
        assert_eq!(file(&place, "Read", path), expected, "{path}");
    }
}

#[test]
fn the_projects_denies_hold_from_a_subfolder() {
    let place = scratch();
    place.write(CLAUDE, DENY_ENV);
    place.write("web/a", "");
    let ran = hexward_testkit::Ran::of(
        place.hexward().current_dir(place.path("web")).args(["check", "--", "cat ../.env"]),
        "",
    );
    assert!(ran.ok().starts_with("deny: "));
}

#[test]
fn an_administrator_can_turn_bypass_off() {
    let place = scratch();
    let managed =
        json!({ "permissions": { "disableBypassPermissionsMode": "disable", "deny": ["Read(.env)"] } });
    place.write_json("../etc/claude-code/managed-settings.d/10.json", &managed);
    let places = hexward::Places::new(&place.work, &place.env).unwrap().with_system_root(&place.root);
    let checker =
        hexward::Checker::builder().places(places).mode(hexward::Mode::AcceptAll).checker().unwrap();
    assert_eq!(checker.permissions().mode_for(checker.session()), hexward::Mode::Default);
    assert!(checker.permissions().clone().remove_rule("Read(.env)").is_err());
}

#[test]
fn protected_files_are_found_where_they_really_are() {
    let mut place = scratch();
    place.set_var("CLAUDE_CONFIG_DIR", place.path("{H}/claude"));
    place.write("dotfiles/zshrc", "");
    place.write("dotfiles/hexward.json", "{}");
    place.sh("ln -s {W}/dotfiles/zshrc ~/.zshrc; mkdir -p ~/.config/hexward; ln -s {W}/dotfiles/hexward.json ~/.config/hexward/settings.json");
    place.sh("git config core.hooksPath tools/hooks");
    for path in
        ["dotfiles/zshrc", "dotfiles/hexward.json", "{H}/claude/agents/a.md", "{H}/.local/state/hexward/x"]
    {
        assert_eq!(answer(&place, "Write", json!({ "file_path": path }))["level"], 0, "{path}");
    }
    let hook = answer(&place, "Write", json!({"file_path": "tools/hooks/pre-commit"}));
    assert_eq!(hook["matched_rule"], "built-in:entry-point");
    assert_eq!(file(&place, "Write", "dotfiles/vimrc"), "ask");
}

#[test]
fn a_deny_rule_holds_with_what_copying_left_in_it() {
    for rule in
        ["Bash(git\u{a0}push:*)", "Bash(git pu\u{200b}sh:*)", "Bash(git push:*)\0", "Bash(git push:*),"]
    {
        let place = scratch();
        place.write_json(CLAUDE, &json!({ "permissions": { "deny": [rule] } }));
        assert_eq!(bash(&place, "git push origin"), "deny", "{rule:?}");
        assert!(
            place.run(&["check", "--", "ls"]).stderr.contains("enforced as Bash(git push:*);"),
            "{rule:?}"
        );
    }
}

#[test]
fn an_unknown_mode_in_a_hosts_file_is_told_and_its_rules_hold() {
    let place = scratch();
    place.write_json(CLAUDE, &json!({ "permissions": { "defaultMode": "editAll", "deny": ["Read(.env)"] } }));
    trust(&place);
    assert!(place.run(&["check", "--", "ls"]).stderr.contains("there is no mode \"editAll\""));
    assert_eq!([file(&place, "Read", ".env"), file(&place, "Write", "a")], ["deny", "ask"]);
}
