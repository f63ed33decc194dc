//! Git's configuration, against git itself: a setting that only git sees could start a program.

use std::io::Write;
use std::process::{Command, Stdio};

use hexward_core::builtin::git_config::{parse, vet};

pub fn check(bytes: &[u8]) {
    let Some(ours) = parse(bytes) else {
        return assert!(vet(bytes, bytes).is_err(), "what cannot be read was let through");
    };
    assert_eq!(vet(bytes, bytes), Ok(()), "an unchanged file was refused");
    let Some(listed) = listed_by_git(bytes) else { return };
    let gits = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
    let ours = ours.iter().map(|setting| (&*setting.key, &*setting.value));
    assert_eq!(ours.map(comparable).collect::<Vec<_>>(), gits.map(comparable).collect::<Vec<_>>());
}

/// A key may lack its section, and releases of git differ in which blanks of a value they turn into spaces.
fn comparable((key, value): (&str, &str)) -> (String, String) {
    (key.trim_start_matches('.').into(), value.replace(['\t', '\r'], " "))
}

/// `None` if git refuses it. Given a file, git follows no include.
#[allow(clippy::disallowed_methods, reason = "git is the reference, and only lists what it reads")]
fn listed_by_git(config: &[u8]) -> Option<String> {
    let mut file = tempfile::NamedTempFile::new().expect("a scratch file can be made");
    file.write_all(config).expect("the file can be written");
    let mut git = Command::new("git");
    git.args(["config", "--no-includes", "--list", "--null", "--file"]).arg(file.path());
    let output = git.current_dir("/").stdin(Stdio::null()).output().expect("git is installed");
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
