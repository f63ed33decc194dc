//! The approvers' page in real Chromium.

pub mod chromium;

use std::{fs, thread};

use hexward_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use self::chromium::{Browser, ENTER};
use crate::approvals::raise;
use crate::fixture::{Site, World, bash, free_port};
use crate::runs;

const APPROVE: &str = "[data-slot=approve]";
const REFUSE: &str = "[data-slot=refuse]";
const STATUS: &str = "[data-slot=status]";
const MARKUP: &str = "<img src=x onerror=\"document.title='taken'\">";
/// Hebrew and Arabic words, which a browser would swap, and marks that reverse or hide.
pub const TWISTED: &str = "touch \u{5d0}\u{5d1} 12 > \u{627}\u{628}/3 \u{202e}txt.sh\u{200b}";

/// Notes what the browser moves without the person's doing, other than words within their fixed box.
const WATCH_FOR_SHIFTS: &str = "(window.shifts = [], new PerformanceObserver(seen => {
    const moved = seen.getEntries().filter(shift => !shift.hadRecentInput).flatMap(shift => shift.sources);
    const boxes = '.state, .clock, .status, .count, .about';
    shifts.push(...moved.filter(({ node }) => node?.closest?.(boxes) === null).map(({ node }) => node.outerHTML));
}).observe({ type: 'layout-shift' }))";

fn sign_in(browser: &Browser, token: &str) {
    browser.type_in("#token", token);
    browser.keys(ENTER);
}

fn signed_in(world: &World) -> Browser {
    let browser = Browser::open(&world.site, &world.server.url);
    sign_in(&browser, &world.approver.token);
    browser.wait_in("#who", "approver · acme");
    browser
}

fn ask(world: &World, command: &str) -> String {
    raise(&world.agent, "/v1/run", json!({ "command": command }))
}

fn row(id: &str) -> String {
    format!("[data-id='{id}'] button")
}

fn state(world: &World, id: &str) -> Value {
    world.approver.get(&format!("/v1/approvals/{id}")).ok()["state"].take()
}

fn approved(world: &World) -> Vec<Value> {
    let asks = world.approver.list("approvals").into_iter();
    asks.filter(|ask| ask["state"] == "approved").map(|ask| ask["id"].clone()).collect()
}

/// Twenty asks arrive and are seen waiting. Those and `doomed` then expire.
fn churn(world: &World, browser: &Browser, doomed: &str) {
    let passing: Vec<String> = (0..20).map(|number| ask(world, &format!("touch passing-{number}"))).collect();
    wait_until("all are listed", || browser.evaluate("$$('#queue li').length") == 22);
    passing.iter().map(String::as_str).chain([doomed]).for_each(|id| expire(world, id));
    wait_until("all have expired", || browser.evaluate("$$('#queue .ended').length") == 21);
}

/// Moves a stored object's time to the past, so that no test races a clock.
fn backdate(world: &World, object: &str, field: &str) {
    let file = world.site.path(&format!("{{H}}/.local/state/hexward/service/objects/acme/{object}.json"));
    let mut stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    stored["object"][field] = "2020-01-01T00:00:00.000Z".into();
    fs::rename(world.site.write_json("draft", &stored), file).unwrap();
}

