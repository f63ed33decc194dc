//! The store is private and bounded, and what it cannot take is not lost.

use hexward_testkit::Ran;
use serde_json::json;

use crate::fixture::{HEXWARD, Project, STORE};

#[test]
fn a_call_that_changes_nothing_leaves_no_trace() {
    let project = Project::with("echo one >a");
    project.script("cat a; echo x >/tmp/scratch");
    assert!(!project.path(STORE).exists());
    project.script("echo x >temporary; rm temporary; : <>a");
    assert_eq!(project.sh(&format!("find {STORE} -mindepth 2 | wc -l")), "0");
}

#[test]
fn it_is_private_and_hidden_from_commands() {
    let project = Project::with("echo one >a");
    project.script("rm a");
    assert_eq!(project.sh(&format!("stat -c %a {STORE} {STORE}/calls/*; cat {STORE}/format")), "700\n700\n1");
    assert_ne!(project.attempt(&format!("ls {STORE}/calls")).status, 0);
    project.attempt(&format!("rm -rf {STORE}"));
    project.undo(&[]).ok();
    assert_eq!(project.read("a"), "one\n");
}

#[test]
fn a_format_from_the_future_refuses_changes() {
    let project = Project::with(&format!("echo one >a; mkdir -p {STORE}; echo 2 >{STORE}/format"));
    assert!(project.attempt("rm a").stderr.contains("only a later hexward knows"));
    assert_eq!(project.read("a"), "one\n");
}

#[test]
fn a_file_larger_than_the_store_is_not_changed_and_churn_pushes_nothing_out() {
    let project = Project::with("head -c 3M /dev/urandom >large; echo one >a");
    project.user_settings(&json!({"undo": {"maxSizeMB": 2}}));
    let before = project.tree();
    for script in ["rm large", ": >large", "mv a large"] {
        let ran = project.attempt(script);
        assert!(ran.status != 0 && ran.stderr.contains("more than undo.maxSizeMB (2 MB)"), "{ran:#?}");
    }
    project.script("rm a; mv large moved; for i in $(seq 9); do head -c 1M /dev/zero >churn; rm churn; done");
    project.undo(&[]).ok();
    project.assert_tree(&before, "after the churn");
}

#[test]
fn the_oldest_calls_go_when_it_is_full_or_they_are_old() {
    let project = Project::with("for f in a b c; do head -c 800K /dev/urandom >$f; done; echo one >d");
    project.user_settings(&json!({"undo": {"maxSizeMB": 2}}));
    let ids = ["a", "b", "c"].map(|name| (project.script(&format!("rm {name}")), project.latest()).1);
    let kept: Vec<_> = project.calls().iter().map(|call| call["call"].clone()).collect();
    assert_eq!(kept, [ids[2].as_str(), &ids[1]]);
    project.sh(&format!("cd {STORE}/calls; for c in *; do mv $c 01000000000000000000${{c:20}}; done; touch -d yesterday ../lock"));
    project.script("rm d");
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn it_can_be_turned_off_but_not_by_a_project() {
    let project = Project::with("echo one >a; echo one >b");
    project.write_json(".hexward/settings.json", &json!({"undo": {"enabled": false}}));
    project.run(&["trust", "--yes"]).ok();
    project.script("rm a");
    project.user_settings(&json!({"undo": {"enabled": false}}));
    project.script("rm b");
    assert_eq!(project.listed(), ["deleted a"]);
}

/// Runs a script with the store on a file system of its own, of one megabyte.
fn with_small_disk(project: &Project, script: &str) -> Ran {
    project.write("wipe.sh", "rm \"$@\"");
    let script = format!(
        "mkdir -p {STORE}; mount -t tmpfs -o size=1M none {STORE}; hexward() {{ {HEXWARD} \"$@\"; }}
        wipe() {{ hexward run --mode accept_all -- sh wipe.sh \"$@\"; }}; {script}"
    );
    Ran::of(project.command("unshare").args(["-rm", "bash", "-ec", &project.fill(&script)]), "")
}

#[test]
fn on_another_file_system_files_are_copied_while_there_is_room() {
    let project = Project::with("echo one >a; head -c 2M /dev/urandom >large; cp large ../large");
    let ran =
        with_small_disk(&project, "! wipe a large; test ! -e a; hexward undo --yes; cmp large ../large");
    assert!(
        ran.stderr.contains("large")
            && ran.stderr.contains("No space left")
            && ran.stderr.contains("make room"),
        "{ran:#?}"
    );
    ran.ok();
    assert_eq!(project.read("a"), "one\n");
}

#[test]
fn with_a_full_disk_nothing_is_changed() {
    let project = Project::with("echo one >a; echo two >b");
    let script = format!(
        "wipe b; ! cat /dev/zero >{STORE}/filling; wipe a && exit 9; test -e a
        hexward undo --yes && exit 8; rm {STORE}/filling; hexward undo --yes"
    );
    let ran = with_small_disk(&project, &script);
    assert!(ran.stderr.contains("by undo, which cannot save it first: No space left"), "{ran:#?}");
    ran.ok();
    assert_eq!(project.sh("cat a b | xargs"), "one two");
}
