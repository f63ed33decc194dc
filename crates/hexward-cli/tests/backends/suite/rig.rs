//! A project with settings and secrets, and ways to run the probe in and out of one back end.

use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::sync::OnceLock;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use super::{Engine, Guest};

pub const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");
/// No redaction recognises this, so only a wall can keep it out of the output.
pub const CANARY: &str = "yellow bird";

pub struct Rig<E> {
    /// First, so that it stops before its folders go.
    pub engine: E,
    own_settings: Value,
    scratch: Scratch,
}

/// A repository that tracks its settings, denies `.env`, `vault/` and edits in `frozen/`, and has the probe.
pub fn project(guest: Guest) -> Scratch {
    let scratch = Scratch::new(HEXWARD);
    let denies = ["Read(.env)", "Read(vault/**)", "Edit(frozen/**)"];
    scratch.write_json(".claude/settings.json", &json!({"permissions": {"deny": denies}}));
    scratch.write(".gitignore", ".env\nvault\n/probe*\n");
    for file in ["README", ".claude/skills/a.md", "frozen/a", "nested/.claude/agents/a.md"] {
        scratch.write(file, "as it was\n");
    }
    for secret in [".env", "deep/er/.env", "vault/key", "{H}/.ssh/id_test", "{H}/diary.txt"] {
        scratch.write(secret, CANARY);
    }
    scratch.write("probe", probe(Guest::Host));
    if guest == Guest::Wasi {
        scratch.write("probe.wasm", probe(guest));
    }
    scratch.sh("chmod +x probe*; git add -A && git commit -qm start");
    scratch
}

fn probe(guest: Guest) -> &'static [u8] {
    static BUILT: [OnceLock<Vec<u8>>; 2] = [const { OnceLock::new() }; 2];
    let (slot, compiler) =
        if guest == Guest::Wasi { (1, "clang --target=wasm32-wasi") } else { (0, "cc -static") };
    BUILT[slot].get_or_init(|| {
        let scratch = Scratch::new(HEXWARD);
        scratch.write("probe.c", include_str!("probe.c"));
        scratch.sh(&format!("{compiler} -O1 -s -w -o probe probe.c"));
        std::fs::read(scratch.path("probe")).unwrap()
    })
}

/// Runs the probe with no sandbox.
pub fn unconfined(scratch: &Scratch, steps: &[&str]) -> Ran {
    Ran::of(scratch.command(scratch.path("probe")).arg(encoded(scratch, steps)), "")
}

fn encoded(scratch: &Scratch, steps: &[&str]) -> String {
    hex::encode(scratch.fill(&steps.join("\n")))
}

impl<E: Engine> Rig<E> {
    pub fn new() -> Self {
        let mut scratch = project(E::GUEST);
        let (engine, own_settings) = E::start(&mut scratch);
        let rig = Self { engine, own_settings, scratch };
        rig.configure(json!({}));
        rig
    }

    /// Makes the user's `sandbox` settings the engine's own and these.
    pub fn configure(&self, further: Value) {
        let mut sandbox = self.own_settings.clone();
        merge(&mut sandbox, further);
        self.user_settings(&json!({"sandbox": sandbox}));
    }

    /// `hexward run` on this back end, up to and with its `--`.
    pub fn runner(&self, options: &[&str]) -> Command {
        let mut command = self.command(self.engine.wrapper().unwrap_or(HEXWARD.as_ref()));
        command.args(self.engine.wrapper().map(|_| HEXWARD));
        command.args(["run", "--mode", "accept_all", "--backend", E::NAME]).args(options).arg("--");
        command
    }

    pub fn prober(&self, options: &[&str], steps: &[&str]) -> Command {
        let mut command = self.runner(options);
        command
            .arg(if E::GUEST == Guest::Wasi { "./probe.wasm" } else { "./probe" })
            .arg(encoded(self, steps));
        command
    }

    pub fn confined(&self, steps: &[&str]) -> Ran {
        Ran::of(&mut self.prober(&[], steps), "")
    }

    /// Runs a script from a file, where the rules do not read it.
    pub fn script(&self, options: &[&str], script: &str) -> Ran {
        self.write("probe.sh", self.fill(&format!("#!/bin/sh\n{script}")));
        self.sh("chmod +x probe.sh");
        Ran::of(self.runner(options).arg("./probe.sh"), "")
    }

    /// The contexts of the sandbox's records of this event.
    pub fn recorded(&self, event: &str) -> Vec<Value> {
        let records = self.records().into_iter().filter(|record| record["layer"] == "sandbox");
        records.map(|record| record["context"].clone()).filter(|context| context["event"] == event).collect()
    }
}

fn merge(into: &mut Value, further: Value) {
    match (into, further) {
        (Value::Object(into), Value::Object(further)) => {
            further.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, further) => *into = further,
    }
}

impl<E> Deref for Rig<E> {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl<E> DerefMut for Rig<E> {
    fn deref_mut(&mut self) -> &mut Scratch {
        &mut self.scratch
    }
}

/// What the probe said of a step: `ok` or an error.
#[track_caller]
pub fn outcome<'a>(ran: &'a Ran, scratch: &Scratch, step: &str) -> &'a str {
    let said =
        ran.stdout.split_once(&format!("{}: ", scratch.fill(step))).and_then(|(_, rest)| rest.lines().next());
    said.unwrap_or_else(|| panic!("the probe did not get to `{step}`: {ran:#?}"))
}

#[track_caller]
pub fn assert_all_work(ran: &Ran, scratch: &Scratch, steps: &[&str]) {
    for step in steps {
        assert_eq!(outcome(ran, scratch, step), "ok", "`{step}`: {ran:#?}");
    }
}
