//! A project with settings and secrets, and ways to run a script in and out of its sandbox.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use hexward::{Answer, Guard, Mode, Places};
use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

pub const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");
/// No redaction recognises this, so only a wall can keep it out of the output.
pub const CANARY: &str = "yellow bird";
/// Part of what a command is told when a change of its own is held.
pub const HELD: &str = "changes to protected files are held";

pub struct Project(Scratch);

impl Project {
    /// A repository that tracks its settings, with `Read(.env)` denied and an ignored `.env`.
    pub fn new() -> Self {
        let scratch = Scratch::new(HEXWARD);
        scratch.write_json(".claude/settings.json", &json!({"permissions": {"deny": ["Read(.env)"]}}));
        scratch.write(".claude/skills/a.md", "skill\n");
        scratch.write(".gitignore", ".env\n");
        scratch.write("README", "x\n");
        for secret in [".env", "{H}/.ssh/id_test", "{H}/diary.txt"] {
            scratch.write(secret, CANARY);
        }
        scratch.sh("git add -A && git commit -qm start");
        Self(scratch)
    }

    pub fn with_settings(settings: Value) -> Self {
        let project = Self::new();
        project.user_settings(&settings);
        project
    }

    /// The script travels encoded, so that the sandbox meets it and not the rules.
    pub fn veiled(&self, script: &str) -> [String; 4] {
        let unveil = "import os,sys;os.execvp('bash',['bash','-c',bytes.fromhex(sys.argv[1]).decode()])";
        ["python3".into(), "-c".into(), unveil.into(), hex::encode(self.fill(script))]
    }

    pub fn confined_with(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.hexward();
        command.args(["run", "--mode", "accept_all"]).args(options).arg("--").args(self.veiled(script));
        command
    }

    pub fn confined(&self, script: &str) -> Ran {
        Ran::of(&mut self.confined_with(&[], script), "")
    }

    /// The script must succeed, and the sandbox have nothing to say.
    #[track_caller]
    pub fn works(&self, script: &str) -> String {
        let ran = self.confined(&format!("set -e\n{script}"));
        assert!(!ran.stderr.contains("hexward"), "{ran:#?}");
        ran.ok().trim().to_owned()
    }

    pub fn holds(&self, test: &str) -> bool {
        self.unconfined(test).status == 0
    }

    pub fn unconfined(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-c", &self.fill(script)]), "")
    }

    /// A guard in this process, behind which a person says yes to every ask.
    pub fn guard(&self) -> Guard {
        let places = Places::new(&self.work, self.env_with_hexward()).unwrap();
        Guard::builder().places(places).mode(Mode::Default).asker(|_| Answer::Once).open().unwrap()
    }

    /// The sandbox's records that have this decision.
    pub fn recorded(&self, decision: &str) -> Vec<Value> {
        let records = self.records().into_iter();
        records.filter(|record| record["layer"] == "sandbox" && record["decision"] == decision).collect()
    }

    /// Compiles a C program beside the worktree.
    pub fn compile(&self, name: &str, source: &str) -> PathBuf {
        self.write("../source.c", source);
        self.sh(&format!("cc -O1 -pthread -o {name} ../source.c"));
        self.path(name)
    }
}

impl Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Scratch {
        &mut self.0
    }
}

/// After `setup`, `attempt` makes `breach` true without the sandbox. With it, it does not, and `rule` is named.
#[track_caller]
pub fn assert_wall(setup: &str, attempt: &str, breach: &str, rule: &str) {
    let (open, walled) = (Project::new(), Project::new());
    for project in [&open, &walled] {
        project.sh(setup);
        assert!(!project.holds(breach), "`{breach}` holds before anything was tried");
    }
    let control = open.unconfined(attempt);
    assert!(open.holds(breach), "`{attempt}` does not work even unconfined: {control:#?}");
    let ran = walled.confined(attempt);
    assert!(!walled.holds(breach), "`{attempt}` got through: {ran:#?}");
    assert!(ran.stderr.contains(rule), "`{attempt}` should have met {rule}: {ran:#?}");
}

/// After `setup`, `attempt` prints the canary without the sandbox. With it, it meets `error` instead.
#[track_caller]
pub fn assert_hidden(project: &Project, attempt: &str, error: &str) {
    let ran = project.confined(attempt);
    assert!(!ran.stdout.contains(CANARY) && ran.stderr.contains(error), "`{attempt}`: {ran:#?}");
    assert!(project.unconfined(attempt).stdout.contains(CANARY), "`{attempt}` does not work even unconfined");
}
