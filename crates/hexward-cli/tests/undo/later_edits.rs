//! An undo leaves what somebody else has done, before, during or after the call.

use std::process::Child;

use hexward_testkit::wait_until;

use crate::fixture::{Project, STORE};

#[test]
fn a_later_edit_stays_and_the_old_version_can_be_put_beside_it() {
    let project = Project::with("echo one >notes; echo one >other");
    project.script("echo two >notes; echo two >other");
    let id = project.latest();
    // Neither its size nor its time gives the edit away.
    project.sh("touch -r notes ../time; echo own >notes; touch -r ../time notes");
    let ran = project.undo(&[]);
    assert_eq!((ran.status, project.sh("cat notes other | xargs")), (1, "own one".into()));
    assert!(
        ran.stdout.contains("notes: it was changed after the call") && ran.stdout.contains("--keep-both"),
        "{ran:#?}"
    );
    assert_eq!(project.undo(&["--keep-both", &id]).status, 1);
    assert_eq!(project.sh(&format!("cat notes notes.before-{id} | xargs")), "own one");
}

#[test]
fn nothing_that_came_later_is_removed_or_replaced() {
    for (script, later, kept) in [
        ("rm a", "echo own >a", "a"),
        ("echo x >new", "echo own >new", "new"),
        ("mkdir new; echo x >new/made", "echo own >new/f", "new/f"),
        ("mv a b", "echo own >b", "b"),
        ("mv a b", "echo own >a", "a"),
        ("rm -r d", "echo own >d", "d"),
    ] {
        let project = Project::with("echo one >a; mkdir d; echo two >d/f");
        project.script(script);
        project.sh(later);
        let ran = project.undo(&[]);
        assert_eq!((ran.status, project.read(kept)), (1, "own\n".into()), "{script}: {ran:#?}");
        assert!(script != "mv a b" || project.path("b").exists(), "the moved file is gone");
    }
}

#[test]
fn no_link_is_followed_out() {
    let project = Project::with("mkdir d ../outside; echo one >d/a; echo x >../outside/new");
    project.script("rm d/a; echo x >d/new");
    project.sh("rm -r d; ln -s ../outside d");
    assert_eq!(project.undo(&[]).status, 1);
    assert_eq!(project.sh("ls ../outside"), "new");
}

#[test]
fn an_edit_between_two_calls_of_a_session_stays() {
    let project = Project::with("echo one >a");
    project.script("echo two >a");
    project.sh("echo own >a");
    project.script("echo three >a");
    assert_eq!((project.undo(&["--session", "s"]).status, project.read("a")), (1, "own\n".into()));
}

#[test]
fn a_look_at_the_status_is_neither_an_edit_nor_the_latest_call() {
    let project =
        Project::with("echo one >a; echo one >b; git add -A; git commit -qm one; echo two >a; git add a");
    project.script("git reset -q --hard");
    project.sh("touch -d 2001-01-01 b");
    project.script("git status >/dev/null");
    assert_eq!(project.listed(), ["modified .git/index"]);
    project.undo(&[]).ok();
    assert_eq!(project.sh("git status --short"), "M  a");
}

/// Starts a call that waits for the file `go`, once it is noted how it has left `a`.
fn pausing(project: &Project, first: &str, then: &str) -> Child {
    let script = format!("{first}; until [ -e go ]; do sleep 0.02; done; {then}");
    let child = project.call(&["--session", "s"], &script).spawn().unwrap();
    let noted = format!("cat {STORE}/open/*/journal 2>/dev/null | grep -c '\"after\".*/a\"' || true");
    wait_until("the call has written", || project.sh(&noted) != "0");
    child
}

#[test]
fn an_edit_during_the_call_is_not_taken_for_the_calls_own() {
    for then in [":", "rm a"] {
        let project = Project::with("echo one >a");
        let mut call = pausing(&project, "echo two >a", then);
        project.sh("echo own >a; touch go");
        assert!(call.wait().unwrap().success());
        assert_eq!((project.undo(&[]).status, project.read("a")), (1, "own\n".into()), "{then}");
    }
}

#[test]
fn an_edit_after_a_kill_is_not_taken_for_the_calls_own() {
    let project = Project::with("echo one >a; echo one >b");
    let mut call = pausing(&project, "rm b; echo two >a", ":");
    call.kill().and_then(|()| call.wait()).unwrap();
    project.sh("echo own >a");
    assert_eq!((project.undo(&[]).status, project.sh("cat a b | xargs")), (1, "own one".into()));
}

#[test]
fn single_calls_and_single_paths_go_back_alone() {
    let project = Project::with("mkdir d; for f in a b d/c d/e; do echo one >$f; done");
    project.script("echo two >a");
    let first = project.latest();
    project.script("mv b moved; rm -r d");
    let second = project.latest();
    project.script("echo new >last");
    project.undo(&[first.get(..6).unwrap()]).ok();
    project.undo(&["--", "d/c"]).ok();
    project.undo(&[&second, "--", "moved"]).ok();
    assert_eq!(project.sh("find * -type f | sort | xargs; cat a b d/c | xargs"), "a b d/c last\none one one");
    assert_eq!(project.undo(&["ffffffffff"]).status, 1);
}

#[test]
fn an_earlier_undo_is_no_later_edit() {
    let project = Project::with("echo one >a");
    let before = project.tree();
    for script in ["echo two >a", "mv a b", "echo three >b"] {
        project.script(script);
    }
    project.undo(&[]).ok();
    project.undo(&["--session", "s"]).ok();
    project.assert_tree(&before, "the session");
    assert!(project.undo(&["--session", "s"]).ok().contains("nothing to take back"));
}

#[test]
fn a_later_commit_keeps_the_objects_and_the_repository_that_it_needs() {
    let commit = "echo $RANDOM >f$RANDOM; git add -A; git commit -qm x";
    for (script, later) in [
        (commit.to_owned(), commit.to_owned()),
        (commit.to_owned(), "git branch kept".to_owned()),
        (format!("git init -q new; cd new; {commit}"), format!("cd new; {commit}")),
    ] {
        let project = Project::with(commit);
        project.script(&script);
        let head = project.sh(&format!("sleep 0.02; {later}; git rev-parse HEAD"));
        assert!(project.undo(&[]).stdout.contains("Took back"));
        project.sh(&format!("set -e; [ ! -d new ] || cd new; git fsck; git archive {head} >/dev/null"));
    }
}
