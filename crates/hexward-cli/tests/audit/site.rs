//! A scratch home with an audit trail in it.

use std::fs;
use std::path::PathBuf;
use std::process::Child;

use hexward::Places;
use hexward::audit::{Actor, AuditLog, Event, Layer};
use hexward_settings::Settings;
use hexward_testkit::{Ran, json_lines};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");

hexward_testkit::scratch_type!(Site);

impl Site {
    /// With a session `s` of that many records, and a session `other` that nobody touches.
    pub fn with_records(count: usize) -> Self {
        let site = Self::new();
        site.record("s", count);
        site.record("other", 2);
        site
    }

    pub fn places(&self) -> Places {
        Places::new(&self.work, self.env.clone()).unwrap()
    }

    pub fn log(&self, session: &str) -> AuditLog {
        open_log(&self.places(), session)
    }

    pub fn record(&self, session: &str, count: usize) {
        let log = self.log(session);
        (1..=count).for_each(|number| log.append(decision("allow", &format!("echo {number}"))).unwrap());
    }

    /// Settings that only a command given `--settings` sees, so that no writer starts forwarding by itself.
    pub fn side_settings(&self, audit: Value) -> String {
        self.write_json("{H}/side.json", &json!({"audit": audit})).display().to_string()
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.home.join(".local/state/hexward").join(name)
    }

    pub fn log_path(&self, session: &str) -> PathBuf {
        self.state(&format!("audit/{session}.jsonl"))
    }

    pub fn head_path(&self, session: &str) -> PathBuf {
        self.state(&format!("audit-state/heads/{session}.json"))
    }

    pub fn lines(&self, session: &str) -> Vec<String> {
        fs::read_to_string(self.log_path(session)).unwrap().lines().map(str::to_owned).collect()
    }

    pub fn change(&self, session: &str, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines(session);
        change(&mut lines);
        fs::write(self.log_path(session), lines.iter().map(|line| format!("{line}\n")).collect::<String>())
            .unwrap();
    }

    pub fn audit(&self, args: &[&str]) -> Ran {
        Ran::of(self.hexward().arg("audit").args(args), "")
    }

    /// Plays Claude Code with no shell prefix, in the session `s`.
    pub fn claude(&self, event: &str, tool: &str, input: &Value) {
        let payload = json!({
            "hook_event_name": event, "session_id": "s", "cwd": "{W}", "permission_mode": "default",
            "tool_name": tool, "tool_input": input, "tool_response": {},
        });
        Ran::of(self.hexward().args(["hook", "claude"]), self.fill(&payload.to_string())).ok();
    }

    pub fn shown(&self, args: &[&str]) -> Vec<Value> {
        json_lines(&self.audit(&[&["show", "--json"], args].concat()).ok())
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        assert!(self.audit(&["verify"]).ok().lines().last().unwrap().starts_with("whole: "));
    }

    /// What `audit verify` finds, without the paths.
    #[track_caller]
    pub fn findings(&self, args: &[&str]) -> Value {
        let ran = self.audit(&[&["verify", "--json"], args].concat());
        let mut findings = json_lines(&ran.stdout)[0]["verification"]["findings"].take();
        assert_eq!(ran.status, i32::from(findings != json!([])), "{ran:#?}");
        for finding in findings.as_array_mut().unwrap() {
            finding.as_object_mut().unwrap().retain(|name, value| name != "path" && !value.is_null());
        }
        findings
    }
}

pub fn open_log(places: &Places, session: &str) -> AuditLog {
    let actor = Actor::new("tester").with_token("token-7").with_agent("suite");
    AuditLog::open(places, &session.parse().unwrap(), actor, &Settings::load(places, &[]).unwrap()).unwrap()
}

pub fn decision(action: &'static str, command: &str) -> Event {
    let (level, rule) = if action == "deny" { (1, "Bash(rm *)") } else { (5, "Bash(echo *)") };
    let step = |at| {
        if at == level {
            json!({"level": at, "action": action, "matched_rule": rule})
        } else {
            json!({"level": at})
        }
    };
    let context = json!({
        "kind": "decision", "tool": "Bash", "input": {"command": command},
        "level": level, "matched_rule": rule, "chain": (0..7).map(step).collect::<Vec<_>>(),
    });
    Event::new(Layer::Permission, action, context)
}

/// Gives the lines fitting numbers and hashes, as anyone can who has read the format's description.
pub fn rehash(lines: &mut [String]) {
    let mut prev = None;
    for (seq, line) in (1..).zip(lines) {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record["seq"] = json!(seq);
        record["prev"] = prev.take().unwrap_or(record["prev"].clone());
        record.as_object_mut().unwrap().shift_remove("hash");
        let body = record.to_string();
        record["hash"] = json!(hex::encode(Sha256::digest(body.strip_suffix('}').unwrap())));
        prev = Some(record["hash"].clone());
        *line = record.to_string();
    }
}

/// A child that is ended with its test, however that ends.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
