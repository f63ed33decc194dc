//! What the host makes of a guest that sends whatever it likes.

use std::os::unix::fs::MetadataExt;

use hexward_testkit::Scratch;

use super::*;
use crate::{Guard, Places};

struct Case {
    scratch: Scratch,
    mirror: Mirror,
}

impl Case {
    fn new() -> Self {
        let scratch = Scratch::new("");
        scratch.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
        scratch.sh("echo secret >.env; mkdir folder; echo old | tee folder/a .mcp.json {H}/outside; ln -s {H} out; ln .mcp.json twin");
        let places = Places::new(&scratch.work, scratch.env.clone()).unwrap();
        let guard = Guard::builder().places(places).open().unwrap();
        let terms = Terms { unshared: Vec::new(), most_bytes: 1 << 20, quarantine: PathBuf::new() };
        let mirror =
            Mirror::new(guard.sandbox().unwrap().fs_policy().clone(), &Survey::default(), terms).unwrap();
        Self { scratch, mirror }
    }

    /// What became of each change that was not made.
    fn land(&mut self, changes: &[(Kind, &str, &str)]) -> io::Result<Vec<String>> {
        let mut sent = Vec::new();
        for (kind, path, content) in changes {
            let change = Change { mode: 0o6755, ..Change::plain(self.scratch.fill(path), *kind) };
            change.send(&mut self.scratch.fill(content).as_bytes(), &mut sent)?;
        }
        Change::send_end(&mut sent)?;
        let arrivals = Arrivals::receive(&mut sent.as_slice(), tempfile::tempfile()?, 1 << 20)?;
        let mut marks = self.mirror.view().into_iter().map(|(path, item)| (path, item.mark())).collect();
        let setbacks = Landing { mirror: &mut self.mirror, arrivals: &arrivals, marks: &mut marks }.run();
        let word = |setback| match setback {
            Setback::Refused(..) => "refused".into(),
            other => format!("{other:?}"),
        };
        Ok(setbacks.into_values().map(word).collect())
    }
}

#[test]
fn a_path_in_another_spelling_spoils_the_whole_list() {
    let mut case = Case::new();
    for path in [
        "{W}/../home/outside",
        "{W}/folder/../.env",
        "{W}/./.env",
        "{W}//.env",
        "{W}/.env/",
        "new",
        "{W}/.env\0x",
        "/",
        "",
    ] {
        assert!(case.land(&[(Kind::File, "{W}/fine", "x"), (Kind::File, path, "x")]).is_err(), "{path}");
    }
    assert!(!case.scratch.path("fine").exists());
    let error = case.land(&[(Kind::File, "{W}/large", &"x".repeat(1 << 20))]).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
}

#[test]
fn nothing_leaves_the_granted_folders() {
    let mut case = Case::new();
    for change in [
        (Kind::File, "{H}/outside", "x"),
        (Kind::Gone, "{H}/outside", ""),
        (Kind::Link, "{W}", "{H}"),
        (Kind::Gone, "{W}", ""),
    ] {
        assert_eq!(case.land(&[change]).unwrap(), ["refused"], "{change:?}");
    }
    assert_eq!(case.land(&[(Kind::File, "{W}/out/outside", "x")]).unwrap(), ["Conflict"]);
    case.land(&[(Kind::Gone, "{W}/out/outside", "")]).unwrap();
    let through_new_link = [
        (Kind::Link, "{W}/way", "{H}"),
        (Kind::File, "{W}/way/outside", "x"),
        (Kind::Folder, "{W}/way/new", ""),
    ];
    assert_eq!(case.land(&through_new_link).unwrap(), ["Conflict"; 2]);
    assert_eq!(case.scratch.sh("cat {H}/outside; ls {H}"), "old\noutside");
}

#[test]
fn guarded_files_are_not_reached_by_other_names_nor_guessed_at() {
    let mut case = Case::new();
    assert!(case.land(&[(Kind::File, "{W}/twin", "new")]).unwrap().is_empty());
    assert_eq!(case.scratch.sh("cat .mcp.json twin"), "old\nnew");
    assert_eq!(case.scratch.path("twin").metadata().unwrap().mode() & 0o7777, 0o755);
    for change in [
        (Kind::File, "{W}/.env", "secret\n"),
        (Kind::File, "{W}/.env", "wrong\n"),
        (Kind::Folder, "{W}/.env", ""),
        (Kind::Link, "{W}/.mcp.json", "twin"),
        (Kind::Link, "{W}/folder/.claude", "."),
        (Kind::File, "{W}/folder/.git", "gitdir: {H}"),
    ] {
        assert_eq!(case.land(&[change]).unwrap(), ["refused"], "{change:?}");
    }
}
