//! Reading a settings file: encodings, JSON with comments, keys, trust and rules.
//!
//! The input is an unpinned project file, so nothing in it can start a hook or reach an endpoint.

use std::fs;
use std::path::Path;

use hexward::{Action, Checker, Places, ToolCall};
use serde_json::json;

pub fn check(bytes: &[u8]) {
    let root = tempfile::tempdir().expect("a scratch folder can be made");
    let (home, project) = (root.path().join("home"), root.path().join("project"));
    let folder = project.join(if bytes.len().is_multiple_of(2) { ".hexward" } else { ".claude" });
    for folder in [&home, &folder] {
        fs::create_dir_all(folder).expect("a folder can be made");
    }
    fs::write(folder.join("settings.json"), bytes).expect("the file can be written");
    let places = Places::new(&project, [("HOME", home)]).expect("the folders exist");
    match Checker::builder().places(places.with_system_root(root.path())).checker() {
        Ok(checker) => grants_nothing(&checker, root.path()),
        Err(error) => assert!(error.to_string().contains("settings.json"), "no file is named in: {error}"),
    }
}

fn grants_nothing(checker: &Checker, root: &Path) {
    for notice in checker.notices() {
        assert!(!notice.to_string().contains('\x1b'), "a notice can steer the terminal: {notice:?}");
    }
    let calls = [
        ToolCall::bash("git push"),
        ToolCall::new("Write", json!({ "file_path": "a", "content": "" })),
        ToolCall::new("Read", json!({ "file_path": root.join("home/notes") })),
    ];
    for call in calls {
        let allowed =
            checker.check(&call, checker.session()).is_ok_and(|it| it.decision.action() == Action::Allow);
        assert!(!allowed, "an unpinned file granted {call:?}");
    }
}
