//! Scratch homes and worktrees for hexward's tests and benchmarks.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![allow(clippy::expect_used, clippy::panic, reason = "a fixture that cannot be set up fails its test")]

pub mod manual;

pub mod timing;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

/// Where `scripts/setup` installs the programs of the suites that need more than a compiler.
pub fn tools_dir() -> PathBuf {
    env::var_os("HEXWARD_TOOLS").map_or_else(|| "/var/tmp/hexward-tools".into(), PathBuf::from)
}

/// Waits until `holds` is true, and fails the test if a minute passes first.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Ran {
    /// Its exit status, or 128 and the signal that ended it.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Ran {
    /// Runs the command to its end, with `stdin` as its input.
    pub fn of(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let (mut input, stdin) = (child.stdin.take().expect("stdin is piped"), stdin.as_ref());
        let output = thread::scope(|scope| {
            // A program may end without reading its input.
            scope.spawn(move || drop(input.write_all(stdin)));
            child.wait_with_output().expect("the program can be waited for")
        });
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
        Self { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }
}

/// A fresh git repository beside a fresh home folder, with a clean environment. Both go when it is dropped.
pub struct Scratch {
    /// The folder that holds the two.
    pub root: PathBuf,
    /// The worktree, `{W}`.
    pub work: PathBuf,
    /// The home folder, `{H}`.
    pub home: PathBuf,
    /// The whole environment of the programs that are run here.
    pub env: BTreeMap<OsString, OsString>,
    program: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    /// `program` is the hexward under test: `env!("CARGO_BIN_EXE_hexward")`. Library tests pass anything.
    /// It is made outside `/tmp`, which sandboxes replace; `SCRATCH_BASE` moves it.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let base = env::var_os("SCRATCH_BASE").unwrap_or_else(|| "/var/tmp".into());
        let folder =
            tempfile::Builder::new().prefix("hw-").tempdir_in(base).expect("a scratch folder can be made");
        let root = folder.path().canonicalize().expect("the scratch folder exists");
        let (work, home) = (root.join("project"), root.join("home"));
        let env = [
            ("HOME", home.as_os_str()),
            ("PATH", "/usr/local/bin:/usr/bin:/bin".as_ref()),
            ("LANG", "C.UTF-8".as_ref()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.to_owned())).collect();
        let scratch = Self { root, work, home, env, program: program.into(), _folder: folder };
        fs::create_dir(&scratch.work).expect("the worktree can be made");
        scratch.write("{H}/.gitconfig", "[user]\nname = t\nemail = t@example.com\n");
        scratch.sh("git init -qb main");
        scratch
    }

    /// The variables with hexward first on `PATH`, where the library looks for the programs that it starts.
    pub fn env_with_hexward(&self) -> BTreeMap<OsString, OsString> {
        let mut variables = self.env.clone();
        let path = variables.entry("PATH".into()).or_default();
        let folders = self.program.parent().map(PathBuf::from).into_iter().chain(env::split_paths(path));
        *path = env::join_paths(folders).expect("no folder has a colon in its name");
        variables
    }

    /// Sets a variable for every program that is run here.
    pub fn set_var(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().to_owned());
    }

    /// The text with `{W}` and `{H}` replaced.
    pub fn fill(&self, text: &str) -> String {
        text.replace("{W}", &self.work.to_string_lossy()).replace("{H}", &self.home.to_string_lossy())
    }

    /// A path from the worktree, which may start with `{W}` or `{H}`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.work.join(self.fill(name))
    }

    /// Writes a file and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("/"))).expect("the folder can be made");
        fs::write(&path, content).expect("the file can be written");
        path
    }

    /// The text of a file that must exist.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// Writes a JSON file, with `{W}` and `{H}` replaced.
    pub fn write_json(&self, name: &str, value: &Value) -> PathBuf {
        self.write(name, self.fill(&format!("{value:#}")))
    }

    /// Puts back files that an earlier release wrote. The snapshot is a JSON object of names and their lines.
    /// `{sha256 PATH}` in a name stands for the digest of that path.
    pub fn restore(&self, snapshot: &str) {
        let files: BTreeMap<String, Vec<String>> =
            serde_json::from_str(&self.fill(snapshot)).expect("the snapshot maps names to lines");
        for (name, lines) in files {
            self.write(&self.with_digest(&name), lines.join("\n"));
        }
    }

    fn with_digest(&self, name: &str) -> String {
        let Some((before, rest)) = name.split_once("{sha256 ") else { return name.to_owned() };
        let (path, after) = rest.split_once('}').expect("the brace is closed");
        format!("{before}{:.64}{after}", Ran::of(&mut self.command("sha256sum"), path).ok())
    }

    /// Writes the user's own hexward settings, which need no trust.
    pub fn user_settings(&self, settings: &Value) {
        self.write_json("{H}/.config/hexward/settings.json", settings);
    }

    /// Any program, in the worktree and with the clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).env_clear().envs(&self.env);
        command
    }

    /// The hexward under test.
    pub fn hexward(&self) -> Command {
        self.command(&self.program)
    }

    /// Runs hexward with these arguments and no input.
    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.hexward().args(args), "")
    }

    /// Runs a script unconfined. It must succeed; returns what it printed, trimmed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::of(self.command("bash").args(["-c", &self.fill(script)]), "").ok().trim().to_owned()
    }

    /// The answers of `hexward check --batch` to these lines.
    pub fn check(&self, calls: &[Value]) -> Vec<Value> {
        let lines: String = calls.iter().map(|call| self.fill(&format!("{call}\n"))).collect();
        let answers = json_lines(&Ran::of(self.hexward().args(["check", "--batch"]), lines).ok());
        assert_eq!(answers.len(), calls.len(), "one answer for each call");
        answers
    }

    /// The records of every session's audit log, each log in order.
    pub fn records(&self) -> Vec<Value> {
        let entries =
            fs::read_dir(self.home.join(".local/state/hexward/audit")).into_iter().flatten().flatten();
        let mut logs: Vec<PathBuf> = entries
            .map(|entry| entry.path())
            .filter(|log| log.extension() == Some("jsonl".as_ref()))
            .collect();
        logs.sort();
        logs.iter()
            .flat_map(|log| json_lines(&fs::read_to_string(log).expect("the log can be read")))
            .collect()
    }
}

/// Each line of the text as JSON.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

/// Declares a test area's own kind of [`Scratch`], to which the area adds its methods.
#[macro_export]
macro_rules! scratch_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name(pub $crate::Scratch);

        impl $name {
            pub fn new() -> Self {
                Self($crate::Scratch::new(env!("CARGO_BIN_EXE_hexward")))
            }
        }

        impl std::ops::Deref for $name {
            type Target = $crate::Scratch;

            fn deref(&self) -> &$crate::Scratch {
                &self.0
            }
        }
    };
}
