//! What the log and its report say of calls that came through the service.

use std::os::unix::fs::symlink;
use std::{fs, thread};

use hexward_testkit::Ran;
use serde_json::{Value, json};

use crate::approvals::raise;
use crate::browser::TWISTED;
use crate::browser::chromium::Browser;
use crate::fixture::{World, text, with};

/// `hexward audit …` on the tenant's log.
fn audit(world: &World, args: &[&str]) -> String {
    let state = world.site.path("{H}/.local/state/hexward/service/state/acme");
    Ran::of(world.site.hexward().env("XDG_STATE_HOME", state).arg("audit").args(args), "").ok()
}

/// Two calls are allowed, three approved, one refused, one left waiting and one denied. One read is blocked.
fn working_day() -> World {
    let world = World::new(&[]);
    world.admin.post("/v1/rules", json!({ "action": "deny", "pattern": "Read(private/**)" })).ok();
    fs::create_dir(world.file("private")).unwrap();
    fs::write(world.file("private/plans"), "quince").unwrap();
    fs::write(world.file("peek.sh"), "cat private/plans").unwrap();
    for command in ["echo hello", "sh peek.sh", "cat private/plans"] {
        world.agent.run(command);
    }
    for answerer in [&world.approver, &world.admin] {
        thread::scope(|scope| {
            let running = scope.spawn(|| world.agent.run("touch twice"));
            answerer.approve(&world.approver.next_ask());
            running.join().unwrap();
        });
    }
    // It comes back three times, and is decided each time.
    let call = json!({ "command": TWISTED.replace('>', ""), "wait": false });
    let id = raise(&world.agent, "/v1/run", call.clone());
    let call = with(call, "approval", id.as_str());
    (0..2).for_each(|_| drop(world.agent.post("/v1/run", call.clone()).fails(202, "being asked")));
    world.approver.approve(&format!("/v1/approvals/{id}"));
    world.agent.post("/v1/run", call).ok();

    let id = raise(&world.agent, "/v1/run", json!({ "command": "touch unwanted" }));
    world
        .approver
        .post(&format!("/v1/approvals/{id}"), json!({ "approve": false, "comment": "not today" }))
        .ok();
    raise(&world.agent, "/v1/run", json!({ "command": "touch forgotten" }));
    world
}

#[test]
fn the_report_counts_each_call_once_and_names_who_answered() {
    let world = working_day();
    let report = audit(&world, &["report"]);
    for (group, rows) in
        [("allowed", 2), ("approved", 3), ("refused", 1), ("unanswered", 1), ("denied", 1), ("blocked", 1)]
    {
        assert_eq!(report.matches(&format!("class=\"record is-{group} ")).count(), rows, "{group}");
    }
    for words in [
        "<b>8</b><span>calls",
        "<b>5</b><span>asked",
        "<b>1</b><span>blocked",
        "refused by approver: not today",
    ] {
        assert!(report.contains(words), "{words}");
    }
    // The answers themselves are outside this filter.
    let asks = audit(&world, &["report", "--decision", "ask"]);
    let named = |who: &str| asks.matches(&format!("\"grounds\">approved by {who}<")).count();
    assert_eq!((named("approver"), named("admin")), (2, 1));
    assert!(audit(&world, &["show", "--all"]).contains("[by admin]"));
}

#[test]
fn a_blocked_read_is_recorded_and_tells_nothing_of_what_a_neighbour_has() {
    let world = World::new(&[]);
    world.site.add("globex", &[]);
    let theirs = world.site.worktree("globex");
    fs::write(theirs.join("there"), "quince").unwrap();
    symlink("there", theirs.join("link")).unwrap();
    symlink(theirs.join("link"), world.file("own-link.txt")).unwrap();
    let names = ["there", "missing", "link"].map(|name| theirs.join(name).display().to_string());
    fs::write(world.file("peek.sh"), format!("cat {} own-link.txt own-missing.txt", names.join(" ")))
        .unwrap();
    assert_eq!(world.site.sh(&format!("cat {}", world.file("own-link.txt").display())).trim(), "quince");

    let ran = world.agent.run("sh peek.sh");
    assert!(ran["stdout"] == "" && text(&ran["stderr"]).contains("the sandbox refused reading"), "{ran}");
    let records = world.approver.records();
    let refusals =
        records.iter().filter(|record| record["layer"] == "sandbox" && record["decision"] == "deny");
    let paths: Vec<&Value> = refusals.map(|record| &record["context"]["path"]).collect();
    assert_eq!(json!(paths), json!([names[0], names[1], names[2], world.file("own-link.txt")]));
}

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn in_chromium_each_count_picks_as_many_rows_and_no_command_is_reordered() {
    let world = working_day();
    let file = world.site.write("report.html", audit(&world, &["report"]));
    let browser = Browser::open(&world.site, &format!("file://{}", file.display()));
    browser.screenshot("report");
    for pointer in ["mouse", "touch"] {
        if pointer == "touch" {
            browser.become_phone();
        }
        assert_eq!(browser.count("nav label"), 11);
        for place in 1..=11 {
            let label = format!("nav label:nth-child({place})");
            browser.press(pointer, &label);
            browser.wait_for_element(&format!("{label}:has(:checked)"));
            assert_eq!(
                browser.count(".record").to_string(),
                browser.text_of(&format!("{label} b")),
                "{label}"
            );
        }
        browser.evaluate("$$('details').forEach(row => row.open = true)");
        browser.wait_in(".is-approved summary code", "\\u{202e}txt.sh\\u{200b}");
        assert!(
            browser.is_in_order(".is-approved :is(summary code, dd.code)") && browser.fits(),
            "{pointer}"
        );
        browser.evaluate("$$('details').forEach(row => row.open = false)");
    }
    let cut =
        "$$('summary code, summary .grounds').filter(node => node.scrollWidth > node.clientWidth).length";
    assert_eq!(browser.evaluate(cut), 0);
    browser.screenshot("report-phone");
}
