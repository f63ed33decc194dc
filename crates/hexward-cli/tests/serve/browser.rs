//! The approvers' page in real Chromium. With `HEXWARD_SCREENSHOTS` set to a folder, it leaves pictures there.

use std::path::Path;
use std::{env, fs, thread};

use base64::Engine;
use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::approvals::raise;
use crate::fixture::{Client, Daemon, Site, World, bash, free_port, text};
use crate::runs;

struct Browser {
    session: Client,
    _driver: Daemon,
}

impl Browser {
    fn open(site: &Site, url: &str) -> Self {
        let port = free_port();
        let daemon = Daemon::start(
            site.command("chromedriver").arg(format!("--port={port}")),
            &site.root.join("driver.log"),
        );
        let driver = Client::new(&format!("http://127.0.0.1:{port}"), "");
        wait_until("the driver answers", || driver.try_send("GET", "/status", &[]).is_ok());
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1100,1250",
        ];
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": args } } } });
        let id = driver.post("/session", wanted).ok()["value"]["sessionId"].take();
        let session = Client::new(&format!("http://127.0.0.1:{port}/session/{}", text(&id)), "");
        session.post("/url", json!({ "url": url })).ok();
        Self { session, _driver: daemon }
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.session
            .post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .ok()["value"]
            .take()
    }

    fn wait_for(&self, words: &str) {
        wait_until(&format!("the page says {words}"), || {
            text(&self.evaluate("document.body.innerText")).contains(words)
        });
    }

    fn act(&self, selector: &str, action: &str, body: Value) {
        let mut found = Value::Null;
        wait_until(&format!("there is a {selector}"), || {
            found = self.evaluate(&format!("document.querySelector({})", json!(selector)));
            !found.is_null()
        });
        let element = found.as_object().unwrap().values().next().unwrap();
        self.session.post(&format!("/element/{}/{action}", text(element)), body).ok();
    }

    fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    fn sign_in(&self, token: &str) {
        self.act("#token", "value", json!({ "text": token }));
        self.click("#sign-in button");
    }

    fn screenshot(&self, name: &str) {
        if let Some(folder) = env::var_os("HEXWARD_SCREENSHOTS") {
            let picture = base64::engine::general_purpose::STANDARD
                .decode(text(&self.session.get("/screenshot").ok()["value"]));
            fs::write(Path::new(&folder).join(format!("{name}.png")), picture.unwrap()).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.session.try_send("DELETE", "", &[]);
    }
}

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn an_approver_answers_asks_and_sees_sessions_and_alerts() {
    let world = World::new(&[]);
    let browser = Browser::open(&world.site, &world.server.url);
    browser.sign_in("wrong");
    browser.wait_for("That token is wrong");
    browser.screenshot("sign-in");
    browser.sign_in(&world.agent.token);
    browser.wait_for("an agent's token");
    browser.sign_in(&world.approver.token);
    browser.wait_for("Nothing is waiting");

    let markup = "<img src=x onerror=\"document.title='taken'\">";
    thread::scope(|scope| {
        let asking = scope.spawn(|| world.agent.run("touch made && git status --short"));
        browser.wait_for("touch made");
        let second = raise(
            &world.agent,
            "/v1/authorize",
            bash(&format!("git push --force origin main # {markup}\u{202e}")),
        );
        browser.wait_for(&format!("{markup}\\u{{202e}}"));
        let counts = "['article', '.chain li', '.winner', 'main img'].map(what => document.querySelectorAll(what).length)";
        assert_eq!(
            (browser.evaluate(counts), browser.evaluate("document.title")),
            (json!([2, 14, 2, 0]), json!("(2) hexward"))
        );

        browser.act("article:last-child input", "value", json!({ "text": "Open a pull request" }));
        wait_until("the buttons are live", || {
            browser.evaluate("document.querySelector('button:disabled')").is_null()
        });
        browser.screenshot("asks");
        browser.click("article:last-child .no");
        browser.wait_for("approver: Open a pull request");
        assert_eq!(world.agent.get(&format!("/v1/approvals/{second}")).ok()["state"], "refused");
        assert!(!world.file("made").exists());
        browser.click("article .yes:enabled");
        assert_eq!(asking.join().unwrap()["stdout"], "?? made\n");
    });
    browser.wait_for("Nothing is waiting");
    browser.screenshot("answered");

    let (_, lines) = runs::start(&world.agent);
    browser.click("a[href='#sessions']");
    browser.wait_for("until test -e go");
    browser.screenshot("sessions");
    browser.click("#sessions-view button");
    assert_eq!(lines.last().unwrap()["exit_code"], 137);

    let session = world.admin.post("/v1/sessions", json!({ "mode": "accept_edits" })).ok();
    world
        .admin
        .post("/v1/files/write", json!({ "file_path": markup, "content": "", "session": session["id"] }))
        .ok();
    browser.click("a[href='#changes']");
    browser.wait_for(&format!("created {markup}"));
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    browser.screenshot("changes");

    world.agent.action("echo x >.git/hooks/pre-push");
    browser.click("a[href='#alerts']");
    browser.wait_for("met a built-in deny");
    browser.screenshot("alerts");

    raise(
        &world.agent,
        "/v1/files/write",
        json!({ "file_path": "notes.md", "content": "# Notes\n\nFirst line.\n" }),
    );
    browser.click("a[href='#asks']");
    let phone = json!({ "width": 390, "height": 1200, "deviceScaleFactor": 1, "mobile": false });
    let dark = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
    for (command, params) in
        [("Emulation.setDeviceMetricsOverride", phone), ("Emulation.setEmulatedMedia", dark)]
    {
        browser.session.post("/goog/cdp/execute", json!({ "cmd": command, "params": params })).ok();
    }
    browser.wait_for("First line.");
    browser.screenshot("phone");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    world.site.tenant(&["revoke", "acme", world.approver.id()]);
    browser.wait_for("was revoked");
    assert_eq!(
        browser.evaluate("[sessionStorage.length, document.body.textContent.includes('First line.')]"),
        json!([0, false])
    );
}