fn expire(world: &World, id: &str) {
    backdate(world, &format!("approvals/{id}"), "expires_at");
}

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn nothing_moves_under_a_pointer_a_finger_or_the_focus_while_asks_come_and_go() {
    let site = Site::new();
    let browser = Browser::open(&site, "about:blank");
    for device in ["mouse", "keyboard", "touch"] {
        let world = World::new(&[]);
        if device == "touch" {
            browser.become_phone();
        }
        let [earlier, target] = ["touch earlier", "touch target"].map(|command| ask(&world, command));
        browser.go(&world.server.url);
        sign_in(&browser, &world.approver.token);
        browser.wait_for("2 waiting");
        match device {
            "keyboard" => browser.keys("j"),
            pointer => browser.press(pointer, &row(&target)),
        }
        browser.wait_in(".ask pre", "touch target");
        browser.wait_for_element(APPROVE);
        if device == "keyboard" {
            browser.keys("a");
        }
        let aim = [APPROVE, &row(&target)].map(|selector| browser.centre_of(selector));
        browser.evaluate(WATCH_FOR_SHIFTS);

        churn(&world, &browser, &earlier);
        browser.screenshot(&format!("churn-{device}"));
        assert_eq!([APPROVE, &row(&target)].map(|selector| browser.centre_of(selector)), aim, "{device}");
        assert_eq!(browser.evaluate("shifts"), json!([]), "{device}");
        match device {
            "keyboard" => browser.keys(ENTER),
            pointer => browser.press_at(pointer, aim[0]),
        }
        browser.wait_in(STATUS, "Approved by approver");
        assert_eq!(approved(&world), [json!(target)], "{device}");

        // The ask that is aimed at expires, and another waits. No press goes to that one.
        let [doomed, other] = ["touch doomed", "touch other"].map(|command| ask(&world, command));
        wait_until("both are listed", || browser.evaluate("$$('#queue li').length") == 24);
        browser.click("[data-slot=next]");
        browser.wait_in(".ask pre", "touch doomed");
        browser.wait_for_element(APPROVE);
        browser.keys("a");
        expire(&world, &doomed);
        browser.wait_in(STATUS, "Expired without an answer");
        assert_eq!(browser.centre_of(APPROVE), aim[0]);
        match device {
            "keyboard" => browser.keys(ENTER),
            pointer => browser.press_at(pointer, aim[0]),
        }
        browser.screenshot(&format!("expired-{device}"));
        assert!(browser.fits() && browser.text_of(".ask.ended pre") == "touch doomed");
        browser.keys("x");
        wait_until("only the other is left", || browser.evaluate("$$('#queue li').length") == 1);
        assert_eq!((state(&world, &other), approved(&world).len()), (json!("waiting"), 1));
    }
}

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn an_approver_judges_commands_and_diffs_by_keyboard() {
    let world = World::new(&[]);
    let browser = Browser::open(&world.site, &world.server.url);
    sign_in(&browser, "wrong");
    browser.wait_in("#sign-in", "That token is wrong");
    browser.screenshot("sign-in");
    sign_in(&browser, &world.agent.token);
    browser.wait_in("#sign-in", "an agent's token");
    sign_in(&browser, &world.approver.token);
    browser.wait_for("Nothing is waiting");

    let push =
        raise(&world.agent, "/v1/authorize", bash(&format!("git push --force origin main # {MARKUP}")));
    browser.wait_in(".ask pre", MARKUP);
    browser.wait_in(".risk", "High risk Work may be lost: git push --force origin main rewrites history.");
    browser.wait_in(".risk", "Why you are asked: No rule allows this call");
    assert_eq!((browser.count("main img"), browser.evaluate("document.title")), (0, json!("(1) hexward")));
    browser.wait_for_element(REFUSE);
    browser.screenshot("command");
    // In the field, these letters are no shortcuts, and Enter answers nothing.
    browser.keys(&format!("cjust ask{ENTER}"));
    assert_eq!(state(&world, &push), "waiting");
    browser.keys(&format!("r{ENTER}"));
    browser.wait_in(STATUS, "Refused by approver: just ask");

    ask(&world, TWISTED);
    browser.wait_for("1 waiting");
    browser.keys("n");
    browser.wait_in(".ask pre", "\\u{202e}txt.sh\\u{200b}");
    assert!(browser.is_in_order(".ask pre, #queue code") && browser.count(".ask pre bdo") == 2);
    browser.screenshot("twisted");

    fs::write(world.file("notes.md"), "one\ntwo\nthree\n").unwrap();
    let edit = json!({ "file_path": "notes.md", "old_string": "two", "new_string": MARKUP });
    thread::scope(|scope| {
        let editing = scope.spawn(|| world.agent.post("/v1/files/edit", edit.clone()));
        browser.wait_for("2 waiting");
        browser.keys("n");
        browser.wait_in(".diff ins code", MARKUP);
        assert_eq!(browser.text_of(".diff span.line code, .diff del code"), "one\ntwo\nthree");
        browser.wait_for_element(APPROVE);
        browser.screenshot("diff");
        fs::write(world.file("notes.md"), "zero\ntwo\n").unwrap();
        browser.keys(&format!("a{ENTER}"));
        browser.wait_in(STATUS, "Your answer was not taken. Withdrawn because its file has changed");
        editing.join().unwrap().fails(403, "its file has changed");
    });

    // The tail of a long command cannot be approved unseen.
    let long = ask(&world, &format!("touch head{}touch tail", "\n".repeat(150)));
    browser.wait_for("2 waiting");
    browser.keys("n");
    browser.wait_in(STATUS, "Scroll to the end");
    browser.wait_for_element(REFUSE);
    browser.press_at("mouse", browser.centre_of(APPROVE));
    assert_eq!(browser.count(&format!("{APPROVE}[aria-disabled=true]")), 1);
    wait_until("the end was seen", || {
        browser.keys("a");
        browser.evaluate("document.activeElement.dataset.slot") == "approve"
    });
    assert_eq!(state(&world, &long), "waiting");
    browser.keys(ENTER);
    browser.wait_in(STATUS, "Approved");

    browser.keys("?");
    browser.wait_in("dialog[open]", "Open the next ask");
    browser.click("#close-keys");
    world.site.tenant(&["revoke", "acme", world.approver.id()]);
    browser.wait_in("#sign-in", "was revoked");
    let left = "[sessionStorage.length, /touch|notes/.test($('main').textContent)]";
    assert_eq!(browser.evaluate(left), json!([0, false]));
}

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn on_a_phone_errors_appear_beside_the_buttons() {
    let mut world = World::new(&[]);
    let browser = Browser::open(&world.site, &world.server.url);
    browser.become_phone();
    sign_in(&browser, &world.admin.token);
    let content = format!("{}\n", "wide ".repeat(40)).repeat(30);
    let own = raise(&world.admin, "/v1/files/write", json!({ "file_path": "notes.md", "content": content }));
    browser.press("touch", &row(&own));
    browser.wait_in(".diff", "New file");
    browser.evaluate("$('.body').scrollTo(0, 1e6)");
    browser.wait_for_element(APPROVE);
    let aim = browser.centre_of(APPROVE);
    browser.press_at("touch", aim);
    browser.wait_in(STATUS, "Your answer was not taken: a token cannot answer its own ask");
    browser.screenshot("phone-error");
    assert!(browser.is_in_sight(STATUS) && browser.is_in_sight(APPROVE) && browser.fits());
    assert_eq!(browser.centre_of(APPROVE), aim);
    let small =
        "$$('button, input, nav a').filter(node => node.checkVisibility() && node.offsetHeight < 44).length";
    assert_eq!(browser.evaluate(small), 0);

    browser.press("touch", "[data-slot=back]");
    browser.wait_for_element(&row(&own));
    let place = browser.centre_of(&row(&own));
    world.server.daemon.signal(Signal::KILL);
    world.server.daemon.wait();
    browser.wait_in("#trouble", "This page is out of date: the service does not answer");
    browser.screenshot("phone-offline");
    assert_eq!(browser.centre_of(&row(&own)), place);
}

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn the_history_says_what_ran_how_it_ended_and_who_answered_also_after_a_restart() {
    let address = format!("127.0.0.1:{}", free_port());
    let site = Site::new();
    let mut world = World::on(site, &[], &["--listen", &address]);
    let browser = signed_in(&world);
    thread::scope(|scope| {
        let running = scope.spawn(|| world.agent.run("touch made; exit 3"));
        world.approver.approve(&world.approver.next_ask());
        running.join().unwrap();
    });
    let refused = ask(&world, TWISTED);
    world
        .approver
        .post(&format!("/v1/approvals/{refused}"), json!({ "approve": false, "comment": "no" }))
        .ok();
    let (_, lines) = runs::start(&world.agent);
    browser.keys("2");
    browser.wait_in("#history-view", "Running echo first");
    browser.wait_in("#history-view", "Exit 3 touch made; exit 3 approved by approver");
    browser.wait_in("#history-view", "by approver: no");
    assert!(browser.count("#history-view li") == 3 && browser.is_in_order("#history-view summary > code"));

    // A new row waits behind its button, so Kill stays under the pointer.
    let aim = browser.centre_of(".kill");
    world.agent.run("echo later");
    browser.wait_for("Show 1 new");
    browser.screenshot("history");
    browser.press_at("mouse", aim);
    browser.wait_in(".kill", "Sure?");
    browser.press_at("mouse", aim);
    assert_eq!(lines.last().unwrap()["exit_code"], 137);
    browser.wait_in("#history-view", "killed by approver");
    assert_eq!(browser.count(".kill"), 0);

    let session = world.admin.post("/v1/sessions", json!({ "mode": "accept_edits" })).ok();
    let write = json!({ "file_path": MARKUP, "content": "", "session": session["id"] });
    world.admin.post("/v1/files/write", write).ok();
    world.agent.action("echo x >.git/hooks/pre-push");
    for (key, words) in
        [("3", "mode accept_edits"), ("4", &format!("created {MARKUP}")), ("5", "met a built-in deny")]
    {
        browser.keys(key);
        browser.wait_for(words);
        assert_eq!(browser.count("main img"), 0);
    }

    let (lost, _lines) = runs::start(&world.agent);
    world.server.daemon.signal(Signal::KILL);
    world.server.daemon.wait();
    backdate(&world, lost.trim_start_matches("/v1/"), "seen_at");
    browser.wait_in("#trouble", "out of date");
    world.server = world.site.serve(&["--listen", &address]);
    browser.become_phone();
    browser.press("touch", "a[href='#history']");
    for words in [
        "Exit 0",
        "the service stopped while it ran",
        "killed by approver",
        "approved by approver",
        "by approver: no",
    ] {
        browser.wait_in("#history-view", words);
    }
    browser.screenshot("history-phone");
    assert!(browser.fits() && browser.count("#trouble.shown") == 0);
}
