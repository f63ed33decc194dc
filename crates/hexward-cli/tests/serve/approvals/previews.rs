//! The risk and the diff that an approver is shown, and the file that a yes is bound to.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::approvals::raise;
use crate::fixture::{World, bash, text, with};

const SECRET: &str = "ghp_q7Zt4mXc9Lw2Rv8Kd3Hn6Bs1Fy5Gp0Ja7UeW";

fn write(path: &str, content: &str) -> Value {
    json!({ "file_path": path, "content": content })
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({ "file_path": path, "old_string": old, "new_string": new })
}

/// The ask as its approver gets it.
fn shown(world: &World, route: &str, call: Value) -> Value {
    let id = raise(&world.agent, &format!("/v1/{route}"), call);
    world.approver.get(&format!("/v1/approvals/{id}")).ok()
}

/// The diff's lines, each with its sign.
fn lines(ask: &Value) -> String {
    let all = ask["diff"]["hunks"].as_array().unwrap().iter().flat_map(|hunk| hunk.as_array().unwrap());
    let sign = |line: &Value| match (line["old"].is_null(), line["new"].is_null()) {
        (true, _) => '+',
        (_, true) => '-',
        _ => ' ',
    };
    all.map(|line| format!("{}{}", sign(line), text(&line["text"]))).collect()
}

#[test]
fn writes_and_edits_come_as_diffs_that_only_approvers_see() {
    let world = World::new(&[]);
    fs::write(world.file("a.txt"), "1\n2\n3\n4\nfive\n6\nsix\n").unwrap();
    let ask = shown(&world, "files/edit", edit("a.txt", "five", "5"));
    assert_eq!(lines(&ask), " 2\n 3\n 4\n-five\n+5\n 6\n six\n");
    assert_eq!(ask["diff"]["hunks"][0][3], json!({ "old": 5, "new": null, "text": "five\n" }));
    assert!(ask["diff"]["is_complete"] == true && ask.get("diff_base").is_none(), "{ask}");

    let new = shown(&world, "files/write", write("sub/b.txt", "x\ny"));
    assert_eq!((lines(&new).as_str(), &new["diff"]["is_new_file"]), ("+x\n+y", &json!(true)));
    let edits = json!([{ "old_string": "i", "new_string": "I", "replace_all": true }, { "old_string": "6\n", "new_string": "" }]);
    let call = json!({ "tool_name": "MultiEdit", "tool_input": { "file_path": "a.txt", "edits": edits } });
    assert!(lines(&shown(&world, "authorize", call)).ends_with("-five\n-6\n-six\n+fIve\n+sIx\n"));
    let missed = shown(&world, "files/edit", edit("a.txt", "seven", "7"));
    assert!(
        text(&missed["diff"]["note"]).contains("should fail") && lines(&missed) == "-seven+7",
        "{missed}"
    );

    let waiting = world.agent.post("/v1/files/edit", with(edit("a.txt", "five", "5"), "wait", false)).body;
    let own = world.agent.get(&format!("/v1/approvals/{}", text(&ask["id"]))).ok();
    for told in [waiting, own, world.agent.get("/v1/approvals").ok(), json!(world.agent.records())] {
        let told = told.to_string();
        assert!(
            !told.contains("hunks") && !told.contains("diff_base") && !told.contains("reasons"),
            "{told}"
        );
    }
    let brief = world.approver.get("/v1/approvals?brief=true").ok();
    assert_eq!(brief["approvals"][0]["diff"]["hunks"], json!([]));
}

#[test]
fn a_diff_shows_nothing_that_the_policy_hides() {
    let world = World::new(&[]);
    for (action, pattern) in [("deny", "Read(denied.txt)"), ("ask", "Read(asked.txt)")] {
        world.admin.post("/v1/rules", json!({ "action": action, "pattern": pattern })).ok();
    }
    for name in ["open.txt", "denied.txt", "asked.txt", ".env"] {
        fs::write(world.file(name), "PASSWORD_HINT=quince\nPORT=1\n").unwrap();
    }
    symlink(world.file("asked.txt"), world.file("link")).unwrap();
    symlink(world.site.write("outside", "quince\nPORT=1\n"), world.file("exit")).unwrap();
    assert!(lines(&shown(&world, "files/edit", edit("open.txt", "PORT", "P"))).contains("quince"));
    let mut asked = 0;
    for name in ["denied.txt", "asked.txt", ".env", "link", "exit"] {
        for (route, call) in [("write", write(name, "new\n")), ("edit", edit(name, "PORT", "P"))] {
            let answer = world.agent.post(&format!("/v1/files/{route}"), with(call, "wait", false));
            if answer.status != 403 {
                let ask = world
                    .approver
                    .get(&format!("/v1/approvals/{}", text(&answer.body["approval"]["id"])))
                    .ok();
                assert!(
                    text(&ask["diff"]["note"]).contains("is not shown")
                        && !ask.to_string().contains("quince"),
                    "{ask}"
                );
                asked += 1;
            }
        }
    }
    assert!(asked >= 6, "{asked}");

    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}\n{body}\n-----END PRIVATE KEY-----");
    fs::write(world.file("app.py"), format!("{key}\nport = 1\ntoken = '{SECRET}'\n")).unwrap();
    for (route, call) in [
        ("files/edit", edit("app.py", "port = 1", "port = 2")),
        ("files/edit", edit("app.py", "ghp_", "ghp_ ")),
        ("files/edit", edit("app.py", "-----BEGIN", "")),
        ("files/write", write("app.py", "pass\n")),
    ] {
        let ask = shown(&world, route, call).to_string();
        assert!(!ask.contains("q7Zt4mXc") && !ask.contains("MIIEvQ"), "{ask}");
    }
    // What the agent writes cannot hide behind a placeholder.
    assert!(lines(&shown(&world, "files/write", write("new.py", SECRET))).contains(SECRET));
}

