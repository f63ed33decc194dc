//! Real Chromium, through WebDriver. With `HEXWARD_SCREENSHOTS` set to a folder, the tests leave pictures there.

use std::path::Path;
use std::{env, fs};

use base64::Engine;
use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::fixture::{Client, Daemon, Site, free_port, text};

pub const ENTER: &str = "\u{e007}";

/// Whether each character on a line of the element stands to the right of the one before it.
const IN_ORDER: &str = "(node => {
    const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), range = new Range(), boxes = [];
    while (walker.nextNode()) for (let at = 0; at < walker.currentNode.length; at++) {
        range.setStart(walker.currentNode, at);
        range.setEnd(walker.currentNode, at + 1);
        boxes.push(range.getBoundingClientRect());
    }
    return boxes.length > 1 && boxes.slice(1).every((box, at) => box.left >= boxes[at].left || box.top >= boxes[at].bottom - 2);
})";

pub struct Browser {
    session: Client,
    _driver: Daemon,
}

/// A place in the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point(pub f64, pub f64);

impl Browser {
    pub fn open(site: &Site, url: &str) -> Self {
        let port = free_port();
        let daemon = Daemon::start(
            site.command("chromedriver").arg(format!("--port={port}")),
            &site.root.join(format!("driver-{port}.log")),
        );
        let driver = Client::new(&format!("http://127.0.0.1:{port}"), "");
        wait_until("the driver answers", || driver.try_send("GET", "/status", &[]).is_ok());
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
            "--window-size=1280,950",
        ];
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": args } } } });
        let id = driver.post("/session", wanted).ok()["value"]["sessionId"].take();
        let session = Client::new(&format!("http://127.0.0.1:{port}/session/{}", text(&id)), "");
        let browser = Self { session, _driver: daemon };
        browser.go(url);
        browser
    }

    pub fn go(&self, url: &str) {
        self.session.post("/url", json!({ "url": url })).ok();
    }

    pub fn devtools(&self, command: &str, params: Value) {
        self.session.post("/goog/cdp/execute", json!({ "cmd": command, "params": params })).ok();
    }

    /// A small touch screen, in the dark.
    pub fn become_phone(&self) {
        let screen = json!({ "width": 360, "height": 720, "deviceScaleFactor": 1, "mobile": true });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.devtools("Emulation.setTouchEmulationEnabled", json!({ "enabled": true }));
        let dark = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
        self.devtools("Emulation.setEmulatedMedia", dark);
    }

    /// In the expression, `$` finds an element, `$$` all, and `arg` is the argument.
    pub fn evaluate_with(&self, expression: &str, argument: Value) -> Value {
        let script = format!(
            "const $ = what => document.querySelector(what), $$ = what => [...document.querySelectorAll(what)], \
             [arg] = arguments; return {expression}"
        );
        self.session.post("/execute/sync", json!({ "script": script, "args": [argument] })).ok()["value"]
            .take()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.evaluate_with(expression, Value::Null)
    }

    pub fn count(&self, selector: &str) -> u64 {
        let visible = "$$(arg).filter(node => node.checkVisibility({ visibilityProperty: true })).length";
        self.evaluate_with(visible, json!(selector)).as_u64().unwrap()
    }

    /// What the elements say, each on a line.
    pub fn text_of(&self, selector: &str) -> String {
        let words = "$$(arg).map(node => node.innerText.replace(/\\s+/g, ' ').trim()).join('\\n')";
        text(&self.evaluate_with(words, json!(selector))).to_owned()
    }

    #[track_caller]
    pub fn wait_in(&self, selector: &str, words: &str) {
        wait_until(&format!("{selector} says {words}"), || self.text_of(selector).contains(words));
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        self.wait_in("body", words);
    }

    /// Waits until the element can be seen and used.
    #[track_caller]
    pub fn wait_for_element(&self, selector: &str) {
        wait_until(&format!("there is a {selector}"), || {
            self.count(&format!("{selector}:not([aria-disabled=true])")) > 0
        });
    }

    pub fn centre_of(&self, selector: &str) -> Point {
        let centre =
            "(box => [box.x + box.width / 2, box.y + box.height / 2])($(arg).getBoundingClientRect())";
        let found = self.evaluate_with(centre, json!(selector));
        Point(found[0].as_f64().unwrap(), found[1].as_f64().unwrap())
    }

    /// Whether the element is in the window, with nothing over it.
    pub fn is_in_sight(&self, selector: &str) -> bool {
        let Point(x, y) = self.centre_of(selector);
        self.evaluate_with(&format!("$(arg).contains(document.elementFromPoint({x}, {y}))"), json!(selector))
            == true
    }

    pub fn is_in_order(&self, selector: &str) -> bool {
        self.evaluate_with(&format!("$$(arg).length > 0 && $$(arg).every({IN_ORDER})"), json!(selector))
            == true
    }

    /// Whether nothing needs scrolling sideways.
    pub fn fits(&self) -> bool {
        let wide = "[document.documentElement, ...$$('main, .scroller')].some(node => node.scrollWidth > node.clientWidth)";
        self.evaluate(&format!("!{wide} && innerWidth <= outerWidth")) == true
    }

    /// Presses whatever is there by now, with the `mouse` or by `touch`.
    pub fn press_at(&self, pointer: &str, Point(x, y): Point) {
        let steps = json!([
            { "type": "pointerMove", "x": x as i64, "y": y as i64, "duration": 0 },
            { "type": "pointerDown", "button": 0 },
            { "type": "pointerUp", "button": 0 },
        ]);
        self.perform(json!({ "type": "pointer", "id": pointer, "parameters": { "pointerType": pointer }, "actions": steps }));
    }

    #[track_caller]
    pub fn press(&self, pointer: &str, selector: &str) {
        self.wait_for_element(selector);
        self.evaluate_with("$(arg).scrollIntoView({ block: 'nearest' })", json!(selector));
        self.press_at(pointer, self.centre_of(selector));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.press("mouse", selector);
    }

    /// To whatever has the focus.
    pub fn keys(&self, keys: &str) {
        let steps = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|step| json!({ "type": step, "value": key })));
        self.perform(json!({ "type": "key", "id": "keys", "actions": steps.collect::<Vec<_>>() }));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, words: &str) {
        self.click(selector);
        self.devtools("Input.insertText", json!({ "text": words }));
    }

    pub fn screenshot(&self, name: &str) {
        if let Some(folder) = env::var_os("HEXWARD_SCREENSHOTS") {
            let picture = base64::engine::general_purpose::STANDARD
                .decode(text(&self.session.get("/screenshot").ok()["value"]));
            fs::write(Path::new(&folder).join(format!("{name}.png")), picture.unwrap()).unwrap();
        }
    }

    fn perform(&self, source: Value) {
        self.session.post("/actions", json!({ "actions": [source] })).ok();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let read = json!({ "script": "return document.body.innerText", "args": [] }).to_string();
        if std::thread::panicking()
            && let Ok(said) = self.session.try_send("POST", "/execute/sync", read.as_bytes())
        {
            eprintln!("the page said:\n{}", said.body["value"].as_str().unwrap_or_default());
        }
        let _ = self.session.try_send("DELETE", "", &[]);
    }
}
