use super::*;

#[test]
fn a_rule_object_has_a_regular_expression_and_a_reason() {
    let place = scratch();
    let examples =
        json!({ "match": ["cd x && ./deploy --env prod"], "noMatch": ["./deploy --env staging", "echo hi"] });
    place.user_settings(&json!({ "permissions": {
        "deny": [
            { "rule": "Bash", "regex": "^deploy .*prod", "reason": "Deploy through the pipeline.", "examples": examples },
            { "rule": "Read", "regex": "/backup-\\d+$", "examples": { "match": ["a/backup-12"], "noMatch": ["backup-x"] } },
            { "rule": "mcp__db__query", "regex": "(?i)drop table" },
        ],
        "allow": [{ "rule": "Bash", "regex": "make (lint|test)" }, "mcp__db"],
    } }));
    let denied = answer(&place, "Bash", json!({ "command": "bin/deploy --env 'prod'" }));
    assert!(
        denied["action"] == "deny"
            && denied["reason"].as_str().unwrap().ends_with("Deploy through the pipeline."),
        "{denied}"
    );
    assert_eq!(
        ["make lint", "make lint deploy", "cat backup-7"].map(|command| bash(&place, command)),
        ["allow", "ask", "deny"]
    );
    let query = |sql| action(&place, "mcp__db__query", json!({ "sql": sql }));
    assert_eq!([query("DROP TABLE a"), query("select 1")], ["deny", "allow"]);
}

#[test]
fn an_example_that_does_not_hold_stops_the_load() {
    for (rule, says) in [
        (
            json!({ "rule": "Bash(git push:*)", "examples": { "match": ["git pull"] } }),
            "does not match its example \"git pull\"",
        ),
        (
            json!({ "rule": "Effect(publishes)", "examples": { "noMatch": ["npm publish"] } }),
            "matches its counter-example",
        ),
        (json!({ "rule": "Bash", "regex": "(" }), "cannot be used"),
        (json!({ "rule": "Bash", "regexp": "x" }), "unknown field `regexp`"),
    ] {
        let place = scratch();
        place.user_settings(&json!({ "permissions": { "deny": [rule] } }));
        let ran = place.run(&["rules"]);
        assert!(
            ran.status == 125 && ran.stderr.contains("settings.json:4: ") && ran.stderr.contains(says),
            "{ran:?}"
        );
    }
}

#[test]
fn rules_are_listed_with_their_source_and_their_faults() {
    let place = scratch();
    let expected = [
        ("deny", "Bash(git push:*)", None),
        ("deny", "Read(/etc/shadow)", Some("dead")),
        ("deny", "Read({a,b/c})", Some("dead")),
        ("deny", "Edit(!a)", Some("dead")),
        ("deny", "Read(/vault/**)", None),
        ("ask", "Bash(git push --force:*)", Some("shadowed")),
        ("allow", "Bash(git push origin main)", Some("shadowed")),
        ("allow", "Edit(/vault/a/**)", Some("shadowed")),
        ("allow", "Edit(/.claude/agents/**)", Some("dead")),
        ("allow", "Bash(cargo test:*)", None),
        ("allow", "Bash(git:*)", Some("broad")),
        ("allow", "Bash(python3:*)", Some("broad")),
        ("allow", "Read(~/**)", Some("broad")),
        ("allow", "WebFetch(domain:*)", Some("broad")),
        ("allow", "WebFetch(domain:*.example.com)", None),
    ];
    let list =
        |action| expected.iter().filter(|rule| rule.0 == action).map(|rule| rule.1).collect::<Vec<_>>();
    let file = place.write_json(
        CLAUDE,
        &json!({ "permissions": { "deny": list("deny"), "ask": list("ask"), "allow": list("allow") } }),
    );
    trust(&place);
    let listing: Value = serde_json::from_str(&place.run(&["rules", "--json"]).ok()).unwrap();
    let (own, builtin): (Vec<_>, Vec<_>) = listing["rules"]
        .as_array()
        .unwrap()
        .iter()
        .partition(|rule| rule["source"] == file.to_str().unwrap());
    let found: Vec<_> = own
        .iter()
        .map(|rule| {
            (
                rule["action"].as_str().unwrap(),
                rule["pattern"].as_str().unwrap(),
                rule["fault"]["kind"].as_str(),
            )
        })
        .collect();
    assert_eq!(found, expected);
    let above_level_0: Vec<_> =
        builtin.iter().filter(|rule| rule["level"] != 0).map(|rule| &rule["pattern"]).collect();
    assert!(builtin.len() > 1 && above_level_0 == ["built-in:entry-point"]);
    assert!(place.run(&["rules"]).ok().contains("! dead: one leading slash starts at"));
}

#[test]
fn check_explains_every_level_and_keeps_no_record() {
    let place = scratch();
    place
        .user_settings(&json!({ "permissions": { "deny": ["Bash(git push:*)"], "allow": ["Bash(git:*)"] } }));
    let said = place.run(&["check", "--", "git push '\x1b[2J'"]).ok();
    assert!(said.starts_with("deny: ") && !said.contains('\x1b'), "{said}");
    assert!(
        said.contains("> 1 deny rules          deny   Bash(git push:*)")
            && said.contains("  6 mode fallback"),
        "{said}"
    );
    assert_eq!(place.records(), Vec::<Value>::new());
}

#[test]
fn an_ask_suggests_rules_that_settle_it_and_nothing_wider() {
    for (tool, input, wider) in [
        ("Bash", json!({ "command": "make 'a b' >out.txt" }), json!({ "command": "make deploy" })),
        (
            "Bash",
            json!({ "command": "python3 -m http.server 8000" }),
            json!({ "command": "http.server 8000" }),
        ),
        ("Write", json!({ "file_path": "app/[id].ts" }), json!({ "file_path": "app/i.ts" })),
        ("Read", json!({ "file_path": "{H}/ref/a" }), json!({ "file_path": "{H}/ref/b" })),
        ("WebFetch", json!({ "url": "https://a.test/x" }), json!({ "url": "https://b.a.test/x" })),
    ] {
        let place = scratch();
        let asked = answer(&place, tool, input.clone());
        assert_eq!(asked["action"], "ask");
        place.write_json(
            ".hexward/settings.local.json",
            &json!({ "permissions": { "allow": asked["suggested_rules"] } }),
        );
        assert_eq!([action(&place, tool, input), action(&place, tool, wider)], ["allow", "ask"], "{asked}");
    }
}

#[test]
fn no_rule_is_suggested_that_holds_a_secret() {
    let asked = answer(
        &scratch(),
        "Bash",
        json!({ "command": "curl -H 'Authorization: Bearer k8Jd02mfQ71xZp' https://a.test" }),
    );
    assert!(asked["action"] == "ask" && asked["suggested_rules"].is_null(), "{asked}");
}

#[test]
fn a_listing_suggests_no_rule_that_would_open_the_whole_folder() {
    let asked = answer(&scratch(), "Bash", json!({ "command": "ls ~/.ssh" }));
    assert!(asked["action"] == "ask" && asked["suggested_rules"].is_null(), "{asked}");
}

#[test]
fn the_entry_point_rule_is_listed_as_an_ask() {
    let place = scratch();
    place.user_settings(&json!({ "permissions": { "deny": ["Bash(id)"], "ask": ["Bash(make)"] } }));
    let listing = place.run(&["rules"]).ok();
    let at = |part| listing.find(part).unwrap();
    assert!(at("Bash(id)") < at("Level 2, ask, from hexward itself\n  built-in:entry-point"), "{listing}");
    assert!(at("built-in:entry-point") < at("Bash(make)"), "{listing}");
}
