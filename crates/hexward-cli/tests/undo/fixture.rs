//! A project in which scripts run unasked, as a user whom modes bind.

use std::process::Command;

use hexward_testkit::{Ran, json_lines};
use serde_json::Value;

pub const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");
pub const STORE: &str = "{H}/.local/state/hexward/undo";

hexward_testkit::scratch_type!(Project);

impl Project {
    /// `setup` runs unconfined.
    pub fn with(setup: &str) -> Self {
        let mut project = Self::new();
        let programs = std::path::Path::new(HEXWARD).parent().unwrap().display();
        project.0.set_var("PATH", format!("{programs}:/usr/local/bin:/usr/bin:/bin"));
        project.sh(&format!("set -e\n{setup}"));
        project
    }

    /// For root, that is a user in a namespace of its own.
    pub fn as_user(&self, program: &str) -> Command {
        let mut command = self.command("env");
        if rustix::process::geteuid().is_root() {
            command.args(["unshare", "--map-user=1000", "--map-group=1000"]);
        }
        command.arg(program);
        command
    }

    /// The script travels encoded, so that the sandbox meets it and not the rules.
    pub fn call(&self, options: &[&str], script: &str) -> Command {
        let unveil = "import os,sys;os.execvp('bash',['bash','-ec',bytes.fromhex(sys.argv[1]).decode()])";
        let mut command = self.as_user(HEXWARD);
        command.args(["run", "--mode", "accept_all"]).args(options);
        command.args(["--", "python3", "-c", unveil, &hex::encode(self.fill(script))]);
        command
    }

    pub fn attempt(&self, script: &str) -> Ran {
        Ran::of(&mut self.call(&["--session", "s"], script), "")
    }

    /// The script must succeed. Returns its standard error.
    #[track_caller]
    pub fn script(&self, script: &str) -> String {
        let ran = self.attempt(script);
        assert_eq!(ran.status, 0, "{ran:#?}");
        ran.stderr
    }

    pub fn undo(&self, args: &[&str]) -> Ran {
        Ran::of(self.as_user(HEXWARD).args(["undo", "--yes"]).args(args), "")
    }

    /// Newest first.
    pub fn calls(&self) -> Vec<Value> {
        json_lines(&self.run(&["changes", "--json"]).ok())
    }

    pub fn latest(&self) -> String {
        self.calls()[0]["call"].as_str().unwrap().into()
    }

    /// What the latest call did, as in "deleted a".
    pub fn listed(&self) -> Vec<String> {
        let name = |file: &Value| file["path"].as_str().unwrap().replace(&self.fill("{W}/"), "");
        let files = self.calls()[0]["files"].as_array().unwrap().clone();
        files.iter().map(|file| format!("{} {}", file["change"].as_str().unwrap(), name(file))).collect()
    }

    pub fn tree(&self) -> String {
        Ran::of(self.command("python3").args(["-c", include_str!("tree.py")]), "").ok()
    }

    #[track_caller]
    pub fn assert_tree(&self, expected: &str, what: &str) {
        let found = self.tree();
        let only_in = |one: &str, other: &str| -> Vec<String> {
            one.lines()
                .filter(|line| !other.lines().any(|known| known == *line))
                .take(8)
                .map(Into::into)
                .collect()
        };
        assert!(
            found == expected,
            "{what}\nmissing: {:#?}\nsurplus: {:#?}",
            only_in(expected, &found),
            only_in(&found, expected)
        );
    }
}

/// The script changes the tree, an undo brings it back, and an undo of that changes it again.
#[track_caller]
pub fn assert_reversible(setup: &str, script: &str) -> Project {
    let project = Project::with(setup);
    let before = project.tree();
    project.script(script);
    let after = project.tree();
    assert_ne!(before, after, "`{script}` changed nothing");
    for expected in [&before, &after, &before] {
        let said = project.undo(&[]).ok();
        project.assert_tree(expected, &format!("{script}\n{said}"));
    }
    project
}
