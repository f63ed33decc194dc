//! What the host makes of a guest that sends whatever it likes.

use std::os::unix::fs::MetadataExt;

use hexward_env::Places;
use hexward_testkit::Scratch;

use super::*;

struct Case {
    scratch: Scratch,
    mirror: Mirror,
    /// What the guest gives everything.
    mode: u32,
}

impl Case {
    fn new() -> Self {
        let scratch = Scratch::new("");
        scratch.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
        scratch.sh("echo secret >.env; mkdir folder; echo old | tee folder/a .mcp.json {H}/outside; ln -s {H} out; ln .mcp.json twin");
        let places = Places::new(&scratch.work, scratch.env.clone()).unwrap();
        let manager = crate::SandboxManager::for_tests(&places);
        let options = MirrorOptions {
            unshared: Vec::new(),
            most_bytes: 1 << 20,
            quarantine: PathBuf::new(),
            recorder: None,
            quota: None,
            left_out: Vec::new(),
            wording: Wording::default(),
        };
        let mirror = Mirror::new(manager.fs_policy().clone(), &Survey::default(), options).unwrap();
        Self { scratch, mirror, mode: 0o6755 }
    }

    /// What became of each change that was not made.
    fn write_back(&mut self, changes: &[(Kind, &str, &str)]) -> io::Result<Vec<String>> {
        let mut sent = Vec::new();
        for (kind, path, content) in changes {
            let change = Change { mode: self.mode, ..Change::plain(self.scratch.fill(path), *kind) };
            change.send(&mut self.scratch.fill(content).as_bytes(), &mut sent)?;
        }
        Change::send_end(&mut sent)?;
        let received = ReceivedChanges::receive(&mut sent.as_slice(), tempfile::tempfile()?, 1 << 20)?;
        let mut hashes = self.mirror.view().into_iter().map(|(path, item)| (path, item.hash())).collect();
        let setbacks = WriteBack::new(&mut self.mirror, &received, &mut hashes).run();
        let word = |error| match error {
            WriteBackError::Refused(..) => "refused".into(),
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
        assert!(
            case.write_back(&[(Kind::File, "{W}/fine", "x"), (Kind::File, path, "x")]).is_err(),
            "{path}"
        );
    }
    assert!(!case.scratch.path("fine").exists());
    let error = case.write_back(&[(Kind::File, "{W}/large", &"x".repeat(1 << 20))]).unwrap_err();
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
        assert_eq!(case.write_back(&[change]).unwrap(), ["refused"], "{change:?}");
    }
    assert_eq!(case.write_back(&[(Kind::File, "{W}/out/outside", "x")]).unwrap(), ["Conflict"]);
    case.write_back(&[(Kind::Gone, "{W}/out/outside", "")]).unwrap();
    let through_new_link = [
        (Kind::Link, "{W}/way", "{H}"),
        (Kind::File, "{W}/way/outside", "x"),
        (Kind::Folder, "{W}/way/new", ""),
    ];
    assert_eq!(case.write_back(&through_new_link).unwrap(), ["Conflict"; 2]);
    assert_eq!(case.scratch.sh("cat {H}/outside; ls {H}"), "old\noutside");
}

#[test]
fn guarded_files_are_not_reached_by_other_names_nor_guessed_at() {
    let mut case = Case::new();
    assert!(case.write_back(&[(Kind::File, "{W}/twin", "new")]).unwrap().is_empty());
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
        assert_eq!(case.write_back(&[change]).unwrap(), ["refused"], "{change:?}");
    }
}

#[test]
fn no_folder_is_closed_that_hexward_must_read() {
    let mut case = Case::new();
    case.mode = 0o300;
    for folder in ["{W}", "{W}/.claude", "{W}/.git"] {
        assert_eq!(case.write_back(&[(Kind::Folder, folder, "")]).unwrap(), ["refused"], "{folder}");
    }
    assert_eq!(case.write_back(&[(Kind::Folder, "{W}/folder", "")]).unwrap(), [""; 0]);
    assert_eq!(case.scratch.sh("stat -c %a .claude folder; chmod 755 folder"), "755\n300");
}

#[test]
fn all_names_of_one_file_can_be_changed_together() {
    let mut case = Case::new();
    case.scratch.sh("ln folder/a b; ln b c; ln b d");
    // The clock of file times is coarse.
    hexward_testkit::wait_until("it has ticked", || {
        case.scratch.sh("touch tick; find tick -newercc b") == "tick"
    });
    let changes = [(Kind::Gone, "{W}/b", ""), (Kind::Gone, "{W}/c", ""), (Kind::File, "{W}/d", "new")];
    assert_eq!(case.write_back(&changes).unwrap(), [""; 0]);
    assert_eq!(case.scratch.sh("cat b c d folder/a 2>/dev/null; true"), "newold");
}

#[test]
fn a_file_that_could_not_be_sent_is_not_taken_for_sent() {
    let case = Case::new();
    let (view, file) = (case.mirror.view(), case.scratch.path("folder/a"));
    case.scratch.sh("mv folder/a parked");
    let (ours, mut guest) = std::os::unix::net::UnixStream::pair().unwrap();
    wire::send_note(&Reply::default(), &mut guest).unwrap();
    std::thread::spawn(move || io::copy(&mut guest, &mut io::sink()));
    send(&view, SyncState::open(&case.scratch.root).unwrap(), ours).unwrap();
    let hashes = &SyncState::open(&case.scratch.root).unwrap().hashes;
    assert!(hashes[&file] == StateHash::STALE && hashes[&case.scratch.path("twin")] != StateHash::STALE);
}