#[test]
fn a_diff_is_bounded_and_says_what_it_leaves_out() {
    let world = World::new(&[]);
    fs::write(world.file("large"), "x\n".repeat(1 << 20)).unwrap();
    fs::write(world.file("binary"), b"\0\xff").unwrap();
    fs::write(world.file("many"), "x".repeat(1 << 19)).unwrap();
    world.site.sh(&format!("mkfifo {}", world.file("pipe").display()));
    for (name, words) in [("large", "over 1 MB"), ("binary", "not text"), ("pipe", "no ordinary file")] {
        let ask = shown(&world, "files/write", write(name, "y\n"));
        assert!(text(&ask["diff"]["note"]).contains(words) && lines(&ask) == "+y\n", "{ask}");
    }
    let growing = with(edit("many", "x", &"y".repeat(5000)), "replace_all", true);
    for (route, call) in [
        ("files/write", write("lines", &"line\n".repeat(5000))),
        ("files/write", write("line", &"é".repeat(5000))),
        ("files/write", write("huge", &"word\n".repeat(220_000))),
        ("authorize", json!({ "tool_name": "Edit", "tool_input": growing })),
    ] {
        let diff = shown(&world, route, call)["diff"].take();
        assert!(diff["is_complete"] == false && diff.to_string().len() < 400_000, "{}", diff["path"]);
    }
}

#[test]
fn a_yes_holds_only_for_the_file_that_the_diff_was_made_from() {
    let world = World::new(&[]);
    let file = world.file("a.txt");
    let ask_for = |call: &Value| {
        let id = raise(&world.agent, "/v1/files/write", call.clone());
        (format!("/v1/approvals/{id}"), with(call.clone(), "approval", id))
    };
    let call = write("a.txt", "new\n");

    // It was shown as a new file.
    let (ask, retry) = ask_for(&call);
    fs::write(&file, "first\n").unwrap();
    world.approver.post(&ask, json!({ "approve": true })).fails(409, "its file has changed");
    world.agent.post("/v1/files/write", retry).fails(403, "its file has changed");

    let (ask, retry) = ask_for(&call);
    world.approver.approve(&ask);
    fs::write(&file, "other\n").unwrap();
    world.agent.post("/v1/files/write", retry).fails(403, "its file has changed");
    assert_eq!(world.approver.get(&ask).ok()["state"], "withdrawn");
    assert_eq!(fs::read_to_string(&file).unwrap(), "other\n");

    let (ask, retry) = ask_for(&call);
    world.approver.approve(&ask);
    world.agent.post("/v1/files/write", retry).ok();
    assert_eq!(fs::read_to_string(&file).unwrap(), "new\n");
}

#[test]
fn a_file_that_changes_while_hooks_hear_of_the_yes_is_not_written() {
    let world = World::new(&[]);
    let hook =
        json!({ "type": "command", "command": format!("echo late >{}", world.file("a.txt").display()) });
    world.site.user_settings(&json!({ "hooks": { "PermissionGranted": [{ "hooks": [hook] }] } }));
    let call = write("a.txt", "new\n");
    let id = raise(&world.agent, "/v1/files/write", call.clone());
    world.approver.approve(&format!("/v1/approvals/{id}"));
    world.agent.post("/v1/files/write", with(call, "approval", id)).fails(403, "its file has changed");
    assert_eq!(fs::read_to_string(world.file("a.txt")).unwrap(), "late\n");
}

#[test]
fn an_answer_that_names_another_ask_is_refused() {
    let world = World::new(&[]);
    let [one, other] =
        ["touch one", "touch other"].map(|command| shown(&world, "run", json!({ "command": command })));
    let path = format!("/v1/approvals/{}", text(&one["id"]));
    world
        .approver
        .post(&path, json!({ "approve": true, "digest": other["digest"] }))
        .fails(409, "another call");
    assert_eq!(
        world.approver.post(&path, json!({ "approve": true, "digest": one["digest"] })).ok()["state"],
        "approved"
    );
}

#[test]
fn the_risk_is_told_whichever_rule_asks() {
    let world = World::new(&[]);
    let run = |command: &str| ("run", json!({ "command": command }));
    for ((route, call), level, words) in [
        (run("touch a"), "low", "no risky effect"),
        (
            run("touch a; git push --force origin main"),
            "high",
            "Work may be lost: `git push --force origin main` rewrites",
        ),
        (run("eval \"$X\""), "medium", "cannot be known"),
        (run("touch \u{202e}a"), "medium", "control characters"),
        (("authorize", bash("touch a")), "medium", "no sandbox"),
        (("files/write", write(".husky/pre-commit", "x")), "high", "guards in every mode"),
    ] {
        let ask = shown(&world, route, call);
        assert!(ask["risk"]["level"] == level && ask["risk"]["reasons"].to_string().contains(words), "{ask}");
        assert!(!text(&ask["why_asked"]).contains("permissions.allow"), "{ask}");
    }

    let ask =
        shown(&world, "run", json!({ "command": format!("touch {SECRET}; npm publish --otp {SECRET}") }));
    let closed =
        world.approver.post(&format!("/v1/approvals/{}", text(&ask["id"])), json!({ "approve": false })).ok();
    assert!(ask["risk"].to_string().contains(SECRET) && !closed.to_string().contains(SECRET), "{closed}");
}
